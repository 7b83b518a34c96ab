"""Gives the verdict on an evaluated batch, loads what passes, and accounts for every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ruleroute.checks.holds import reasons_to_hold
from ruleroute.checks.measures import measured
from ruleroute.checks.waivers import Waivers
from ruleroute.diagnostics import Diagnostic, RunError, refusal
from ruleroute.engine.session import Batch, LoadedBatch, StoredBatch
from ruleroute.model.batch import Query
from ruleroute.model.checks import CheckSet, TableCheck
from ruleroute.model.feeds import FileFeed
from ruleroute.model.gate_rules import GateRule, HasUnreadableKey
from ruleroute.model.history import StoredTable
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import HELD_WITH, Example, Rates, Rows, RuleResult, Run, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Origin, Severity
from ruleroute.model.tally import Missing, Tally


@dataclass(frozen=True)
class Gate:
    checks: CheckSet
    mode: Mode
    history: Sequence[StoredTable]
    publications: Mapping[TableName, Sequence[str]]
    warnings: tuple[str, ...]
    engine: str
    waivers: Waivers

    def judge(self, batch: Batch) -> Run:
        mode = self.mode
        warnings = []
        for check in self.checks.tables:
            warnings += _repeated_inputs(check, batch.tally(check.name), mode)
        missing: Mapping[TableName, Missing] = {}
        if any(check.finds_missing for check in self.checks.tables):
            assert isinstance(batch, LoadedBatch)
            missing = batch.find_missing()
        results = [self._result(check, batch, missing.get(check.name)) for check in self.checks.tables]
        warnings += self.waivers.warnings(results)

        published: Mapping[TableName, Sequence[str]] = {}
        if any(result.blocked for result in results):
            results = _held(results, mode)
        else:
            _require_batch_rows(results, mode)
            if mode.command == "load":
                results = _loaded(self.checks, results, batch, mode)
            if _can_publish(results, mode):
                published = self.publications
        results = [
            replace(result, published=check.name in published)
            for check, result in zip(self.checks.tables, results, strict=True)
        ]

        findings_sql = None
        if mode.records:
            assert isinstance(batch, StoredBatch)
            findings_sql = batch.record(results)
        for table, statements in published.items():
            assert isinstance(batch, LoadedBatch)
            batch.publish(table, statements)
        return Run(
            command=mode.command,
            run_id=batch.run_id,
            dry_run=mode.command == "load" and not mode.records,
            tables=tuple(results),
            findings_sql=findings_sql,
            warnings=(*self.warnings, *warnings),
            engine=self.engine,
            retry=mode.retry,
            as_of=mode.clock.isoformat() if mode.clock else None,
        )

    def _result(self, check: TableCheck, batch: Batch, missing: Missing | None) -> TableResult:
        tally = batch.tally(check.name)
        history = [run for run in self.history if run.table_name == str(check.name)]
        outcomes = [_counted(routed, tally.findings.get(routed.rule.name, 0), tally) for routed in check.rules]
        for routed in check.table.batch_rules:
            if missing and isinstance(routed, GateRule):
                outcomes.append(_of_missing(check, routed, batch, missing))
            else:
                outcomes.append(_of_batch(check, routed, batch, history, self.mode))
        holds = list(reasons_to_hold(check, outcomes, tally, missing, self.waivers.missing_rates.get(check.name)))
        waived = [hold.name for hold in holds if hold.name and hold.name in self.waivers.of(check.name)]
        reasons = [hold.reason for hold in holds if hold.name not in waived]
        outcomes = [
            replace(outcome, tolerated=True) if routed.holds_batch and outcome.name in waived else outcome
            for routed, outcome in zip(check.all_rules, outcomes, strict=True)
        ]
        rows = Rows(
            input=tally.input,
            passed=tally.input - tally.rejected,
            rejected=tally.rejected,
            missing=missing.going if missing else 0,
            skipped=check.feed.skipped if isinstance(check.feed, FileFeed) else 0,
        )
        spec = check.table.spec
        owners = spec.rule_owners
        return TableResult(
            table=str(check.name),
            source=str(check.table.source),
            blocked=bool(reasons),
            blocked_because="; ".join(reasons) or None,
            rows=rows,
            rates=_rates(tally),
            rules=tuple(
                replace(rule, owner=owners.get(rule.name, spec.owner), proven_by=check.proofs.get(rule.name))
                for rule in _reported(check, outcomes, batch)
            ),
            owner=spec.owner,
            accepted=self.waivers.record(waived),
        )


def _require_batch_rows(results: Sequence[TableResult], mode: Mode) -> None:
    if mode.batch is not None and not any(result.rows.input for result in results):
        sources = ", ".join(result.source for result in results)
        raise refusal(f"no row of {sources} is in the batch {mode.batch}", remedy="Check the value of --batch.")


def _can_publish(results: Sequence[TableResult], mode: Mode) -> bool:
    """A load has left its rejected rows behind. After a check they are still among what would be published."""
    if mode.retry:
        return any(result.rows.inserted or result.rows.updated for result in results)
    if mode.command == "load":
        return not any(result.rows.all_rejected for result in results)
    return not any(result.rows.rejected for result in results)


def _repeated_inputs(check: TableCheck, tally: Tally, mode: Mode) -> list[str]:
    """Why rows without a key count as unchanged. Raises InputError where it is not clear that they are."""
    if not mode.append:
        _require_distinct_inputs(check, tally)
    known = [f"run {given.loaded_by} has loaded {given.name}" for given in tally.inputs if given.loaded_by]
    if known and tally.gone:
        said = f"{known[0]} already, but {check.name} no longer has {tally.gone:,} of those rows as they were"
        raise refusal(said, remedy="Without a key there is no telling which are wanted. To add them all, add --append.")
    remedy = "To add them once more, add --append."
    return [
        str(Diagnostic(f"{said} into {check.name} already, so those rows are unchanged", None, remedy, is_error=False))
        for said in known
    ]


def _require_distinct_inputs(check: TableCheck, tally: Tally) -> None:
    names: dict[str, str] = {}
    for given in tally.inputs:
        first = names.setdefault(given.digest, given.name)
        if first != given.name:
            said = f"{first} and {given.name} have the same rows, and {check.name} no key to tell by"
            raise refusal(said, remedy="Leave out one, or add --append to load both.")


def _counted(routed: RoutedRule, findings: int, tally: Tally) -> RuleResult:
    rule = routed.rule
    is_error = rule.severity is Severity.ERROR and findings > 0
    return RuleResult(
        name=rule.name,
        severity=rule.severity.value,
        findings=findings,
        tolerated=is_error and rule.tolerate is not None and rule.tolerate.admits(findings, tally.input),
        implied=rule.origin is not Origin.WRITTEN,
        message=rule.message or rule.description,
        status="failed" if findings else "passed",
        file=rule.place.file or None,
        line=rule.place.line or None,
    )


def _of_batch(
    check: TableCheck, routed: RoutedRule, batch: Batch, history: Sequence[StoredTable], mode: Mode
) -> RuleResult:
    tally = batch.tally(check.name)
    if isinstance(routed.rule.batch, Query):
        return _counted(routed, batch.run_query(check.name, routed), tally)
    verdict = measured(check, routed, tally, history, loading=mode.command == "load")
    if verdict.fails:
        batch.add_finding(check.name, routed, verdict.detail)
        result = _counted(routed, 1, tally)
        result = replace(result, examples=(Example(row_key={}, value={}, cause=verdict.detail),))
    else:
        result = _counted(routed, 0, tally)
    if verdict.fails is None:
        result = replace(result, status="undecided")
    severity = verdict.severity or routed.rule.severity
    return replace(
        result, severity=severity.value, detail=verdict.detail, measure=verdict.measure, expected=verdict.expected
    )


def _of_missing(check: TableCheck, routed: GateRule, batch: Batch, missing: Missing) -> RuleResult:
    staying = missing.staying.get(check.number(routed), 0)
    if not (staying and isinstance(routed.test, HasUnreadableKey)):
        return _counted(routed, staying, batch.tally(check.name))
    detail = f"the snapshot lacks {staying:,}"
    batch.add_finding(check.name, routed, detail)
    example = Example(row_key={}, value={}, cause=detail)
    return replace(_counted(routed, 1, batch.tally(check.name)), examples=(example,), detail=detail)


def _reported(check: TableCheck, outcomes: Sequence[RuleResult], batch: Batch) -> list[RuleResult]:
    """With their examples. An implied rule is reported only if it has findings."""
    examples = batch.examples(check.name) if any(outcome.findings for outcome in outcomes) else {}
    return [
        replace(outcome, examples=outcome.examples or examples.get(outcome.name, ()))
        for outcome in outcomes
        if outcome.findings or not outcome.implied
    ]


def _rates(tally: Tally) -> Rates:
    rows = max(tally.input, 1)
    duplicates = tally.duplicates + tally.repeated
    return Rates(reject=tally.rejected / rows, duplicate=duplicates / rows, missing_reference=tally.orphans / rows)


def _held(results: list[TableResult], mode: Mode) -> list[TableResult]:
    """One transaction loads all tables, and a child counts on its parent, so they are held together."""
    cause = next(result for result in results if result.blocked)
    held = []
    for result in results:
        because = result.blocked_because or HELD_WITH + cause.table
        rows = replace(result.rows, missing=0, held=result.rows.passed if mode.command == "load" else 0)
        held.append(replace(result, blocked=True, blocked_because=because, rows=rows))
    return held


def _loaded(checks: CheckSet, results: list[TableResult], batch: Batch, mode: Mode) -> list[TableResult]:
    assert isinstance(batch, LoadedBatch)
    written = batch.write_passing() if mode.writes_targets else {}
    removed = batch.remove_missing() if mode.writes_targets and any(r.rows.missing for r in results) else {}
    loaded = []
    for check, result in zip(checks.tables, results, strict=True):
        tally = batch.tally(check.name)
        inserted, updated = written.get(check.name, (tally.new, tally.changed))
        unwritten = tally.unchanged + tally.repeated + tally.stale
        if inserted + updated + unwritten != result.rows.passed:
            raise RunError(
                f"the counts do not add up: {result.rows.passed:,} rows passed for {check.name}, but it took "
                f"{inserted + updated:,}, and {unwritten:,} needed no write. Nothing was loaded.\n"
                "  A trigger on it probably skips or diverts rows."
            )
        if removed.get(check.name, result.rows.missing) != result.rows.missing:
            raise RunError(
                f"the counts do not add up: the snapshot lacks {result.rows.missing:,} of the rows of {check.name}, "
                f"but it gave up {removed[check.name]:,}. Nothing was loaded.\n"
                "  A trigger on it probably keeps them. To mark them instead, write `missing: {set: ...}`."
            )
        rows = replace(
            result.rows,
            inserted=inserted,
            updated=updated,
            unchanged=tally.unchanged,
            repeated=tally.repeated,
            stale=tally.stale,
        )
        loaded.append(replace(result, rows=rows))
    return loaded
