"""What PostgreSQL's functions and casts mean, as a typed tree."""

from typing import NamedTuple

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import Operation, Typed
from ruleroute.model.value_types import BIGINT, FLOAT, INTEGER, NUMBERS, TEXT, TEXTS, Container, Family, Type
from ruleroute.sql.expressions.nodes import constant, converted, decimal_of, made, refused, written_cast
from ruleroute.sql.expressions.typer import Typer, infix
from ruleroute_postgres.language import typer_dates
from ruleroute_postgres.language.value_types import signature, type_named


class _OfNumbers(NamedTuple):
    operation: Operation
    arities: tuple[int, ...] = (1,)
    # Where the argument's type is not known. None for that same type.
    assumed_result: Type | None = None


class _OfText(NamedTuple):
    operation: Operation
    result: Type = TEXT
    # Those after the text itself.
    parameters: tuple[Type, ...] = ()
    optional: int = 0


_CHOICES = {"coalesce": Operation.COALESCE, "greatest": Operation.GREATEST, "least": Operation.LEAST}
_OF_NUMBERS = {
    "abs": _OfNumbers(Operation.ABS),
    "sign": _OfNumbers(Operation.SIGN),
    "floor": _OfNumbers(Operation.FLOOR),
    "ceil": _OfNumbers(Operation.CEILING),
    "ceiling": _OfNumbers(Operation.CEILING),
    "round": _OfNumbers(Operation.ROUND, (1, 2), Type(Family.DECIMAL)),
    "trunc": _OfNumbers(Operation.TRUNCATE, (1, 2), Type(Family.DECIMAL)),
    "sqrt": _OfNumbers(Operation.SQRT, assumed_result=FLOAT),
    "ln": _OfNumbers(Operation.LN, assumed_result=FLOAT),
    "log": _OfNumbers(Operation.LOG10, assumed_result=FLOAT),
    "exp": _OfNumbers(Operation.EXP, assumed_result=FLOAT),
    "power": _OfNumbers(Operation.POWER, (2,), FLOAT),
    "sum": _OfNumbers(Operation.SUM),
    "avg": _OfNumbers(Operation.AVERAGE),
}
_OF_TEXT = {
    "lower": _OfText(Operation.LOWER),
    "upper": _OfText(Operation.UPPER),
    "length": _OfText(Operation.LENGTH, INTEGER),
    "char_length": _OfText(Operation.LENGTH, INTEGER),
    "character_length": _OfText(Operation.LENGTH, INTEGER),
    "md5": _OfText(Operation.MD5),
    "split_part": _OfText(Operation.SPLIT_PART, parameters=(TEXT, INTEGER)),
    "btrim": _OfText(Operation.TRIM, parameters=(TEXT,), optional=1),
    "ltrim": _OfText(Operation.TRIM_START, parameters=(TEXT,), optional=1),
    "rtrim": _OfText(Operation.TRIM_END, parameters=(TEXT,), optional=1),
    "strpos": _OfText(Operation.POSITION, INTEGER, (TEXT,)),
    "position": _OfText(Operation.POSITION, INTEGER, (TEXT,)),
    "replace": _OfText(Operation.REPLACE, parameters=(TEXT, TEXT)),
    "left": _OfText(Operation.LEFT, parameters=(INTEGER,)),
    "right": _OfText(Operation.RIGHT, parameters=(INTEGER,)),
    "substring": _OfText(Operation.SUBSTRING, parameters=(INTEGER, INTEGER), optional=1),
    "substr": _OfText(Operation.SUBSTRING, parameters=(INTEGER, INTEGER), optional=1),
}


def padded_or_text(typer: Typer, node: Node) -> Typed:
    value = typer.value(node, Family.TEXT)
    if value.family not in (*TEXTS, Family.UNKNOWN):
        raise refused(node, "taking this value as text")
    return value


def as_text(typer: Typer, node: Node) -> Typed:
    """Whole numbers are the one other thing that all engines print alike."""
    value = typer.value(node, Family.TEXT)
    if value.family not in (*TEXTS, Family.INTEGER, Family.UNKNOWN):
        raise refused(node, "taking this value as text")
    return converted(value, TEXT)


