"""A check or a load from start to end."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ruleroute.ddl import Ddl
from ruleroute.diagnostics import RunError, refusal
from ruleroute.loading.gate import run_gate
from ruleroute.loading.implied import with_implied
from ruleroute.loading.sources import Sources
from ruleroute.model.checks import CheckPlan, Mode
from ruleroute.model.feeds import Feed
from ruleroute.model.names import TableName
from ruleroute.model.results import Run
from ruleroute.model.routes import RoutedTable
from ruleroute.planning.checks import plan_checks
from ruleroute.planning.promises import warn_of_limits
from ruleroute.project import Project, open_project


def run(rules: Path | None, db: str, sources: Sources, mode: Mode) -> Run:
    if not db:
        raise refusal(f"{mode.command} needs a database", remedy="Give its URL as `db`.")
    with open_project(rules, db, Ddl(), purpose="run", complete=sources.complete) as project:
        assert project.session
        schema, engine, found = project.schema, project.engine, project.found
        tables = sources.select(project.tables, schema, engine, found)
        plan = _planned(project, tables, sources.feeds(tables, schema, engine, found), mode.batch)
        warn_of_limits(plan, found, loading=mode.command == "load")
        found.raise_errors()
        try:
            return run_gate(project.session, plan, mode, project.warnings)
        except RunError as error:
            if not project.warnings:
                raise
            raise RunError("\n\n".join([str(error), *project.warnings])) from error.__cause__  # they may hold the cause


def scripted_checks(project: Project) -> CheckPlan:
    """For checks.sql, without the tables that it could only get wrong."""
    plan = _planned(project, project.tables, {}, None)
    reasons = {check.name: project.engine.cannot_check(check) for check in plan.tables}
    for check in (check for check in plan.tables if reasons[check.name]):
        project.found.warn(f"checks.sql leaves out {check.name}: {reasons[check.name]}", check.table.spec.place)
    groups = (tuple(check for check in group if not reasons[check.name]) for group in plan.groups)
    return replace(plan, groups=tuple(filter(None, groups)))


def _planned(
    project: Project, tables: Sequence[RoutedTable], feeds: Mapping[TableName, Feed], batch: str | None
) -> CheckPlan:
    return plan_checks(with_implied(tables, project), project.schema, project.engine, project.found, feeds, batch)
