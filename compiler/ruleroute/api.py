"""The commands as functions. docs/python.md describes them."""

from collections.abc import Callable, Sequence
from os import PathLike, fspath
from pathlib import Path

from ruleroute.ddl import Ddl
from ruleroute.deriving.derive import Choice, derive_rules
from ruleroute.diagnostics import Place, refusal
from ruleroute.dialect import Patience
from ruleroute.files import replace_file
from ruleroute.gate import run_gate
from ruleroute.migrating.applying import apply_plan, declined
from ruleroute.migrating.review import Review
from ruleroute.model.results import (
    Application,
    Compilation,
    Derivation,
    ExplainedRule,
    Explanation,
    Plan,
    Revisions,
    Run,
)
from ruleroute.model.steps import Script
from ruleroute.planning.checks import plan_checks, warn_of_appending
from ruleroute.project import Project, open_project
from ruleroute.scripts import write_scripts

StrPath = str | PathLike[str]

_LONGEST_WAIT = 7 * 24 * 3600


def explain(
    rules: StrPath = "ruleroute.yml",
    *,
    db: str | None = None,
    ddl: StrPath | Sequence[StrPath] = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
) -> Explanation:
    """Give each rule's class and route, and the reason. Nothing is written."""
    with open_project(Path(rules), db, Ddl(_paths(ddl), ddl_dialect, encoding, keep_going), dialect) as project:
        explained = tuple(
            ExplainedRule(
                table=str(table.name),
                name=routed.rule.name,
                severity=routed.rule.severity.value,
                rule_class=routed.rule_class.value,
                route=routed.route.value,
                reason=routed.reason,
                assumed=routed.assumed,
                constraint=routed.constraint_name or None,
                fingerprint=routed.rule.fingerprint,
            )
            for table in project.tables
            for routed in table.rules
        )
        return Explanation(rules=explained, warnings=project.warnings)


def compile(
    rules: StrPath = "ruleroute.yml",
    *,
    out: StrPath | None = None,
    db: str | None = None,
    ddl: StrPath | Sequence[StrPath] = (),
    from_rules: StrPath | None = None,
    allow_drop: str | Sequence[str] = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
) -> Compilation:
    """Compile the rules to SQL scripts, and write them into the folder `out` if one is given."""
    source = Ddl(_paths(ddl), ddl_dialect, encoding, keep_going)
    with open_project(Path(rules), db, source, dialect, purpose="plan", older=_text(from_rules)) as project:
        checks = plan_checks(project.tables, project.schema, project.found)
        migration = project.plan(_texts(allow_drop))
        order, changes = migration.order, migration.changes
        steps = {
            Script.CONSTRAINTS: order.first.steps,
            Script.VALIDATE: order.second.steps,
            Script.ROLLBACK: order.rollback,
        }
        files = {str(name): migration.engine.script(name, listed) for name, listed in steps.items()}
        files["checks.sql"] = project.engine.checks_script(checks)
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


def plan(
    rules: StrPath = "ruleroute.yml",
    *,
    db: str | None = None,
    ddl: StrPath | Sequence[StrPath] = (),
    from_rules: StrPath | None = None,
    allow_drop: str | Sequence[str] = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    count: bool = True,
) -> Plan:
    """List the steps from a database, DDL or older rules to these rules. Nothing is written."""
    source = Ddl(_paths(ddl), ddl_dialect, encoding, keep_going)
    with open_project(Path(rules), db, source, dialect, purpose="plan", older=_text(from_rules)) as project:
        _require_start(project, from_rules)
        return Review.of(project, project.plan(_texts(allow_drop)), count=count).plan


def apply(
    rules: StrPath = "ruleroute.yml",
    *,
    db: str,
    from_rules: StrPath | None = None,
    allow_drop: str | Sequence[str] = (),
    count: bool = True,
    quarantine: bool = False,
    store_schema: str = "ruleroute",
    lock_timeout: float = 0.5,
    max_wait: float = 30,
    confirm: Callable[[Plan], bool] = lambda plan: True,
    progress: Callable[[str], None] = lambda line: None,
) -> Application:
    """Plan against the database and, if `confirm` agrees, run the steps. Times are in seconds."""
    if not (0 < lock_timeout <= _LONGEST_WAIT and 0 <= max_wait <= _LONGEST_WAIT):
        raise refusal("a wait must be above 0, and a week at most", remedy="The usual lock timeout is 0.5 s.")
    with open_project(Path(rules), db, Ddl(), purpose="apply", older=_text(from_rules)) as project:
        if project.session is None:
            raise refusal("apply needs a database", remedy="Give its URL as `db`.")
        review = Review.of(project, project.plan(_texts(allow_drop)), count=count)
        if not confirm(review.plan):
            return declined(review)
        return apply_plan(
            review, project.session, Patience(lock_timeout, max_wait), store_schema if quarantine else None, progress
        )


