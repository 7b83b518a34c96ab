"""Keeps what states and volume rules rest on when runs are pruned: counts, and no value of the data."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from ruleroute.checks.baseline import NOT_ENOUGH
from ruleroute.checks.volume import stored_volumes
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.history import RUNS, Digest, Span, StoredTable
from ruleroute.monitoring.health import Health
from ruleroute.monitoring.status import Choice, Monitor
from ruleroute.store.commands.screening import Screen
from ruleroute.store.digests import write_digest, write_volumes
from ruleroute.store.store import Store

# Of a volume that passes, the more of these is kept.
_VOLUME_AGE = timedelta(days=190)
_VOLUME_RUNS = 400
# It takes the ages out.
_STRICT = Screen(is_active=True)


@dataclass(frozen=True)
class Remains:
    table: str
    digest: Digest
    volumes: Sequence[StoredTable]

    def write(self, store: Store) -> None:
        write_digest(store, self.table, self.digest)
        write_volumes(store, self.table, self.volumes)


def remains_of(monitor: Monitor, going: Collection[int]) -> Iterator[Remains]:
    """For each table, of these runs and of those that have gone before."""

    def kept(runs: Sequence[StoredTable]) -> list[StoredTable]:
        return [_STRICT.result(run) for run in runs if run.is_pruned or run.run_id in going]

    for health in monitor.overview(Choice(with_retired=True), Span()).tables:
        breaks = [found._replace(is_in_doubt=False) for found in health.broken]
        digest = Digest(kept(_needed(health)), breaks, {streak: health.began([streak]) for streak in health.streaks})
        yield Remains(health.table, digest, kept(_volumes(monitor, health)))


def _needed(health: Health) -> list[StoredTable]:
    """As many of each kind as the store would give, and those with a verdict that still stands."""
    judging = {verdict.run.run_id for verdict in health.verdicts}
    counts: Counter[object] = Counter()
    needed = []
    for run in reversed(health.stored):
        counts[kind := (run.kind, run.partial, run.is_empty)] += 1
        if counts[kind] <= RUNS or run.run_id in judging:
            needed.append(run)
    return needed


def _volumes(monitor: Monitor, health: Health) -> Sequence[StoredTable]:
    """Also of a table that has no volume rule, since one that is written later goes by them."""
    rules = (rule for run in health.runs for rule in run.rules)
    fingerprints = {r.fingerprint for r in rules if r.expected is not None or (r.detail or "").startswith(NOT_ENOUGH)}
    with StoresRuns.of(monitor.session).stored(monitor.store) as archive:
        runs = stored_volumes(archive, health.table, sorted(fingerprints) or [""])
    if any(verdict.rule.fingerprint in fingerprints for verdict in health.faults):
        return runs
    young = sum(runs[-1].as_of - run.as_of <= _VOLUME_AGE for run in runs)
    return runs[-max(young, _VOLUME_RUNS) :]
