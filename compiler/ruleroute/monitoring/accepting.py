"""Takes a volume that has failed as the new level, or a job that has stopped as meant to."""

from collections.abc import Sequence
from itertools import takewhile
from math import isclose
from typing import NoReturn

from ruleroute.checks.baseline import NOT_ENOUGH
from ruleroute.checks.waivers import acceptance
from ruleroute.diagnostics import refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.history import RUNS, Span, StoredRule, StoredTable
from ruleroute.model.status_results import NewLevel, Stop
from ruleroute.monitoring.status import Choice, Monitor
from ruleroute.store.commands.names import one_table, require_name
from ruleroute.store.digests import add_stop

_Result = tuple[StoredTable, StoredRule]
_LIMITS = ("max_reject_rate", "max_missing_rate", "gate")
_LIKE = 0.2


def accept_level(db: str, store: str, table: str, name: str, reason: str, run_id: int | None) -> NewLevel:
    accepted = acceptance("level", name, reason)
    with registry.for_url(db).connect(db) as session:
        with StoresRuns.of(session).stored(store) as archive:
            archive.require_run(run_id)
            table = one_table(table, archive.tables())
            runs = archive.history(Span([table], run_id=run_id, last=RUNS))
        if not runs:
            raise refusal(f"run {run_id} has no table {table}", remedy=f"`ruleroute history {table}` lists its runs.")
        results = [(run, rule) for run in runs for rule in run.rules if rule.rule == name]
        if name in _LIMITS and not results:
            raise refusal(f"{name} is a limit, and has no level", remedy=_for_one_batch(name))
        require_name(name, sorted({rule.rule for run in runs for rule in run.rules}), f"{table} has had no rule")
        run, rule = _failure(results)
        assert rule.measure is not None and rule.expected is not None
        held = _held_loads(results[: results.index((run, rule)) + 1])
        with StoresRuns.of(session).changing(store, f"accept the level of {table}") as changed:
            for alike in {run.run_id: run, **{own.run_id: own for own, seen in held if _is_like(seen, rule)}}.values():
                if alike is run or not alike.acceptance_of(name):
                    changed.record_accepted(alike.run_id, table, [*alike.accepted, accepted])
    return NewLevel(
        table=table,
        rule=name,
        run_id=run.run_id,
        measure=rule.measure,
        expected=rule.expected,
        reason=accepted.reason,
        held=tuple(own.run_id for own, _ in held),
    )


def _for_one_batch(name: str) -> str:
    return f"To let one held batch past it, run `ruleroute load --accept {name} --reason TEXT`."


def _failure(results: Sequence[_Result]) -> _Result:
    """The rule's latest verdict. An older failure may have been an outage, so it is taken only if its run is named."""
    judged = [(run, rule) for run, rule in results if rule.expected is not None]
    if not judged:
        _refuse_without_level(*results[-1])
    run, rule = judged[-1]
    if not rule.findings:
        failed = [run.run_id for run, rule in judged if rule.findings]
        remedy = f"If it was run {failed[-1]} that had the new level, add --run {failed[-1]}." if failed else ""
        raise refusal(f"{rule.rule} passed in run {run.run_id}, so there is no new level: {rule.detail}", remedy=remedy)
    for earlier in run.accepted:
        if earlier.rule == rule.rule and earlier.kind == "level":
            raise refusal(f"the level of run {run.run_id} has been accepted already: {earlier.reason}", remedy="")
    return run, rule


def _refuse_without_level(run: StoredTable, rule: StoredRule) -> NoReturn:
    name = rule.rule
    if rule.status == "undecided":
        remedy = "It learns the level unasked." if NOT_ENOUGH in (rule.detail or "") else ""
        raise refusal(f"{name} has had no verdict yet: {rule.detail}", remedy=remedy)
    if ", the median of " in (rule.detail or ""):
        remedy = "Run the check or the load again as the store's owner, and accept that run's."
        raise refusal(f"run {run.run_id} was stored in format 1, which has no level for {name}", remedy=remedy)
    remedy = _for_one_batch(name) if rule.detail else "Correct its rows, or close them with `ruleroute dismiss`."
    raise refusal(f"{name} has no level, as only a volume rule has", remedy=remedy)


def _held_loads(results: Sequence[_Result]) -> list[_Result]:
    """Those since the last that was not held."""
    loads = ((run, rule) for run, rule in reversed(results) if run.command == "load" and run.input)
    return [*takewhile(lambda result: result[0].is_held, loads)][::-1]


def _is_like(earlier: StoredRule, accepted: StoredRule) -> bool:
    """Whether that count was of the new level already, so that its batch can be loaded as of its own day."""
    if not (earlier.findings and earlier.measure and earlier.expected and accepted.measure and accepted.expected):
        return False
    return isclose(earlier.measure / earlier.expected, accepted.measure / accepted.expected, rel_tol=_LIKE)


def accept_stop(monitor: Monitor, table: str, reason: str) -> Stop:
    """The series that has the table's latest run goes on, so this cannot silence a table."""
    accepted = acceptance("level", "", reason)
    (health, *others) = monitor.overview(Choice([table]), Span()).tables
    if others:
        one_table(table, [own.table for own in (health, *others)])
    dues = (health.due_of(series)[0] for series in health.series)
    series = tuple(due.series for due in dues if health.is_late(due) and due.last is not health.runs[-1])
    if not (series or (health.broken and health.runs)):
        remedy = "To retire the table, take it out of the rules. For a rare job, write `calendar: {every: 4w}`."
        raise refusal(f"no kind of run of {health.table} has stopped or broken while another goes on", remedy=remedy)
    run_id = max(event.run_id for event in health.events)
    stop = Stop(
        table=health.table, series=series, run_id=run_id, reason=accepted.reason, by=accepted.by, at=accepted.at
    )
    with StoresRuns.of(monitor.session).changing(monitor.store, f"accept that runs of {table} have stopped") as store:
        store.require_extended()
        add_stop(store, stop)
    return stop
