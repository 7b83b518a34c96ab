"""Turns a table's stored runs into the history of each rule, and marks what stands out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.model.history_results import PastResult, PastRun, RuleHistory, TableHistory
from ruleroute.model.results import Rates

# A rule flaps if its verdict changes so often within so many runs.
_FLAPS, _FLAP_WINDOW = 4, 10
# A change is sudden against at least so many earlier runs, and the latest so many.
_PRECEDENTS, _PRECEDENT_WINDOW = 5, 15
# It must be at least so many findings, and such a share of the rows.
_FEW_FINDINGS, _SMALL_SHARE = 5, 0.01


def table_history(runs: Sequence[StoredTable], clean_runs: int) -> TableHistory:
    """`runs` are of one table, in the order of their clocks."""
    # A backfill has an early clock, and yet has today's rules and owner.
    as_run = sorted(runs, key=lambda run: run.run_id)
    reruns = _reruns(as_run)
    # Two rules can say the same, as with a lower and a higher tolerance. Only their names tell those apart.
    twins = {mark for run in runs for mark, uses in Counter(r.fingerprint for r in run.rules).items() if uses > 1}
    series: dict[tuple[str, str], dict[int, StoredRule]] = defaultdict(dict)
    for run in reversed(as_run):
        for rule in run.rules:
            series[rule.fingerprint, rule.rule * (rule.fingerprint in twins)][run.run_id] = rule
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
    watching = (rule for rule in run.rules if run.input and rule.null_column)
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
        null_rates={r.null_column or "": r.findings / run.input if r.measure is None else r.measure for r in watching},
    )


def _rule_history(
    by_run: dict[int, StoredRule], runs: Sequence[StoredTable], reruns: set[int], wanted: int
) -> RuleHistory:
    latest, results, counted = by_run[max(by_run)], [], list[PastResult]()
    # An implied rule is stored only where it has findings.
    unstored = replace(latest, findings=0, status="passed") if latest.implied else None
    for run in runs:
        if not (rule := by_run.get(run.run_id, None if run.partial else unstored)):
            continue
        result = PastResult(
            run_id=run.run_id,
            name=rule.rule,
            severity=rule.severity,
            status=rule.status,
            findings=rule.findings,
            rate=rule.findings / run.input if run.input and rule.detail is None else 0,
            measure=rule.measure,
        )
        is_replay = run.partial and run.command == "load"
        if run.run_id not in reruns and not is_replay and rule.status != "undecided" and (run.input or rule.findings):
            result = replace(result, sudden=_is_sudden(result, counted[-_PRECEDENT_WINDOW:], rule, run.input))
            counted.append(result)
        results.append(result)
    verdicts = [result.status for result in counted]
    clean = next((age for age, status in enumerate(reversed(verdicts)) if status == "failed"), len(verdicts))
    is_removed = not latest.implied and any(run.run_id > max(by_run) and not run.partial for run in runs)
    marks = {
        "flapping": sum(one != other for one, other in pairwise(verdicts[-_FLAP_WINDOW:])) >= _FLAPS,
        "sudden": bool(counted) and counted[-1].sudden,
        "promotable": latest.severity == "W" and clean >= wanted and results[-1].status == "passed",
    }
    return RuleHistory(
        name=latest.rule,
        severity=latest.severity,
        fingerprint=latest.fingerprint,
        former_names=tuple(dict.fromkeys(result.name for result in results if result.name != latest.rule)),
        marks=("removed",) if is_removed else tuple(mark for mark, applies in marks.items() if applies),
        clean_runs=clean,
        results=tuple(results),
    )


def _is_sudden(result: PastResult, before: Sequence[PastResult], rule: StoredRule, rows: int) -> bool:
    """Twice the highest earlier value, or half the lowest, so that a weekly rhythm is no change."""
    is_measured = rule.detail is not None
    values = sorted(v for v in (p.measure if is_measured else p.rate for p in before) if v is not None)
    value = result.measure if is_measured else result.rate
    if value is None or len(values) < _PRECEDENTS + 3 * is_measured:
        return False
    # One odd run at either end is no precedent.
    low, high = values[1], values[-2]
    least = max(_SMALL_SHARE, _FEW_FINDINGS / max(rows, 1)) if rule.null_column or not is_measured else _FEW_FINDINGS
    least = 3600 if is_measured and rule.rule_class == "temporal" else least
    return (value > 2 * high and value - high >= least) or (value < low / 2 and low - value >= least)
