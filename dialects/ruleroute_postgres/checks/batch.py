"""An evaluated run: what it found, and the writes that follow from the verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

import psycopg

from ruleroute.diagnostics import RulerouteError, RunError, refusal
from ruleroute.model.batch import Query
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.model.tally import Missing, Tally, Written
from ruleroute.sql.batch import EXAMPLES, SqlBatch
from ruleroute.sql.graph.relations import as_one_query
from ruleroute.sql.helper_columns import CAUSE, FILE, LINE, ROW, RULE
from ruleroute_postgres.checks import query_rules, records, writes
from ruleroute_postgres.checks.closing import PostgresClosing
from ruleroute_postgres.checks.feeds import copy_rejected
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.inputs import HASHING
from ruleroute_postgres.checks.labels import KEY, VALUE
from ruleroute_postgres.checks.origins import with_places
from ruleroute_postgres.checks.sequences import move_sequences
from ruleroute_postgres.checks.settings import settings
from ruleroute_postgres.checks.table import STALE_COUNTERS, PostgresTable
from ruleroute_postgres.checks.work_tables import WorkTables
from ruleroute_postgres.checks.writers import Writers
from ruleroute_postgres.errors import describe, doing
from ruleroute_postgres.sql.json_values import json_object
from ruleroute_postgres.sql.syntax import SYNTAX
from ruleroute_postgres.sql.text import literal
from ruleroute_postgres.store.store import JOINING, PostgresStore


class PostgresBatch(SqlBatch[PostgresTable]):
    scope: PostgresGraph
    store: PostgresStore

    def __init__(
        self,
        work: WorkTables,
        store: PostgresStore,
        mode: Mode,
        run_id: int | None,
        writers: Writers | None,
        tallies: Mapping[TableName, Tally],
    ) -> None:
        graph = work.graph
        super().__init__(graph, store, mode, run_id)
        self.work = work
        self.connection = store.connection
        self.writers = writers
        self.tallies = tallies
        self.keeps_findings = graph.labelled and graph.temporary

    def doing(self, action: str, advice: str = "") -> AbstractContextManager[None]:
        return doing(action, advice)

    def run_query(self, name: TableName, rule: RoutedRule, /) -> int:
        table = self.scope.tables[name]
        query = rule.rule.batch
        assert isinstance(query, Query)
        parts = [] if self.scope.temporary else list(self.scope.relations(self.scope.part_of(table)))
        parts.append(query_rules.source(table))
        returned = query_rules.returned(query)
        if self.keeps_findings:
            values = f"{table.check.number(rule)}, '{{}}', {query_rules.returned_values(table.check)}"
            sql = self.work.adding_findings(table, values, f"FROM {returned}", as_one_query(parts, "", SYNTAX))
        else:
            sql = as_one_query(parts, f"SELECT count(*) FROM {returned}", SYNTAX)
        execute = self.connection.execute
        milliseconds = min(query.timeout * 1000, 2**31 - 1)
        try:
            # A savepoint can be read-only in a transaction that is not, and still write to a temporary table.
            with self.connection.transaction():
                timeout = self.store.scalar("SHOW statement_timeout")
                execute(f"SET LOCAL transaction_read_only = on; SET LOCAL statement_timeout = {milliseconds}")
                count = execute(sql).rowcount if self.keeps_findings else self.store.scalar(sql)
                execute(f"SET LOCAL statement_timeout = {literal(timeout)}")
        except psycopg.Error as error:
            raise _query_error(rule, error) from error
        return int(count)

    def add_finding(self, name: TableName, rule: RoutedRule, cause: str, /) -> None:
        table = self.scope.tables[name]
        if self.keeps_findings:
            values = f"{table.check.number(rule)}, '{{}}', {json_object([(CAUSE, literal(cause))])}"
            with doing("store the findings"):
                self.connection.execute(self.work.adding_findings(table, values))

    def examples(self, name: TableName, /) -> Mapping[str, tuple[Example, ...]]:
        table = self.scope.tables[name]
        check = table.check
        examples: dict[str, tuple[Example, ...]] = defaultdict(tuple)
        if not self.keeps_findings:
            return examples
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {RULE} ORDER BY {ROW}) AS rank FROM {table['found']}"
        lines = LINE if check.feed else "NULL"
        files = FILE if check.has_several_files else "NULL"
        query = f"SELECT {RULE}, {KEY}, {VALUE}, {lines}, {files} FROM {with_places(table, f'({ranked}) AS r')}"
        query += f" WHERE {RULE} <> {STALE_COUNTERS} AND r.rank <= {EXAMPLES} ORDER BY r.rank"
        with doing("read the findings"):
            for number, key, value, line, file in self.connection.execute(query):
                rule = check.all_rules[number - 1]
                shown = value if rule.rule.batch else _ordered(value, rule.reads.columns)
                example = Example(
                    row_key=_ordered(key, check.key), value=shown, line=line, cause=value.get(CAUSE), file=file
                )
                examples[rule.rule.name] += (example,)
        return examples

    def write_passing(self) -> Mapping[TableName, Written]:
        counts: dict[TableName, Written] = {}
        assert self.writers
        with doing("keep other writers out, so nothing was loaded"):
            self.writers.require_same_keys(self.connection)
        for name, table in self.scope.tables.items():
            with doing(f"move the sequences of {name} past the loaded values, so nothing was loaded"):
                move_sequences(self.connection, table)
        for group in self.scope.groups:
            names = [table.check.name for table in group]
            with doing(f"load {', '.join(map(str, names))}, so nothing was loaded"):
                counts.update(zip(names, self._write(group), strict=True))
        with doing("load the rows, so nothing was loaded"):
            self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        return counts

    def _write(self, group: Sequence[PostgresTable]) -> list[Written]:
        renderers = [self.scope.renderer(table) for table in group]
        if len(group) == 1 and not group[0].plan.merges:
            return [Written(self.connection.execute(writes.insert(renderers[0])).rowcount, updated=0)]
        (counts,) = self.store.execute(writes.together(renderers))
        return [Written(*pair) for pair in zip(counts[::2], counts[1::2], strict=True)]

    def find_missing(self) -> Mapping[TableName, Missing]:
        with settings(self.connection, JOINING):  # the planner cannot know how many of them stay
            return super().find_missing()

    def write(self, sql: str) -> int:
        return self.connection.execute(sql).rowcount

    def add_staying(self, table: PostgresTable, numbers: str) -> None:
        if self.keeps_findings:
            texts = [(name, table.shown(name, f"{table.column(name)}::text", None, None)) for name in table.check.match]
            rows = f"FROM {table['missing']} WHERE {RULE} IN ({numbers}) ORDER BY {ROW}"
            self.write(self.work.adding_findings(table, f"{RULE}, {json_object(texts)}, {json_object(texts)}", rows))

    def publish(self, table: TableName, statements: Sequence[str]) -> None:
        # The run's views would keep their tables from being dropped.
        with doing("clean up"):
            self.work.drop()
        super().publish(table, statements)

    def store_findings(self, run_id: int, table: PostgresTable, result: TableResult, rules: str) -> None:
        self.store.execute(records.storing_findings(self.store, run_id, table, rules))

    def record_quarantine(self, run_id: int, table: PostgresTable, result: TableResult) -> None:
        with settings(self.connection, HASHING | JOINING):
            super().record_quarantine(run_id, table, result)

    def close_quarantined(self, run_id: int, table: PostgresTable) -> None:
        PostgresClosing(self.store, run_id, table).close()

    def store_rejects(self, run_id: int, table: PostgresTable, *, is_held: bool) -> None:
        if table.lacks_texts:
            copy_rejected(self.work, table)
        self.store.execute(records.storing_rejects(self.store, run_id, self.scope.renderer(table), is_held=is_held))

    def write_counters(self, readers: Sequence[PostgresTable]) -> None:
        self.store.execute(writes.update_counters([self.scope.renderer(table) for table in readers]))


def _query_error(rule: RoutedRule, error: psycopg.Error) -> RulerouteError:
    state = error.sqlstate or ""
    place = rule.rule.place_of("query")
    if state == "25006":
        return refusal(f"a query rule may only read: {describe(error)}", place, "Take out what writes.")
    if state.startswith(("42", "3F", "0A")) and state != "42501":
        return refusal(describe(error), place, error.diag.message_hint or "PostgreSQL refuses it as it stands.")
    advice = "Make it quicker, or raise its `timeout`." if state == "57014" else "Nothing was loaded."
    return RunError(f"could not run rule {rule.rule.name} ({place}): {describe(error)}\n  {advice}")


def _ordered(values: Mapping[str, str | None], columns: Sequence[str]) -> dict[str, str | None]:
    """jsonb keeps no order of keys."""
    return {column: values[column] for column in columns if column in values}
