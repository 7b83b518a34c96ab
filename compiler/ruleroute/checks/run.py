"""A check or a load from start to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from ruleroute.checks.clock import pinned
from ruleroute.checks.gate import Gate
from ruleroute.checks.plan import plan_checks
from ruleroute.checks.publications import publications
from ruleroute.checks.sources import Sources
from ruleroute.checks.tables.implied import with_implied
from ruleroute.checks.tables.limits import warn_of_limits
from ruleroute.checks.tables.prepare import prepare_checks
from ruleroute.checks.tables.selection import narrowed
from ruleroute.checks.volume import read_history, volume_rules
from ruleroute.diagnostics import Diagnostics, RunError, discretion, refusal
from ruleroute.engine.capabilities import Loads, StoresRuns
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.engine.session import Session
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import CheckSet
from ruleroute.model.history import StoredTable
from ruleroute.model.masks import Masks
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Run
from ruleroute.model.routes import RoutedTable
from ruleroute.privacy.marks import masks_of, sources_of, with_marks
from ruleroute.project import Project, open_project
from ruleroute.store.archive import DeniedError


@dataclass(frozen=True)
class Narrowing:
    rule_names: Sequence[str] = ()
    tags: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.rule_names or self.tags)


def run_checks(
    rules: Sequence[Path],
    db: str,
    sources: Sources,
    mode: Mode,
    server: Server,
    as_of: datetime | None,
    only: Narrowing,
) -> Run:
    _require_options(db, mode, only)
    with (
        open_project(rules, db, Ddl(), purpose="run", complete=sources.complete, server=server) as opened,
        discretion(wanted=bool(sources.masked)),
    ):
        project = _through_views(opened)
        session = _capable_session(project, mode)

        # What is checked: the tables, and for each its source and its rules.
        tables = sources.select(project.tables, project.schema, project.engine, project.found)
        clock = session.clock(as_of)
        if as_of:
            tables = [pinned(table, clock, project) for table in tables]
        masks = masks_of(with_marks(opened, sources.masked), sources_of(tables, sources.origins))
        checks = _prepared(tables, project, sources, mode, clock, masks)
        if only:
            checks = narrowed(checks, only.rule_names, only.tags)
        warn_of_limits(checks, project.found, loading=sources.loading and not sources.append)
        project.found.raise_errors()

        # What the gate needs for its verdict.
        statements = _to_publish(checks, project, session, mode)
        is_partial = bool(only or sources.replays)
        mode = replace(mode, clock=clock, partial=is_partial, publishes=bool(statements), append=sources.append)
        history = _history(session, checks, mode, project.found)

        # The engine evaluates the plan, and hands the batch to the gate.
        plan = plan_checks(checks, project.engine.column_types(project.schema), loading=sources.loading)
        gate = Gate(checks, mode, history, statements, project.warnings)
        return _executed(session, plan, gate)


def _require_options(db: str, mode: Mode, only: Narrowing) -> None:
    if not db:
        raise refusal(f"{mode.command} needs a database", remedy="Give its URL as `db`.")
    if mode.publishes and (only or not mode.records):
        raise refusal("--publish takes a stored check of all rules", remedy="Leave out --no-store, --rule and --tag.")


def _through_views(project: Project) -> Project:
    """A view that is loaded has the constraints of its table."""
    views = {}
    for table in project.tables:
        target = project.schema.tables.get(table.name)
        if table.spec.source and target and target.base:
            views[target.name] = target.as_target
    if not views:
        return project
    schema = replace(project.schema, tables={**project.schema.tables, **views})
    return replace(project, schema=schema, matcher=replace(project.matcher, schema=schema))


def _capable_session(project: Project, mode: Mode) -> Session:
    """Raises InputError if the engine cannot do what the command asks."""
    session = project.session
    assert session
    if mode.command == "load":
        Loads.of(session)
    if mode.records:
        StoresRuns.of(session)
    return session


def _prepared(
    tables: Sequence[RoutedTable], project: Project, sources: Sources, mode: Mode, clock: datetime, masks: Masks
) -> CheckSet:
    feeds = sources.feeds(tables, project.schema, project.engine, project.found)
    tables = with_implied(tables, project)
    checks = prepare_checks(
        tables,
        project.schema,
        project.engine,
        project.found,
        feeds,
        mode.batch,
        sources.stated,
        loading=sources.loading,
    )
    return checks.changed(lambda check: replace(check, clock=clock, masks=masks))


def _to_publish(checks: CheckSet, project: Project, session: Session, mode: Mode) -> dict[TableName, list[str]]:
    if not mode.publishes:
        return {}
    statements = publications(checks, project.engine, session)
    if mode.command == "check" and not statements:
        raise refusal("no table has anything to publish", remedy="Give it `publish`, or leave out --publish.")
    return statements


def _history(session: Session, checks: CheckSet, mode: Mode, found: Diagnostics) -> Sequence[StoredTable]:
    """As much as the volume rules compare with."""
    if not any(volume_rules(check) for check in checks.tables):
        return ()
    try:
        with StoresRuns.of(session).stored(mode.store) as archive:
            if not archive.exists():
                return ()
            return [run for check in checks.tables for run in read_history(archive, check)]
    except DeniedError:
        if mode.records:
            raise
        said = f"this role cannot read the schema {mode.store}, so no volume rule has a history"
        found.warn(said, remedy="For a verdict, grant it USAGE on that schema and SELECT on its tables.")
        return ()


def _executed(session: Session, plan: CheckPlan, gate: Gate) -> Run:
    try:
        return session.run(plan, gate.mode, gate.judge)
    except RunError as error:
        if not gate.warnings:
            raise
        raise RunError("\n\n".join([str(error), *gate.warnings])) from error.__cause__  # they may hold the cause
