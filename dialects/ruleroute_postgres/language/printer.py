"""Writes a typed tree as PostgreSQL's SQL. The implicit casts are left to the server, which makes the same ones."""

import re
from collections.abc import Sequence

from ruleroute.model.typed import ByUnit, Cast, Comparison, Constant, Match, Operation, Typed, Unit
from ruleroute.model.value_types import Family, Type
from ruleroute.sql.expressions.printer import Printer, is_null, is_quoted, refused

_INTEGERS: dict[int | None, str] = {16: "int2", 32: "int4", 64: "int8"}
_TYPE_NAMES = {
    Family.FLOAT: "float8",
    Family.REAL: "real",
    Family.TEXT: "text",
    Family.DATE: "date",
    Family.TIMESTAMP: "timestamp",
    Family.ZONED: "timestamptz",
}
_OF_FLOATS = {Operation.SQRT: "sqrt", Operation.LN: "ln", Operation.LOG10: "log", Operation.EXP: "exp"}
_FIELDS = {Unit.DAY_OF_YEAR: "doy", Unit.WEEKDAY: "dow", Unit.ISO_WEEKDAY: "isodow"}
# How many of the unit have begun by a moment, counted from anywhere.
_COUNTED = {
    Unit.DAY: "CAST({0} AS date)",
    Unit.MONTH: "(extract(year FROM {0}) * 12 + extract(month FROM {0}))",
    Unit.YEAR: "extract(year FROM {0})",
}


