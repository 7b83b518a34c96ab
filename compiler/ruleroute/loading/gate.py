"""Gives the verdict on an evaluated batch, loads what passes, and accounts for every row."""

from dataclasses import replace

from ruleroute.diagnostics import RunError
from ruleroute.dialect import Batch, Session, Tally
from ruleroute.model.checks import CheckPlan, Mode, TableCheck
from ruleroute.model.results import Rates, Rows, RuleResult, Run, TableResult
from ruleroute.model.rules import Origin, Severity


def run_gate(session: Session, plan: CheckPlan, mode: Mode, warnings: tuple[str, ...]) -> Run:
    def judge(batch: Batch) -> Run:
        results = [_result(check, batch) for check in plan.tables]
        # One transaction loads all tables, and a child counts on its parent, so they are held together.
        if cause := next((result for result in results if result.blocked), None):
            held_with = f"held together with {cause.table}"
            results = [replace(r, blocked=True, blocked_because=r.blocked_because or held_with) for r in results]
        if mode.command == "load":
            results = _held(results) if cause else _loaded(plan, results, batch, mode)
        return Run(
            command=mode.command,
            run_id=batch.run_id,
            dry_run=mode.command == "load" and not mode.records,
            tables=tuple(results),
            findings_sql=batch.record(results, quarantine=mode.command == "load"),
            warnings=warnings,
        )

    return session.run(plan, mode, judge)


def _result(check: TableCheck, batch: Batch) -> TableResult:
    tally, examples = batch.tally(check.name), batch.examples(check.name)
    rules, reasons = [], []
    for routed in check.rules:
        rule, findings = routed.rule, tally.findings.get(routed.rule.name, 0)
        is_error = rule.severity is Severity.ERROR and findings > 0
        tolerated = is_error and rule.tolerate is not None and rule.tolerate.admits(findings, tally.input)
        if is_error and not tolerated and routed.reads.behaviour.aggregate:
            reasons.append(f"the batch fails rule {rule.name}")
        if findings or rule.origin is Origin.WRITTEN:
            rules.append(
                RuleResult(
                    name=rule.name,
                    severity=rule.severity.value,
                    findings=findings,
                    tolerated=tolerated,
                    implied=rule.origin is not Origin.WRITTEN,
                    message=rule.message or rule.description,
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
        rates=_rates(tally),
        rules=tuple(rules),
    )


def _rates(tally: Tally) -> Rates:
    rows = max(tally.input, 1)
    duplicates = tally.duplicates + tally.repeated
    return Rates(reject=tally.rejected / rows, duplicate=duplicates / rows, missing_reference=tally.orphans / rows)


def _held(results: list[TableResult]) -> list[TableResult]:
    return [replace(result, rows=replace(result.rows, held=result.rows.passed)) for result in results]


def _loaded(plan: CheckPlan, results: list[TableResult], batch: Batch, mode: Mode) -> list[TableResult]:
    written = batch.write_passing() if mode.writes_targets else {}
    loaded = []
    for check, result in zip(plan.tables, results, strict=True):
        tally = batch.tally(check.name)
        inserted, updated = written.get(check.name, (tally.new, tally.changed))
        spared = {"unchanged": tally.unchanged, "repeated": tally.repeated, "stale": tally.stale}
        if inserted + updated + sum(spared.values()) != result.rows.passed:
            raise RunError(
                f"the counts do not add up: {result.rows.passed:,} rows passed for {check.name}, but it took "
                f"{inserted + updated:,}, and {sum(spared.values()):,} needed no write. Nothing was loaded.\n"
                "  A trigger on it probably skips or diverts rows."
            )
        loaded.append(replace(result, rows=replace(result.rows, inserted=inserted, updated=updated, **spared)))
    return loaded
