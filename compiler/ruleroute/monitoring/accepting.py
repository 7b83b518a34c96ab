"""Takes a volume that has failed as the new level, or a job that has stopped as meant to."""

from collections.abc import Sequence
from itertools import takewhile
from math import isclose
from typing import NoReturn

from ruleroute.checks.baseline import NOT_ENOUGH
from ruleroute.checks.waivers import acceptance
from ruleroute.diagnostics import refusal
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.history import RunKind, Span, StoredRule, StoredTable
from ruleroute.model.status_results import NewLevel, Stop
from ruleroute.monitoring.health import Health
from ruleroute.monitoring.status import Choice, Monitor
from ruleroute.store.commands.names import one_table, require_name
from ruleroute.store.digests import add_stop

_Result = tuple[StoredTable, StoredRule]
_LIMITS = ("max_reject_rate", "max_missing_rate", "gate")
# How far two counts may differ, each over what was expected of it, and be of one level.
_LIKE = 0.2


def accept_level(monitor: Monitor, table: str, name: str, reason: str, run_id: int | None) -> NewLevel:
    accepted = acceptance("level", name, reason)
    stores = StoresRuns.of(monitor.session)
    health = _health(monitor, table)
    table, runs = health.table, health.runs
    if run_id:
        with stores.stored(monitor.store) as archive:
            runs = archive.history(Span([table], run_id=archive.require_run(run_id)))
    if not runs:
        said = f"run {run_id} has no table {table}" if run_id else f"{table} has had no run"
        raise refusal(said, remedy=f"`ruleroute history {table}` lists its runs.")
    results = [(run, rule) for run in runs for rule in run.rules if rule.rule == name]
    if name in _LIMITS and not results:
        raise refusal(f"{name} is a limit, and has no level", remedy=_for_one_batch(name))
    require_name(name, sorted({rule.rule for run in runs for rule in run.rules}), f"{table} has had no rule")
    run, rule = _failure(results)
    if run.is_pruned:
        raise refusal(f"run {run.run_id} has been pruned", remedy="Run the check or the load again, and accept that.")
    assert rule.measure is not None and rule.expected is not None
    held = _held_loads(results[: results.index((run, rule)) + 1])
    alike = [own for own, seen in held if own is not run and _is_like(seen, rule) and not own.acceptance_of(name)]
    with stores.changing(monitor.store, f"accept the level of {table}") as changed:
        for own in (*alike, run):
            changed.record_accepted(own.run_id, table, [*own.accepted, accepted])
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


def accept_stop(monitor: Monitor, table: str, kind: RunKind, reason: str) -> Stop:
    """Other runs must go on, so this cannot silence a table."""
    said = acceptance("level", kind, reason)
    health = _health(monitor, table)
    table = health.table
    kinds = {event.kind for event in health.events if not health.stop_of(event)}
    if kind not in kinds:
        raise refusal(f"no {kind} of {table} counts", remedy=f"It has had: {', '.join(sorted(kinds)) or 'no run'}.")
    run_id = max(event.run_id for event in health.events)
    counted = [run for run in health.runs if not health.stop_of(run)]
    whole = [run.run_id for run in counted if run.kind == kind and not run.partial]
    if whole and not health.broken and any(run.kind == kind and run.run_id > max(whole) for run in counted):
        run_id = max(whole)  # the checks of some rules go on
    elif all(run.kind == kind for run in counted):
        remedy = "To retire the table, take it out of the rules. For a rare job, write `calendar: {every: 4w}`."
        raise refusal(f"{table} would have no run left to go by", remedy=remedy)
    stop = Stop(table=table, kind=kind, run_id=run_id, reason=said.reason, by=said.by, at=said.at)
    with StoresRuns.of(monitor.session).changing(monitor.store, f"accept that runs of {table} have stopped") as store:
        store.require_extended()
        add_stop(store, stop)
    return stop


def _health(monitor: Monitor, table: str) -> Health:
    healths = {health.table: health for health in monitor.overview(Choice([table]), Span()).tables}
    return healths[one_table(table, sorted(healths))]
