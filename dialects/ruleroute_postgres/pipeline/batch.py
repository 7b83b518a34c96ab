"""An evaluated run: what it found, and the writes that follow from the verdict."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import psycopg

from ruleroute.diagnostics import RulerouteError, RunError, refusal
from ruleroute.model.batch import Query
from ruleroute.model.checks import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.session import Tally
from ruleroute_postgres.errors import describe, doing
from ruleroute_postgres.pipeline import records, whole_batch, writes
from ruleroute_postgres.pipeline.findings import STALE_COUNTERS
from ruleroute_postgres.pipeline.helper_columns import CAUSE, FILE, LINE, ROW, RULE, json_object
from ruleroute_postgres.pipeline.rejects import record_rejects
from ruleroute_postgres.pipeline.relations import Count, as_one_query, relations
from ruleroute_postgres.pipeline.scope import Scope, Subject
from ruleroute_postgres.pipeline.sequences import move_sequences
from ruleroute_postgres.pipeline.whole_batch import FIRST_MEASURE
from ruleroute_postgres.pipeline.writers import Writers
from ruleroute_postgres.store.store import PostgresStore
from ruleroute_postgres.text import literal

EXAMPLES = 3


class PostgresBatch:
    def __init__(
        self,
        connection: psycopg.Connection[Any],
        scope: Scope,
        store: PostgresStore,
        mode: Mode,
        writers: Writers | None,
        run_id: int | None,
        counts: Iterable[tuple[int, int, int]],
    ) -> None:
        self.connection, self.scope, self.store, self.run_id = connection, scope, store, run_id
        self.mode, self.writers = mode, writers
        self.counts: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for table, kind, count in counts:
            self.counts[table][kind] = count

    def tally(self, table: TableName) -> Tally:
        subject = self.scope.subjects[table]
        counts = self.counts[subject.number]
        if counts[Count.UNSETTLED]:
            raise RunError(
                f"cannot tell which rows of {table} fall with their rejected parents.\n"
                "  Give the referenced columns an E `unique` rule, and the references no `tolerate`."
            )
        totals = {kind.name.lower(): counts[kind] for kind in Count if kind is not Count.UNSETTLED}
        totals["input"] += subject.closed
        totals["stale"] += subject.closed
        measures = {
            routed.rule.name: (counts[FIRST_MEASURE - 2 * at], counts[FIRST_MEASURE - 2 * at - 1])
            for at, routed in enumerate(subject.check.measured)
        }
        findings = {rule.rule.name: counts[number] for number, rule in subject.rules}
        return Tally(findings, measures=measures, inputs=subject.inputs, **totals)

    @property
    def _keeps_findings(self) -> bool:
        return self.scope.labelled and self.scope.temporary

    def run_query(self, table: TableName, rule: RoutedRule) -> int:
        subject, query, execute = self.scope.subjects[table], rule.rule.batch, self.connection.execute
        assert isinstance(query, Query)
        parts = [*(() if self.scope.temporary else relations(self.scope)), whole_batch.source(subject)]
        sql = as_one_query(parts, f"SELECT count(*) FROM {whole_batch.returned(query)}")
        if self._keeps_findings:
            values = whole_batch.returned_values(subject.check)
            rows = as_one_query(
                parts, f"SELECT NULL, {subject.check.number(rule)}, '{{}}', {values} FROM {whole_batch.returned(query)}"
            )
            sql = f"INSERT INTO {subject['found']}\n{rows}"
        try:
            # A savepoint can be read-only in a transaction that is not, and still write to a temporary table.
            with self.connection.transaction():
                (timeout,) = execute("SHOW statement_timeout").fetchall()[0]
                execute(
                    "SET LOCAL transaction_read_only = on; SET LOCAL statement_timeout = "
                    f"{min(query.timeout * 1000, 2**31 - 1)}"
                )
                cursor = execute(sql)
                rows_returned = cursor.rowcount if self._keeps_findings else cursor.fetchall()[0][0]
                execute(f"SET LOCAL statement_timeout = {literal(timeout)}")
        except psycopg.Error as error:
            raise _query_error(rule, error) from error
        return int(rows_returned)

    def add_finding(self, table: TableName, rule: RoutedRule, cause: str) -> None:
        subject = self.scope.subjects[table]
        if self._keeps_findings:
            values = f"NULL, {subject.check.number(rule)}, '{{}}', {json_object([(CAUSE, literal(cause))])}"
            with doing("store the findings"):
                self.connection.execute(f"INSERT INTO {subject['found']} VALUES ({values})")

    def publish(self, table: TableName, statements: Sequence[str]) -> None:
        with doing(f"publish {table}, so nothing was changed", "Correct its `publish`, and run this again."):
            self.connection.execute("DISCARD TEMP")  # the run's views would keep their tables from being dropped
            for statement in statements:
                self.connection.execute(statement)

    def examples(self, table: TableName) -> Mapping[str, tuple[Example, ...]]:
        subject = self.scope.subjects[table]
        examples: dict[str, tuple[Example, ...]] = defaultdict(tuple)
        if not self._keeps_findings:
            return examples
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {RULE} ORDER BY {ROW}) AS rank FROM {subject['found']}"
        lines = LINE if subject.check.feed else "NULL"
        files = FILE if records.has_several_files(subject.check) else "NULL"
        query = f"SELECT {RULE}, ruleroute_key, ruleroute_value, {lines}, {files} FROM ({ranked}) AS r"
        if subject.check.feed:
            query += f" LEFT JOIN {subject['origin']} AS s USING ({ROW})"
        with doing("read the findings"):
            for number, key, value, line, file in self.connection.execute(
                f"{query} WHERE {RULE} <> {STALE_COUNTERS} AND r.rank <= {EXAMPLES} ORDER BY r.rank"
            ):
                rule = subject.check.all_rules[number - 1]
                shown = (
                    _ordered(key, subject.check.key),
                    value if rule.rule.batch else _ordered(value, rule.reads.columns),
                )
                examples[rule.rule.name] += (
                    Example(row_key=shown[0], value=shown[1], line=line, cause=value.get(CAUSE), file=file),
                )
        return examples

    def write_passing(self) -> Mapping[TableName, tuple[int, int]]:
        counts: dict[TableName, tuple[int, int]] = {}
        assert self.writers
        with doing("keep other writers out, so nothing was loaded"):
            self.writers.require_same_keys(self.connection)
        for subject in self.scope.subjects.values():
            with doing(f"move the sequences of {subject.check.name} past the loaded values, so nothing was loaded"):
                move_sequences(self.connection, subject)
        for group in self.scope.groups:
            with doing(f"load {', '.join(str(subject.check.name) for subject in group)}, so nothing was loaded"):
                if len(group) == 1 and not group[0].check.table.spec.upsert:
                    written: Sequence[int] = (self.connection.execute(writes.insert(group[0])).rowcount, 0)
                else:
                    written = self.connection.execute(writes.together(group)).fetchall()[0]
            counts |= {subject.check.name: (written[2 * n], written[2 * n + 1]) for n, subject in enumerate(group)}
        with doing("load the rows, so nothing was loaded"):
            self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        return counts

    def record(self, results: Sequence[TableResult], *, quarantine: bool) -> str | None:
        if self.run_id is None:
            return None
        readers: dict[TableName, list[Subject]] = defaultdict(list)
        held = any(result.blocked for result in results)
        with doing("store the findings"):
            for subject, result in zip(self.scope.subjects.values(), results, strict=True):
                records.record_results(self.store, self.run_id, subject, result)
                if quarantine:
                    record_rejects(self.store, self.run_id, subject, self.scope, result)
                if subject.check.counters:
                    readers[subject.check.table.source].append(subject)
            self.store.finish_run(self.run_id, "held" if held else "done")
        # Last, because an update gives a row a new address.
        for source, subjects in readers.items():
            with doing(f"write the counters of {source}", "They must be integer columns that can be updated."):
                self.connection.execute(writes.update_counters(subjects))
        return self.store.query("finding", self.run_id)


def _query_error(rule: RoutedRule, error: psycopg.Error) -> RulerouteError:
    state, place = error.sqlstate or "", rule.rule.place_of("query")
    if state == "25006":
        return refusal(f"a query rule may only read: {describe(error)}", place, "Take out what writes.")
    if state.startswith(("42", "3F", "0A")) and state != "42501":
        return refusal(describe(error), place, error.diag.message_hint or "PostgreSQL refuses it as it stands.")
    advice = "Make it quicker, or raise its `timeout`." if state == "57014" else "Nothing was loaded."
    return RunError(f"could not run rule {rule.rule.name} ({place}): {describe(error)}\n  {advice}")


def _ordered(values: Mapping[str, str | None], columns: Sequence[str]) -> dict[str, str | None]:
    """jsonb keeps no order of keys."""
    return {column: values[column] for column in columns if column in values}