class PostgresPrinter(Printer):
    operators = {  # noqa: RUF012
        **Printer.operators,
        Operation.INTEGER_DIVIDE: "/",
        Operation.REMAINDER: "%",
        Operation.BIT_AND: "&",
        Operation.BIT_OR: "|",
        Operation.BIT_XOR: "#",
    }
    functions = {  # noqa: RUF012
        **Printer.functions,
        **_OF_FLOATS,
        Operation.GREATEST: "greatest",
        Operation.LEAST: "least",
        Operation.SIGN: "sign",
        Operation.ROUND: "round",
        Operation.TRUNCATE: "trunc",
        Operation.LENGTH: "length",
        Operation.REVERSE: "reverse",
        Operation.TRIM: "btrim",
        Operation.TRIM_START: "ltrim",
        Operation.TRIM_END: "rtrim",
        Operation.POSITION: "strpos",
        Operation.REPLACE: "replace",
        Operation.LEFT: "left",
        Operation.RIGHT: "right",
        Operation.SUBSTRING: "substr",
    }
    operations = frozenset(
        {
            *operators,
            *functions,
            *(Operation.COLUMN, Operation.CONSTANT, Operation.NULL, Operation.STAR, Operation.CAST, Operation.CASE),
            *(Operation.AND, Operation.OR, Operation.NOT, Operation.IS_NULL, Operation.IS_NOT_NULL),
            *(Operation.COMPARE, Operation.DISTINCT, Operation.IN, Operation.BETWEEN, Operation.NULL_IF),
            *(Operation.WITH_PADDING, Operation.REGEX, Operation.IS_JSON_CONTAINER),
            *(Operation.NOW, Operation.LOCAL_NOW, Operation.IN_UTC, Operation.ADD_DAYS, Operation.SUBTRACT_DAYS),
            *(Operation.ADD_UNITS, Operation.BOUNDARIES, Operation.EXTRACT),
            *(Operation.COUNT_DISTINCT, Operation.WINDOW, Operation.QUERY, Operation.EXISTS, Operation.IN_QUERY),
        }
    )

    def literal(self, text: str) -> str:
        """It means the same under either setting of standard_conforming_strings."""
        quoted = super().literal(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def type_name(self, node: Typed, kind: Type) -> str:
        if kind.family is Family.INTEGER:
            return _INTEGERS[kind.bits]
        if kind.family is Family.DECIMAL:
            sizes = [str(size) for size in (kind.precision, kind.scale) if size is not None]
            return f"numeric({', '.join(sizes)})" if sizes else "numeric"
        if kind.family not in _TYPE_NAMES:
            raise refused(node)
        return _TYPE_NAMES[kind.family]

    def function(self, node: Typed) -> str:
        if node.operation in _OF_FLOATS:  # of a decimal it would be computed exactly
            return f"{_OF_FLOATS[node.operation]}(CAST({self.listed(node.args)} AS float8))"
        if node.operation is Operation.SIGN and node.family is Family.INTEGER:  # it would give a float
            return f"CAST({super().function(node)} AS int)"
        return super().function(node)

    def print_constant(self, node: Constant) -> str:
        if node.quoted:
            return self.literal(node.text)
        return f"CAST({node.text} AS float8)" if node.family is Family.FLOAT else node.text

    def print_cast(self, node: Cast) -> str:
        (value,) = node.args
        if not node.implicit:
            return super().print_cast(node)
        if value.family is Family.BOOLEAN and node.family is Family.INTEGER:
            return f"CAST({self.sql(value)} AS int)"
        return self.value(value)

    def compared(self, node: Typed, test: Comparison, operands: Sequence[Typed]) -> list[str]:
        if any(operand.family is Family.REAL for operand in operands):
            return [self._as_real(operand) for operand in operands]
        sqls = [self._unpadded(operand) if test.padded else self.value(operand) for operand in operands]
        return [f"lower({sql})" for sql in sqls] if test.ignore_case else sqls

    def _as_real(self, node: Typed) -> str:
        """The server would widen the real instead."""
        return self.value(node) if node.uncast.family is Family.REAL else f"CAST({self.value(node)} AS real)"

    def _unpadded(self, node: Typed) -> str:
        if isinstance(node, Constant):
            return self.literal(node.text.rstrip(" "))
        return "NULL" if is_null(node) else f"rtrim({self.value(node)})"

    def print_with_padding(self, node: Typed) -> str:
        """The padding is lost on the way into any function or operator of text, but for concat()."""
        text = self.listed(node.args)
        return f"CASE WHEN {text} IS NOT NULL THEN concat({text}) END"

    def print_regex(self, node: Match) -> str:
        subject, pattern = node.args
        assert isinstance(pattern, Constant)
        regex = pattern.text
        if not node.dot_all and re.search(r"(?<!\\)\.", regex):
            if "[^" in regex:  # the option would keep that from matching a line break too
                raise refused(node)
            regex = f"(?p){regex}"
        symbol = "~*" if node.ignore_case else "~"
        if node.negated:
            symbol = f"!{symbol}"
        return f"{self.value(subject)} {symbol} {self.literal(regex)}"

    def print_is_json_container(self, node: Typed) -> str:
        self.require_version(16, node)
        text = self.listed(node.args)
        return f"{text} IS JSON OBJECT OR {text} IS JSON ARRAY"

    def print_now(self, node: Typed) -> str:
        return "now()"

    def print_local_now(self, node: Typed) -> str:
        return "localtimestamp"

    def print_in_utc(self, node: Typed) -> str:
        return f"({self.listed(node.args)} AT TIME ZONE 'UTC')"

    def _moment(self, node: Typed) -> str:
        """Where nothing else tells the server a constant's type."""
        return f"TIMESTAMP {self.value(node)}" if is_quoted(node) else self.value(node)

    def _moved(self, node: Typed, start: str, sign: str, step: str) -> str:
        sql = f"({start} {sign} {self.value(node.args[1])} * INTERVAL '{step}')"
        return f"CAST({sql} AS date)" if node.family is Family.DATE else sql

    def print_add_days(self, node: Typed) -> str:
        return self._moved(node, self.value(node.args[0]), "+", "1 day")

    def print_subtract_days(self, node: Typed) -> str:
        return self._moved(node, self.value(node.args[0]), "-", "1 day")

    def print_add_units(self, node: ByUnit) -> str:
        step = "3 months" if node.unit is Unit.QUARTER else f"1 {node.unit}"
        return self._moved(node, self._moment(node.args[0]), "+", step)

    def print_boundaries(self, node: ByUnit) -> str:
        if node.unit not in _COUNTED:
            raise refused(node)
        later, earlier = (_COUNTED[node.unit].format(self._moment(arg)) for arg in node.args)
        return f"CAST({later} - {earlier} AS int)"

    def print_extract(self, node: ByUnit) -> str:
        sql = f"extract({_FIELDS.get(node.unit, node.unit)} FROM {self._moment(node.args[0])})"
        return f"CAST({sql} AS int)" if node.family is Family.INTEGER else sql
