"""An evaluated run: what it found, and what is stored and written of it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ruleroute.engine.session import SplitBatch
from ruleroute.model.checks import COUNTERS
from ruleroute.model.feeds import ArrowStream
from ruleroute.model.halves import Half
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.sql import counters
from ruleroute.sql.batch import EXAMPLES, SqlStoredBatch, broken_rules
from ruleroute.sql.graph.counts import counts_query, tallies
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.helper_columns import CAUSE, FILE, KEY, LINE, ROW, RULE, VALUE
from ruleroute.store.records import rule_records
from ruleroute.support.progress import report
from ruleroute_duckdb.checks import halves, query_rules, records
from ruleroute_duckdb.checks.labels import labelled
from ruleroute_duckdb.checks.renderer import DuckDbGraph
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.connection import doing
from ruleroute_duckdb.sources.scans import ARROW_SCHEMA
from ruleroute_duckdb.sql.text import literal
from ruleroute_duckdb.store.store import DuckDbStore

_NO_FINDINGS = """SELECT '' AS "table", '' AS rule, '' AS severity, CAST(0 AS BIGINT) AS row_id, '' AS row_key,
    '' AS value, '' AS message WHERE false"""


class DuckDbBatch(SqlStoredBatch[DuckDbTable], SplitBatch):
    scope: DuckDbGraph
    store: DuckDbStore

    def __init__(self, graph: DuckDbGraph, store: DuckDbStore, mode: Mode) -> None:
        super().__init__(graph, store, mode, None)
        self.made = graph.made
        self.connection = graph.made.connection
        self._labelled: set[TableName] = set()
        with doing("count the findings"):
            self.tallies = tallies(graph, self.made.rows(counts_query(graph, loading=False)))

    def doing(self, action: str, advice: str = "") -> AbstractContextManager[None]:
        return doing(action, advice)

    def _with_labels(self, name: TableName) -> DuckDbTable:
        """The table, once it has the relation `labelled`."""
        table = self.scope.tables[name]
        if name not in self._labelled:
            counts = self.tallies[name].findings
            broken = [check.number for check in table.plan.checks if counts[check.rule.rule.name]]
            with doing("read the findings"):
                self.made.create(Relation(table["labelled"], labelled(self.scope.renderer(table), broken)))
            self._labelled.add(name)
        return table

    def run_query(self, name: TableName, rule: RoutedRule, /) -> int:
        with doing(f"run rule {rule.rule.name} ({rule.rule.place})"):
            return query_rules.insert_findings(self.scope, self._with_labels(name), rule)

    def add_finding(self, name: TableName, rule: RoutedRule, cause: str, /) -> None:
        table = self._with_labels(name)
        values = f"{table.check.number(rule)}, '{{}}', '{{}}', {literal(cause)}"
        with doing("store the findings"):
            self.connection.rows(f"INSERT INTO {table['labelled']} ({RULE}, {KEY}, {VALUE}, {CAUSE}) VALUES ({values})")

    def examples(self, name: TableName, /) -> Mapping[str, tuple[Example, ...]]:
        table = self._with_labels(name)
        check = table.check
        first = f"row_number() OVER (PARTITION BY {RULE} ORDER BY {ROW}, rowid) <= {EXAMPLES}"
        query = f"SELECT {RULE}, {KEY}, {VALUE}, {CAUSE}, {LINE}, {FILE} FROM {table['labelled']} QUALIFY {first}"
        examples: dict[str, tuple[Example, ...]] = defaultdict(tuple)
        with doing("read the findings"):
            for number, key, value, cause, line, file in self.connection.rows(f"{query} ORDER BY {ROW}, rowid"):
                example = Example(
                    row_key=json.loads(key),
                    value=json.loads(value),
                    line=line,
                    cause=cause,
                    file=file if check.has_several_files else None,
                )
                examples[check.all_rules[number - 1].rule.name] += (example,)
        return examples

    # The store

    def record(self, results: Sequence[TableResult]) -> str:
        """The store is opened only now, so that runs wait for each other no longer than this takes."""
        report("Storing the findings")
        with self.store.recording(self.mode) as self.run_id:
            self.store.note_tables(table.check.target for table in self.scope.tables.values() if table.is_described)
            return super().record(results)

    @property
    def keeps_rejects(self) -> bool:
        return True

    def _insert(self, into: str, query: str) -> None:
        self.store.execute(f"INSERT INTO {self.store.schema}.{into} BY NAME ({self.made.whole(query)})")

    def store_findings(self, run_id: int, table: DuckDbTable, result: TableResult, rules: str) -> None:
        self._insert("finding", records.findings(run_id, table, rules))

    def store_rejects(self, run_id: int, table: DuckDbTable, *, is_held: bool) -> None:
        if table.check.feed:  # a table keeps its own
            self._insert("quarantine", records.rejected_rows(run_id, self.scope.renderer(table)))

    def write_counters(self, readers: Sequence[DuckDbTable]) -> None:
        first = readers[0]
        graded = (
            f"SELECT {ROW}, {counters.severity(self.scope.renderer(table))} AS severity FROM {table['found']} AS f"
            for table in readers
        )
        counts = ", ".join(f"coalesce(c.{name}, 0) AS {name}" for name in COUNTERS)
        rows = (
            f"SELECT {ROW}, {counts} FROM {first['origin']} LEFT JOIN ({counters.counters(graded)}) AS c USING ({ROW})"
        )
        names = first.check.counters
        differs = first.syntax.differ([f"s.{name}" for name in names], [f"c.{name}" for name in names])
        self.store.execute(
            f"UPDATE {first.syntax.qualified(first.plan.scan.source)} AS s\n"
            f"SET {', '.join(f'{name} = c.{name}' for name in names)}\n"
            f"FROM ({self.made.whole(rows)}) AS c WHERE c.{ROW} = s.rowid + 1 AND {differs}"
        )

    # The halves

    def _half(self, name: TableName, half: Half) -> halves.HalfQueries:
        return halves.HalfQueries(self.scope.renderer(self.scope.tables[name]), half)

    def cells(self, table: TableName, half: Half) -> Iterator[Sequence[str | None]]:
        queries = self._half(table, half)
        yield queries.header
        with doing(f"write the rows of {table}"):
            yield from self.made.stream(queries.texts)

    def json_lines(self, table: TableName, half: Half) -> Iterator[str]:
        with doing(f"write the rows of {table}"):
            for (line,) in self.made.stream(self._half(table, half).json_lines):
                yield line

    def written(self, table: TableName, half: Half, delimiter: str | None) -> Path:
        queries = self._half(table, half)
        path = self.connection.folder / self.connection.new_name("half")
        query = queries.texts if delimiter else queries.typed
        options = f"FORMAT csv, HEADER, DELIMITER {literal(delimiter)}" if delimiter else "FORMAT parquet"
        if queries.arrow_schema and not delimiter:
            options += f", KV_METADATA {{{literal(ARROW_SCHEMA)}: {literal(queries.arrow_schema)}}}"
        with doing(f"write the rows of {table}"):
            # Or a Parquet column would be NOT NULL on the days on which it happens to have none.
            self.connection.rows("SET disabled_optimizers = 'statistics_propagation'")
            self.connection.rows(f"COPY ({self.made.whole(query)}) TO {literal(str(path))} ({options})")
        return path

    def left_out(self, table: TableName) -> ArrowStream:
        query = halves.left_out(self.scope.renderer(self.scope.tables[table]))
        return self.connection.raw.sql(f"SELECT * FROM ({self.made.whole(query)}) ORDER BY position")

    def findings(self, results: Sequence[TableResult]) -> ArrowStream:
        queries = [f"SELECT *, 0 AS place, 0 AS number FROM ({_NO_FINDINGS})"]
        for table, result in zip(self.scope.tables.values(), results, strict=True):
            if rules := broken_rules(rule_records(table.check, result), self.store.syntax):
                values = (
                    f"{literal(result.table)}, d.name, d.severity, {records.position(table)}, CAST({KEY} AS VARCHAR)"
                )
                values += f", CAST({VALUE} AS VARCHAR), {records.MESSAGE}, {table.plan.number}, {RULE}"
                queries.append(f"SELECT {values} FROM {table['labelled']} JOIN {rules} ON d.number = {RULE}")
        return self.connection.raw.sql(
            f"SELECT * EXCLUDE (place, number) FROM ({union(queries)}) ORDER BY place, row_id, number"
        )