def call(typer: Typer, node: Node, like: Family) -> Typed:
    name = node.text
    clauses = set(node.clauses())
    if name == "count" and len(node.name) == 1 and node.args and clauses <= {"distinct"}:
        operation = Operation.COUNT_DISTINCT if clauses else Operation.COUNT
        return made(node, operation, BIGINT, typer.value(node.args[0]))
    if len(node.name) > 1 or clauses:
        raise refused(node)
    match name, node.args:
        case "now", []:
            return typer_dates.clock(node, like)
        case "extract" | "date_part" | "date_trunc" | "timezone", [_, _]:
            return typer_dates.function(typer, node)
        case "coalesce" | "greatest" | "least", [_, *_]:
            values = typer.values(node.args, Family.UNKNOWN if like in NUMBERS else like)
            return typer.one_of(node, _CHOICES[name], values)
        case "nullif", [_, _]:
            return _null_if(typer, node)
        case "num_nulls" | "num_nonnulls", [_, *_]:
            op = Op.IS_NULL if name == "num_nulls" else Op.IS_NOT_NULL
            tests = [typer.condition(Node(op, (), (arg,))) for arg in node.args]
            if any(test.operation not in (Operation.IS_NULL, Operation.IS_NOT_NULL) for test in tests) or any(
                test.args[0].type.container is Container.ROW for test in tests
            ):
                raise refused(node, f"{name}() of a row")
            return made(node, Operation.COUNT_TRUE, INTEGER, *tests)
        case "min" | "max", [argument]:
            value = typer.value(argument)
            operation = Operation.MIN if name == "min" else Operation.MAX
            return made(node, operation, value.type, value)
        case "date" | "isfinite", [_]:
            return typer_dates.of_one_moment(typer, node)
        case "make_date", [_, _, _]:
            return typer_dates.made_date(typer, node)
        case "octet_length", [text]:
            return made(node, Operation.OCTET_LENGTH, INTEGER, _with_padding(typer, text))
        case "substring", [text, Node(op=Op.STRING) as pattern]:
            return _by_regex(typer, node, Operation.REGEX_FIND, text, pattern)
        case "regexp_replace", [text, Node(op=Op.STRING) as pattern, Node(Op.STRING, ("",)), Node(Op.STRING, ("g",))]:
            return _by_regex(typer, node, Operation.REGEX_REMOVE, text, pattern)
        case "mod", [dividend, divisor]:
            return typer.value(infix("%", dividend, divisor, node.start))
        case "concat", [_, _, *_]:
            return made(node, Operation.CONCATENATE_PRESENT, TEXT, *(_with_padding(typer, arg) for arg in node.args))
    if name in _OF_NUMBERS:
        return _of_numbers(typer, node, _OF_NUMBERS[name])
    if name in _OF_TEXT:
        return _of_text(typer, node, _OF_TEXT[name])
    raise refused(node)


def _by_regex(typer: Typer, node: Node, operation: Operation, text: Node, pattern: Node) -> Typed:
    subject = converted(padded_or_text(typer, text), TEXT)
    return made(node, operation, TEXT, subject, constant(pattern, TEXT, pattern.text))


def _null_if(typer: Typer, node: Node) -> Typed:
    """It gives its first argument in the type in which `=` takes that."""
    first, second = node.args
    test = typer.known_condition(infix("=", first, second, node.start))
    operands = [operand.uncast for operand in test.args]
    found = signature(node, "=", operands, typer.schema, operator=True)
    value = converted(operands[0], found.args[0]) if found else operands[0]
    return made(node, Operation.NULL_IF, value.type, value, test)


def _with_padding(typer: Typer, node: Node) -> Typed:
    text = as_text(typer, node)
    if text.uncast.family is Family.PADDED:
        return made(node, Operation.WITH_PADDING, TEXT, text.uncast)
    return text


def _of_numbers(typer: Typer, node: Node, function: _OfNumbers) -> Typed:
    if len(node.args) not in function.arities:
        raise refused(node)
    values = [typer.value(arg, Family.DECIMAL) for arg in node.args]
    if any(value.family not in (*NUMBERS, Family.UNKNOWN) for value in values):
        raise refused(node)
    found = signature(node, node.text, values, typer.schema, operator=False)
    if found is None:
        return made(node, function.operation, function.assumed_result or values[0].type, *values)
    args = [converted(value, kind) for value, kind in zip(values, found.args, strict=True)]
    result = args[0].type if function.operation is Operation.ABS else found.result
    return made(node, function.operation, result, *args)


def _of_text(typer: Typer, node: Node, function: _OfText) -> Typed:
    most = 1 + len(function.parameters)
    if not most - function.optional <= len(node.args) <= most:
        raise refused(node)
    args = []
    for arg, parameter in zip(node.args, (TEXT, *function.parameters), strict=False):
        if parameter is TEXT:
            args.append(converted(padded_or_text(typer, arg), TEXT))
            continue
        # With text in this place, substring() takes a regular expression.
        count = typer.value(arg, Family.TEXT)
        if count.family not in (Family.INTEGER, Family.UNKNOWN):
            raise refused(node)
        args.append(converted(count, parameter))
    return made(node, function.operation, function.result, *args)


def cast(typer: Typer, node: Node) -> Typed:
    subject, written = node.args
    target = type_named(written.text)
    if target.family is Family.DECIMAL:
        target = decimal_of(node, written.args, written.text)
    elif written.args or target.family in (Family.OTHER, Family.BINARY, Family.PADDED):
        raise refused(node)
    return written_cast(node, typer.value(subject, target.family), target)
