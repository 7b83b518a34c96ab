"""The functions that bring a schema in line with the rules."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from ruleroute.checks.script import scripted_checks
from ruleroute.diagnostics import refusal
from ruleroute.engine.capabilities import WritesScripts
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.engine.rollout import LockPolicy
from ruleroute.migrations.apply.adopting import adopt_constraints, adopted
from ruleroute.migrations.apply.applying import apply_plan, declined, require_rights
from ruleroute.migrations.apply.review import Review
from ruleroute.migrations.plan.rollout import Migration
from ruleroute.migrations.scripts import write_scripts
from ruleroute.model.orm import Models
from ruleroute.model.results import Adoption, Application, Compilation, Plan, Revisions
from ruleroute.model.steps import Script
from ruleroute.project import Project, Purpose, open_project
from ruleroute.rules.file.paths import RuleFiles, as_rules, required_rules
from ruleroute.support.arguments import (
    Database,
    Paths,
    Rules,
    SchemaMap,
    StrPath,
    Texts,
    Vars,
    as_paths,
    as_text,
    as_texts,
    as_url,
    checked,
)

if TYPE_CHECKING:
    from ruleroute.migrations.alembic.writing import AlembicProject

_LONGEST_WAIT = 7 * 24 * 3600


@checked
def compile(
    rules: Rules | None = None,
    *,
    out: StrPath | None = None,
    db: Database | None = None,
    ddl: Paths = (),
    from_rules: StrPath | None = None,
    allow_drop: Texts = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    server_version: int | None = None,
    online: bool = False,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Compilation:
    """Compile the rules to SQL scripts, and write them into the folder `out` if one is given."""
    source = Ddl(as_paths(ddl), ddl_dialect, encoding, keep_going)
    given = as_rules(rules, vars, schema_map)
    with _planning(given, db, source, dialect, from_rules, Server(server_version, online), "script") as project:
        project.require_matches("a script")
        checks = scripted_checks(project)
        migration = project.plan(as_texts(allow_drop))
        _warn_of_contradictions(project, migration)
        order = migration.order
        changes = migration.changes
        steps = {
            Script.CONSTRAINTS: order.first.steps,
            Script.VALIDATE: order.second.steps,
            Script.ROLLBACK: order.rollback,
        }
        files = {str(name): migration.engine.script(name, listed) for name, listed in steps.items()}
        files["checks.sql"] = WritesScripts.of(project.engine).checks_script(checks)
    migration.warn_of_hazards(project.found)
    if out is not None:
        write_scripts(Path(out), files, {e.mark.rollout for e in changes.claimed if e.mark}, project.found)
    return Compilation(
        dialect=project.engine.name,
        files=files,
        constraints=len(changes.additions) + len(changes.validations),
        already_enforced=changes.already_enforced,
        dropped=len(changes.drops),
        warnings=project.warnings,
    )


@checked
def plan(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    ddl: Paths = (),
    from_rules: StrPath | None = None,
    allow_drop: Texts = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    count: bool = True,
    server_version: int | None = None,
    online: bool = False,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Plan:
    """List the steps from a database, DDL or older rules to these rules. Nothing is written."""
    source = Ddl(as_paths(ddl), ddl_dialect, encoding, keep_going)
    given = as_rules(rules, vars, schema_map)
    with _planning(given, db, source, dialect, from_rules, Server(server_version, online), "plan") as project:
        _require_start(project, from_rules)
        return _reviewed(project, project.plan(as_texts(allow_drop)), count=count, has_older=bool(from_rules)).plan


@checked
def apply(
    rules: Rules | None = None,
    *,
    db: Database,
    from_rules: StrPath | None = None,
    allow_drop: Texts = (),
    count: bool = True,
    quarantine: bool = False,
    store_schema: str = "ruleroute",
    lock_timeout: float = 0.5,
    max_wait: float = 30,
    confirm: Callable[[Plan], bool] = lambda plan: True,
    progress: Callable[[str], None] = lambda line: None,
    server_version: int | None = None,
    online: bool = False,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Application:
    """Plan against the database and, if `confirm` agrees, run the steps. Times are in seconds."""
    lock_policy = _lock_policy(lock_timeout, max_wait)
    store = store_schema if quarantine else None
    given = as_rules(rules, vars, schema_map)
    with _planning(given, db, Ddl(), None, from_rules, Server(server_version, online), "apply") as project:
        assert project.session
        migration = project.plan(as_texts(allow_drop))
        require_rights(project.session, migration.order.actions, project.schema, store)
        planned = _reviewed(project, migration, count=count, has_older=bool(from_rules))
        if not confirm(planned.plan):
            return declined(planned)
        return apply_plan(planned, project.session, lock_policy, store, progress)


@checked
def revision(
    rules: Rules | None = None,
    *,
    message: str,
    config: StrPath = "alembic.ini",
    section: str = "alembic",
    head: str = "head",
    adopt: bool = False,
    db: Database | None = None,
    ddl: Paths = (),
    from_rules: StrPath | None = None,
    allow_drop: Texts = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    server_version: int | None = None,
    online: bool = False,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Revisions:
    """Write the plan into an Alembic project: one revision that constrains new rows, and one that validates.

    With `adopt`, write one that does what `adopt` does, and no more.
    """
    from ruleroute.migrations.alembic.writing import AlembicProject  # the other commands do without SQLAlchemy

    if adopt and as_texts(allow_drop):
        raise refusal("--adopt drops nothing", remedy="Leave out --allow-drop.")
    alembic = AlembicProject.open(Path(config), section, head)
    source = Ddl(as_paths(ddl), ddl_dialect, encoding, keep_going)
    given = as_rules(rules, vars, schema_map)
    with _planning(given, db, source, dialect, from_rules, Server(server_version, online), "script") as project:
        if adopt:
            return _adopting_revision(project, alembic, message)
        _require_start(project, from_rules)
        environment = alembic.environment(project.found)
        models = alembic.models(environment, project.engine)
        migration = project.plan(as_texts(allow_drop), models)
        _warn_of_contradictions(project, migration)
        order, coder = project.planner(models).for_revision(migration, as_texts(allow_drop))
        if (applied := environment.applied(project)) is not None:
            tables = {coder.loops.shown(str(step.table)) for action in order.actions for step in action.steps}
            alembic.require_upgraded(applied, order.rollout, tables)
    migration.warn_of_hazards(project.found)
    written = alembic.write(coder, order.rollout, (order.first, order.second), message, project.found)
    if written and given.overrides:
        remedy = "For a database with other values or names, use `ruleroute apply`, or a branch of its own."
        project.found.warn(
            "every database that runs this revision gets what --var and --schema-map say now", remedy=remedy
        )
    return Revisions(revisions=written, conflicts=tuple(migration.changes.conflicts), warnings=project.warnings)


def _adopting_revision(project: Project, alembic: "AlembicProject", message: str) -> Revisions:
    if project.schema.origin == "none":
        raise refusal("--adopt has to see the constraints", remedy="Give --db URL, or --ddl with a dump.")
    planner = project.planner(Models())
    takeover = planner.adoption()
    alembic.warn_unless_plugged_in(project.found)
    general, coder = planner.adoption_for_revision(takeover)
    written = alembic.write(coder, general.rollout, [general.work], message, project.found)
    return Revisions(revisions=written, conflicts=(), adopted=adopted(takeover), warnings=project.warnings)


@checked
def adopt(
    rules: Rules | None = None,
    *,
    db: Database,
    from_rules: StrPath | None = None,
    lock_timeout: float = 0.5,
    max_wait: float = 30,
    confirm: Callable[[Adoption], bool] = lambda adoption: True,
    progress: Callable[[str], None] = lambda line: None,
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Adoption:
    """Mark the constraints that the rules call for as this project's, if `confirm` agrees. Nothing else changes."""
    lock_policy = _lock_policy(lock_timeout, max_wait)
    given = as_rules(rules, vars, schema_map)
    with _planning(given, db, Ddl(), None, from_rules, Server(server_version), "apply") as project:
        return adopt_constraints(project, lock_policy, confirm, progress)


