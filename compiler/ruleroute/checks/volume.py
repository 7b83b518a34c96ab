"""Holds a batch's number of rows against those of comparable earlier periods."""

import calendar
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ruleroute.model.batch import DAY, HOUR, Volume, spelled_out
from ruleroute.model.checks import TableCheck
from ruleroute.model.history import Span, StoredTable
from ruleroute.model.routes import RoutedRule
from ruleroute.store.archive import Archive

_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
# In seconds: how long it takes at most until a comparable period comes again.
_CYCLES = {"weekday": 7 * DAY, "monthday": 31 * DAY, "hour": DAY}


@dataclass(frozen=True)
class Expectation:
    # None where the rule has no verdict.
    median: float | None
    basis: str


class _Period(NamedTuple):
    # By the wall clock.
    number: int
    # Comparable periods share it.
    place_in_cycle: int


class _Precedent(NamedTuple):
    """A period counts once, with its greatest: its last load that brought anything, or else its last check."""

    brought_rows: bool
    is_load: bool
    run_id: int
    rows: float


def volume_rules(check: TableCheck) -> list[tuple[RoutedRule, Volume]]:
    return [(routed, test) for routed in check.table.batch_rules if isinstance(test := routed.rule.batch, Volume)]


def read_history(archive: Archive, check: TableCheck) -> Sequence[StoredTable]:
    """As much as the table's own volume rules compare with."""
    tests = volume_rules(check)
    if not tests:
        return ()
    assert check.clock
    span = Span((str(check.name),), min(_earliest_needed(test, check.clock) for _, test in tests))
    recent = archive.history(span)
    failed = {rule.fingerprint for run in recent if run.holds for rule in run.rules if rule.findings}
    for routed, test in tests:
        # A volume that stays wrong must not outlast the runs that show it to be.
        if routed.rule.fingerprint in failed and len(_precedents(check, routed, test, recent)) < test.periods:
            return archive.history(Span(span.tables))
    return recent


def _earliest_needed(test: Volume, clock: datetime) -> datetime:
    """With room for as many periods again that were held or skipped."""
    cycle = test.same if isinstance(test.same, int) else _CYCLES[test.same]
    reach = timedelta(seconds=2 * test.periods * cycle + 7 * DAY)
    return clock - reach if clock - _EARLIEST > reach else _EARLIEST


def expectation(check: TableCheck, routed: RoutedRule, test: Volume, history: Sequence[StoredTable]) -> Expectation:
    clock = check.clock
    assert clock
    if _is_skipped(test, clock):
        return Expectation(None, f"{clock:%Y-%m-%d} is a day to skip")
    counts = _precedents(check, routed, test, history)
    periods = _called(test, clock)
    if len(counts) < test.min_periods:
        return Expectation(None, f"not enough history: {len(counts)} of {test.min_periods} earlier {periods}")
    return Expectation(statistics.median(counts), f"the median of {len(counts)} {periods}")


def _precedents(check: TableCheck, routed: RoutedRule, test: Volume, history: Sequence[StoredTable]) -> list[float]:
    """The numbers of rows in the latest comparable periods."""
    clock = check.clock
    assert clock
    now = _period(test, clock)
    by_period: dict[int, list[_Precedent]] = defaultdict(list)
    first_seen: dict[str, datetime] = {}
    for run in history:
        when = run.as_of.astimezone(clock.tzinfo)
        if run.batch is not None:
            if run.batch == check.batch:
                continue
            # A batch that is run again belongs to the period in which it first came.
            when = first_seen.setdefault(run.batch, when)
        period = _period(test, when)
        is_comparable = period.number < now.number and period.place_in_cycle == now.place_in_cycle
        rows = _rows(run, check, routed)
        if rows is not None and is_comparable and not _is_skipped(test, when):
            precedent = _Precedent(not run.brought_nothing, run.command == "load", run.run_id, rows)
            by_period[period.number].append(precedent)
    latest = sorted(by_period)[-test.periods :]
    return [max(by_period[number]).rows for number in latest]


def _rows(run: StoredTable, check: TableCheck, routed: RoutedRule) -> float | None:
    """None for a run that is no precedent. Without a `where`, runs from before the rule was written count too."""
    was_staged = run.source_name != run.table_name
    if run.holds or was_staged != check.staged:
        return None
    for rule in run.rules:
        if rule.fingerprint == routed.rule.fingerprint:
            return rule.measure
    if routed.where or run.partial:
        return None
    return run.input


def _is_skipped(test: Volume, when: datetime) -> bool:
    return when.date() in test.skip or when.weekday() in test.skip


def _period(test: Volume, when: datetime) -> _Period:
    seconds = (when.toordinal() - 1) * DAY + when.hour * HOUR + when.minute * 60 + when.second
    if isinstance(test.same, int):
        return _Period(seconds // test.same, 0)
    if test.same == "hour":
        return _Period(seconds // HOUR, when.hour)
    if test.same == "weekday":
        return _Period(seconds // DAY, when.weekday())
    return _Period(seconds // DAY, when.day)


def _called(test: Volume, when: datetime) -> str:
    if isinstance(test.same, int):
        return "days" if test.same == DAY else f"periods of {spelled_out(test.same)}"
    names = {"weekday": f"{calendar.day_name[when.weekday()]}s", "monthday": "months", "hour": f"days at {when:%H}:00"}
    return names[test.same]
