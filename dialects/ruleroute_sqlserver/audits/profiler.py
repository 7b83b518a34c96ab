"""Measures a table's rows, with SELECT alone."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ruleroute.audits.profiler import MeasureQuery, SqlProfiler
from ruleroute.diagnostics import RunError
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.measures import Scan, UnmeasurableError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import ServerError, doing
from ruleroute_sqlserver.migrations.apply.offenders import offending
from ruleroute_sqlserver.schema.hidden import refuse_hidden_values
from ruleroute_sqlserver.sql.conditions import flag, joins
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, literal, qualified, quote, quote_all
from ruleroute_sqlserver.sql.values import as_text, row_json, storage

_SIZES = """
SELECT OBJECT_SCHEMA_NAME(object_id), OBJECT_NAME(object_id), SUM(rows) FROM sys.partitions
WHERE index_id < 2 GROUP BY object_id"""


@dataclass
class SqlServerProfiler(SqlProfiler):
    connection: Connection
    schema: Schema

    def __post_init__(self) -> None:
        with doing("read the statistics"):
            self._sizes = {TableName(schema, name): rows for schema, name, rows in self.connection.optional(_SIZES)}
        self._visible: set[TableName] = set()

    def estimate(self, table: TableName) -> int:
        return int(self._sizes.get(table) or 0)

    def counted(self, table: TableName) -> int | None:
        return None  # no key can outgrow its child here, since a foreign key's integers are of one type

    def quote(self, name: str) -> str:
        return quote(name)

    def text(self, value: str) -> str:
        return f"LOWER(CAST({value} AS nvarchar(400))) {BY_CODE_POINT}"

    def count_filled(self, columns: Sequence[str], *tests: str) -> str:
        if not columns:
            return "COUNT_BIG(*)"
        filled = [f"r.{quote(column)} IS NOT NULL" for column in columns]
        return f"COUNT_BIG(CASE WHEN {' AND '.join([*filled, *tests])} THEN 1 END)"

    def count_distinct(self, columns: Sequence[str], query: MeasureQuery) -> str:
        key = ", ".join(self._comparable(query.table, column) for column in columns)
        if len(columns) == 1:
            return f"COUNT_BIG(DISTINCT {key})"
        # COUNT takes one value only.
        rank = f"ruleroute_{len(query.outputs)}"
        query.row_values.append(f"ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY (SELECT 1)) AS {rank}")
        return self.count_filled(columns, f"r.{rank} = 1")

    def count_violations(self, test: Predicate) -> str:
        return f"COUNT_BIG({flag(test, None)})"

    def extreme(self, column: str, *, greatest: bool) -> str:
        function = "MAX" if greatest else "MIN"
        return f"{function}(r.{quote(column)})"

    def parent_keys(self, key: ForeignKey) -> str:
        return f"(SELECT DISTINCT {quote_all(key.parent_columns)} FROM {qualified(key.parent)})"

    def match(self, key: ForeignKey, table: TableName, alias: str) -> str:
        return joins(key, table, self.schema, "r", alias)

    def frequencies(self, scan: Scan, columns: Sequence[str], most: int) -> Sequence[tuple[str, str, int]]:
        known = self.schema.tables[scan.table].columns
        values = ", ".join(
            f"({literal(c)}, CAST({as_text(f'r.{quote(c)}', known[c])} AS nvarchar(400)) {BY_CODE_POINT})"
            for c in columns
        )
        counts = (
            "SELECT v.name, v.value, COUNT_BIG(*) AS n, "
            "ROW_NUMBER() OVER (PARTITION BY v.name ORDER BY COUNT_BIG(*) DESC) AS place "
            f"FROM {self.rows(scan)} AS r CROSS APPLY (VALUES {values}) AS v (name, value) "
            "WHERE v.value IS NOT NULL GROUP BY v.name, v.value"
        )
        return self.ask(scan, f"SELECT name, value, n FROM ({counts}) AS counts WHERE place <= {most} ORDER BY 1, 2")

    def offenders_sql(self, addition: Addition) -> str:
        return "SELECT * FROM {} WHERE {}".format(*offending(addition, self.schema))

    def examples(self, scan: Scan, addition: Addition, columns: Sequence[str], most: int) -> list[dict[str, Any]]:
        shown = row_json((self.schema.tables[scan.table].columns[name] for name in columns), "r")
        order = ", ".join(self._comparable(scan.table, name) for name in columns)
        query = f"SELECT TOP ({most}) {shown} FROM ({self.offenders_sql(addition)}) AS r ORDER BY {order}"
        return [json.loads(row) for (row,) in self.ask(scan, query)]

    def _comparable(self, table: TableName, name: str) -> str:
        """text and ntext have no `=`."""
        column = self.schema.tables[table].columns[name]
        kind = storage(column)
        return f"r.{quote(name)}" if kind == column.storage else f"CAST(r.{quote(name)} AS {kind})"

    def all_rows(self, table: TableName) -> str:
        return qualified(table)

    def sampled_rows(self, table: TableName, most: int, percent: float | None) -> str:
        rows = qualified(table)
        if percent is not None:
            rows += f" TABLESAMPLE SYSTEM ({percent:.9f} PERCENT) REPEATABLE (1)"
        return f"(SELECT TOP ({most}) * FROM {rows})"

    def ask(self, scan: Scan, query: str, *others: TableName) -> list[Any]:
        with doing(f"read {scan.table}"):
            if unseen := {scan.table, *others} - self._visible:
                try:
                    refuse_hidden_values(self.connection, unseen)
                except RunError as error:
                    raise UnmeasurableError(str(error).partition(",")[0]) from None
                self._visible |= unseen
            self.connection.limit_statements(max(math.ceil(scan.seconds), 1))
            try:
                return self.connection.execute(query)
            except ServerError as error:
                if error.number is None:
                    raise
                raise UnmeasurableError("" if "timeout expired" in str(error).lower() else str(error)) from None
            finally:
                self.connection.limit_statements(0)
