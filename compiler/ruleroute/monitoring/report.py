"""Gathers what a report shows, and writes it."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ruleroute.diagnostics import refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.engine.registry import Server
from ruleroute.files import refuse_to_replace, replace_file
from ruleroute.model.history import RUNS, Span, StoredTable
from ruleroute.model.history_results import Report
from ruleroute.monitoring.constraints import constraint_states
from ruleroute.monitoring.health import Health
from ruleroute.monitoring.samples import Sample, read_sample, rows_per_rule
from ruleroute.monitoring.status import Choice, Monitor, Overview
from ruleroute.monitoring.verdicts import state_of
from ruleroute.output.report.contents import Contents, Mark, Result, ShownRun, Standing
from ruleroute.output.report.page import GENERATOR, render
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.store.commands.screening import RunScreen, read_screen
from ruleroute.store.commands.trends import table_history

_CLEAN_RUNS = 10


def write_report(
    rules: RuleFiles,
    db: str,
    store: str,
    choice: Choice,
    run_id: int | None,
    as_of: datetime | None,
    out: Path,
    server: Server,
) -> Report:
    if server.version is not None and not rules:
        raise refusal("--server-version is for the rules, and there is no rule file", remedy="Name it with -r.")
    refuse_to_replace(out, GENERATOR.encode(), "a report of ruleroute's")
    with registry.for_url(db).connect(db) as session:
        monitor = Monitor(rules, db, session, store)
        span = Span(until=as_of) if run_id is None else _up_to(monitor, run_id)
        overview = monitor.overview(choice, span)
        results = _of_run(overview, run_id) if run_id else _current(overview)
        screen = read_screen(rules, db, session, store, [(table.run_id, table.table_name) for table in results])
        by_run: dict[int, list[StoredTable]] = {}
        for table in results:
            by_run.setdefault(table.run_id, []).append(table)
        per_rule = rows_per_rule([rule.findings for table in results for rule in table.rules if rule.findings])
        samples = {}
        with StoresRuns.of(session).stored(store) as archive:
            for number, tables in by_run.items():
                sample = read_sample(archive, tables, per_rule)
                screened = map(RunScreen(screen, archive, number, tables).finding, sample.findings)
                samples[number] = replace(sample, findings=list(screened))
    states, warnings = constraint_states(rules, db, server, results)
    healths = {health.table: health for health in overview.tables}
    runs = [_shown(tables, healths, samples[number]) for number, tables in by_run.items()]
    standings = [Standing(health.status(), _marks(health)) for health in overview.tables]
    page = render(Contents(overview.now, standings, runs, states, is_of_run=run_id is not None))
    replace_file(out, page.encode(errors="replace"))
    return Report(
        run_id=max(by_run, default=None),
        runs=tuple(sorted(by_run)),
        tables=len(standings),
        path=str(out),
        findings=sum(rule.findings for table in results for rule in table.rules),
        shown=sum(len(sample.findings) for sample in samples.values()),
        warnings=tuple(dict.fromkeys([*overview.warnings, *warnings, *screen.warnings])),
    )


def _up_to(monitor: Monitor, run_id: int) -> Span:
    """A backfill that ran afterwards has an earlier clock, and may have other rules."""
    with StoresRuns.of(monitor.session).stored(monitor.store) as archive:
        results = archive.results(archive.require_run(run_id))
    if not results:
        raise refusal(f"run {run_id} has judged no rows", remedy="Name a run of check or load with --run.")
    return Span([table.table_name for table in results], until=results[0].as_of, up_to_run=run_id)


def _of_run(overview: Overview, run_id: int) -> list[StoredTable]:
    return [run for health in overview.tables for run in health.stored if run.run_id == run_id]


def _current(overview: Overview) -> list[StoredTable]:
    """Each table's latest result, those that its state rests on, and any that has held these."""
    wanted: set[tuple[int, str]] = set()
    for health in overview.tables:
        made_last = sorted(health.stored, key=lambda run: run.run_id)[-1:]
        held = [health.held] if health.held else []
        for run in (*health.runs[-1:], *made_last, *held, *(verdict.run for verdict in health.faults)):
            wanted |= {(run.run_id, name) for name in (run.table_name, run.held_with) if name}
    stored = (run for health in overview.tables for run in reversed(health.stored))
    return [run for run in stored if _key(run) in wanted and not run.is_pruned]


def _key(run: StoredTable) -> tuple[int, str]:
    return run.run_id, run.table_name


def _shown(tables: Collection[StoredTable], healths: dict[str, Health], sample: Sample) -> ShownRun:
    """What has held the others comes first."""
    results = []
    for table in sorted(tables, key=lambda table: not table.holds):
        alike = (run for run in healths[table.table_name].runs if run.is_staged == table.is_staged)
        earlier = [run for run in alike if (run.as_of, run.run_id) < (table.as_of, table.run_id)]
        past = [*earlier[1 - RUNS :], table]
        results.append(Result(table, past, table_history(past, _CLEAN_RUNS)))
    return ShownRun(results, sample.findings, sample.parents)


def _marks(health: Health) -> list[Mark]:
    marks = [Mark(run.as_of, run.run_id, state_of(run), run) for run in health.runs[-RUNS:]]
    marks += (Mark(found.as_of, found.run_id, "broken", None) for found in health.breaks[-RUNS:])
    return sorted(marks, key=lambda mark: (mark.as_of, mark.run_id))[-RUNS:]
