"""Writes a typed tree as DuckDB's SQL. Each column must be held as `types.storage_of` says."""

import re
from collections.abc import Sequence

from ruleroute.model.typed import Cast, ColumnRef, Comparison, Constant, Operation, Typed
from ruleroute.model.value_types import FLOATS, MOMENTS, NUMBERS, TEXTS, Container, Family, Limits
from ruleroute.sql.emulation.digits import digits, is_quotient
from ruleroute.sql.emulation.syntax import marker
from ruleroute.sql.expressions.printer import Printer, is_null, refused
from ruleroute_duckdb.language.printer_containers import ContainersPrinter
from ruleroute_duckdb.language.printer_dates import DatesPrinter
from ruleroute_duckdb.language.printer_text import TextPrinter
from ruleroute_duckdb.language.types import TYPE_PREFIX
from ruleroute_duckdb.sql import numbers, times
from ruleroute_duckdb.sql.casts import Target
from ruleroute_duckdb.sql.text import literal, raising

_UNLISTED = (Operation.IS_JSON_CONTAINER, Operation.JSON_TEXT, Operation.ELAPSED, Operation.AGE)
_SPECIAL = {Operation.INFINITY: "infinity", Operation.NEGATIVE_INFINITY: "-infinity", Operation.NOT_A_NUMBER: "nan"}
_RAISING = {
    *(Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.NEGATE, Operation.ABS, Operation.DIVIDE),
    *(Operation.INTEGER_DIVIDE, Operation.REMAINDER, Operation.SQRT, Operation.LN, Operation.LOG10, Operation.EXP),
    *(Operation.POWER, Operation.SUBSTRING, Operation.ADD_DAYS, Operation.SUBTRACT_DAYS, Operation.ADD_UNITS),
    *(Operation.BOUNDARIES, Operation.ELAPSED, Operation.AGE, Operation.MAKE_DATE, Operation.RANGE),
    Operation.JSON_LENGTH,
}
_PLAIN_CASTS = {
    (Family.BOOLEAN, Family.INTEGER),
    (Family.INTEGER, Family.TEXT),
    (Family.PADDED, Family.TEXT),
    (Family.TIMESTAMP, Family.TIME),
    (Family.REAL, Family.FLOAT),
    *((Family.INTEGER, family) for family in NUMBERS),
    *((family, Family.INTEGER) for family in NUMBERS),
    *((one, other) for one in MOMENTS for other in MOMENTS),
}
_NO_JSON = re.compile(r"[^-0-9[{]|\Z")


def _can_raise(node: Typed) -> bool:
    """On one row, and not on another."""
    if not any(isinstance(part, ColumnRef) for part in node.walk()):
        return False
    return any(part.operation in _RAISING or (isinstance(part, Cast) and not part.implicit) for part in node.walk())


