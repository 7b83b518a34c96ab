"""What T-SQL's conditions, operators and constants mean, as a typed tree."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import COMPARISONS, Comparison, Constant, Operation, Typed
from ruleroute.model.value_types import BOOLEAN, INTEGER, MOMENTS, NUMBERS, TEXT, TEXTS, UNKNOWN, Family, Type
from ruleroute.sql.expressions import literals
from ruleroute.sql.expressions.nodes import arithmetic, common_type, constant, converted, made, number, origin, refused
from ruleroute.sql.expressions.typer import ARITHMETIC, UNTYPED, Typer, is_column, quoted_value
from ruleroute_sqlserver.language import caveats, typer_functions, typer_text
from ruleroute_sqlserver.language.typer_types import AS_DECIMAL, is_money, with_money

_ARITHMETIC = ARITHMETIC | {("^", 2): Operation.BIT_XOR}
_EXACTLY = "without column types, text is compared exactly, where SQL Server may ignore case and blanks"


class TransactSqlTyper(Typer):
    def common_type(self, values: Sequence[Typed]) -> Type:
        return with_money(common_type(values), values)

    def matched(self, *values: Typed) -> None:
        if caveats.may_be_text(values):
            self.note(caveats.MATCHED)

    def test(self, node: Node) -> Typed:
        match node.op:
            case Op.OPERATOR if node.text in COMPARISONS:
                return self._comparisons(node, [node.text])[0]
            case Op.DISTINCT:
                return replace(self._comparisons(node, ["="])[0], operation=Operation.DISTINCT)
            case Op.IN if len(node.args) > 1:
                return made(node, Operation.IN, BOOLEAN, *self._comparisons(node, ["=" for _ in node.args[1:]]))
            case Op.BETWEEN:
                return made(node, Operation.BETWEEN, BOOLEAN, *self._comparisons(node, [">=", "<="]))
            case Op.LIKE:
                return typer_text.like(self, node)
            case Op.CALL if node.name == ("regexp_like",):
                return typer_text.regexp_like(self, node)
        raise refused(node)

    def _comparisons(self, node: Node, symbols: Sequence[str]) -> list[Comparison]:
        """The first operand against each of the others."""
        equality = symbols[0] in ("=", "<>")
        nodes, ignore_case = typer_text.uncollated(node.args)
        values = self._flag_and_digits(nodes, equality=equality) or self._comparable(node, nodes, equality=equality)
        common = common_type(values)
        if ignore_case is None:
            ignore_case = typer_text.case_of_columns(values)
        # Trailing blanks never count. But to trim the columns of a join would keep it from its index.
        padded = common.family in TEXTS
        if padded and self.in_subquery and all(map(is_column, nodes)):
            self.matched(*values)
            padded = False
        elif padded and not equality:
            self.note(caveats.ORDERED)
        elif padded and ignore_case is None and typer_text.has_case(nodes):
            self.note(typer_text.CASE_MATTERS)
        folds = padded and bool(ignore_case)
        first, *others = (converted(value, common) for value in values)
        return [
            Comparison(Operation.COMPARE, BOOLEAN, (first, other), origin(node), symbol, padded, folds)
            for symbol, other in zip(symbols, others, strict=True)
        ]

    def _flag_and_digits(self, nodes: Sequence[Node], *, equality: bool) -> list[Typed] | None:
        """The operands of `flag = 1`. Quoted, the digits suit a boolean and a number alike."""
        first, *others = nodes
        if not is_column(first) or not all(other.op is Op.NUMBER and other.text in ("0", "1") for other in others):
            return None
        column = self.column(first)
        if column.family is Family.BOOLEAN:
            digits = [constant(other, BOOLEAN, other.text == "1") for other in others]
        elif column.family is Family.UNKNOWN and equality:
            digits = [constant(other, UNKNOWN, other.text) for other in others]
        else:
            return None
        return [column, *(replace(digit, quoted=True) for digit in digits)]

    def _comparable(self, node: Node, nodes: Sequence[Node], *, equality: bool) -> list[Typed]:
        values = self.values(nodes)
        families = {value.family for value in values} - {Family.UNKNOWN}
        if common_type(values).family is Family.UUID and not equality:
            raise refused(node, "the order of UUIDs")
        if (families & {*TEXTS} and families - {*TEXTS}) or (families & {*MOMENTS} and families & {*NUMBERS}):
            raise refused(node, "a comparison that converts one type to another")
        if Family.ZONED in families and len(families) > 1:
            raise refused(node, "comparing a time that has a zone with one that has none")
        if self.lenient and _has_rounded_moment(values):
            raise refused(node, "a time that the column's type rounds")
        if not families and not self.in_subquery:
            self.note(_EXACTLY)
        return values

    def term(self, node: Node, like: Family) -> Typed:
        match node.op:
            case Op.OWN | Op.INNER:
                column = self.operand(node)
                return converted(column, INTEGER) if column.family is Family.BOOLEAN else column
            case Op.NUMBER:
                return _number(node)
            case Op.STRING:
                return _quoted(node, like)
            case Op.OPERATOR if (node.text, len(node.args)) in _ARITHMETIC:
                return self._arithmetic(node, _ARITHMETIC[node.text, len(node.args)])
            case Op.CAST:
                return typer_functions.cast(self, node)
            case Op.CALL:
                return typer_functions.call(self, node)
        raise refused(node)

    def _arithmetic(self, node: Node, operation: Operation) -> Typed:
        values = self.values(node.args)
        families = [value.family for value in values]
        common = self.common_type(values)
        if operation is Operation.ADD and common.family in TEXTS:
            texts = [typer_text.with_padding(self, arg, value) for arg, value in zip(node.args, values, strict=True)]
            return made(node, Operation.CONCATENATE, TEXT, *texts)
        if operation in (Operation.ADD, Operation.SUBTRACT) and families == [Family.TIMESTAMP, Family.INTEGER]:
            moved = Operation.ADD_DAYS if operation is Operation.ADD else Operation.SUBTRACT_DAYS
            return made(node, moved, common, *values)
        if not set(families) <= {*NUMBERS, Family.UNKNOWN}:
            raise refused(node, f"the operator {node.text} on these types")
        is_quotient = operation is Operation.DIVIDE
        is_square = operation is Operation.MULTIPLY and all(is_money(value.type) for value in values)
        if is_square or (is_quotient and is_money(common)):
            raise refused(node, f"the operator {node.text} on money, which keeps four places,", AS_DECIMAL)
        if self.lenient and common.family is Family.DECIMAL and _may_lose_places(operation, values):
            raise refused(node, "a result of more than 38 digits, which is rounded,")
        if is_quotient and common.family is Family.DECIMAL:
            self.note(caveats.QUOTIENTS)
        if Family.UNKNOWN not in families:
            return arithmetic(node, operation, common, values)
        if node.text in ("+", "-"):
            self.note(UNTYPED)
        return arithmetic(node, operation, UNKNOWN, values)


def _has_rounded_moment(values: Sequence[Typed]) -> bool:
    """A smalldatetime has whole minutes, and a datetime three hundred steps to the second."""
    types = {part.type.bare_name for value in values for part in value.walk()}
    moments = (value.value for value in values if isinstance(value, Constant) and isinstance(value.value, datetime))
    return any(
        ("smalldatetime" in types and (moment.second or moment.microsecond))
        or ("datetime" in types and moment.microsecond % 10_000 not in (0, 3000, 7000))
        for moment in moments
    )


def _may_lose_places(operation: Operation, values: Sequence[Typed]) -> bool:
    """Beyond 38 digits the scale gives way; that of a product, down to six places."""
    leaves = (part for value in values for part in value.walk() if not part.args or part.type.precision)
    sizes = [_digits(leaf) for leaf in leaves]
    wholes, places = ([size[at] for size in sizes] for at in (0, 1))
    if operation is Operation.MULTIPLY:
        return sum(wholes) + sum(places) + len(sizes) - 1 > 38 and sum(places) > 6
    return max(wholes) + max(places) > 38


def _digits(value: Typed) -> tuple[int, int]:
    """Before the point, and after it."""
    if isinstance(value, Constant):
        whole, _, places = value.text.partition(".")
        return len(whole), len(places)
    scale = value.type.scale or 0
    return (value.type.precision or 19) - scale, scale


def _number(node: Node) -> Constant:
    """1e6 is a float, and a whole number beyond 32 bits a decimal."""
    if not literals.NUMBER.fullmatch(node.text):
        raise refused(node)
    if "e" in node.text.lower():
        return number(node, Family.FLOAT)
    if not re.fullmatch(r"-?\d+\.?", node.text):
        return number(node, Family.DECIMAL)
    if not node.text.endswith(".") and abs(Decimal(node.text)) < 2**31:
        return number(node, Family.INTEGER)
    return replace(number(node, Family.DECIMAL), text=f"{node.text.rstrip('.')}.0")


def _quoted(node: Node, like: Family) -> Constant:
    text = node.text
    if like in TEXTS or (like is Family.UNKNOWN and literals.is_wordy(text)):
        return constant(node, TEXT, text)
    if like is Family.UNKNOWN and "/" not in text:
        return constant(node, UNKNOWN, text)
    if like in MOMENTS and (moment := literals.moment(text)):
        if like is Family.ZONED and moment.family is not Family.ZONED:
            moment = literals.Moment(moment.value.replace(tzinfo=UTC), like)
        iso = moment.value.isoformat(" ").removesuffix(" 00:00:00")
        return replace(constant(node, Type(like), moment.as_a(like)), text=iso)
    return quoted_value(node, like)
