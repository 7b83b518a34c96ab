"""Turns a table's stored runs into the history of each rule, and marks what stands out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.model.history_results import PastResult, PastRun, RuleHistory, TableHistory
from ruleroute.model.results import Rates

# A rule flaps if its verdict changes so often within so many runs.
_FLAPS = 4
_FLAP_WINDOW = 10
# A change is sudden against at least so many earlier runs, and the latest so many.
_PRECEDENTS = 5
_PRECEDENTS_OF_A_MEASURE = 8
_PRECEDENT_WINDOW = 15
# It must be at least so many findings, and such a share of the rows; or so many seconds of age.
_FEW_FINDINGS = 5
_SMALL_SHARE = 0.01
_FEW_SECONDS = 3600


def table_history(runs: Sequence[StoredTable], clean_runs: int) -> TableHistory:
    """`runs` are of one table, in the order of their clocks."""
    # A backfill has an early clock, and yet has today's rules and owner.
    as_run = sorted(runs, key=lambda run: run.run_id)
    reruns = _reruns(as_run)
    # Two rules can say the same, as with a lower and a higher tolerance. Only their names tell those apart.
    shared: set[str] = set()
    for run in runs:
        uses = Counter(rule.fingerprint for rule in run.rules)
        shared.update(fingerprint for fingerprint, count in uses.items() if count > 1)
    series: dict[tuple[str, str], dict[int, StoredRule]] = defaultdict(dict)
    for run in reversed(as_run):
        for rule in run.rules:
            name = rule.rule if rule.fingerprint in shared else ""
            series[rule.fingerprint, name][run.run_id] = rule
    return TableHistory(
        table=runs[-1].table_name,
        owner=as_run[-1].owner,
        runs=tuple(_past_run(run, rerun=run.run_id in reruns) for run in runs),
        rules=tuple(_rule_history(by_run, runs, reruns, clean_runs) for by_run in series.values()),
    )


def _reruns(runs: Sequence[StoredTable]) -> set[int]:
    fresh = [run for run in runs if not (run.brought_nothing or run.partial)]
    standing = {run.as_of if run.batch is None else run.batch: run.run_id for run in fresh}
    return {run.run_id for run in runs if not run.partial} - {*standing.values()}


def _past_run(run: StoredTable, *, rerun: bool) -> PastRun:
    null_rates = {}
    for rule in run.rules:
        if run.input and rule.null_column:
            null_rates[rule.null_column] = rule.findings / run.input if rule.measure is None else rule.measure
    return PastRun(
        run_id=run.run_id,
        as_of=run.as_of.isoformat(),
        command=run.command,
        batch=run.batch,
        status=run.status,
        held_with=run.held_with,
        partial=run.partial,
        rerun=rerun,
        rows=run.rows,
        rates=Rates(reject=run.reject_rate, duplicate=run.duplicate_rate, missing_reference=run.missing_reference_rate),
        null_rates=null_rates,
    )


def _rule_history(
    by_run: dict[int, StoredRule], runs: Sequence[StoredTable], reruns: set[int], clean_runs: int
) -> RuleHistory:
    latest = by_run[max(by_run)]
    results = []
    # Those from which the marks are made.
    counted: list[PastResult] = []
    for run in runs:
        rule = by_run.get(run.run_id)
        if rule is None and latest.implied and not run.partial:  # it is stored only where it has findings
            rule = replace(latest, findings=0, status="passed")
        if rule is None:
            continue
        result = _past_result(run, rule)
        if (
            run.run_id not in reruns
            and not run.is_replay
            and rule.status != "undecided"
            and (run.input or rule.findings)
        ):
            result = replace(result, sudden=_is_sudden(result, counted[-_PRECEDENT_WINDOW:], rule, run.input))
            counted.append(result)
        results.append(result)

    verdicts = [result.status for result in counted]
    clean = len(list(takewhile(lambda status: status != "failed", reversed(verdicts))))
    marks = []
    if sum(one != other for one, other in pairwise(verdicts[-_FLAP_WINDOW:])) >= _FLAPS:
        marks.append("flapping")
    if counted and counted[-1].sudden:
        marks.append("sudden")
    if latest.severity == "W" and clean >= clean_runs and results[-1].status == "passed":
        marks.append("promotable")
    is_removed = not latest.implied and any(run.run_id > max(by_run) and not run.partial for run in runs)
    if is_removed:
        marks = ["removed"]
    return RuleHistory(
        name=latest.rule,
        severity=latest.severity,
        fingerprint=latest.fingerprint,
        former_names=tuple(dict.fromkeys(result.name for result in results if result.name != latest.rule)),
        marks=tuple(marks),
        clean_runs=clean,
        results=tuple(results),
    )


def _past_result(run: StoredTable, rule: StoredRule) -> PastResult:
    rate = rule.findings / run.input if run.input and rule.detail is None else 0
    return PastResult(
        run_id=run.run_id,
        name=rule.rule,
        severity=rule.severity,
        status=rule.status,
        findings=rule.findings,
        rate=rate,
        measure=rule.measure,
    )


def _is_sudden(result: PastResult, before: Sequence[PastResult], rule: StoredRule, rows: int) -> bool:
    """Twice the highest earlier value, or half the lowest, so that a weekly rhythm is no change."""
    if rule.detail is None:
        value: float | None = result.rate
        earlier = sorted(past.rate for past in before)
        needed = _PRECEDENTS
    else:
        value = result.measure
        earlier = sorted(past.measure for past in before if past.measure is not None)
        needed = _PRECEDENTS_OF_A_MEASURE
    if value is None or len(earlier) < needed:
        return False
    # One odd run at either end is no precedent.
    low = earlier[1]
    high = earlier[-2]
    least = _least_change(rule, rows)
    return (value > 2 * high and value - high >= least) or (value < low / 2 and low - value >= least)


def _least_change(rule: StoredRule, rows: int) -> float:
    is_measured = rule.detail is not None
    if is_measured and rule.rule_class == "temporal":
        return _FEW_SECONDS
    if is_measured and not rule.null_column:
        return _FEW_FINDINGS
    return max(_SMALL_SHARE, _FEW_FINDINGS / max(rows, 1))