class DuckDbPrinter(DatesPrinter, TextPrinter, ContainersPrinter):
    operators = {  # noqa: RUF012
        **Printer.operators,
        Operation.INTEGER_DIVIDE: "//",
        Operation.REMAINDER: "%",
        Operation.BIT_AND: "&",
        Operation.BIT_OR: "|",
    }
    functions = {  # noqa: RUF012
        **Printer.functions,
        Operation.GREATEST: "greatest",
        Operation.LEAST: "least",
        Operation.SIGN: "sign",
        Operation.SQRT: "sqrt",
        Operation.LN: "ln",
        Operation.LOG10: "log10",
        Operation.EXP: "exp",
        Operation.POWER: "pow",
        Operation.CONCATENATE_PRESENT: "concat",
        Operation.LENGTH: "length",
        Operation.OCTET_LENGTH: "strlen",
        Operation.MD5: "md5",
        Operation.POSITION: "strpos",
        Operation.REPLACE: "replace",
        Operation.LEFT: "left",
        Operation.RIGHT: "right",
        Operation.STARTS_WITH: "starts_with",
        Operation.IS_FINITE: "isfinite",
    }
    # A new operation is refused until it has a method, an operator or a function here.
    operations = frozenset(
        {
            *operators,
            *functions,
            *_SPECIAL,
            *(Operation.COLUMN, Operation.CONSTANT, Operation.CAST, Operation.CASE, Operation.COUNT_TRUE),
            Operation.ORDERED_WINDOW,
            *(
                operation
                for operation in Operation
                for printer in (DatesPrinter, TextPrinter, ContainersPrinter)
                if hasattr(printer, f"print_{operation.name.lower()}")
            ),
        }
    ) - {*_UNLISTED}

    def sql(self, node: Typed) -> str:
        if node.operation in _SPECIAL:
            return self.typed(node, literal(_SPECIAL[node.operation]))
        if node.operation is Operation.JSON_TEXT:
            remedy = "Test it for NULL, or compare it with words."
            raise refused(node, f"{node.origin.what}, whose text for a number is the engine's own,", remedy)
        return super().sql(node)

    def print_column(self, node: ColumnRef) -> str:
        """A column of DuckDB's own may be of a narrower type than the neutral one."""
        name = self.type_name(node, node.type)
        sql = self.column_name(node)
        if self.context.is_mapping:
            sql += marker(node.origin.start)
        if node.type.name.startswith(TYPE_PREFIX) and node.type.name != TYPE_PREFIX + name:
            return f"CAST({sql} AS {name})"
        return sql

    def tested_for_null(self, node: Typed) -> str:
        """Any type will do but a row, whose fields would be tested."""
        if node.operation is Operation.JSON_TEXT:
            return self.json_text(node)
        if isinstance(node, ColumnRef) and node.type.container is not Container.ROW:
            return self.column_name(node)
        return self.value(node)

    def print_cast(self, node: Cast) -> str:
        (value,) = node.args
        given = value.family
        sql = self.value(value)
        if is_null(value):
            return self.typed(node, sql)
        if given is Family.TEXT and node.family is Family.PADDED:
            return f"rtrim({sql}, ' ')"
        if given in TEXTS and node.family not in TEXTS and not node.implicit:
            return self._read(node, sql)
        if node.family is Family.DECIMAL and given in (Family.DECIMAL, *FLOATS):
            return self._as_decimal(node, sql)
        if given is Family.DECIMAL and node.family in FLOATS:
            return self.typed(node, f"CAST({sql} AS VARCHAR)")  # or it could be rounded twice
        if given is Family.FLOAT and node.family is Family.REAL:
            near = self.typed(node, sql)
            return raising(f"{near} = 0 AND {sql} <> 0", "value out of range", near)
        if given is node.family or (given, node.family) in _PLAIN_CASTS:
            return self.typed(node, sql)
        what = f"the conversion of {value.origin.what} to {node.family.name.lower()}"
        raise refused(node, what, "Give the column the `type` that is meant." if node.implicit else "")

    def _read(self, node: Cast, text: str) -> str:
        if node.family is Family.DECIMAL:
            value = numbers.decimal(text, digits(node), rounds=node.type.precision is not None)
        elif node.family in MOMENTS and self.context.is_mapping:
            value = times.moment(text, node.family, has_infinity=True, drops=True)
        elif node.family in (*MOMENTS, Family.TIME):
            raise refused(
                node, f"{node.origin.what} from text, which follows the session,", "Give the column a `type`."
            )
        else:
            value = Target(node.type, Limits(abbreviates=True)).from_text(text)
        return _or_raise(value, text)

    def _as_decimal(self, node: Cast, sql: str) -> str:
        (value,) = node.args
        size = digits(node)
        if value.family in FLOATS:  # the server keeps only the digits that are sure
            text = f"printf('%.{15 if value.family is Family.FLOAT else 6}g', {sql})"
            return _or_raise(numbers.decimal(text, size, rounds=True), sql)
        if node.type.precision is None or node.implicit:
            return sql
        return _or_raise(numbers.rounded(sql, digits(value), size), sql)

    # Logic

    def junction(self, operation: Operation, tests: Sequence[Typed]) -> str:
        """Only in a CASE does DuckDB compute the operands in order, up to the one that decides."""
        if len(tests) == 1 or not any(map(_can_raise, tests)):
            return super().junction(operation, tests)
        parts = [f"({self.condition(test)})" for test in tests]
        decides = "true" if operation is Operation.OR else "false"
        cases = " ".join(f"WHEN {part} IS {decides} THEN {decides}" for part in parts)
        are_known = " AND ".join(f"{part} IS NOT NULL" for part in parts)
        return f"CASE {cases} WHEN {are_known} THEN NOT {decides} END"

    def share_a_value(self, tests: Sequence[Typed]) -> bool:
        is_plain = not any(_can_raise(test) or any(map(is_quotient, test.args)) for test in tests)
        return is_plain and super().share_a_value(tests)

    def compared(self, node: Typed, test: Comparison, operands: Sequence[Typed]) -> list[str]:
        if operands[0].family in MOMENTS and all(isinstance(operand, ColumnRef) for operand in operands):
            return [self.tested_for_null(operand) for operand in operands]  # uncast, so with any nanoseconds
        are_words = all(isinstance(other, Constant) and _NO_JSON.match(other.text) for other in operands[1:])
        if operands[0].operation is Operation.JSON_TEXT and are_words and test.symbol in ("=", "<>"):
            return [self.json_text(operands[0]), *map(self.value, operands[1:])]
        return super().compared(node, test, operands)


def _or_raise(converted: str, given: str) -> str:
    return f"coalesce({converted}, {raising(f'{given} IS NOT NULL', 'the value does not convert', converted)})"
