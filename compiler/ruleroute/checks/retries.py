"""Chooses the rows of `--replay open` and `--fixes`, and parts them into the runs that it takes to judge them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ruleroute.checks.fixes import Fixes, joined
from ruleroute.checks.replays import Replay, chosen_replay
from ruleroute.checks.rounds import Round, Rounds
from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.entries import Entry, with_mates
from ruleroute.model.gate_rules import REPLAY_ORDER
from ruleroute.model.names import TableName
from ruleroute.model.replays import NEED_SNAPSHOT, ChosenRow, Correction
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema
from ruleroute.sources.files.fixes import FixedRow
from ruleroute.store.archive import Archive


@dataclass
class Retry:
    takes_all: bool
    # None without --fixes.
    fixed: Sequence[FixedRow] | None = None
    # The load that has just been made. Its own rejected rows have nothing to wait for but older ones.
    delivery: int | None = None

    _rounds: list[Round] | None = None
    _fixes: Fixes = field(default_factory=Fixes)

    @property
    def has_more(self) -> bool:
        return bool(self._rounds)

    def next_replays(
        self,
        archive: Archive,
        named: Sequence[TableName],
        specs: Mapping[TableName, TableRules],
        existing: Schema,
        found: Diagnostics,
    ) -> dict[TableName, Replay]:
        """Those of the next run. There are none if no row is left."""
        if self.fixed is not None:
            archive.require_store()
        names = {str(name): name for name in existing.names}
        open_rows = archive.open_entries() if archive.exists() else []
        if self._rounds is None:
            written = {str(name): spec for name, spec in specs.items()}
            rows = (
                self._chosen(archive, open_rows, {*map(str, named)}, written, names, found)
                if open_rows or self.fixed
                else []
            )
            self._rounds = list(Rounds(archive, self._fixes, written, found).of(rows))
        still_open = {*open_rows, *self._fixes.corrections, *self._fixes.closed}
        while self._rounds:
            tables: dict[str, list[ChosenRow]] = defaultdict(list)
            for entry, is_stale in self._rounds.pop(0).items():
                if entry in still_open:
                    correction = self._fixes.corrections.get(entry)
                    tables[entry.table].append(ChosenRow(entry.run_id, entry.row_id, is_stale, correction))
            if tables:
                return {names[table]: chosen_replay(archive, table, rows) for table, rows in sorted(tables.items())}
        return {}

    def _chosen(
        self,
        archive: Archive,
        open_rows: Sequence[Entry],
        named: Collection[str],
        specs: Mapping[str, TableRules],
        existing: Collection[str],
        found: Diagnostics,
    ) -> list[Entry]:
        held = archive.held_runs()
        free = [entry for entry in open_rows if entry.run_id not in held]
        self._fixes = joined(self.fixed or (), archive, open_rows, held, specs, found)
        rebound = {
            table for entry, change in self._fixes.corrections.items() for table in _rebound(entry, change, specs)
        }
        others = (entry for entry in free if entry.table in rebound and not entry.awaits_snapshot)
        fixed = with_mates([*self._fixes.corrections, *self._fixes.closed, *others], free)
        if any(entry.awaits_snapshot for entry in fixed):
            raise refusal(f"some of the corrected rows {NEED_SNAPSHOT}", remedy="Correct them in the snapshot itself.")
        for table in sorted({entry.table for entry in self._fixes.corrections} - {*named} if named else ()):
            raise refusal(f"the corrections have rows of {table} too", remedy="Name it as well, or name no table.")
        for table, why in _unjudgeable(archive, fixed, specs, existing).items():
            raise refusal(f"the corrections have rows of {table}, {why}", remedy="Name its rule file with -r.")
        if not self.takes_all:
            return sorted(fixed)
        wanted = [entry for entry in open_rows if not named or entry.table in named]
        replayable = {entry.content for entry in free}
        for run_id in sorted({entry.run_id for entry in wanted if entry.content not in replayable}):
            remedy = f"Load that batch again, or give it up with `ruleroute dismiss --run {run_id}`."
            found.warn(f"run {run_id} was held, so its rejected rows are not replayed", remedy=remedy)
        rows = with_mates((entry for entry in wanted if entry.run_id not in held), free)
        rows -= with_mates(_spared(archive, rows - fixed, specs, existing, found), free)
        if all(entry.run_id == self.delivery for entry in rows):
            rows = set()
        return sorted(rows | fixed)


def _rebound(entry: Entry, correction: Correction | None, specs: Mapping[str, TableRules]) -> Iterator[str]:
    """The tables in which the row may have other mates, now that it is corrected."""
    if correction is None or entry.table not in specs:
        return
    own = specs[entry.table]
    if not correction.changed.isdisjoint(own.inputs_of(own.together)):
        yield entry.table
    for child, spec in specs.items():
        for key in (rule.condition for rule in spec.rules if rule.reject_parent):
            assert isinstance(key, ForeignKey)
            if child == entry.table:
                is_changed = not correction.changed.isdisjoint(own.inputs_of(key.columns))
            else:
                referred = key.parent_columns or json.loads(entry.key or "{}")
                is_changed = entry.key is None or not correction.changed.isdisjoint(own.inputs_of(referred))
            if is_changed and entry.table in (child, str(key.parent)):
                yield from (child, str(key.parent))


def _unjudgeable(
    archive: Archive, rows: Collection[Entry], specs: Collection[str], existing: Collection[str]
) -> dict[str, str]:
    """By table, why not. A store may be shared, and without its rules another project's rows would pass."""
    reasons = {}
    for table, run_id in {entry[:2] for entry in rows}:
        if table not in existing:
            reasons[table] = "which no longer exists"
        elif table not in specs and archive.had_written_rules(run_id, table):
            reasons[table] = "whose rules are not in the rule file"
    return reasons


def _spared(
    archive: Archive, rows: Collection[Entry], specs: Collection[str], existing: Collection[str], found: Diagnostics
) -> list[Entry]:
    reasons = _unjudgeable(archive, rows, specs, existing)
    for table, why in sorted(reasons.items()):
        found.warn(
            f"the open rows of {table}, {why}, are not replayed", remedy="Name its rule file with -r, or dismiss them."
        )
    doubtful = [entry for entry in rows if REPLAY_ORDER in entry.rules]
    for run_id in sorted({entry.run_id for entry in doubtful}):
        said = f"the rows of run {run_id} that break {REPLAY_ORDER} may undo a later load, and are not replayed"
        found.warn(said, remedy=f"To make those updates, give --replay {run_id}. Or dismiss them.")
    waiting = [entry for entry in rows if entry.awaits_snapshot]
    for table in sorted({entry.table for entry in waiting}):
        found.warn(f"some open rows of {table} {NEED_SNAPSHOT}", remedy="They load with the next snapshot.")
    return [*doubtful, *waiting, *(entry for entry in rows if entry.table in reasons)]
