"""Holds a batch's number of rows against those of comparable earlier periods."""

import calendar
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ruleroute.model.batch import DAY, HOUR, Volume, spelled_out
from ruleroute.model.checks import TableCheck
from ruleroute.model.history import Span, StoredTable
from ruleroute.model.routes import RoutedRule
from ruleroute.store.archive import Archive

_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Expectation:
    # None where the rule has no verdict.
    median: float | None
    basis: str


def read_history(archive: Archive, check: TableCheck) -> Sequence[StoredTable]:
    """As much as the table's own volume rules compare with."""
    tests = [(routed, test) for routed in check.table.batch_rules if isinstance(test := routed.rule.batch, Volume)]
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
    cycle = (
        test.same if isinstance(test.same, int) else {"weekday": 7 * DAY, "monthday": 31 * DAY, "hour": DAY}[test.same]
    )
    reach = timedelta(seconds=2 * test.periods * cycle + 7 * DAY)
    return clock - reach if clock - _EARLIEST > reach else _EARLIEST


def expectation(check: TableCheck, routed: RoutedRule, test: Volume, history: Sequence[StoredTable]) -> Expectation:
    clock = check.clock
    assert clock
    if _is_skipped(test, clock):
        return Expectation(None, f"{clock:%Y-%m-%d} is a day to skip")
    counts = _precedents(check, routed, test, history)
    if len(counts) < test.min_periods:
        return Expectation(
            None, f"not enough history: {len(counts)} of {test.min_periods} earlier {_called(test, clock)}"
        )
    return Expectation(statistics.median(counts), f"the median of {len(counts)} {_called(test, clock)}")


def _precedents(check: TableCheck, routed: RoutedRule, test: Volume, history: Sequence[StoredTable]) -> list[float]:
    """The numbers of rows in the latest comparable periods."""
    clock = check.clock
    assert clock
    now, cycle = _period(test, clock)
    by_period: dict[int, tuple[tuple[bool, bool, int], float]] = {}
    first_seen: dict[str, datetime] = {}
    for run in history:
        # A batch that is run again belongs to the period in which it first came.
        when = run.as_of.astimezone(clock.tzinfo)
        when = when if run.batch is None else first_seen.setdefault(run.batch, when)
        period, place = _period(test, when)
        rows = _rows(run, check, routed)
        is_own = run.batch is not None and run.batch == check.batch
        if rows is not None and period < now and place == cycle and not (is_own or _is_skipped(test, when)):
            # Each period counts once: with its last load that brought anything, or else its last check.
            rank = not run.brought_nothing, run.command == "load", run.run_id
            by_period[period] = max(by_period.get(period, (rank, rows)), (rank, rows))
    return [rows for _, (_, rows) in sorted(by_period.items())][-test.periods :]


def _rows(run: StoredTable, check: TableCheck, routed: RoutedRule) -> float | None:
    """None for a run that is no precedent. Without a `where`, runs from before the rule was written count too."""
    own = next((rule for rule in run.rules if rule.fingerprint == routed.rule.fingerprint), None)
    if run.holds or (run.source_name != run.table_name) != check.staged:
        return None
    return own.measure if own else None if routed.where or run.partial else run.input


def _is_skipped(test: Volume, when: datetime) -> bool:
    return when.date() in test.skip or when.weekday() in test.skip


def _period(test: Volume, when: datetime) -> tuple[int, int]:
    """Its number, by the wall clock; and its place in the cycle, which comparable periods share."""
    length = test.same if isinstance(test.same, int) else HOUR if test.same == "hour" else DAY
    seconds = (when.toordinal() - 1) * DAY + when.hour * HOUR + when.minute * 60 + when.second
    places: dict[object, int] = {"weekday": when.weekday(), "monthday": when.day, "hour": when.hour}
    return seconds // length, places.get(test.same, 0)


def _called(test: Volume, when: datetime) -> str:
    if isinstance(test.same, int):
        return "days" if test.same == DAY else f"periods of {spelled_out(test.same)}"
    names = {"weekday": f"{calendar.day_name[when.weekday()]}s", "monthday": "months", "hour": f"days at {when:%H}:00"}
    return names[test.same]
