"""Writes a typed tree as DuckDB's SQL. Each column must be held in the type that the tree gives it."""

from collections.abc import Sequence
from decimal import Decimal

from ruleroute.model.typed import Cast, ColumnRef, Comparison, Constant, Operation, Typed
from ruleroute.model.value_types import Family, Type
from ruleroute.sql.expressions.nodes import common_type
from ruleroute.sql.expressions.printer import Printer, is_null, refused, whole_number

_MAX_DIGITS = 38
_INTEGERS: dict[int | None, str] = {16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}
_TYPE_NAMES = {
    Family.BOOLEAN: "BOOLEAN",
    Family.FLOAT: "DOUBLE",
    Family.TEXT: "VARCHAR",
    Family.DATE: "DATE",
    Family.TIMESTAMP: "TIMESTAMP",
    Family.ZONED: "TIMESTAMPTZ",
}
# Besides those that change nothing. DuckDB reads text more leniently, and rounds in its own way.
_CASTS = {
    (Family.INTEGER, Family.DECIMAL),
    (Family.INTEGER, Family.FLOAT),
    (Family.BOOLEAN, Family.INTEGER),
    (Family.DATE, Family.TIMESTAMP),
    (Family.TIMESTAMP, Family.DATE),
}


class DuckDbPrinter(Printer):
    operators = {**Printer.operators, Operation.INTEGER_DIVIDE: "//", Operation.REMAINDER: "%"}  # noqa: RUF012
    operations = frozenset(
        {
            *(Operation.COLUMN, Operation.CONSTANT, Operation.NULL, Operation.CAST),
            *(Operation.AND, Operation.OR, Operation.NOT, Operation.ANY, Operation.ALL),
            *(Operation.IS_NULL, Operation.IS_NOT_NULL, Operation.IS_TRUE, Operation.IS_FALSE, Operation.IS_UNKNOWN),
            *(Operation.COMPARE, Operation.DISTINCT, Operation.IN, Operation.BETWEEN),
            *(Operation.CASE, Operation.COALESCE, Operation.NULL_IF),
            *(Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.NEGATE, Operation.ABS),
            *(Operation.INTEGER_DIVIDE, Operation.REMAINDER, Operation.LENGTH, Operation.CONCATENATE),
        }
    )

    def sql(self, node: Typed) -> str:
        sql = super().sql(node)
        if not is_null(node):
            self.type_name(node, node.type)  # refuses a value that DuckDB would hold differently
        return sql

    def type_name(self, node: Typed, kind: Type) -> str:
        if kind.family is Family.INTEGER:
            return _INTEGERS[kind.bits]
        if kind.family is Family.DECIMAL:
            scale = kind.scale or 0
            if kind.precision is None or not 0 <= scale <= kind.precision <= _MAX_DIGITS:
                raise refused(node, f"{node.origin.what}, which may have more than {_MAX_DIGITS} digits,")
            return f"DECIMAL({kind.precision}, {scale})"
        if kind.family is Family.UNKNOWN:
            what = f"the column {node.name}" if isinstance(node, ColumnRef) else node.origin.what
            raise refused(node, f"{what}, whose type is not known,", "Give --ddl.")
        if kind.family not in _TYPE_NAMES or kind.collation:
            raise refused(node)
        return _TYPE_NAMES[kind.family]

    def tested_for_null(self, node: Typed) -> str:
        """Any type will do that cannot be a row, whose fields would be tested."""
        if isinstance(node, ColumnRef) and node.family is not Family.OTHER:
            return self.column_name(node)
        return self.value(node)

    def print_constant(self, node: Constant) -> str:
        if node.family is Family.INTEGER:
            if not node.text.lstrip("+-").isdecimal():  # DuckDB would round it
                raise refused(node)
            return str(int(node.text))
        if isinstance(node.value, Decimal):
            return f"CAST('{node.value:f}' AS {self.type_name(node, node.type)})"
        return super().print_constant(node)

    def print_cast(self, node: Cast) -> str:
        (value,) = node.args
        if node.family is Family.FLOAT and isinstance(value, Constant) and value.family is Family.DECIMAL:
            return f"CAST('{value.value}' AS DOUBLE)"  # by way of a DECIMAL it could be rounded twice
        is_same = value.family is node.family and node.family is not Family.DECIMAL
        if not (is_null(value) or is_same or (value.family, node.family) in _CASTS):
            self.value(value)  # a fault in there comes first
            raise refused(node, f"the conversion of {value.origin.what} to {node.family.name.lower()}")
        return super().print_cast(node)

    def compared(self, node: Typed, test: Comparison, operands: Sequence[Typed]) -> list[str]:
        sqls = super().compared(node, test, operands)
        if operands[0].family is Family.TEXT and test.symbol not in ("=", "<>"):
            raise refused(node, "the order of text, which follows a collation,")
        if operands[0].family is Family.DECIMAL:
            self.type_name(node, common_type(operands))  # DuckDB brings them all to one size
        return sqls

    def operator(self, node: Typed) -> str:
        operands = [self.value(arg) for arg in node.args]
        if node.family is Family.FLOAT:  # it gives infinity where it should raise
            raise refused(node, f"{node.origin.what} on floats")
        divides = node.operation in (Operation.INTEGER_DIVIDE, Operation.REMAINDER)
        if divides and not (node.family is Family.INTEGER and whole_number(node.args[1])):
            raise refused(node, f"{node.origin.what}, other than of an integer by a constant,")
        if node.family is Family.DECIMAL:
            # A narrow decimal is not widened to hold the result.
            scales = [arg.type.scale or 0 for arg in node.args]
            operands = [
                f"CAST({sql} AS DECIMAL({_MAX_DIGITS}, {scale}))" for sql, scale in zip(operands, scales, strict=True)
            ]
        return self.applied(node.operation, operands)

    def print_length(self, node: Typed) -> str:
        return f"CAST({self.function(node)} AS INTEGER)"
