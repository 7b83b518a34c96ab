"""The functions that hold rules against a schema, and change nothing in it."""

from collections.abc import Callable
from dataclasses import replace

from ruleroute.diagnostics import Place, refusal
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.files import refuse_special, replace_file
from ruleroute.model.audit_results import Audit
from ruleroute.model.results import Derivation, ExplainedRule, Explanation
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import TableRules
from ruleroute.project import open_project, refuse_unread
from ruleroute.rules.derive.choice import Choice
from ruleroute.rules.derive.derive import derive_rules
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.paths import as_rules, optional_rules, required_rules
from ruleroute.support.arguments import (
    Database,
    Paths,
    Rules,
    SchemaMap,
    StrPath,
    Texts,
    Vars,
    as_path,
    as_paths,
    as_texts,
    as_url,
    checked,
)

_TIME_LIMIT = 60


@checked
def explain(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Explanation:
    """Give each rule's class and route, and the reason. Nothing is written."""
    with open_project(
        required_rules(as_rules(rules, vars, schema_map)),
        as_url(db),
        Ddl(as_paths(ddl), ddl_dialect, encoding, keep_going),
        dialect,
        server=Server(server_version),
    ) as project:
        explained: list[ExplainedRule] = []
        for table in project.tables:
            as_written = sorted((*table.rules, *table.batch_rules), key=lambda routed: routed.rule.place.line)
            explained += (_explained(table.spec, routed) for routed in as_written)
        return Explanation(rules=tuple(explained), warnings=project.warnings)


def _explained(spec: TableRules, routed: RoutedRule) -> ExplainedRule:
    return ExplainedRule(
        table=str(spec.name),
        name=routed.rule.name,
        severity=routed.rule.severity.value,
        rule_class=routed.rule_class.value,
        route=routed.route.value,
        reason=routed.reason,
        assumed=routed.assumed,
        constraint=routed.constraint_name or None,
        fingerprint=routed.rule.fingerprint,
        owner=routed.rule.owner or spec.owner,
    )


@checked
def derive(
    *,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    schemas: Texts | None = None,
    tables: Texts | None = None,
    exclude: Texts = (),
    source_schema: str | None = None,
    out: StrPath | None = None,
    merge: bool = False,
    force: bool = False,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Derivation:
    """Write down the E rules that a schema already enforces, into the file `out` if one is given."""
    path = as_path(out)
    if merge and (path is None or force):
        raise refusal("a merge needs a file to add to, and never replaces it", remedy="Give -o FILE, without --force.")
    if force and path is None:
        raise refusal("--force replaces a file, and none is named", remedy="Give -o FILE, or leave out --force.")
    if path:
        refuse_special(path)
    exists = path is not None and path.exists()
    if exists and not (merge or force):
        remedy = "Add --merge to give it the new rules, or --force to replace it."
        raise refusal("the file exists already", Place(str(path)), remedy)
    choice = Choice(as_texts(schemas), as_texts(tables), as_texts(exclude), source_schema)
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    # --keep-going also passes over what a database has and no rule can say.
    refuse_unread(replace(source, keep_going=False), as_url(db), is_read=bool(source.paths))
    merge_into = path if merge and exists else None
    overrides = Overrides.of(vars, schema_map)
    if overrides.variables and not merge_into:
        raise refusal("--var is for the rule file that --merge adds to", remedy="Leave it out.")
    derivation, file = derive_rules(as_url(db), source, dialect, choice, merge_into, overrides)
    if path and file:
        replace_file(path, file.saved())
    return derivation


@checked
def audit(
    rules: Rules | None = None,
    *,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    schemas: Texts | None = None,
    tables: Texts | None = None,
    exclude: Texts = (),
    queries: Paths = (),
    data: bool = False,
    time_limit: float = _TIME_LIMIT,
    codes: Texts | None = None,
    groups: Texts | None = None,
    fail_on: Texts = (),
    write: StrPath | None = None,
    baseline: StrPath | None = None,
    update_baseline: bool = False,
    progress: Callable[[str], None] = lambda line: None,
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> Audit:
    """Find the constraints that are missing, weak or wrong. Nothing is written to the database."""
    from ruleroute.audits import audit as auditing

    if time_limit != _TIME_LIMIT and not data:
        raise refusal("--time-limit is for reading rows", remedy="Add --data, or leave out --time-limit.")
    paths = optional_rules(as_rules(rules, vars, schema_map))
    if write:
        paths.overrides.refuse_to_write("--write")
    choice = Choice(as_texts(schemas), as_texts(tables), as_texts(exclude))
    request = auditing.Request(
        choice,
        data,
        time_limit,
        as_texts(codes),
        as_texts(fail_on),
        as_texts(groups),
        as_paths(queries),
        as_path(write),
        as_path(baseline),
        update_baseline,
        progress,
        paths.overrides,
    )
    source = Ddl(as_paths(ddl), None, encoding, keep_going)
    with open_project(paths, as_url(db), source, dialect, purpose="audit", server=Server(server_version)) as project:
        return auditing.audit(project, request, has_rules=bool(paths))
