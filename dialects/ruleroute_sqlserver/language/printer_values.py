"""Columns, constants, numbers and casts of a typed tree, in T-SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal

from ruleroute.model.typed import Cast, ColumnRef, Constant, Operation, Typed
from ruleroute.model.value_types import NUMBERS, TEXTS, Family, widest
from ruleroute.sql.expressions.printer import Printer, refused
from ruleroute_sqlserver.language import caveats
from ruleroute_sqlserver.language.held import held, mixes_real
from ruleroute_sqlserver.language.types import OLD_LONG_TYPES, own_type
from ruleroute_sqlserver.sql import text

BLANKS = "without column types, text is compared as SQL Server does, ignoring trailing blanks; give --db or --ddl"

# A result keeps its operands' type. In these it would overflow or be rounded, where in the tree's it is not.
_WIDER = {
    "tinyint": "int",
    "money": "decimal(19, 4)",
    "smallmoney": "decimal(10, 4)",
    "datetime": "datetime2",
    "smalldatetime": "datetime2",
}
_INTEGERS: dict[int | None, str] = {16: "smallint", 32: "int", 64: "bigint"}
_EXACT = (Family.INTEGER, Family.DECIMAL, Family.UNKNOWN)
_OF_FLOATS = (Operation.SQRT, Operation.LN, Operation.LOG10, Operation.EXP, Operation.POWER)
_MAX_DIGITS = 38


class ValuePrinter(Printer):
    # Whether the value in hand is part of an operand of arithmetic.
    is_operand = False

    @contextmanager
    def operand(self, is_operand: bool = True) -> Iterator[None]:
        before = self.is_operand
        self.is_operand = is_operand
        try:
            yield
        finally:
            self.is_operand = before

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str) -> str:
        return text.literal(value)

    def print_column(self, node: ColumnRef) -> str:
        declared = own_type(node.type.name)
        if declared in OLD_LONG_TYPES:
            return f"CAST({self.column_name(node)} AS {OLD_LONG_TYPES[declared]})"
        if declared in _WIDER and self.is_operand:
            return f"CAST({self.column_name(node)} AS {_WIDER[declared]})"
        return self.column_name(node)

    def print_constant(self, node: Constant) -> str:
        match node.value:
            case bool(truth):
                return str(int(truth))
            case Decimal() as number:
                return self._number(node, number)
            case date() as moment:
                return self._moment(node, moment)
        if node.family is Family.UNKNOWN:
            self.note(BLANKS)
        if node.family in (*TEXTS, Family.UNKNOWN):
            return self.literal(node.text)
        if node.family is Family.TIME:
            return f"'{node.text}'"
        if node.family is Family.UUID:
            return f"'{node.value}'"
        raise refused(node)

    def _number(self, node: Constant, number: Decimal) -> str:
        """T-SQL takes 1e6 for a float, and a whole number beyond 32 bits for a decimal."""
        written = f"{number:f}"
        if len(written.strip("-0").replace(".", "")) > _MAX_DIGITS or number.adjusted() >= _MAX_DIGITS:
            raise refused(node)
        if not node.text.lstrip("+-").isdecimal() or abs(number) >= 2**63:
            return written if "." in written else f"{written}.0"
        if abs(number) < 2**31 or self.context.is_filter:
            return written
        return f"CAST({written} AS bigint)"

    def _moment(self, node: Constant, moment: date) -> str:
        """Only in these forms is a date read alike in every language, and counts as deterministic."""
        written = moment.isoformat()
        if not isinstance(moment, datetime):
            written = written.replace("-", "")
        if self.context.is_filter:
            return f"'{written}'"
        if node.family is Family.DATE:
            return f"CONVERT(date, '{written}', 112)"
        if node.family is Family.ZONED:
            return f"CONVERT(datetimeoffset, '{written}', 127)"
        return f"CONVERT(datetime2, '{written}', 126)"

    def operator(self, node: Typed) -> str:
        with self.operand():
            operands = [self.value(arg) for arg in node.args]
        families = [held(arg) for arg in node.args]
        if mixes_real(families):
            operands = [f"CAST({operand} AS float)" for operand in operands]
        if node.operation is Operation.DIVIDE and widest(families) is Family.DECIMAL:
            self.note(caveats.QUOTIENTS)
        return self.applied(node.operation, operands)

    def function(self, node: Typed) -> str:
        name = self.functions[node.operation]
        if node.operation in _OF_FLOATS:
            operands = [f"CAST({self.value(arg)} AS float)" for arg in node.args]
            if Family.DECIMAL in map(held, node.args):  # the tree computes those exactly
                raise refused(node)
            return f"{name}({', '.join(operands)})"
        keeps_integers = node.operation in (Operation.SIGN, Operation.FLOOR, Operation.CEILING)
        if keeps_integers and held(node.args[0]) is Family.INTEGER:
            return f"CAST({super().function(node)} AS float)"
        return super().function(node)

    def _rounding(self, node: Typed) -> str:
        """The first two arguments of ROUND. The sum has room for a further digit, which 9.9 needs."""
        number, *places = (self.value(arg) for arg in node.args)
        if held(node.args[0]) not in _EXACT:  # a float's half must go to the even number
            raise refused(node)
        return f"{number} + 0.0, {places[0]}" if places else f"{number} + 0.0, 0"

    def print_round(self, node: Typed) -> str:
        return f"ROUND({self._rounding(node)})"

    def print_truncate(self, node: Typed) -> str:
        return f"ROUND({self._rounding(node)}, 1)"

    def print_sum(self, node: Typed) -> str:
        (number,) = node.args
        if held(number) is Family.INTEGER:
            wide = "bigint" if node.family is Family.INTEGER else "decimal(19)"
            return f"SUM(CAST({self.value(number)} AS {wide}))"
        return f"SUM({self.value(number)})"

    def print_average(self, node: Typed) -> str:
        (number,) = node.args
        sql = f"AVG({self.value(number)} * 1.0)"
        if held(number) in _EXACT:
            self.note(caveats.QUOTIENTS)
        return sql

    def as_text(self, node: Typed) -> str:
        """Without the padding of a char(n)."""
        value = node.uncast
        sql = self.value(value)
        if value.family is Family.PADDED:
            return f"RTRIM({sql})"
        if value.family is Family.INTEGER:
            return f"CAST({sql} AS nvarchar(20))"
        if value.family not in (Family.TEXT, Family.UNKNOWN):
            raise refused(value, "taking this value as text")
        return sql

    def print_cast(self, node: Cast) -> str:
        (value,) = node.args
        given = held(value)
        if node.family is Family.TEXT and (node.implicit or given in (Family.INTEGER, Family.PADDED)):
            return self.as_text(value)
        sql = self.value(value)
        if node.implicit or (given is node.family and given not in NUMBERS):
            return sql
        if node.family in NUMBERS and (cast := self._number_cast(node, sql, given)):
            return cast
        if node.family is Family.DATE and given is Family.TIMESTAMP:
            return f"CAST({sql} AS date)"
        if node.family is Family.TIMESTAMP and given is Family.DATE:
            return f"CAST({sql} AS datetime2)"
        name = node.type.bare_name
        if given is Family.UNKNOWN:
            raise refused(node, f"the cast of a column of unknown type to {name}", "Give --db or --ddl.")
        raise refused(node, f"this cast to {name}")

    def _number_cast(self, node: Cast, sql: str, given: Family) -> str | None:
        if given in TEXTS:
            # A blank or a bare sign would come out as 0.
            sql = f"CASE WHEN {sql} LIKE N'%[0-9]%' THEN {sql} ELSE N'no number: ' + {sql} END"
        sizes = ", ".join(str(size) for size in (node.type.precision, node.type.scale) if size is not None)
        match node.family:
            case Family.INTEGER if given is Family.DECIMAL:  # the cast alone would cut
                return f"CAST(ROUND({sql} + 0.0, 0) AS {_INTEGERS[node.type.bits]})"
            case Family.INTEGER if given in (Family.INTEGER, Family.BOOLEAN, *TEXTS):
                return f"CAST({sql} AS {_INTEGERS[node.type.bits]})"
            case Family.DECIMAL if sizes and given in (*_EXACT, *TEXTS):
                return f"CAST({sql} AS decimal({sizes}))"
            case Family.DECIMAL if given is Family.DECIMAL:
                return sql
            case Family.DECIMAL if given is Family.INTEGER:
                return f"CAST({sql} AS decimal(19))"
            case Family.DECIMAL if given in TEXTS:
                self.note(caveats.QUOTIENTS)
                return f"CAST({sql} AS decimal(28, 10))"
            case Family.FLOAT if given in NUMBERS:
                return f"CAST({sql} AS float)"
            case Family.REAL if given in NUMBERS:
                return f"CAST({sql} AS real)"
        return None
