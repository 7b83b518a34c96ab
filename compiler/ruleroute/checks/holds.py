"""Why a table's batch is held."""

from collections.abc import Iterator, Sequence

from ruleroute.model.checks import TableCheck
from ruleroute.model.gate_rules import BreaksParent, GateRule, IsBound
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import FAILS_RULE, RuleResult
from ruleroute.model.rules import Severity
from ruleroute.model.tally import Missing, Tally


def reasons_to_hold(
    check: TableCheck, outcomes: Sequence[RuleResult], tally: Tally, missing: Missing | None
) -> list[str]:
    reasons = []
    for routed, outcome in zip(check.all_rules, outcomes, strict=True):
        is_error = outcome.findings and outcome.severity == Severity.ERROR and not outcome.tolerated
        if is_error and (routed.rule.batch or routed.reads.behaviour.aggregate):
            reasons.append(FAILS_RULE + outcome.name)
    spec = check.table.spec
    if spec.gate_batch and tally.rejected:
        reasons.append("rows were rejected, and the table has `gate: batch`")
    # Open rows have been within the rate once, and most of them are bound to fail again.
    is_retry = isinstance(check.feed, ReplayFeed) and check.feed.chosen is not None
    if spec.max_reject_rate and not is_retry and not spec.max_reject_rate.admits(tally.rejected, tally.input):
        reasons.append(f"more than the max_reject_rate of {spec.max_reject_rate} was rejected")
    if tally.unplaced:
        records = "1 record does" if tally.unplaced == 1 else f"{tally.unplaced:,} records do"
        reasons.append(f"rows belong together, and {records} not show with which, so any of them may be incomplete")
    if missing:
        reasons += _of_snapshot(check, missing)
    return reasons


def _of_snapshot(check: TableCheck, missing: Missing) -> Iterator[str]:
    assert check.table.spec.snapshot
    if missing.is_too_many:
        rate = check.table.spec.snapshot.max_missing_rate
        lacking = f"{missing.lacking:,} of {missing.live:,} rows"
        yield f"the snapshot lacks {lacking}, more than the max_missing_rate of {rate}"
    if missing.shared:
        keys = "1 key stands" if missing.shared == 1 else f"{missing.shared:,} keys stand"
        yield f"{keys} in several files, so these are not the parts of one snapshot; load only the latest"
    tests = {check.number(routed): routed.test for routed in check.all_rules if isinstance(routed, GateRule)}
    demands = [test.demand.rule.name for test in tests.values() if isinstance(test, BreaksParent)]
    if demands and any(not isinstance(tests[number], IsBound | BreaksParent) for number in missing.staying):
        yield f"missing rows have to stay, and the rule {demands[0]} has been judged without them"
