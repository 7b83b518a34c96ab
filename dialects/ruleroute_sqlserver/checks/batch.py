"""An evaluated run: what it found, and the writes that follow from the verdict."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from ruleroute.diagnostics import refusal
from ruleroute.model.batch import Query
from ruleroute.model.check_plan import DuplicateCheck
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.model.row_steps import State
from ruleroute.model.tally import Written
from ruleroute.sql.batch import EXAMPLES, SqlBatch
from ruleroute.sql.helper_columns import CAUSE, ROW, RULE
from ruleroute_sqlserver.checks import query_rules, records, writes
from ruleroute_sqlserver.checks.closing import SqlServerClosing
from ruleroute_sqlserver.checks.counts import tally
from ruleroute_sqlserver.checks.findings import Findings
from ruleroute_sqlserver.checks.scope import SqlServerScope
from ruleroute_sqlserver.checks.sequences import move_sequences
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.errors import DENIED, LOCKED, ConflictError, ServerError, doing, run_error
from ruleroute_sqlserver.sql.text import literal, qualified
from ruleroute_sqlserver.store.store import SqlServerStore


class SqlServerBatch(SqlBatch[SqlServerTable]):
    scope: SqlServerScope
    store: SqlServerStore

    def __init__(
        self, scope: SqlServerScope, store: SqlServerStore, mode: Mode, run_id: int | None, *, is_locked: bool
    ) -> None:
        """With `is_locked`, no other session has written to the targets since the rows were judged."""
        super().__init__(scope, store, mode, run_id)
        self.connection = store.connection
        self.is_locked = is_locked
        with doing("count the findings"):
            self.tallies = {name: tally(self.connection, scope.renderer(table)) for name, table in scope.tables.items()}

    def doing(self, action: str, advice: str = "") -> AbstractContextManager[None]:
        return doing(action, advice)

    def run_query(self, name: TableName, rule: RoutedRule, /) -> int:
        table = self.scope.tables[name]
        query = rule.rule.batch
        assert isinstance(query, Query)
        place = rule.rule.place_of("query")
        action = f"run rule {rule.rule.name} ({place})"
        try:
            columns = self.connection.describe(query_rules.over_query(table, query, "SELECT TOP (0) *"))
        except ServerError as error:
            if error.number in (None, *LOCKED, *DENIED):
                raise run_error(action, error) from error
            raise refusal(str(error), place, "SQL Server refuses it as it stands. Each column needs a name.") from None
        keeping = query_rules.keeping(table, table.check.number(rule), columns, hidden=table.check.hides_queries)
        with doing(action, "If its time has run out, raise its `timeout`."):
            self.connection.limit_statements(query.timeout)
            try:
                return self.connection.write(query_rules.over_query(table, query, keeping))
            finally:
                self.connection.limit_statements(0)

    def add_finding(self, name: TableName, rule: RoutedRule, cause: str, /) -> None:
        table = self.scope.tables[name]
        with doing("store the findings"):
            values = f"{table.check.number(rule)}, {literal(cause)}"
            self.connection.execute(f"INSERT INTO {table['found']} ({RULE}, {CAUSE}) VALUES ({values})")

    def examples(self, name: TableName, /) -> Mapping[str, tuple[Example, ...]]:
        table = self.scope.tables[name]
        examples: dict[str, tuple[Example, ...]] = defaultdict(tuple)
        if not self.mode.shows_examples:
            return examples
        ranked = f"SELECT *, ROW_NUMBER() OVER (PARTITION BY {RULE} ORDER BY {ROW}) AS n FROM {table['found']}"
        first = f"(SELECT * FROM ({ranked}) AS ranked WHERE n <= {EXAMPLES})"
        query = records.labelled(table, self.tallies[name].findings, first)
        with doing("read the findings"):
            for _, number, key, value, cause, line, file in self.connection.execute(f"{query}\nORDER BY id"):
                example = Example(row_key=json.loads(key), value=json.loads(value), line=line, cause=cause, file=file)
                examples[table.check.all_rules[number - 1].rule.name] += (example,)
        return examples

    def write_passing(self) -> Mapping[TableName, Written]:
        counts = {}
        for table in self.scope.tables.values():
            with doing(f"load {table.check.name}, so nothing was loaded"):
                self._require_free_keys(table)
                move_sequences(self.connection, table)
        for group in self.scope.groups:
            with doing(f"load {', '.join(str(table.check.name) for table in group)}, so nothing was loaded"):
                turns = writes.in_order(group)
                updated = {}
                inserted = []
                for table, postponed in turns:
                    if table.plan.updates_first:
                        updated[table] = self._update(table)
                    inserted.append(self._insert(table, postponed))
                for (table, postponed), count in zip(turns, inserted, strict=True):
                    if postponed:
                        self.connection.execute(writes.update(self.scope.renderer(table), sorted(postponed), State.NEW))
                    counts[table.check.name] = Written(
                        count, updated[table] if table in updated else self._update(table)
                    )
        return counts

    def _require_free_keys(self, table: SqlServerTable) -> None:
        """Where only a rule holds a key, nobody else writes from here on."""
        numbers = set(map(table.check.number, table.check.unenforced_keys))
        if self.is_locked or not numbers:
            return
        self.connection.execute(writes.keeping_out(table.check.name))
        findings = Findings(self.scope.renderer(table))
        keys = [check for check in table.plan.checks if isinstance(check, DuplicateCheck) and check.number in numbers]
        if any(self.connection.scalar(findings.newly_colliding(check)) for check in keys):
            raise ConflictError("another session has written keys since the rows were judged")

    def _insert(self, table: SqlServerTable, postponed: set[str]) -> int:
        count = 0
        for insert in writes.inserts(self.scope.renderer(table), postponed):
            with self._giving_identity(table) if writes.gives_identity(table, insert.columns) else nullcontext():
                count += self.connection.write(insert.sql)
        return count

    @contextmanager
    def _giving_identity(self, table: SqlServerTable) -> Iterator[None]:
        try:
            self.connection.execute(f"SET IDENTITY_INSERT {qualified(table.table_written)} ON")
            yield
        finally:
            with suppress(ServerError):
                self.connection.execute(f"SET IDENTITY_INSERT {qualified(table.table_written)} OFF")

    def _update(self, table: SqlServerTable) -> int:
        expected = self.tallies[table.check.name].changed
        if not expected:
            return 0
        updated = self.connection.write(writes.update(self.scope.renderer(table), table.check.updated, State.CHANGED))
        if updated < expected:
            raise ConflictError("another session has changed rows since they were judged")
        return updated

    def write(self, sql: str) -> int:
        return self.connection.write(sql)

    def add_staying(self, table: SqlServerTable, numbers: str) -> None:
        self.connection.execute(records.adding_staying(table, numbers))

    def table_record(self, table: SqlServerTable, result: TableResult) -> dict[str, object]:
        record = super().table_record(table, result)
        if table.check.has_several_files:
            record["files"] = json.dumps(self.connection.execute(records.first_rows_of_files(table)))
        return record

    def store_findings(self, run_id: int, table: SqlServerTable, result: TableResult, rules: str) -> None:
        self.connection.execute(records.storing_findings(self.store, run_id, table, result, rules))

    def close_quarantined(self, run_id: int, table: SqlServerTable) -> None:
        SqlServerClosing(self.store, run_id, table).close()

    def store_rejects(self, run_id: int, table: SqlServerTable, *, is_held: bool) -> None:
        renderer = self.scope.renderer(table)
        self.connection.execute(records.storing_rejects(self.store, run_id, renderer, is_held=is_held))

    def write_counters(self, readers: Sequence[SqlServerTable]) -> None:
        self.connection.execute(writes.update_counters([self.scope.renderer(table) for table in readers]))
