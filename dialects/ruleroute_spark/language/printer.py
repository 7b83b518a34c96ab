"""Writes a typed tree as Spark's SQL. Each column must be held as `types.storage_of` says."""

from dataclasses import replace
from datetime import datetime

from ruleroute.engine.language import Translation
from ruleroute.model.typed import Cast, ColumnRef, Constant, Operation, Query, Typed
from ruleroute.model.value_types import FLOATS, MOMENTS, NUMBERS, TEXTS, Container, Family, Limits
from ruleroute.sql.emulation.digits import digits, widest
from ruleroute.sql.emulation.syntax import marker
from ruleroute.sql.expressions.printer import Printer, is_null, refused
from ruleroute_spark.language.printer_arrays import ArraysPrinter
from ruleroute_spark.language.printer_dates import DatesPrinter
from ruleroute_spark.language.printer_errors import ErrorsPrinter, is_aggregated
from ruleroute_spark.language.printer_text import TextPrinter
from ruleroute_spark.language.types import TYPE_PREFIX
from ruleroute_spark.sql import times
from ruleroute_spark.sql.casts import Target, trimmed
from ruleroute_spark.sql.text import guarded

_SPECIAL = {Operation.INFINITY: "inf", Operation.NEGATIVE_INFINITY: "-inf", Operation.NOT_A_NUMBER: "nan"}
_PLAIN_CASTS = {
    (Family.BOOLEAN, Family.INTEGER),
    (Family.INTEGER, Family.TEXT),
    (Family.PADDED, Family.TEXT),
    (Family.REAL, Family.FLOAT),
    *((Family.INTEGER, family) for family in NUMBERS),
    *((one, other) for one in MOMENTS for other in MOMENTS),
}
_EXACT = (Family.INTEGER, Family.DECIMAL)
_VALUE = "ruleroute_listed"


