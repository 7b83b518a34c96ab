"""A check or a load from start to end."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ruleroute.checks.clock import pinned
from ruleroute.checks.cluster.outputs import ClusterOutputs
from ruleroute.checks.cluster.recording import StoredElsewhere
from ruleroute.checks.gate import Gate
from ruleroute.checks.halves import Halves
from ruleroute.checks.job import Job, Narrowing, Venue, open_job, store_session
from ruleroute.checks.plan import plan_checks
from ruleroute.checks.publications import publications
from ruleroute.checks.rights import needed_rights
from ruleroute.checks.sources import Sources
from ruleroute.checks.tables.implied import with_implied
from ruleroute.checks.tables.limits import warn_of_limits
from ruleroute.checks.tables.prepare import prepare_checks
from ruleroute.checks.tables.proven import proofs_of
from ruleroute.checks.tables.selection import narrowed
from ruleroute.checks.volume import read_history, volume_rules
from ruleroute.diagnostics import Diagnostics, InputError, RunError, discretion, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import Loads, ScansFiles, StoresRuns
from ruleroute.engine.capability import unable
from ruleroute.engine.cluster import ClusterBatch, ScansInPlace
from ruleroute.engine.session import Batch, Session
from ruleroute.model.batch import Query
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import CheckSet, TableCheck
from ruleroute.model.feeds import FileFeed
from ruleroute.model.history import StoredTable
from ruleroute.model.masks import Masks
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Break, Run
from ruleroute.model.rights import LACKS_RIGHTS
from ruleroute.model.routes import RoutedTable
from ruleroute.privacy.marks import masks_of, sources_of, with_marks
from ruleroute.project import Project
from ruleroute.rules.file.paths import rule_files
from ruleroute.store.archive import DeniedError
from ruleroute.support.progress import report


def run_checks(job: Job, afterwards: Callable[[Batch, Run], None] = lambda batch, run: None) -> Run:
    """`afterwards` is given the batch while its rows can still be had."""
    sources, mode, as_of, only = job.sources, job.mode, job.as_of, job.only
    _require_options(job.venue, mode, only)
    with open_job(job) as opened, discretion(wanted=bool(sources.masked)):
        project = _through_views(opened)
        session = _capable_session(project, mode)
        nothing = replace(job.empty_run(), engine=project.engine.name, retry=bool(sources.retry))
        if sources.has_nothing(project.tables):
            return replace(nothing, warnings=project.warnings)

        # What is checked: the tables, and for each its source and its rules.
        tables = sources.select(project.tables, project.schema, project.engine, project.found)
        clock = session.clock(as_of)
        if as_of:
            tables = [pinned(table, clock, project) for table in tables]
        masks = masks_of(with_marks(opened, sources.masked), sources_of(tables, sources.origins))
        checks = _prepared(tables, project, sources, mode, clock, masks)
        if as_of:
            checks = checks.changed(lambda check: replace(check, is_clock_fixed=True))
        if only:
            checks = narrowed(checks, only.rule_names, only.tags, insists=not sources.sound)
            if not checks.tables:
                return replace(nothing, warnings=project.warnings)
        _require_batches(checks, sources.broken, project.found)
        waivers, checks = job.waivers.among(checks)
        warn_of_limits(checks, project.found, loading=sources.loading and not sources.append)
        project.found.raise_errors()

        # What the gate needs for its verdict.
        statements = _to_publish(checks, project, session, mode)
        if not statements:  # what is published is checked under a lock, and the catalog was read before that
            checks = checks.changed(lambda check: replace(check, proofs=proofs_of(check, project)))
        is_partial = bool(only) or sources.is_replay
        mode = replace(
            mode,
            clock=clock,
            partial=is_partial,
            publishes=bool(statements),
            append=sources.append,
            retry=bool(sources.retry),
            unfinished=() if sources.is_replay else [_unfinished(check, only) for check in checks.tables],
        )
        with store_session(job, session) as storing:
            history = _history(storing, checks, mode, project.found)
        outputs = _outputs(job, checks, project)

        # The engine evaluates the plan, and hands the batch to the gate.
        plan = plan_checks(checks, project.engine.column_types(project.schema), loading=sources.loading)
        gate = Gate(checks, mode, history, statements, project.warnings, project.engine.name, waivers)

        def judge(batch: Batch) -> Run:
            run = gate.judge(
                StoredElsewhere(batch, checks, mode, job.url) if isinstance(batch, ClusterBatch) else batch
            )
            if outputs:
                run = replace(run, warnings=(*run.warnings, *outputs(batch, run)))
            afterwards(batch, run)
            return run

        report(f"Checking on {session.title}")
        grants = _grants(session, plan, mode, project.engine.default_schema)
        return replace(_executed(session, plan, gate, judge, grants), missing_rights=grants)


def _require_batches(checks: CheckSet, broken: Collection[TableName], found: Diagnostics) -> None:
    """Without its parent's batch, every child of a new parent would be an orphan."""
    for check in checks.tables:
        rules = (routed for routed in check.all_rules if check.staged and not isinstance(routed.rule.batch, Query))
        for parent in sorted({table for routed in rules for table in routed.reads.tables if table in broken}):
            found.error(f"{check.name} is not checked, since it reads {parent}, which broke", check.table.spec.place)


