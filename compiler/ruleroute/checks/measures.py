"""The verdicts of the rules that measure a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruleroute.checks.volume import Expectation, expectation
from ruleroute.diagnostics import MASK
from ruleroute.model.batch import Freshness, NullRate, RowCount, Volume, spelled_out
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


def measured(check: TableCheck, routed: RoutedRule, tally: Tally, history: Sequence[StoredTable]) -> Verdict:
    rows, value = tally.measures.get(routed.rule.name, Measured(tally.input, None))
    match routed.rule.batch:
        case RowCount() as limits:
            return _row_count(limits, rows)
        case NullRate() as limits:
            return _null_rate(limits, rows, value or 0)
        case Freshness() if value is None:
            return Verdict(True, "no row has one up to now" if rows else "there are no rows", None)
        case Freshness() as limits:
            return _freshness(check, routed, limits, age=max(value or 0, 0))
        case Volume() as test:
            return _volume(test, rows, expectation(check, routed, test, history))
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


def _freshness(check: TableCheck, routed: RoutedRule, limits: Freshness, age: int) -> Verdict:
    fails = age > (limits.warn_after or limits.error_after or 0)
    severity = None
    only_warns = limits.warn_after and limits.warn_after < age <= (limits.error_after or 0)
    if only_warns and routed.rule.severity is Severity.ERROR:
        severity = Severity.WARNING
    # The age of the newest value gives that value away.
    if any(map(check.hides, routed.reads.columns)):
        return Verdict(fails, NEWEST.format(MASK), None, severity)
    return Verdict(fails, NEWEST.format(spelled_out(age)), age, severity)


def _volume(test: Volume, rows: int, expected: Expectation) -> Verdict:
    if expected.median is None:
        return Verdict(None, expected.basis, rows)
    gap = rows - expected.median
    detail = f"{_counted(rows)}, {_compared(gap, expected.median)} {expected.median:,.0f}, {expected.basis}"
    return Verdict(abs(gap) * 100 > float(test.band) * expected.median, detail, rows)


def _compared(gap: float, median: float) -> str:
    if gap == 0:
        return "just"
    if median == 0:
        return "against"
    side = "above" if gap > 0 else "below"
    return f"{abs(gap) / median:.0%} {side}"


def _counted(rows: int) -> str:
    return "1 row" if rows == 1 else f"{rows:,} rows"