class SparkPrinter(DatesPrinter, TextPrinter, ArraysPrinter, ErrorsPrinter):
    operators = {  # noqa: RUF012
        **Printer.operators,
        Operation.INTEGER_DIVIDE: "div",
        Operation.REMAINDER: "%",
        Operation.BIT_AND: "&",
        Operation.BIT_OR: "|",
        Operation.BIT_XOR: "^",
    }
    functions = {  # noqa: RUF012
        **Printer.functions,
        Operation.GREATEST: "greatest",
        Operation.LEAST: "least",
        Operation.OCTET_LENGTH: "octet_length",
        Operation.MD5: "md5",
        Operation.REVERSE: "reverse",
        Operation.POSITION: "instr",
        Operation.REPLACE: "replace",
        Operation.SUM: "try_sum",
    }
    # A new operation is refused until it has a method, an operator or a function here.
    operations = frozenset(
        {
            *operators,
            *functions,
            *_SPECIAL,
            *(
                operation
                for operation in Operation
                for printer in (DatesPrinter, TextPrinter, ArraysPrinter)
                if hasattr(printer, f"print_{operation.name.lower()}")
            ),
        }
    )

    def translation(self, tree: Typed) -> Translation:
        printed = super().translation(tree)
        return replace(printed, sql=guarded(self.raises(tree), printed.sql))

    def sql(self, node: Typed) -> str:
        if node.operation not in _SPECIAL:
            return super().sql(node)
        if node.family not in FLOATS:
            raise refused(node, f"{node.origin.what}, which Spark cannot hold,")
        return self.typed(node, self.literal(_SPECIAL[node.operation]))

    def print_column(self, node: ColumnRef) -> str:
        """A column of Spark's own may be of another type than the neutral one."""
        name = self.type_name(node, node.type)
        sql = self.column_name(node)
        if self.context.is_mapping:
            sql += marker(node.origin.start)
        if not node.type.name.startswith(TYPE_PREFIX) or node.type.name == TYPE_PREFIX + name:
            return sql
        if node.family is Family.PADDED:
            return self.unpadded(sql)
        return f"collate({sql}, 'UTF8_BINARY')" if node.type.collation else f"CAST({sql} AS {name})"

    def tested_for_null(self, node: Typed) -> str:
        """Any type will do but a server's row, whose fields would be tested."""
        is_row = node.type.container is Container.ROW and not node.type.name.startswith(TYPE_PREFIX)
        return self.column_name(node) if isinstance(node, ColumnRef) and not is_row else self.value(node)

    def print_constant(self, node: Constant) -> str:
        if node.family is Family.ZONED and not (isinstance(node.value, datetime) and node.value.tzinfo):
            return times.zoned(f"CAST({self.literal(str(node.value))} AS TIMESTAMP_NTZ)")
        return super().print_constant(node)

    def print_cast(self, node: Cast) -> str:
        (value,) = node.args
        given = value.family
        sql = self.value(value)
        if is_null(value):
            return self.typed(node, sql)
        if given is Family.TEXT and node.family is Family.PADDED:
            return self.unpadded(sql)
        if given in TEXTS and node.family not in TEXTS and not node.implicit:
            return self._read(node, sql)
        if given in NUMBERS and node.family in NUMBERS and given is not Family.INTEGER:
            return self._as_number(node, sql)
        if node.family is Family.ZONED and given in (Family.DATE, Family.TIMESTAMP):
            return times.zoned(f"TRY_CAST({sql} AS TIMESTAMP_NTZ)")
        if given is node.family or (given, node.family) in _PLAIN_CASTS:
            return self.typed(node, sql)
        what = f"the conversion of {value.origin.what} to {node.family.name.lower()}"
        raise refused(node, what, "Give the column the `type` that is meant." if node.implicit else "")

    def _as_number(self, node: Cast, sql: str) -> str:
        given = node.args[0].family
        if node.family is Family.INTEGER:  # Spark would cut the fraction off
            return self.typed(node, f"rint({sql})" if given in FLOATS else f"round({sql})")
        if given in FLOATS and node.family is Family.DECIMAL:
            what = "a float as a decimal, which Java rounds in its own way,"
            raise refused(node, what, "Compare it as a float, or give the column a decimal `type`.")
        if given is Family.DECIMAL and node.family in FLOATS:
            return self.typed(node, f"TRY_CAST({sql} AS STRING)")  # or it could be rounded twice
        near = self.typed(node, sql)
        if given is Family.FLOAT and node.family is Family.REAL:
            return f"IF(abs({near}) IN (0, double('inf')) AND abs({near}) <> abs({sql}), NULL, {near})"
        return near

    def _read(self, node: Cast, text: str) -> str:
        if node.family in MOMENTS and self.context.is_mapping:
            return times.moment(trimmed(text), node.family, drops=True)
        if node.family in MOMENTS or node.type.container:
            raise refused(
                node, f"{node.origin.what} from text, which follows the session,", "Give the column a `type`."
            )
        kind = node.type
        if node.family is Family.DECIMAL:
            size = digits(node)
            kind = replace(kind, precision=max(sum(size), 1), scale=size.scale)
        return Target(kind, Limits(abbreviates=True), rounds=node.type.precision is not None).from_text(text)

    # Subqueries

    def print_query(self, node: Query) -> str:
        """As a value. Spark would stop at a second row."""
        if is_aggregated(node):
            return super().print_query(node)
        self.depth += 1
        where = f" WHERE {self.condition(node.where)}" if node.where else ""
        sql = f"(SELECT max({self.listed(node.args)}){self.from_clause(node)}{where})"
        self.depth -= 1
        return sql

    def _rows(self, node: Typed) -> str:
        query = node.uncast
        assert isinstance(query, Query)
        return super().print_query(query)

    def print_exists(self, node: Typed) -> str:
        return f"EXISTS {self._rows(node.args[0])}"

    def print_in_query(self, node: Typed) -> str:
        """Inside another test, Spark's own gives FALSE where it should give NULL."""
        value, query = node.args
        if query.uncast.family is not query.family and not {query.family, query.uncast.family} <= {*_EXACT}:
            raise refused(node, "IN over values of another type")
        if value.family is Family.DECIMAL:
            self.sized(value, widest([digits(value), digits(query)]))  # refuses what Spark would round
        exists = f"EXISTS (SELECT 1 FROM {self._rows(query)} AS ruleroute_list ({_VALUE})"
        self.depth += 1
        own = self.value(value)
        self.depth -= 1
        is_unknown = f"{exists} WHERE {_VALUE} IS NULL) OR {self.value(value)} IS NULL AND {exists})"
        return f"CASE WHEN {exists} WHERE {_VALUE} = {own}) THEN true WHEN {is_unknown} THEN NULL ELSE false END"