def _unfinished(check: TableCheck, only: Narrowing) -> Break:
    spec = check.table.spec
    error = "the run was interrupted or killed"
    return Break(table=str(check.name), owner=spec.owner, error=error, staged=check.staged, rules=only.names_in(spec))


def _grants(session: Session, plan: CheckPlan, mode: Mode, default_schema: str) -> tuple[str, ...]:
    """For what the role of a dry run would lack in a real one."""
    if mode.command != "load" or mode.records:
        return ()
    return tuple(Loads.of(session).lacking_rights(plan, needed_rights(plan, mode.store, default_schema), mode.store))


def _outputs(job: Job, checks: CheckSet, project: Project) -> Callable[[Batch, Run], list[str]] | None:
    """What writes the files that are asked for, and gives its warnings."""
    if not job.writes_files:
        return None
    assert project.session
    sources = job.sources
    asked = [check for check in checks.tables if check.name in sources.asked or not sources.asked]
    inputs = [*sources.feeds.paths, *(file for file in rule_files(job.rules.paths) if isinstance(file, Path))]
    is_private = project.rule_set.has_marks
    if cluster := job.venue.cluster:
        session = ScansInPlace.of(project.session)
        return ClusterOutputs.planned(cluster, [c.name for c in asked], inputs, session, is_private=is_private).write
    ScansFiles.of(project.session)
    for check in checks.tables:
        if not isinstance(check.feed, FileFeed):
            raise refusal(f"--passed and --rejected split files, and {check.name} has none", remedy="Give --file.")
    feeds = {check.name: check.feed for check in asked if isinstance(check.feed, FileFeed)}
    return Halves.planned(job.halves, feeds, inputs, is_private=is_private).write


def _require_options(venue: Venue, mode: Mode, only: Narrowing) -> None:
    if venue.cluster and (mode.publishes or mode.command == "load"):
        remedy = "Run `ruleroute check` with --passed, or call `split`, and hand those rows to your own writer."
        raise unable(registry.named(venue.cluster.engine).title, Loads.ability, remedy)
    if venue.db is None and (mode.publishes or mode.batch is not None):
        what = "--publish" if mode.publishes else "--batch"
        raise refusal(f"{what} needs a database", remedy="Give its URL as --db.")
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
    if mode.records and not isinstance(session, ScansInPlace):
        StoresRuns.of(session)
    return session


def _prepared(
    tables: Sequence[RoutedTable], project: Project, sources: Sources, mode: Mode, clock: datetime, masks: Masks
) -> CheckSet:
    feeds = sources.open_feeds(tables, project.schema, project.engine, project.found)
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
        written=project.tables,
        finds_missing=isinstance(project.session, Loads),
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


def _executed(
    session: Session, plan: CheckPlan, gate: Gate, judge: Callable[[Batch], Run], grants: Sequence[str]
) -> Run:
    try:
        return session.run(plan, gate.mode, judge)
    except InputError as error:
        error.diagnostics = tuple(replace(said, has_seen_rows=True) for said in error.diagnostics)
        raise
    except RunError as error:
        notes = list(gate.warnings)  # they may hold the cause
        if grants:
            notes.append("\n  ".join([LACKS_RIGHTS, *grants]))
        if not notes:
            raise
        raise RunError("\n\n".join([str(error), *notes])) from error.__cause__