def _reviewed(project: Project, migration: Migration, *, count: bool, has_older: bool) -> Review:
    if not (migration.order.actions or has_older):
        return Review.of(project, migration, count=count)
    from ruleroute.proofs.plans import reviewed  # a plan without steps does without the solver

    return reviewed(project, migration, count=count, has_older=has_older)


def _warn_of_contradictions(project: Project, migration: Migration) -> None:
    if migration.added:
        from ruleroute.proofs.plans import warn_of_contradictions

        warn_of_contradictions(project, migration)


def _planning(
    rules: RuleFiles,
    db: Database | None,
    ddl: Ddl,
    dialect: str | None,
    from_rules: StrPath | None,
    server: Server,
    purpose: Purpose,
) -> AbstractContextManager[Project]:
    return open_project(
        required_rules(rules),
        as_url(db),
        ddl,
        dialect,
        purpose=purpose,
        older=as_text(from_rules),
        server=server,
    )


def _lock_policy(lock_timeout: float, max_wait: float) -> LockPolicy:
    if not (0 < lock_timeout <= _LONGEST_WAIT and 0 <= max_wait <= _LONGEST_WAIT):
        raise refusal("a wait must be above 0, and a week at most", remedy="The usual lock timeout is 0.5 s.")
    return LockPolicy(lock_timeout, max_wait)


def _require_start(project: Project, from_rules: StrPath | None) -> None:
    if project.schema.origin == "none" and from_rules is None:
        remedy = "Give --db URL, --ddl PATH, or older rules: --from FILE or --from git:HEAD."
        raise refusal("there is nothing to compare the rules with", remedy=remedy)
    project.require_matches("a plan", finds_tenants=True)