def revision(
    rules: StrPath = "ruleroute.yml",
    *,
    message: str,
    config: StrPath = "alembic.ini",
    section: str = "alembic",
    head: str = "head",
    db: str | None = None,
    ddl: StrPath | Sequence[StrPath] = (),
    from_rules: StrPath | None = None,
    allow_drop: str | Sequence[str] = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
) -> Revisions:
    """Write the plan into an Alembic project: one revision that guards, and one that validates."""
    from ruleroute.revisions.writing import AlembicProject  # the other commands do without SQLAlchemy

    alembic = AlembicProject.open(Path(config), section, head)
    source = Ddl(_paths(ddl), ddl_dialect, encoding, keep_going)
    with open_project(Path(rules), db, source, dialect, purpose="plan", older=_text(from_rules)) as project:
        _require_start(project, from_rules)
        migration = project.plan(_texts(allow_drop))
    migration.warn_of_hazards(project.found)
    written = alembic.write(migration, message, project.found)
    return Revisions(revisions=written, conflicts=tuple(migration.changes.conflicts), warnings=project.warnings)


def _require_start(project: Project, from_rules: StrPath | None) -> None:
    if project.schema.origin == "none" and from_rules is None:
        remedy = "Give --db URL, --ddl PATH, or older rules: --from FILE or --from git:HEAD."
        raise refusal("there is nothing to compare the rules with", remedy=remedy)


def derive(
    *,
    db: str | None = None,
    ddl: StrPath | Sequence[StrPath] = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    schemas: str | Sequence[str] = (),
    tables: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    source_schema: str | None = None,
    out: StrPath | None = None,
    merge: bool = False,
    force: bool = False,
) -> Derivation:
    """Write down the E rules that a schema already enforces, into the file `out` if one is given."""
    path = None if out is None else Path(out)
    if merge and (path is None or force):
        raise refusal("a merge needs a file to add to, and never replaces it", remedy="Give -o FILE, without --force.")
    exists = path is not None and path.exists()
    if exists and not (merge or force):
        remedy = "Add --merge to give it the new rules, or --force to replace it."
        raise refusal("the file exists already", Place(str(path)), remedy)
    choice = Choice(_texts(schemas), _texts(tables), _texts(exclude), source_schema)
    source = Ddl(_paths(ddl), None, encoding, keep_going)
    derivation, file = derive_rules(db, source, dialect, choice, path if merge and exists else None)
    if path and file:
        replace_file(path, file.saved())
    return derivation


def check(
    rules: StrPath = "ruleroute.yml",
    *,
    db: str,
    tables: str | Sequence[str] = (),
    store: bool = True,
    store_schema: str = "ruleroute",
) -> Run:
    """Run the checks. With `store=False` they only count, and nothing is written."""
    return _run("check", Path(rules), db, tables, store_schema if store else None)


def load(
    rules: StrPath = "ruleroute.yml", *, db: str, tables: str | Sequence[str] = (), store_schema: str = "ruleroute"
) -> Run:
    """Run the checks, then insert the rows that have no E finding, all in one transaction."""
    return _run("load", Path(rules), db, tables, store_schema)


def _run(command: str, rules: Path, db: str, names: str | Sequence[str], store: str | None) -> Run:
    with open_project(rules, db, Ddl()) as project:
        if project.session is None:
            raise refusal(f"{command} needs a database", remedy="Give its URL as `db`.")
        tables = project.select(_texts(names))
        if command == "load":
            unsourced = [table for table in tables if not table.spec.source]
            tables = [table for table in tables if table.spec.source]
            for table in unsourced if names or not tables else ():
                remedy = "Add `source: staging.table` to say where its rows come from."
                project.found.error(f"{table.name} has no source to load from", table.spec.place, remedy)
        project.require_sources(tables)
        checks = plan_checks(tables, project.schema, project.found)
        if command == "load":
            warn_of_appending(checks, project.found)
        project.found.raise_errors()
        return run_gate(project.session, checks, command, store, project.warnings)


def _text(path: StrPath | None) -> str | None:
    return None if path is None else fspath(path)


def _texts(texts: str | Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts


def _paths(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
