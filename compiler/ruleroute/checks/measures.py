"""The verdicts of the rules that measure a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruleroute.checks.volume import expectation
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
    counted = f"{rows:,} row{'s' * (rows != 1)}"
    match routed.rule.batch:
        case RowCount(least, most):
            return Verdict(rows < (least or 0) or (most is not None and rows > most), counted, rows)
        case NullRate(least, most):
            nulls = value or 0
            beyond = nulls * 100 < (least or 0) * rows or (most is not None and nulls * 100 > most * rows)
            return Verdict(
                beyond, f"{nulls:,} of {counted} ({nulls / max(rows, 1):.1%})", nulls / rows if rows else None
            )
        case Freshness() if value is None:
            return Verdict(True, "no row has one up to now" if rows else "there are no rows", None)
        case Freshness(warn_after, error_after):
            age = max(value or 0, 0)
            only_warns = (
                routed.rule.severity is Severity.ERROR and warn_after and warn_after < age <= (error_after or 0)
            )
            # The age of the newest value gives that value away.
            is_hidden = any(map(check.hides, routed.reads.columns))
            said, severity = (
                NEWEST.format(MASK if is_hidden else spelled_out(age)),
                Severity.WARNING if only_warns else None,
            )
            return Verdict(age > (warn_after or error_after or 0), said, None if is_hidden else age, severity)
        case Volume() as test:
            expected = expectation(check, routed, test, history)
            if expected.median is None:
                return Verdict(None, expected.basis, rows)
            gap = rows - expected.median
            compared = (
                f"{abs(gap) / expected.median:.0%} {'above' if gap > 0 else 'below'}" if expected.median else "against"
            )
            said = f"{counted}, {compared if gap else 'just'} {expected.median:,.0f}, {expected.basis}"
            return Verdict(abs(gap) * 100 > float(test.band) * expected.median, said, rows)
    raise AssertionError(f"{routed.rule.name} measures nothing")
