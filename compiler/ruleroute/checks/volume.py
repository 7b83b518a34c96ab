"""Holds a batch's number of rows against those of comparable earlier periods."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from ruleroute.checks.baseline import Baseline, Count, Judgement, Place, cycle_of, memory_of
from ruleroute.model.batch import DAY, HOUR, Volume, spelled_out
from ruleroute.model.calendar import WEEKDAYS
from ruleroute.model.checks import TableCheck
from ruleroute.model.history import Span, StoredTable
from ruleroute.model.routes import RoutedRule
from ruleroute.store.archive import Archive

_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)


class _Period(NamedTuple):
    # By the calendar's wall clock.
    number: int
    # Comparable periods share it.
    place: Place


class _Candidate(NamedTuple):
    """A period counts once, with its greatest: its last load that brought anything, or else its last check."""

    is_accepted: bool
    is_sound: bool
    brought_rows: bool
    is_load: bool
    run_id: int
    counted: Count


def volume_rules(check: TableCheck) -> list[tuple[RoutedRule, Volume]]:
    return [(routed, test) for routed in check.table.batch_rules if isinstance(test := routed.rule.batch, Volume)]


def read_history(archive: Archive, check: TableCheck) -> Sequence[StoredTable]:
    """As much as the table's own volume rules compare with."""
    tests = volume_rules(check)
    if not tests:
        return ()
    assert check.clock
    fingerprints = tuple(routed.rule.fingerprint for routed, _ in tests)
    since = min(_earliest_needed(test, check.clock) for _, test in tests)
    recent = stored_volumes(archive, str(check.name), fingerprints, since)
    # A volume that stays wrong must not outlast the runs that show it to be.
    if 4 * sum(any(rule.findings for rule in run.rules) for run in recent) > len(recent):
        return stored_volumes(archive, str(check.name), fingerprints)
    return recent


def stored_volumes(
    archive: Archive, table: str, fingerprints: Sequence[str], since: datetime | None = None
) -> list[StoredTable]:
    """With those of pruned runs. The oldest comes first."""
    pruned = (run for run in archive.pruned_volumes(table) if since is None or run.as_of >= since)
    runs = [*pruned, *archive.history(Span([table], since, fingerprints=fingerprints))]
    return sorted(runs, key=lambda run: (run.as_of, run.run_id))


def _earliest_needed(test: Volume, clock: datetime) -> datetime:
    """With room for half as many periods again that failed or were off."""
    reach = timedelta(seconds=1.5 * memory_of(test) * cycle_of(test) + 7 * DAY)
    return clock - reach if clock - _EARLIEST > reach else _EARLIEST


@dataclass(frozen=True)
class VolumeRule:
    """One rule, in one run."""

    test: Volume
    name: str
    fingerprint: str
    has_where: bool
    clock: datetime
    batch: str | None
    is_staged: bool

    @classmethod
    def of(cls, check: TableCheck, routed: RoutedRule, test: Volume) -> "VolumeRule":
        assert check.clock
        rule = routed.rule
        return cls(test, rule.name, rule.fingerprint, bool(routed.where), check.clock, check.batch, check.staged)

    def as_first_run(self, rows: int, history: Sequence[StoredTable]) -> "VolumeRule":
        """A batch that is run again keeps its clock, or a day off would let it past.

        Without a label, it is known by the count at which the latest run has failed.
        """
        earlier = [run for run in history if run.as_of <= self.clock and run.is_staged == self.is_staged]
        same = [run for run in earlier if self.batch is not None and run.batch == self.batch]
        if rows and not (same or self.test.calendar.is_due(self.clock)):
            same = [*takewhile(lambda run: self._has_failed_at(rows, run), reversed(earlier))][::-1]
        return replace(self, clock=same[0].as_of.astimezone(self.clock.tzinfo)) if same else self

    def _has_failed_at(self, rows: int, run: StoredTable) -> bool:
        own = (rule for rule in run.rules if rule.fingerprint == self.fingerprint)
        return self.is_staged and any(rule.findings and rule.measure == rows for rule in own)

    def judge(self, rows: int, history: Sequence[StoredTable]) -> Judgement:
        now = self._period(self.clock)
        baseline = Baseline(self.test)
        for count in self._counts(history, now):
            baseline.add(count)
        return baseline.judge(rows, now.place, self._called())

    def loaded_before(self, history: Sequence[StoredTable]) -> int:
        """What the period's earlier loads have brought, or the batch's. Without it, a retry would bring nothing."""
        now = self._period(self.clock)
        loads = (run for run in history if run.command == "load" and not run.partial and run.as_of <= self.clock)
        return sum(
            self._brought(run)
            for run in loads
            if self._period(run.as_of) == now or (run.batch is not None and run.batch == self.batch)
        )

    def _brought(self, run: StoredTable) -> int:
        return run.inserted + (run.updated if self.test.count == "changed" else 0)

    def _counts(self, history: Sequence[StoredTable], now: _Period) -> list[Count]:
        """One for each earlier period, in order. A level that was accepted in this period holds for it too."""
        by_period: dict[int, list[_Candidate]] = defaultdict(list)
        first_seen: dict[str, datetime] = {}
        for run in history:
            # A batch that is run again belongs to the period in which it first came.
            when = run.as_of if run.batch is None else first_seen.setdefault(run.batch, run.as_of)
            period = self._period(when)
            count = self._count(run, period.place)
            if count is None or not self.test.calendar.is_due(when.astimezone(self.clock.tzinfo)):
                continue
            is_earlier = period.number < now.number and (run.batch is None or run.batch != self.batch)
            if is_earlier or (count.is_accepted and period.number <= now.number):
                ranks = count.is_accepted, not count.failed, not run.brought_nothing, run.command == "load"
                by_period[period.number].append(_Candidate(*ranks, run.run_id, count))
        return [max(by_period[number]).counted for number in sorted(by_period)]

    def _count(self, run: StoredTable, place: Place) -> Count | None:
        """None for a run that says nothing. Without a `where`, runs from before the rule was written count too."""
        if run.is_staged != self.is_staged:
            return None
        own = [rule for rule in run.rules if rule.fingerprint == self.fingerprint]
        if own:
            # Two rules that differ only in their band have one fingerprint.
            rule = next((rule for rule in own if rule.rule == self.name), own[0])
            if rule.measure is None or (run.holds and not rule.findings):
                return None
            is_level = any(a.kind == "level" and a.rule == rule.rule for a in run.accepted)
            return Count(rule.measure, place, failed=bool(rule.findings), is_accepted=is_level)
        if self.has_where or run.partial or run.holds:
            return None
        if self.test.count == "input":
            return Count(run.input, place)
        return Count(self._brought(run), place) if run.command == "load" and run.status == "done" else None

    def _period(self, moment: datetime) -> _Period:
        same = self.test.same
        when = moment.astimezone(self.test.calendar.zone or self.clock.tzinfo)
        seconds = (when.toordinal() - 1) * DAY + when.hour * HOUR + when.minute * 60 + when.second
        if isinstance(same, int):
            return _Period(seconds // same, 0)
        if same == "hour":
            return _Period(seconds // HOUR, when.hour)
        return _Period(seconds // DAY, when.weekday() if same == "weekday" else when.day)

    def _called(self) -> str:
        same = self.test.same
        if isinstance(same, int):
            return "days" if same == DAY else f"periods of {spelled_out(same)}"
        when = self.test.calendar.local(self.clock)
        weekday = WEEKDAYS[when.weekday()].title()
        return {"weekday": f"{weekday}s", "monthday": "months", "hour": f"days at {when:%H}:00"}[same]
