"""Runs the checks, gives the verdict, and loads what passes."""

from dataclasses import replace

from ruleroute.diagnostics import RunError
from ruleroute.dialect import Batch, Session
from ruleroute.model.checks import CheckPlan, TableCheck
from ruleroute.model.results import Rows, RuleResult, Run, TableResult
from ruleroute.model.rules import Severity


def run_gate(session: Session, plan: CheckPlan, command: str, store: str | None, warnings: tuple[str, ...]) -> Run:
    with session.run(plan, command, store) as batch:
        results = [_result(check, batch) for check in plan.tables]
        # One transaction loads all tables, and a child counts on its parent, so they are held together.
        if cause := next((result for result in results if result.blocked), None):
            held_with = f"held together with {cause.table}"
            results = [replace(r, blocked=True, blocked_because=r.blocked_because or held_with) for r in results]
        if command == "load":
            results = _held(results) if cause else _loaded(plan, results, batch)
        findings_sql = batch.record(results)
    return Run(
        command=command, run_id=batch.run_id, tables=tuple(results), findings_sql=findings_sql, warnings=warnings
    )


def _result(check: TableCheck, batch: Batch) -> TableResult:
    tally, examples = batch.tally(check.name), batch.examples(check.name)
    rules, reasons = [], []
    for routed in check.rules:
        rule, findings = routed.rule, tally.findings[routed.rule.name]
        is_error = rule.severity is Severity.ERROR and findings > 0
        tolerated = is_error and rule.tolerate is not None and rule.tolerate.admits(findings, tally.input)
        if is_error and not tolerated and routed.reads.behaviour.aggregate:
            reasons.append(f"the batch fails rule {rule.name}")
        rules.append(
            RuleResult(
                name=rule.name,
                severity=rule.severity.value,
                findings=findings,
                tolerated=tolerated,
                examples=examples.get(rule.name, ()),
            )
        )
    spec = check.table.spec
    if spec.gate_batch and tally.rejected:
        reasons.append("rows were rejected, and the table has `gate: batch`")
    if spec.max_reject_rate and not spec.max_reject_rate.admits(tally.rejected, tally.input):
        reasons.append(f"more than the max_reject_rate of {spec.max_reject_rate} was rejected")
    return TableResult(
        table=str(check.name),
        source=str(check.table.source),
        blocked=bool(reasons),
        blocked_because="; ".join(reasons) or None,
        rows=Rows(input=tally.input, passed=tally.input - tally.rejected, rejected=tally.rejected),
        rules=tuple(rules),
    )


def _held(results: list[TableResult]) -> list[TableResult]:
    return [replace(result, rows=replace(result.rows, held=result.rows.passed)) for result in results]


def _loaded(plan: CheckPlan, results: list[TableResult], batch: Batch) -> list[TableResult]:
    counts = batch.insert_passing()
    loaded = []
    for check, result in zip(plan.tables, results, strict=True):
        inserted, unchanged = counts[check.name]
        if inserted + unchanged != result.rows.passed:
            raise RunError(
                f"{result.rows.passed} rows passed for {check.name}, but it took {inserted} and already had "
                f"{unchanged}. A trigger on it probably skips or diverts rows. Nothing was loaded."
            )
        loaded.append(replace(result, rows=replace(result.rows, inserted=inserted, unchanged=unchanged)))
    return loaded
