"""Parts open rows into the runs that it takes to judge them. The newest come first.

A *parcel* is a row with its mates, and is never parted. Parcels that share a key go into different runs: the one that
loads then supersedes of the other just what it should, by version and by column.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ruleroute.checks.fixes import Fixes
from ruleroute.checks.replays import Replay
from ruleroute.diagnostics import Diagnostics, InputError
from ruleroute.model.entries import Entry, parcels
from ruleroute.model.replays import StoredSource
from ruleroute.model.rules import TableRules
from ruleroute.store.archive import Archive

# Each further version of a key takes a run of its own.
_MOST_VERSIONS = 5
# Their numbers are the name of the source, for which a store has only so much room.
_MOST_RUNS = 200

# The rows of one run, each with whether it only counts as stale.
Round = dict[Entry, bool]


@dataclass
class Rounds:
    archive: Archive
    fixes: Fixes
    specs: Mapping[str, TableRules]
    found: Diagnostics

    def of(self, rows: Sequence[Entry]) -> Iterator[Round]:
        runs = {entry[:2] for entry in rows}
        self._sources = {run: self.archive.sources([run[1]], run[0], follows=False)[0] for run in runs}
        for run_ids in _alike(self._sources):
            yield from filter(None, self._by_version([entry for entry in rows if entry.run_id in run_ids]))

    def _by_version(self, rows: Sequence[Entry]) -> list[Round]:
        closed = set(self.fixes.closed)
        rounds: list[Round] = [{entry: True for entry in rows if entry in closed}]
        rounds += ({} for _ in range(1, _MOST_VERSIONS))
        # By a key, for each round that has it, the row there with the tables of its parcel.
        taken: dict[object, dict[int, tuple[Entry, set[str]]]] = defaultdict(dict)
        latest: dict[object, int] = {}
        untried = 0
        own = parcels([entry for entry in rows if entry not in closed])
        for parcel in sorted(own, key=lambda parcel: -max(entry.first_run for entry in parcel)):
            is_corrected = any(self.fixes.corrections.get(entry) for entry in parcel)
            twins = [latest.setdefault(entry.content, entry.first_run) > entry.first_run for entry in parcel]
            if all(twins) and not is_corrected:
                rounds[0] |= dict.fromkeys(parcel, True)
                continue
            tables = {entry.table for entry in parcel}
            keys = {entry: self._key(entry) for entry in parcel}
            rivals = {
                (at, entry): rival
                for entry, key in keys.items()
                for at, rival in taken[key].items()
                if rival[0].first_run != entry.first_run  # those of one run are duplicates, and no versions
            }
            amended = {
                entry
                for (at, entry), rival in rivals.items()
                if not at and rival[1] < tables and self._amends(rival[0], entry)
            }
            at = max((at + 1 for at, entry in rivals if at or entry not in amended), default=0)
            if at >= _MOST_VERSIONS and not is_corrected:
                untried += len(parcel)
                continue
            rounds += ({} for _ in range(len(rounds), at + 1))
            for entry, key in keys.items():
                rounds[at][entry] = not at and entry in amended
                taken[key].setdefault(at, (entry, tables))
        if untried:
            said = f"{untried:,} open rows are not replayed, since {_MOST_VERSIONS} newer versions of them are open"
            self.found.warn(said, remedy="They are closed once one of those has loaded.")
        return rounds

    def _key(self, entry: Entry) -> object:
        spec = self.specs.get(entry.table)
        key = json.loads(entry.key or "{}")
        if spec and spec.newer_by not in spec.match and len(key) > 1:
            key.pop(spec.newer_by, None)
        correction = self.fixes.corrections.get(entry)
        if correction and not correction.changed.isdisjoint(spec.inputs_of(key) if spec else key):
            return entry.origin
        return (entry.table, *sorted(key.items())) if key else entry.content

    def _amends(self, new: Entry, old: Entry) -> bool:
        """Whether it may take the old row's place in the parcel, as a line does that is sent again without its order.

        Neither would ever pass apart. It must give all that the old row gives, and be newer for sure.
        """
        spec = self.specs.get(new.table)
        newer, older = (self._sources[entry[:2]] for entry in (new, old))
        names = [{column.name for column in source.columns or ()} for source in (newer, older)]
        is_whole = not newer.omitted and names[0] >= names[1]
        is_later = new.first_run > old.first_run and not (spec and spec.newer_by)
        return is_whole and is_later and not self.fixes.corrections.get(old)


def _alike(sources: Mapping[tuple[str, int], StoredSource]) -> list[set[int]]:
    """Sets of runs whose sources were read alike. A run is not parted, since its tables' rows may belong together."""
    of_runs: dict[int, dict[str, Replay]] = defaultdict(dict)
    for (table, run_id), source in sources.items():
        of_runs[run_id][table] = Replay((run_id,), [source])
    groups: list[tuple[set[int], dict[str, Replay]]] = []
    for run_id, own in sorted(of_runs.items(), reverse=True):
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
