"""Why a table's batch is held."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ruleroute.model.checks import TableCheck
from ruleroute.model.gate_rules import BreaksParent, GateRule, IsBound
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import FAILS_RULE, RuleResult
from ruleroute.model.rules import Severity, Threshold
from ruleroute.model.tally import Missing, Tally


class Hold(NamedTuple):
    reason: str
    # What `--accept` calls it. None where no word can let the batch past.
    name: str | None = None


def reasons_to_hold(
    check: TableCheck, outcomes: Sequence[RuleResult], tally: Tally, missing: Missing | None, lifted: Threshold | None
) -> Iterator[Hold]:
    """`lifted` is the snapshot's own limit, where the plan was made without it."""
    for routed, outcome in zip(check.all_rules, outcomes, strict=True):
        is_error = outcome.findings and outcome.severity == Severity.ERROR and not outcome.tolerated
        if is_error and routed.holds_batch:
            yield Hold(FAILS_RULE + outcome.name, outcome.name)
    spec = check.table.spec
    if spec.gate_batch and tally.rejected:
        yield Hold("rows were rejected, and the table has `gate: batch`", "gate")
    # Open rows have been within the rate once, and most of them are bound to fail again.
    is_retry = isinstance(check.feed, ReplayFeed) and check.feed.chosen is not None
    if spec.max_reject_rate and not is_retry and not spec.max_reject_rate.admits(tally.rejected, tally.input):
        yield Hold(f"more than the max_reject_rate of {spec.max_reject_rate} was rejected", "max_reject_rate")
    if tally.unplaced:
        records = "1 record does" if tally.unplaced == 1 else f"{tally.unplaced:,} records do"
        yield Hold(f"rows belong together, and {records} not show with which, so any of them may be incomplete")
    if missing:
        assert spec.snapshot
        yield from _of_snapshot(check, missing, lifted or spec.snapshot.max_missing_rate)


def _of_snapshot(check: TableCheck, missing: Missing, rate: Threshold) -> Iterator[Hold]:
    if not rate.admits(missing.lacking, missing.live):
        lacking = f"{missing.lacking:,} of {missing.live:,} rows"
        yield Hold(f"the snapshot lacks {lacking}, more than the max_missing_rate of {rate}", "max_missing_rate")
    if missing.shared:
        keys = "1 key stands" if missing.shared == 1 else f"{missing.shared:,} keys stand"
        yield Hold(f"{keys} in several files, so these are not the parts of one snapshot; load only the latest")
    tests = {check.number(routed): routed.test for routed in check.all_rules if isinstance(routed, GateRule)}
    demands = [test.demand.rule.name for test in tests.values() if isinstance(test, BreaksParent)]
    if demands and any(not isinstance(tests[number], IsBound | BreaksParent) for number in missing.staying):
        yield Hold(f"missing rows have to stay, and the rule {demands[0]} has been judged without them")
