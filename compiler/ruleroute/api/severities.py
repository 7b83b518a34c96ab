"""The functions that change a rule's severity."""

from pathlib import Path

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.files import read_text, replace_file
from ruleroute.model.names import TableName
from ruleroute.model.results import SeverityChange
from ruleroute.model.routes import Route
from ruleroute.model.rules import Rule, Severity
from ruleroute.project import Project, chosen_engine, open_project
from ruleroute.proofs.plans import reviewed
from ruleroute.rules.derive.severity import find_rule, with_severity
from ruleroute.rules.file.document import MAX_BYTES
from ruleroute.rules.file.paths import RuleFiles, as_rules, on_disk, required_rules
from ruleroute.rules.file.reader import read_rulebook
from ruleroute.rules.file.rulebook import Rulebook
from ruleroute.support.arguments import Database, Paths, Rules, SchemaMap, Vars, as_paths, as_url, checked
from ruleroute.support.grouping import grouped


@checked
def promote(
    rules: Rules | None = None,
    *,
    rule: str,
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    count: bool = True,
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> SeverityChange:
    """Make a rule E in its file, and plan what follows. The database is only read."""
    source = Ddl(as_paths(ddl), ddl_dialect, encoding, keep_going)
    files = as_rules(rules, vars, schema_map)
    return _change(files, rule, Severity.ERROR, as_url(db), source, dialect, Server(server_version), count=count)


@checked
def demote(
    rules: Rules | None = None,
    *,
    rule: str,
    to: str = "W",
    db: Database | None = None,
    ddl: Paths = (),
    dialect: str | None = None,
    ddl_dialect: str | None = None,
    encoding: str | None = None,
    keep_going: bool = False,
    count: bool = True,
    server_version: int | None = None,
    vars: Vars | None = None,
    schema_map: SchemaMap | None = None,
) -> SeverityChange:
    """Make a rule W or I in its file, and plan what follows. The database is only read."""
    if to.upper() not in (Severity.WARNING, Severity.INFO):
        raise refusal(f"a rule cannot be demoted to {to}", remedy="Write W or I.")
    source = Ddl(as_paths(ddl), ddl_dialect, encoding, keep_going)
    files = as_rules(rules, vars, schema_map)
    return _change(files, rule, Severity(to.upper()), as_url(db), source, dialect, Server(server_version), count=count)


def _change(
    rules: RuleFiles,
    name: str,
    severity: Severity,
    db: str | None,
    ddl: Ddl,
    dialect: str | None,
    server: Server,
    *,
    count: bool,
) -> SeverityChange:
    rules = required_rules(rules)
    paths = on_disk(rules, "changing a severity")
    engine = chosen_engine(db, dialect)
    problems = Diagnostics()
    rulebook = read_rulebook(rules, engine, problems)
    # Each pattern stands for the tables that have the rule too, and that no entry names.
    patterns = (rulebook.head.renames.table(entry.scope.name) for entry in rulebook.patterns)
    rule_set = rulebook.for_tables([*rulebook.named, *patterns])
    problems.raise_errors()
    table, rule = find_rule(rule_set.tables, name)
    if (rule.severity, severity) == (Severity.INFO, Severity.WARNING):
        raise refusal(f"{rule.name} is I, which is below W already", rule.place, "To make it W, edit the file.")
    path = Path(rule.place.file)
    before = read_text(path, MAX_BYTES)
    after = before
    if rule.severity is not severity:
        after = with_severity(before, table, rule, severity, rules, engine)
    # With no schema to compare with, the plan starts from the rules as they were.
    older = None if db or ddl.paths or rule_set.ddl else paths
    with open_project(rules, db, ddl, dialect, purpose="plan", server=server, older=older, edited=after) as project:
        sharing = _sharing(rule, rulebook, project)
        for routed in (r for t in project.tables if t.name in sharing for r in (*t.rules, *t.batch_rules)):
            if routed.rule.name == rule.name and severity is Severity.ERROR and routed.route is Route.PIPELINE:
                project.found.warn(f"{rule.name} gets no constraint: {routed.reason}", routed.rule.place)
        plan = reviewed(project, project.plan(()), count=count, has_older=False).plan
    if after is not before:
        replace_file(path, after.saved())
    tables = tuple(map(str, sharing))
    counted = grouped((s for s in plan.steps if s.rule == rule.name and s.violations is not None), lambda s: s.table)
    counts = [max(step.violations or 0 for step in counted[name]) for name in tables if name in counted]
    return SeverityChange(
        table=str(table.name),
        rule=rule.name,
        file=str(path),
        before=rule.severity.value,
        after=severity.value,
        violations=sum(counts) if counts else None,
        tables=tables,
        plan=plan,
        warnings=plan.warnings,
    )


def _sharing(rule: Rule, rulebook: Rulebook, project: Project) -> list[TableName]:
    """The tables that have it, by a pattern or a set."""
    specs = rulebook.for_tables(table.name for table in project.tables).tables
    return [spec.name for spec in specs if any(own.place == rule.place for own in (*spec.rules, *spec.batch_rules))]
