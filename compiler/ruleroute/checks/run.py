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
from ruleroute.checks.volume import read_history
from ruleroute.diagnostics import Diagnostics, RunError, discretion, refusal
from ruleroute.engine.capabilities import Loads, StoresRuns
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.engine.session import Session
from ruleroute.model.batch import Volume
from ruleroute.model.checks import CheckSet, Mode
from ruleroute.model.history import StoredTable
from ruleroute.model.results import Run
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
    if not db:
        raise refusal(f"{mode.command} needs a database", remedy="Give its URL as `db`.")
    if mode.publishes and (only or not mode.records):
        raise refusal("--publish takes a stored check of all rules", remedy="Leave out --no-store, --rule and --tag.")
    with (
        open_project(rules, db, Ddl(), purpose="run", complete=sources.complete, server=server) as opened,
        discretion(wanted=bool(sources.masked)),
    ):
        project = _through_views(opened)
        schema, engine, session, found = project.schema, project.engine, project.session, project.found
        assert session
        if mode.command == "load":
            Loads.of(session)
        if mode.records:
            StoresRuns.of(session)
        tables, clock = sources.select(project.tables, schema, engine, found), session.clock(as_of)
        tables = [pinned(table, clock, project) for table in tables] if as_of else tables
        masks = masks_of(with_marks(opened, sources.masked), sources_of(tables, sources.origins))
        feeds = sources.feeds(tables, schema, engine, found)
        tables, loading = with_implied(tables, project), sources.loading
        checks = prepare_checks(tables, schema, engine, found, feeds, mode.batch, sources.stated, loading=loading)
        checks = checks.changed(lambda check: replace(check, clock=clock, masks=masks))
        checks = narrowed(checks, only.rule_names, only.tags) if only else checks
        warn_of_limits(checks, found, loading=loading and not sources.append)
        found.raise_errors()
        statements = publications(checks, engine, session) if mode.publishes else {}
        if mode.publishes and mode.command == "check" and not statements:
            raise refusal("no table has anything to publish", remedy="Give it `publish`, or leave out --publish.")
        mode = replace(
            mode, clock=clock, partial=bool(only or sources.replays), publishes=bool(statements), append=sources.append
        )
        history = _history(session, checks, mode, found)
        plan = plan_checks(checks, engine.column_types(schema), loading=loading)
        gate = Gate(checks, mode, history, statements, project.warnings)
        try:
            return session.run(plan, mode, gate.judge)
        except RunError as error:
            if not project.warnings:
                raise
            raise RunError("\n\n".join([str(error), *project.warnings])) from error.__cause__  # they may hold the cause


def _through_views(project: Project) -> Project:
    staged = (project.schema.tables.get(table.name) for table in project.tables if table.spec.source)
    if not (views := {table.name: table.as_target for table in staged if table and table.base}):
        return project
    schema = replace(project.schema, tables={**project.schema.tables, **views})
    return replace(project, schema=schema, matcher=replace(project.matcher, schema=schema))


def _history(session: Session, checks: CheckSet, mode: Mode, found: Diagnostics) -> Sequence[StoredTable]:
    """As much as the volume rules compare with."""
    if not any(isinstance(r.rule.batch, Volume) for check in checks.tables for r in check.table.batch_rules):
        return ()
    try:
        with StoresRuns.of(session).stored(mode.store) as archive:
            return [run for check in checks.tables for run in read_history(archive, check)] if archive.exists() else ()
    except DeniedError:
        if mode.records:
            raise
        said = f"this role cannot read the schema {mode.store}, so no volume rule has a history"
        found.warn(said, remedy="For a verdict, grant it USAGE on that schema and SELECT on its tables.")
        return ()
