"""Measures a table's rows. Each statement is a short read-only transaction of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import psycopg

from ruleroute.audits.profiler import MeasureQuery, SqlProfiler
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.measures import Scan, UnmeasurableError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition
from ruleroute_postgres.errors import describe, doing
from ruleroute_postgres.migrations.apply.offenders import covered_rows, offending
from ruleroute_postgres.sql.conditions import joins, own_rows, violation
from ruleroute_postgres.sql.json_values import as_json
from ruleroute_postgres.sql.text import literal, quote, quote_all

# A table that was never analysed is taken to have 100 rows in each page.
_SIZES = """
SELECT nspname, relname, CASE WHEN relkind = 'p' THEN 0 WHEN reltuples > 0 THEN reltuples
                              ELSE 100 * greatest(relpages, pg_stat_get_live_tuples(c.oid) / 100.0) END::bigint
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p')"""
_COUNTED = """
SELECT nspname, relname, max(abs(coalesce(pg_sequence_last_value(seqrelid), 0)::numeric))
FROM pg_sequence JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = seqrelid AND deptype IN ('a', 'i')
JOIN pg_class c ON refclassid = 'pg_class'::regclass AND c.oid = refobjid JOIN pg_namespace n ON n.oid = relnamespace
WHERE relpersistence = 'p' AND has_sequence_privilege(seqrelid, 'SELECT, USAGE') GROUP BY 1, 2"""


@dataclass
class PostgresProfiler(SqlProfiler):
    connection: psycopg.Connection[Any]
    schema: Schema

    def __post_init__(self) -> None:
        with doing("read the statistics"):
            self._sizes = {TableName(schema, name): rows for schema, name, rows in self.connection.execute(_SIZES)}

    def estimate(self, table: TableName) -> int:
        rows: int = self._sizes.get(table, 0)
        if self.schema.tables[table].kind == "partitioned":
            rows += sum(self._sizes.get(part.name, 0) for part in self.schema.descendants(table))
        return rows

    def counted(self, table: TableName) -> int | None:
        return self._counts.get(table)

    @cached_property
    def _counts(self) -> dict[TableName, int]:
        with doing("read the sequences"):
            return {TableName(schema, name): int(last) for schema, name, last in self.connection.execute(_COUNTED)}

    def quote(self, name: str) -> str:
        return quote(name)

    def text(self, value: str) -> str:
        return f'lower({value}::text COLLATE "C")'

    def count_filled(self, columns: Sequence[str], *tests: str) -> str:
        return f"count(*){_if_filled(columns, *tests)}"

    def count_distinct(self, columns: Sequence[str], query: MeasureQuery) -> str:
        return f"count(DISTINCT ({quote_all(columns, 'r.')})){_if_filled(columns)}"

    def count_violations(self, test: Predicate) -> str:
        return f"count(*) FILTER (WHERE {violation(test, None, None)})"

    def extreme(self, column: str, *, greatest: bool) -> str:
        function = "max" if greatest else "min"
        return f"{function}(r.{quote(column)})"

    def match(self, key: ForeignKey, table: TableName, alias: str) -> str:
        return joins(key, table, self.schema, "r", alias)

    def frequencies(self, scan: Scan, columns: Sequence[str], most: int) -> Sequence[tuple[str, str, int]]:
        values = ", ".join(f"""({literal(c)}, r.{quote(c)}::text COLLATE "C")""" for c in columns)
        counts = (
            "SELECT v.name, v.value, count(*) AS n, row_number() OVER (PARTITION BY v.name ORDER BY count(*) DESC) "
            f"AS rank FROM {self.rows(scan)} AS r, LATERAL (VALUES {values}) AS v (name, value) "
            "WHERE v.value IS NOT NULL GROUP BY 1, 2"
        )
        return self.ask(scan, f"SELECT name, value, n FROM ({counts}) AS counts WHERE rank <= {most} ORDER BY 1, 2")

    def offenders_sql(self, addition: Addition) -> str:
        return f"SELECT * FROM {covered_rows(addition, self.schema)} WHERE {offending(addition, self.schema)}"

    def examples(self, scan: Scan, addition: Addition, columns: Sequence[str], most: int) -> list[dict[str, Any]]:
        # The inner limit keeps the sort small, whatever the number of rows.
        rows = f"({self.offenders_sql(addition)} LIMIT 10000) AS r ORDER BY {quote_all(columns, 'r.')}"
        return [row for (row,) in self.ask(scan, f"SELECT {as_json(columns, 'r')} FROM {rows} LIMIT {most}")]

    def all_rows(self, table: TableName) -> str:
        return own_rows(table, self.schema.tables[table])

    def sampled_rows(self, table: TableName, most: int, percent: float | None) -> str:
        rows = self.all_rows(table)
        if percent is not None and not self.schema.tables[table].remote:
            rows += f" TABLESAMPLE SYSTEM ({percent:.9f}) REPEATABLE (0)"
        return f"(SELECT * FROM {rows} LIMIT {most})"

    def parent_keys(self, key: ForeignKey) -> str:
        """A declared key can be looked up in its index."""
        parent = self.schema.tables[key.parent]
        rows = own_rows(key.parent, parent)
        if {*parent.primary_key} == {*key.parent_columns}:
            return rows
        return f"(SELECT DISTINCT {quote_all(key.parent_columns)} FROM {rows})"

    def ask(self, scan: Scan, query: str, *others: TableName) -> list[Any]:
        # With row_security off, a policy that would hide rows is an error instead.
        settings = (
            f"SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {max(round(scan.seconds * 1000), 1)}; "
            "SET LOCAL lock_timeout = '2s'; SET LOCAL row_security = off; SET LOCAL jit = off; "
            "SET LOCAL standard_conforming_strings = on"
        )
        with doing(f"read {scan.table}"):
            try:
                with self.connection.transaction():
                    self.connection.execute(settings)
                    return self.connection.execute(query).fetchall()
            except psycopg.Error as error:
                if self.connection.broken:
                    raise
                late = isinstance(error, psycopg.errors.QueryCanceled)
                raise UnmeasurableError("" if late else describe(error)) from None


def _if_filled(columns: Sequence[str], *tests: str) -> str:
    """IS NOT NULL would ask it of every field of a composite value."""
    if not columns:
        return ""
    filled = f"num_nulls({quote_all(columns, 'r.')}) = 0"
    return f" FILTER (WHERE {' AND '.join([filled, *tests])})"
