"""Chooses the rows of `--replay open` and `--fixes`, and parts them into the runs that it takes to judge them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ruleroute.checks.fixes import Fixes, joined
from ruleroute.checks.replays import Replay, chosen_replay
from ruleroute.diagnostics import Diagnostics, InputError, refusal
from ruleroute.model.entries import Entry, with_mates
from ruleroute.model.gate_rules import REPLAY_ORDER
from ruleroute.model.names import TableName
from ruleroute.model.replays import ChosenRow
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema
from ruleroute.sources.files.fixes import FixedRow
from ruleroute.store.archive import Archive

# Each further version of a key takes a run of its own.
_MOST_VERSIONS = 5
# Their numbers are the name of the source, for which a store has only so much room.
_MOST_RUNS = 200

# The rows of one run, each with whether it only counts as stale.
_Round = dict[Entry, bool]


@dataclass
class Retry:
    takes_all: bool
    # None without --fixes.
    fixed: Sequence[FixedRow] | None = None
    # The load that has just been made. Its own rejected rows have nothing to wait for but older ones.
    delivery: int | None = None

    _rounds: list[_Round] | None = None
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
            self._rounds = list(_rounds(archive, rows, self._fixes, written, found))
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
        fixed = with_mates([*self._fixes.corrections, *self._fixes.closed], free)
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
    return [*doubtful, *(entry for entry in rows if entry.table in reasons)]


def _rounds(
    archive: Archive, rows: Sequence[Entry], fixes: Fixes, specs: Mapping[str, TableRules], found: Diagnostics
) -> Iterator[_Round]:
    """The newest rows come first. Where one passes, it supersedes those that it makes needless."""
    closed = set(fixes.closed)
    for runs in _alike(archive, rows):
        rounds: list[_Round] = [{} for _ in range(_MOST_VERSIONS)]
        own = sorted((entry for entry in rows if entry.run_id in runs), key=lambda entry: -entry.first_run)
        latest: dict[object, int] = {}
        arrivals: dict[object, dict[int, int]] = defaultdict(dict)
        for entry in own:
            if entry in closed or latest.setdefault(entry.content, entry.first_run) != entry.first_run:
                rounds[0][entry] = True
                continue
            versions = arrivals[_key(entry, specs.get(entry.table))]
            age = versions.setdefault(entry.first_run, len(versions))
            if entry.bonds:  # it must not be judged apart from its mates, among which a newer one has taken its place
                rounds[0][entry] = age > 0
            elif age < _MOST_VERSIONS or entry in fixes.corrections:
                rounds[min(age, _MOST_VERSIONS - 1)][entry] = False
        if untried := len(own) - sum(map(len, rounds)):
            said = f"{untried:,} open rows are not replayed, since each has {_MOST_VERSIONS} newer ones with its key"
            found.warn(said, remedy="They are closed once one of those has loaded.")
        yield from filter(None, rounds)


def _key(entry: Entry, spec: TableRules | None) -> object:
    if entry.key is None:
        return entry.origin
    key = json.loads(entry.key)
    if spec and spec.newer_by not in spec.match and len(key) > 1:
        key.pop(spec.newer_by, None)
    return entry.table, *sorted(key.items())


def _alike(archive: Archive, rows: Sequence[Entry]) -> list[set[int]]:
    """Sets of runs whose sources were read alike. A run is not parted, since its tables' rows may belong together."""
    tables = defaultdict(set)
    for entry in rows:
        tables[entry.run_id].add(entry.table)
    groups: list[tuple[set[int], dict[str, Replay]]] = []
    for run_id in sorted(tables, reverse=True):
        own = {table: Replay((run_id,), archive.sources([run_id], table, follows=False)) for table in tables[run_id]}
        for runs, replays in groups:
            try:
                merged = {table: replay.beside(replays.get(table)) for table, replay in own.items()}
            except InputError:
                continue
            if len(runs) < _MOST_RUNS:
                runs.add(run_id)
                replays |= merged
                break
        else:
            groups.append(({run_id}, own))
    return [runs for runs, _ in groups]
