"""An evaluated run: what it found, and the writes that follow from the verdict."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress

from ruleroute.diagnostics import refusal
from ruleroute.model.batch import Query
from ruleroute.model.checks import Mode
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.session import Tally
from ruleroute_sqlserver.errors import DENIED, LOCKED, ConflictError, ServerError, doing, run_error
from ruleroute_sqlserver.pipeline import records, whole_batch, writes
from ruleroute_sqlserver.pipeline.findings import Finder, input_count
from ruleroute_sqlserver.pipeline.helper_columns import (
    CAUSE,
    REJECTED,
    ROW,
    RULE,
)
from ruleroute_sqlserver.pipeline.inputs import gone_count
from ruleroute_sqlserver.pipeline.scope import Scope, Subject
from ruleroute_sqlserver.pipeline.sequences import move_sequences
from ruleroute_sqlserver.store.store import SqlServerStore
from ruleroute_sqlserver.text import literal, qualified, quote

EXAMPLES = 3


class SqlServerBatch:
    def __init__(self, scope: Scope, store: SqlServerStore, mode: Mode, run_id: int | None, *, is_locked: bool) -> None:
        """With `is_locked`, no other session has written to the targets since the rows were judged."""
        self.scope, self.store, self.mode, self.run_id, self.is_locked = scope, store, mode, run_id, is_locked
        self.connection = store.connection
        with doing("count the findings"):
            self.tallies = {name: self._count(subject) for name, subject in scope.subjects.items()}

    def _count(self, subject: Subject) -> Tally:
        found, rows = subject["found"], f"SELECT COUNT_BIG(*) FROM {subject['rows']} AS r"
        by_rule = dict(self.connection.execute(f"SELECT {RULE}, COUNT_BIG(*) FROM {found} GROUP BY {RULE}"))
        queries = {"input": input_count(subject), "rejected": f"{rows} WHERE {REJECTED} = 1", "repeated": rows}
        references = ", ".join(str(n) for n, rule in subject.rules if isinstance(rule.condition, ForeignKey))
        queries["orphans"] = f"SELECT COUNT_BIG(DISTINCT {ROW}) FROM {found} WHERE {RULE} IN ({references or 0})"
        queries["duplicates"] = _duplicate_count(subject)
        for state in ("new", "changed", "unchanged", "stale", "seen"):
            queries[state] = f"{rows} WHERE {writes.passing(state)}"
        queries["gone"] = gone_count(subject) or "SELECT 0"
        (row,) = self.connection.execute(f"SELECT {', '.join(f'({query})' for query in queries.values())}")
        counts = dict(zip(queries, row, strict=True))
        counts["repeated"] = counts["input"] - counts["repeated"] if subject.check.table.spec.collapse else 0
        counts["unchanged"] += counts.pop("seen")
        counts["input"] += subject.closed
        counts["stale"] += subject.closed
        names = [routed.rule.name for routed in subject.check.measured]
        values = self.connection.execute(whole_batch.measures(subject, self.scope))[0] if names else ()
        measures = {name: (values[2 * at], values[2 * at + 1]) for at, name in enumerate(names)}
        findings = {rule.rule.name: by_rule.get(number, 0) for number, rule in subject.rules}
        return Tally(findings, measures=measures, inputs=subject.inputs, **counts)

    def run_query(self, table: TableName, rule: RoutedRule) -> int:
        subject, query, place = self.scope.subjects[table], rule.rule.batch, rule.rule.place_of("query")
        assert isinstance(query, Query)
        try:
            columns = self.connection.describe(whole_batch.over_query(subject, query, "SELECT TOP (0) *"))
        except ServerError as error:
            if error.number in (None, *LOCKED, *DENIED):
                raise run_error(f"run rule {rule.rule.name} ({place})", error) from error
            raise refusal(str(error), place, "SQL Server refuses it as it stands. Each column needs a name.") from None
        with doing(f"run rule {rule.rule.name} ({place})", "If its time has run out, raise its `timeout`."):
            self.connection.limit_statements(query.timeout)
            try:
                keeping = whole_batch.keeping(
                    subject, subject.check.number(rule), columns, hidden=subject.check.hides_queries
                )
                return self.connection.write(whole_batch.over_query(subject, query, keeping))
            finally:
                self.connection.limit_statements(0)

    def add_finding(self, table: TableName, rule: RoutedRule, cause: str) -> None:
        subject = self.scope.subjects[table]
        with doing("store the findings"):
            values = f"{subject.check.number(rule)}, {literal(cause)}"
            self.connection.execute(f"INSERT INTO {subject['found']} ({RULE}, {CAUSE}) VALUES ({values})")

    def publish(self, table: TableName, statements: Sequence[str]) -> None:
        with doing(f"publish {table}, so nothing was changed", "Correct its `publish`, and run this again."):
            for statement in statements:
                self.connection.execute(statement)

    def tally(self, table: TableName) -> Tally:
        return self.tallies[table]

    def examples(self, table: TableName) -> Mapping[str, tuple[Example, ...]]:
        subject, findings = self.scope.subjects[table], self.tallies[table].findings
        examples: dict[str, tuple[Example, ...]] = defaultdict(tuple)
        if self.mode.records or self.mode.command == "load":
            ranked = f"SELECT *, ROW_NUMBER() OVER (PARTITION BY {RULE} ORDER BY {ROW}) AS n FROM {subject['found']}"
            query = records.labelled(subject, findings, f"(SELECT * FROM ({ranked}) AS ranked WHERE n <= {EXAMPLES})")
            with doing("read the findings"):
                for _, number, key, value, cause, line, file in self.connection.execute(f"{query}\nORDER BY id"):
                    example = Example(
                        row_key=json.loads(key), value=json.loads(value), line=line, cause=cause, file=file
                    )
                    examples[subject.check.all_rules[number - 1].rule.name] += (example,)
        return examples

    def write_passing(self) -> Mapping[TableName, tuple[int, int]]:
        counts = {}
        for subject in self.scope.subjects.values():
            with doing(f"load {subject.check.name}, so nothing was loaded"):
                self._require_free_keys(subject)
                move_sequences(self.connection, subject)
        for group in self.scope.groups:
            with doing(f"load {', '.join(str(subject.check.name) for subject in group)}, so nothing was loaded"):
                ordered = writes.in_order(group)
                inserted = [self._insert(subject, postponed) for subject, postponed in ordered]
                for (subject, postponed), count in zip(ordered, inserted, strict=True):
                    if postponed:
                        self.connection.execute(writes.update(subject, sorted(postponed), "new"))
                    counts[subject.check.name] = count, self._update(subject)
        return counts

    def _require_free_keys(self, subject: Subject) -> None:
        """Where only a rule holds a key, nobody else writes from here on."""
        if self.is_locked or not (keys := subject.check.unenforced_keys):
            return
        self.connection.execute(writes.keeping_out(subject.check.name))
        if any(self.connection.scalar(Finder(subject, self.scope).newly_colliding(rule)) for rule in keys):
            raise ConflictError("another session has written keys since the rows were judged")

    def _insert(self, subject: Subject, postponed: set[str]) -> int:
        count = 0
        for columns, insert in writes.inserts(subject, postponed):
            with self._giving_identity(subject) if writes.gives_identity(subject, columns) else nullcontext():
                count += self.connection.write(insert)
        return count

    @contextmanager
    def _giving_identity(self, subject: Subject) -> Iterator[None]:
        try:
            self.connection.execute(f"SET IDENTITY_INSERT {qualified(subject.table_written)} ON")
            yield
        finally:
            with suppress(ServerError):
                self.connection.execute(f"SET IDENTITY_INSERT {qualified(subject.table_written)} OFF")

    def _update(self, subject: Subject) -> int:
        if not (expected := self.tallies[subject.check.name].changed):
            return 0
        if (updated := self.connection.write(writes.update(subject, subject.check.updated, "changed"))) < expected:
            raise ConflictError("another session has changed rows since they were judged")
        return updated

    def record(self, results: Sequence[TableResult], *, quarantine: bool) -> str | None:
        if self.run_id is None:
            return None
        readers: dict[TableName, list[Subject]] = defaultdict(list)
        with doing("store the findings"):
            for subject, result in zip(self.scope.subjects.values(), results, strict=True):
                records.record_results(self.store, self.run_id, subject, result)
                if quarantine:
                    records.record_rejects(self.store, self.run_id, subject, result)
                if subject.check.counters:
                    readers[subject.check.table.source].append(subject)
        for source, subjects in readers.items():
            with doing(f"write the counters of {source}", "They must be integer columns that can be updated."):
                self.connection.execute(writes.update_counters(subjects))
        with doing("store the findings"):
            self.store.finish_run(self.run_id, "held" if any(result.blocked for result in results) else "done")
        return self.store.query("finding", self.run_id)


def _duplicate_count(subject: Subject) -> str:
    """A row with NULL in its primary key has a finding of that rule too, but is no duplicate."""
    tests = []
    for number, routed in subject.rules:
        if isinstance(key := routed.condition, Unique):
            required = (name for name in key.columns or () if key.primary and name not in subject.check.drawn)
            tests.append(" AND ".join([f"f.{RULE} = {number}", *(f"r.{quote(name)} IS NOT NULL" for name in required)]))
    joined = f"{subject['found']} AS f JOIN {subject['rows']} AS r ON r.{ROW} = f.{ROW}"
    return f"SELECT COUNT_BIG(DISTINCT f.{ROW}) FROM {joined} WHERE {' OR '.join(tests) or '1 = 0'}"
