"""An evaluated run on an engine that stores, and perhaps loads: what is recorded, and in which order."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Generic

from ruleroute.engine.session import LoadedBatch, StoredBatch
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import TableResult
from ruleroute.model.tally import Missing, Tally
from ruleroute.sql.closing import close_held_twins
from ruleroute.sql.renderer import any_of
from ruleroute.sql.replay import move_replayed
from ruleroute.sql.scope import EngineTable, Scope
from ruleroute.sql.snapshots import Snapshots
from ruleroute.store.records import rule_records, table_record
from ruleroute.store.store import Store
from ruleroute.store.syntax import StoreSyntax

# How many findings of each rule a run shows.
EXAMPLES = 3


def broken_rules(rules: Sequence[Mapping[str, object]], syntax: StoreSyntax) -> str | None:
    """Of these records of rules, those that have findings, as a FROM item `d`."""
    broken = []
    for rule in rules:
        if rule["findings"]:
            severity = "W" if rule["tolerated"] else rule["severity"]
            broken.append(
                f"({syntax.constants([rule['number'], rule['rule'], rule['fingerprint'], severity, rule['message']])})"
            )
    listed = ",\n".join(broken)
    return f"(VALUES\n{listed}\n) AS d (number, name, fingerprint, severity, message)" if broken else None


class SqlStoredBatch(StoredBatch, Generic[EngineTable]):
    tallies: Mapping[TableName, Tally]

    def __init__(self, scope: Scope[EngineTable], store: Store, mode: Mode, run_id: int | None) -> None:
        self.scope = scope
        self.store = store
        self.mode = mode
        self.run_id = run_id

    @abstractmethod
    def doing(self, action: str, advice: str = "") -> AbstractContextManager[None]:
        """Turns the engine's errors into a RunError that names the action."""

    @abstractmethod
    def store_findings(self, run_id: int, table: EngineTable, result: TableResult, rules: str) -> None:
        """`rules` is a FROM item `d` with the number, name, fingerprint, severity and message of each broken rule."""

    @abstractmethod
    def store_rejects(self, run_id: int, table: EngineTable, *, is_held: bool) -> None: ...

    @abstractmethod
    def write_counters(self, readers: Sequence[EngineTable]) -> None:
        """Into one source, over all the targets that read it."""

    def tally(self, table: TableName) -> Tally:
        return self.tallies[table]

    def record(self, results: Sequence[TableResult]) -> str:
        assert self.run_id is not None
        readers: dict[TableName, list[EngineTable]] = defaultdict(list)
        with self.doing("store the findings"):
            for table, result in zip(self.scope.tables.values(), results, strict=True):
                self._record_results(self.run_id, table, result)
                if self.keeps_rejects:
                    self.record_quarantine(self.run_id, table, result)
                if table.check.counters:
                    readers[table.check.table.source].append(table)
        # Last, because an update may give a row a new id.
        for source, tables in readers.items():
            with self.doing(f"write the counters of {source}", "They must be integer columns that can be updated."):
                self.write_counters(tables)
        is_held = any(result.blocked for result in results)
        with self.doing("store the findings"):
            self.store.finish_run(self.run_id, "held" if is_held else "done")
        return self.store.query("finding", self.run_id)

    def table_record(self, table: EngineTable, result: TableResult) -> dict[str, object]:
        return table_record(table.check, result, table.conventions, table.inputs.all)

    def _record_results(self, run_id: int, table: EngineTable, result: TableResult) -> None:
        rules = rule_records(table.check, result)
        self.store.record_results(run_id, self.table_record(table, result), rules)
        if broken := broken_rules(rules, self.store.syntax):
            self.store_findings(run_id, table, result, broken)

    @property
    def keeps_rejects(self) -> bool:
        return self.mode.command == "load"

    def record_quarantine(self, run_id: int, table: EngineTable, result: TableResult) -> None:
        if result.rows.rejected:
            self.store_rejects(run_id, table, is_held=result.blocked)


class SqlBatch(SqlStoredBatch[EngineTable], LoadedBatch):
    @abstractmethod
    def close_quarantined(self, run_id: int, table: EngineTable) -> None:
        """Carries out the plan's Close."""

    @abstractmethod
    def write(self, sql: str) -> int:
        """Gives the number of rows that it has changed."""

    @abstractmethod
    def add_staying(self, table: EngineTable, numbers: str) -> None:
        """Makes findings of the rows of `missing` that stay for one of these rules."""

    def find_missing(self) -> Mapping[TableName, Missing]:
        with self.doing("find the rows that the snapshot lacks"):
            stale = {name: tally.stale for name, tally in self.tallies.items()}
            found = Snapshots(self.scope, self.store, self.write).find(stale)
            for name, missing in found.items():
                table = self.scope.tables[name]
                table.is_complete = not (missing.unreadable or stale[name])
                if numbers := [check.number for check in table.plan.missing or () if check.has_rows]:
                    self.add_staying(table, any_of(numbers))
        return found

    def remove_missing(self) -> Mapping[TableName, int]:
        with self.doing("remove the rows that the snapshot lacks, so nothing was loaded"):
            return dict(Snapshots(self.scope, self.store, self.write).remove())

    def publish(self, table: TableName, statements: Sequence[str]) -> None:
        with self.doing(f"publish {table}, so nothing was changed", "Correct its `publish`, and run this again."):
            for statement in statements:
                self.store.execute(statement)

    def record_quarantine(self, run_id: int, table: EngineTable, result: TableResult) -> None:
        """A replay moves the rows that are rejected again on to its own run. A held one leaves them where they are."""
        check = table.check
        if isinstance(check.feed, ReplayFeed):
            if result.blocked:
                return
            move_replayed(self.store, table, check.feed, run_id)
        if not result.blocked:
            self.close_quarantined(run_id, table)  # before the run's own rejected rows are among them
            if table.inputs.target_was_empty:
                self.store.forget_inputs(check.name, run_id)
        super().record_quarantine(run_id, table, result)
        if result.rows.rejected and not result.blocked:
            close_held_twins(self.store, run_id, check.name)
