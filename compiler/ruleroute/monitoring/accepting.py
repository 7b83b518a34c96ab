"""Takes a volume that has failed as the new level."""

from collections.abc import Sequence

from ruleroute.checks.waivers import acceptance
from ruleroute.diagnostics import refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.history import Span, StoredRule, StoredTable
from ruleroute.model.status_results import NewLevel
from ruleroute.monitoring.health import RUNS
from ruleroute.store.commands.names import one_table, require_name


def accept_level(db: str, store: str, table: str, name: str, reason: str, run_id: int | None) -> NewLevel:
    accepted = acceptance("level", name, reason)
    with registry.for_url(db).connect(db) as session:
        with StoresRuns.of(session).stored(store) as archive:
            archive.require_run(run_id)
            table = one_table(table, archive.tables())
            runs = archive.history(Span([table], run_id=run_id, last=RUNS))
        if not runs:
            raise refusal(f"run {run_id} has no table {table}", remedy=f"`ruleroute history {table}` lists its runs.")
        run, rule = _failure(runs, name)
        assert rule.measure is not None and rule.expected is not None
        with StoresRuns.of(session).changing(store, f"accept the level of {table}") as changed:
            changed.record_accepted(run.run_id, table, [*run.accepted, accepted])
    return NewLevel(
        table=table,
        rule=name,
        run_id=run.run_id,
        measure=rule.measure,
        expected=rule.expected,
        reason=accepted.reason,
        held=run.command == "load" and run.is_held,
    )


def _failure(runs: Sequence[StoredTable], name: str) -> tuple[StoredTable, StoredRule]:
    """The rule's latest verdict. An older failure may have been an outage, so it is taken only if its run is named."""
    table = runs[0].table_name
    require_name(name, sorted({rule.rule for run in runs for rule in run.rules}), f"{table} has had no rule")
    results = [(run, rule) for run in runs for rule in run.rules if rule.rule == name]
    judged = [(run, rule) for run, rule in results if rule.expected is not None]
    if not judged and results[-1][1].status == "undecided":
        raise refusal(f"{name} has had no verdict yet: {results[-1][1].detail}", remedy="It learns the level unasked.")
    if not judged:
        remedy = f"To let one held batch past it, run `ruleroute load --accept {name} --reason TEXT`."
        raise refusal(f"no run of {table} has a level for {name}, as only a volume rule has", remedy=remedy)
    run, rule = judged[-1]
    if not rule.findings:
        failed = [run.run_id for run, rule in judged if rule.findings]
        remedy = f"If it was run {failed[-1]} that had the new level, add --run {failed[-1]}." if failed else ""
        raise refusal(f"{name} passed in run {run.run_id}, so there is no new level: {rule.detail}", remedy=remedy)
    for earlier in run.accepted:
        if earlier.rule == name and earlier.kind == "level":
            raise refusal(f"the level of run {run.run_id} has been accepted already: {earlier.reason}", remedy="")
    return run, rule
