"""All that commands ask about earlier runs."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence

from ruleroute.diagnostics import RunError, refusal
from ruleroute.model.alerts import Told
from ruleroute.model.entries import Entry
from ruleroute.model.finding_results import Finding, RejectedRow, Selection
from ruleroute.model.history import Digest, Hold, LoggedRun, Quarantine, Span, StoredBreak, StoredTable, Streak
from ruleroute.model.replays import StoredSource
from ruleroute.model.status_results import Stop
from ruleroute.store import open_rows, quarantine
from ruleroute.store.alerts import read_told
from ruleroute.store.breaks import read_breaks
from ruleroute.store.digests import read_digests, read_stops, read_volumes
from ruleroute.store.findings import finding_mentions, read_findings, rejected_keys, sampled_findings, selected_findings
from ruleroute.store.format import FINISHED, OPEN
from ruleroute.store.results import read_chosen, read_results
from ruleroute.store.store import Store
from ruleroute.store.streaks import Bounds, Stretch, bounds, last_verdicts

_LARGEST_RUN_ID = 2**63 - 1


class DeniedError(RunError):
    """The role may not read the store."""

    def __init__(self, store: str, said: str, grant: str) -> None:
        """`grant` says how to let it read all of the store, which is too much where only the quarantine is denied."""
        if "quarantine" in said:
            grant = (
                "Its rows hold unmasked values. `findings` without --rows does without them; else ask for SELECT on it."
            )
        super().__init__(f"could not read the schema {store}: {said}\n  {grant}")


class Archive:
    """What earlier runs have stored. Tables go by their names as text."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.syntax = store.syntax
        self.schema = store.schema

    # Runs and their results.

    def exists(self) -> bool:
        return self.store.exists()

    def require_store(self) -> None:
        if not self.exists():
            remedy = "Run check or load first, or name the --store-schema."
            raise refusal(f"the schema {self.store.name} holds no runs", remedy=remedy)

    def require_run(self, run_id: int | None) -> int:
        """The run, or else the latest that has judged any rows. Raises InputError unless it has finished."""
        self.require_store()
        latest = self.store.scalar(f"SELECT MAX(run_id) FROM {self.schema}.run_log WHERE {FINISHED}")
        if run_id is None:
            if latest is None:
                raise refusal("no run has finished", remedy="")
            return int(latest)
        status = self._status(run_id)
        remedy = f"The latest is run {latest}." if latest else ""
        if status is None:
            raise refusal(f"there is no run {run_id}", remedy=remedy)
        if status not in ("done", "held"):
            raise refusal(f"run {run_id} is {status}, and has stored nothing", remedy=remedy)
        return run_id

    def _status(self, run_id: int) -> str | None:
        if not 0 < run_id <= _LARGEST_RUN_ID:
            return None
        for (status,) in self.store.execute(f"SELECT status FROM {self.schema}.run WHERE run_id = {run_id}"):
            return str(status)
        return None

    def runs(self) -> list[LoggedRun]:
        started_at, as_of = map(self.syntax.timestamp_output, ("started_at", "as_of"))
        rows = self.store.execute(f"SELECT run_id, {started_at}, status, {as_of} FROM {self.schema}.run")
        read = self.syntax.read_timestamp
        return [LoggedRun(run_id, read(started), status, read(clock)) for run_id, started, status, clock in rows]

    def still_logged(self, run_ids: Sequence[int]) -> list[int]:
        """A run that is refused takes its row with it."""
        query = f"SELECT run_id FROM {self.schema}.run_log WHERE run_id IN ({self.syntax.constants(run_ids) or 0})"
        return sorted(run_id for (run_id,) in self.store.execute(query))

    def latest_run(self, table: str) -> int:
        query = f"SELECT MAX(run_id) FROM {self.schema}.table_result WHERE {self.store.of_table(table)}"
        return int(self.store.scalar(query))

    def tables(self) -> list[str]:
        """Those that any run has results of."""
        return sorted(
            name for (name,) in self.store.execute(f"SELECT DISTINCT table_name FROM {self.schema}.table_result")
        )

    def history(self, span: Span) -> list[StoredTable]:
        """The oldest first."""
        return read_results(self.store, span)

    def results(self, run_id: int) -> list[StoredTable]:
        """Those of a run's tables. Like all that concerns findings, it needs no right to the quarantine."""
        return self.history(Span(run_id=run_id))

    def breaks(self) -> list[StoredBreak]:
        return read_breaks(self.store)

    def digests(self, tables: Sequence[str]) -> dict[str, Digest]:
        return read_digests(self.store, tables)

    def pruned_volumes(self, table: str) -> list[StoredTable]:
        return read_volumes(self.store, table)

    def stops(self, tables: Sequence[str]) -> list[Stop]:
        return read_stops(self.store, tables)

    def bounds(self, span: Span, wanted: Mapping[Streak, Stretch]) -> dict[Streak, Bounds]:
        return bounds(self.store, span, wanted)

    def last_verdicts(self, span: Span, rules: Mapping[str, Collection[str]]) -> list[StoredTable]:
        return read_chosen(self.store, span, last_verdicts(self.store, span, rules))

    def told(self) -> list[Told]:
        return read_told(self.store)

    def holds(self, run_id: int) -> list[Hold]:
        query = f"SELECT held, blocked_because FROM {self.schema}.table_result WHERE run_id = {run_id}"
        return [Hold(*row) for row in self.store.execute(f"{query} AND blocked = {self.syntax.true}")]

    # Findings.

    def findings(self, selection: Selection) -> Iterator[Finding]:
        assert selection.run_id is not None
        return read_findings(self.store, selection.run_id, selected_findings(self.store, selection))

    def sample(self, run_id: int, per_rule: int) -> Iterator[Finding]:
        """Evenly spaced rows of each rule, each with all its findings."""
        return read_findings(self.store, run_id, sampled_findings(self.store, run_id, per_rule))

    def findings_of(self, run_id: int, table: str, row_ids: Collection[int]) -> Iterator[Finding]:
        if not row_ids:
            return iter(())
        findings = selected_findings(self.store, Selection(run_id, [table]))
        return read_findings(self.store, run_id, f"{findings} AND row_id IN ({self.syntax.constants(sorted(row_ids))})")

    def rejected_keys(
        self, run_id: int, table: str, column: str, values: Collection[str]
    ) -> list[tuple[int, dict[str, str | None]]]:
        return rejected_keys(self.store, run_id, table, column, values)

    def count(self, selection: Selection, *, rows: bool) -> int:
        """Of the rejected rows, or else of the findings."""
        if rows:
            return quarantine.count_rejected_rows(self.store, selection)
        findings = selected_findings(self.store, selection)
        ((count,),) = self.store.stream(f"SELECT {self.syntax.sql.count}(*) FROM {findings}")
        return int(count)

    def is_from_files(self, run_id: int, table: str) -> bool:
        """Whether no finding of a row lacks a line."""
        findings = selected_findings(self.store, Selection(run_id, [table]))
        without_line = f"FROM {findings} AND row_id IS NOT NULL AND line IS NULL"
        return not self.store.execute(self.syntax.sql.first_row("1", without_line))

    def rows_breaking(self, run_id: int, table: str, rule: str) -> set[int]:
        findings = selected_findings(self.store, Selection(run_id, [table], [rule]))
        return {row_id for (row_id,) in self.store.execute(f"SELECT row_id FROM {findings}")}

    # Rejected rows.

    def rejected_rows(self, selection: Selection) -> Iterator[RejectedRow]:
        """Whole, whatever is to be masked."""
        return quarantine.read_rejected_rows(self.store, selection)

    def rejected_tables(self, run_id: int) -> set[str]:
        query = f"SELECT DISTINCT table_name FROM {self.schema}.quarantine WHERE run_id = {run_id}"
        return {name for (name,) in self.store.execute(query)}

    def rejecting_rules(self, run_id: int) -> set[str]:
        """Those that its quarantined rows name."""
        return quarantine.names_listed(self.store, "rules", f"run_id = {run_id}")

    def masked_columns(self, table: str) -> set[str]:
        """Those that were masked for any of its quarantined rows."""
        return quarantine.names_listed(self.store, "masked", self.store.of_table(table))

    def quarantined(self) -> list[Quarantine]:
        flag = f"CASE WHEN {OPEN} THEN 1 ELSE 0 END"
        rows = f"SELECT run_id, table_name, {flag} AS is_open FROM {self.store.readable('quarantine')} AS q"
        groups = "run_id, table_name, is_open"
        counts = self.store.execute(f"SELECT {groups}, {self.syntax.sql.count}(*) FROM ({rows}) AS r GROUP BY {groups}")
        return [Quarantine(run_id, table, bool(is_open), count) for run_id, table, is_open, count in counts]

    def sources(self, run_ids: Sequence[int], table: str, *, follows: bool = True) -> list[StoredSource]:
        """Of these runs and, if it `follows` them, of the replays that their rows have moved on to."""
        return quarantine.read_sources(self.store, run_ids, table, follows=follows)

    def latest_load(self, table: str, *, of_format_1: bool = False) -> int | None:
        """Other than a replay, and one that took rows."""
        run_id: int | None = self.store.scalar(
            f"SELECT MAX(t.run_id) FROM {self.store.readable('table_result')} AS t\n"
            f"JOIN {self.schema}.run_log AS r ON r.run_id = t.run_id\n"
            f"WHERE {self.store.of_table(table)} AND {self.syntax.sql.quote('partial')} = {self.syntax.false} "
            f"AND inserted + updated + unchanged > 0{' AND conventions IS NULL' if of_format_1 else ''}"
        )
        return run_id

    def source_columns(self) -> set[str]:
        """Of all runs."""
        query = f"SELECT DISTINCT {self.syntax.as_json('source_columns')} FROM {self.schema}.table_result"
        return {name for (listed,) in self.store.execute(query) for name, *_ in json.loads(listed or "[]")}

    def had_written_rules(self, run_id: int, table: str) -> bool:
        return any(not rule.implied for t in self.results(run_id) if t.table_name == table for rule in t.rules)

    def runs_mentioning(self, pieces: Sequence[str]) -> list[int]:
        findings = f"SELECT run_id FROM {self.schema}.finding WHERE {finding_mentions(self.store, pieces)}"
        rows = f"SELECT run_id FROM {self.schema}.quarantine AS q WHERE {quarantine.row_mentions(self.store, pieces)}"
        return sorted(run_id for (run_id,) in self.store.execute(f"{findings} UNION {rows}"))

    # Open rows.

    def entries_of(self, run_ids: Collection[int]) -> list[Entry]:
        return open_rows.read_entries(self.store, f"run_id IN ({self.syntax.constants(sorted(run_ids)) or 0})")

    def open_entries(self, *, only_bound: bool = False) -> list[Entry]:
        return open_rows.read_entries(self.store, f"{OPEN} AND bonds IS NOT NULL" if only_bound else OPEN)

    def open_counts(self) -> list[open_rows.OpenCount]:
        return open_rows.count_open(self.store)

    def open_totals(self, span: Span) -> dict[str, int]:
        return open_rows.total_open(self.store, span)

    def held_runs(self) -> set[int]:
        return open_rows.held_runs(self.store)
