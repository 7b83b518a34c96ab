"""The verdicts of the rules that measure a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ruleroute.checks.volume import VolumeRule
from ruleroute.diagnostics import MASK
from ruleroute.model.batch import COUNTED, DAY, Freshness, NullRate, RowCount, Volume, spelled_out
from ruleroute.model.calendar import Calendar
from ruleroute.model.checks import TableCheck
from ruleroute.model.history import StoredTable
from ruleroute.model.results import NEWEST
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Severity
from ruleroute.model.tally import Measured, Tally


@dataclass(frozen=True)
class Verdict:
    # None where the rule cannot say.
    fails: bool | None
    detail: str
    measure: float | None
    # Where that is less than the rule's own.
    severity: Severity | None = None
    # Of a volume rule: what the measure was held against.
    expected: float | None = None


def measured(
    check: TableCheck, routed: RoutedRule, tally: Tally, history: Sequence[StoredTable], *, loading: bool
) -> Verdict:
    rows, value = tally.measures.get(routed.rule.name, Measured(tally.input, None))
    match routed.rule.batch:
        case RowCount() as limits:
            return _row_count(limits, rows)
        case NullRate() as limits:
            return _null_rate(limits, rows, value or 0)
        case Freshness() as limits:
            assert check.clock
            verdict = freshness(limits, routed.rule.severity, check.clock, value, has_rows=bool(rows))
            # The age of the newest value gives that value away.
            is_hidden = verdict.measure is not None and any(map(check.hides, routed.reads.columns))
            return replace(verdict, detail=NEWEST.format(MASK), measure=None) if is_hidden else verdict
        case Volume(count="input") as test:
            return volume(VolumeRule.of(check, routed, test), rows, history)
        case Volume() if not loading:
            return Verdict(None, "only a load tells which rows are new", None)
        case Volume() as test:
            rule = VolumeRule.of(check, routed, test)
            written = tally.new + (tally.changed if test.count == "changed" else 0)
            return volume(rule, written + rule.loaded_before(history), history)
    raise AssertionError(f"{routed.rule.name} measures nothing")


def _row_count(limits: RowCount, rows: int) -> Verdict:
    too_few = limits.least is not None and rows < limits.least
    too_many = limits.most is not None and rows > limits.most
    return Verdict(too_few or too_many, _counted(rows), rows)


def _null_rate(limits: NullRate, rows: int, nulls: int) -> Verdict:
    too_few = limits.least is not None and nulls * 100 < limits.least * rows
    too_many = limits.most is not None and nulls * 100 > limits.most * rows
    detail = f"{nulls:,} of {_counted(rows)} ({nulls / max(rows, 1):.1%})"
    rate = nulls / rows if rows else None
    return Verdict(too_few or too_many, detail, rate)


def freshness(limits: Freshness, severity: Severity, clock: datetime, age: int | None, *, has_rows: bool) -> Verdict:
    """`age` is in seconds. Days off do not add to it."""
    calendar = limits.calendar
    is_due = calendar.is_due(clock)
    if age is None:
        if not is_due:
            return _day_off(calendar, clock, None)
        return Verdict(True, "no row has one up to now" if has_rows else "there are no rows", None)
    age = counted_age = max(age, 0)
    if calendar.has_days_off and age < clock.timestamp():
        counted_age = round(calendar.between(datetime.fromtimestamp(clock.timestamp() - age, UTC), clock))
    detail = NEWEST.format(spelled_out(counted_age)) + (", days off aside" if counted_age < age else "")
    # On a day off nothing is to come, so it fails only if it was too old before the last due day began.
    judged_age = counted_age if is_due else counted_age - DAY
    limit = limits.warn_after or limits.error_after or 0
    if judged_age <= limit < counted_age:
        return _day_off(calendar, clock, None)
    only_warns = limits.warn_after and limits.warn_after < judged_age <= (limits.error_after or 0)
    milder = Severity.WARNING if only_warns and severity is Severity.ERROR else None
    return Verdict(judged_age > limit, detail, counted_age, milder)


def volume(rule: VolumeRule, rows: int, history: Sequence[StoredTable]) -> Verdict:
    rule = rule.as_first_run(rows, history)
    if not rule.test.calendar.is_due(rule.clock):
        return _day_off(rule.test.calendar, rule.clock, rows)
    judged = rule.judge(rows, history)
    if judged.expected is None:
        return Verdict(None, judged.basis, rows)
    compared = f"{_compared(rows - judged.expected, judged.expected)} {judged.expected:,.0f}"
    detail = f"{_counted(rows, COUNTED[rule.test.count])}, {compared}, {judged.basis}"
    return Verdict(judged.fails, detail, rows, expected=judged.expected)


def _day_off(calendar: Calendar, clock: datetime, measure: int | None) -> Verdict:
    return Verdict(None, f"{calendar.local(clock):%Y-%m-%d} is a day off", measure)


def _compared(gap: float, median: float) -> str:
    if gap == 0:
        return "equal to"
    if median == 0:
        return "against"
    side = "above" if gap > 0 else "below"
    return f"{abs(gap) / median:.0%} {side}"


def _counted(rows: int, noun: str = "row") -> str:
    return f"1 {noun}" if rows == 1 else f"{rows:,} {noun}s"
