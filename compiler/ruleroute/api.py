"""The commands as functions. docs/python.md describes them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ruleroute.ddl import Ddl
from ruleroute.deriving.derive import Choice, derive_rules
from ruleroute.diagnostics import Place, refusal
from ruleroute.files import replace_file
from ruleroute.gate import run_gate
from ruleroute.model.results import Compilation, Derivation, ExplainedRule, Explanation, Run
from ruleroute.model.steps import Mark, Phase
from ruleroute.planning.checks import plan_checks, warn_of_appending
from ruleroute.planning.rollout import plan_rollout
from ruleroute.project import open_project
from ruleroute.scripts import write_scripts

StrPath = str | PathLike[str]

_SCRIPTS = {"constraints.sql": Phase.GUARD, "validate.sql": Phase.VALIDATE, "rollback.sql": Phase.DROP}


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
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
) -> Compilation:
    """Compile the rules to SQL scripts, and write them into the folder `out` if one is given."""
    with open_project(Path(rules), db, Ddl(_paths(ddl), ddl_dialect, encoding, keep_going), dialect) as project:
        engine, found = project.engine, project.found
        rollout = plan_rollout(project.tables, project.schema, engine, found)
        checks = plan_checks(project.tables, project.schema, found)
        found.raise_errors()
        files = {name: engine.script(phase, rollout.of(phase)) for name, phase in _SCRIPTS.items()}
        files["checks.sql"] = engine.checks_script(checks)
    if out is not None:
        applied = {Mark.rollout_of(mark) for table in project.schema.tables.values() for mark, _ in table.marks}
        write_scripts(Path(out), files, filter(None, applied), found)
    return Compilation(
        dialect=engine.name,
        files=files,
        constraints=rollout.constraints,
        already_enforced=rollout.already_enforced,
        warnings=project.warnings,
    )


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
        plan = plan_checks(tables, project.schema, project.found)
        if command == "load":
            warn_of_appending(plan, project.found)
        project.found.raise_errors()
        return run_gate(project.session, plan, command, store, project.warnings)


def _texts(texts: str | Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts


def _paths(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
