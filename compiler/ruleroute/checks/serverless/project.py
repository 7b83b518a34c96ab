"""Opens the project of a check whose tables may exist only as files or frames."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from ruleroute.checks.serverless.described import standalone_table, typed_columns, with_known_parents, with_own_formulas
from ruleroute.checks.serverless.tables import Describer
from ruleroute.checks.serverless.usage import Usage
from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import Diagnostics, InputError, Place, closest, discretion, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ScansFiles, SurveysText
from ruleroute.engine.cluster import ScansInPlace
from ruleroute.engine.ddl import Ddl, read_schema
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.session import Session
from ruleroute.files import RuleFile
from ruleroute.migrations.plan.matching import Matcher
from ruleroute.migrations.plan.owners import Owners
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName, spelled
from ruleroute.model.rules import RuleSet, TableRules
from ruleroute.model.schema import Schema, Table
from ruleroute.project import Project, refuse_unread
from ruleroute.routing.router import route_rules
from ruleroute.rules.file.git import folder_label
from ruleroute.rules.file.reader import read_rule_set
from ruleroute.sources.files.scanner import Scanner


@contextmanager
def open_serverless(
    rules: Sequence[RuleFile],
    engine: Dialect,
    connect: Callable[[Dialect], AbstractContextManager[Session]],
    ddl: Ddl,
    sources: Sources,
    *,
    has_catalog: bool = False,
) -> Iterator[Project]:
    """The files are read first, since the rules can be translated only once the columns have types.

    Where the engine has a catalog, and no DDL is given, its tables are as those of any database.
    """
    if (sources.source or sources.source_schema) and not has_catalog:
        raise refusal("--source and --source-schema name tables of a database", remedy="Give its URL as --db.")
    found = Diagnostics()
    written = read_rule_set(rules, engine, found)
    written_in = registry.named(written.dialect)
    engine = engine.for_rules(written_in)
    reader = registry.named(ddl.dialect) if ddl.dialect else written_in
    has_catalog = has_catalog and not ddl.paths
    ddl = replace(ddl, paths=ddl.paths or written.ddl)
    try:
        refuse_unread(ddl, None, is_read=bool(ddl.paths))
        known = read_schema(ddl, reader, reader.default_schema, found)
        known = _in_default_schema(known, reader.default_schema, engine.default_schema, written)
    except InputError as error:
        found.add(*error.diagnostics)
    found.raise_errors()
    with connect(engine) as session, discretion(wanted=written.has_marks):
        catalog = session.read_schema(lambda name: False) if has_catalog else Schema()
        rule_set = sources.complete(written, session, engine, found, replace(known, names=known.names | catalog.names))
        if isinstance(session, ScansInPlace):
            sources.feeds.cluster = session
        else:
            sources.feeds.scanner = Scanner(lambda: ScansFiles.of(session))
        usage = Usage(engine.default_schema)
        specs = _with_parents(rule_set, known, catalog.names, sources, usage, found)
        if has_catalog:
            catalog = _read_tables(session, specs, usage)
        fed = {name: spec for name, spec in specs.items() if name in sources.feeds.given}
        declared = {
            name: standalone_table(known.tables[name], known, reader, found)
            for name in (fed.keys() & known.tables.keys()) - catalog.names
        }
        declared = {
            name: with_known_parents(table, {*specs, *catalog.names}, found) for name, table in declared.items()
        }
        typed = {name: {c.name: c for c in typed_columns(spec, written_in, engine)} for name, spec in fed.items()}
        describer = Describer(fed, {**declared, **catalog.tables}, typed, usage, engine, SurveysText.of(session), found)
        for name, spec in fed.items():
            describer.add_feed(name, sources.feeds.open(spec, describer.kinds(name), sources.stated.decimal, found))
        tables = describer.tables() | dict(catalog.tables)
        sources.feeds.opened.update(describer.feeds)
        schema = replace(known, tables=tables, names=catalog.names.union(tables), origin="ddl")
        formulas = {name: with_own_formulas(tables[name], schema, reader, engine, found) for name in declared}
        schema = replace(schema, tables=tables | formulas)
        routed = route_rules(replace(rule_set, tables=tuple(specs.values())), schema, written_in, engine, found)
        for table in routed:
            found.add(*session.verify(table.name, (*table.rules, *table.batch_rules)))
        found.raise_errors()
        matcher = Matcher(schema, engine, session, Owners.of((), folder_label, records_folder=False))
        ddl = replace(ddl, dialect=reader.name)
        whole = replace(known, names=known.names | catalog.names)
        yield Project(written_in, engine, schema, routed, session, found, (), matcher, (), written, ddl, reader, whole)


def _read_tables(session: Session, specs: Mapping[TableName, TableRules], usage: Usage) -> Schema:
    named = {table for name, spec in specs.items() for table in (name, spec.source, *usage.reads[name]) if table}
    keys = {str(name).lower() for name in named}
    return session.read_schema(lambda name: str(name).lower() in keys)


def _in_default_schema(schema: Schema, theirs: str, ours: str, rule_set: RuleSet) -> Schema:
    """What another engine's DDL has in its default schema is in this one, unless the rules name that schema."""
    if theirs == ours or any(spec.name.schema == theirs for spec in rule_set.tables):
        return schema

    def moved(name: TableName) -> TableName:
        return TableName(ours, name.name) if name.schema == theirs else name

    tables = {}
    for table in schema.tables.values():
        constraints = [
            replace(c, condition=replace(c.condition, parent=moved(c.condition.parent)))
            if isinstance(c.condition, ForeignKey)
            else c
            for c in table.constraints
        ]
        tables[moved(table.name)] = replace(table, name=moved(table.name), constraints=tuple(constraints))
    return replace(schema, tables=tables, names=frozenset(map(moved, schema.names)))


def _with_parents(
    rule_set: RuleSet, known: Schema, catalog: Collection[TableName], sources: Sources, usage: Usage, found: Diagnostics
) -> dict[TableName, TableRules]:
    """The chosen tables and those that they read, unless the catalog has those. Each has its source."""
    written = {spec.name: spec for spec in rule_set.tables}
    chosen = sources.chosen or [spec.name for spec in rule_set.tables if not spec.only_described]
    chosen = [name for name in chosen if name not in sources.left_out]
    sources.asked = list(chosen)
    specs: dict[TableName, TableRules] = {}
    # Each with the place that needs it, or None if it can be done without.
    pending: list[tuple[TableName, TableRules | None, bool]] = [(name, None, True) for name in chosen]
    read = set()
    for name, reader, is_needed in pending:
        name = spelled(name, [*written, *known.names, *catalog], str.lower)
        read.add(name if reader else None)
        if reader and not reader.source and name not in catalog and (name in specs or name in written):
            said = f"{reader.name} is checked where it stands, and reads {name}, which is no table there"
            found.error(said, reader.place, f"Make {name} a table, or give {reader.name} a `file` too.")
        if name in specs or (reader and name in catalog):
            continue
        spec = sources.with_own_rows(written.get(name) or TableRules(name, Place(""), ()))
        if name not in sources.feeds.given and name not in catalog:
            if is_needed and sources.feeds.cluster and not sources.frame:
                _report_no_table(spec, reader, catalog, found)
            elif is_needed:
                _report_no_rows(spec, reader, found, of_frames=sources.frame is not None)
            continue
        specs[name] = spec = _with_parent_keys(spec, written, known)
        usage.add_table(spec)
        pending += ((other, spec, True) for other in usage.reads[name])
        for constraint in known.tables[name].constraints if name in known.tables else ():
            usage.add_condition(name, constraint.condition, constraint.where)
        pending += ((other, spec, False) for other in usage.reads[name])
    for name, spec in specs.items():
        if name not in catalog:
            _require_demands(spec, known, found, is_read=name in read)
    for name in sources.feeds.given.keys() - specs.keys() if sources.other_frames else ():
        found.error(f"no rule of {chosen[0]} reads {name}", remedy="Take it out of `others`, or split it by itself.")
    found.raise_errors()
    sources.chosen = list(specs)
    return specs


def _with_parent_keys(spec: TableRules, written: Mapping[TableName, TableRules], known: Schema) -> TableRules:
    """A reference that names no columns means the primary key, whose type it has to share."""
    rules = []
    for rule in spec.rules:
        key = rule.condition
        if isinstance(key, ForeignKey) and not key.parent_columns:
            columns = _primary_key(written.get(key.parent), known.tables.get(key.parent))
            rule = replace(rule, condition=replace(key, parent_columns=columns))
        rules.append(rule)
    return replace(spec, rules=tuple(rules))


def _primary_key(spec: TableRules | None, table: Table | None) -> tuple[str, ...]:
    keys = (rule.condition for rule in (spec.rules if spec else ()))
    own = next((key.columns for key in keys if isinstance(key, Unique) and key.primary), None)
    return own or (table.primary_key if table else ())


def _report_no_rows(spec: TableRules, reader: TableRules | None, found: Diagnostics, *, of_frames: bool) -> None:
    if reader and of_frames:
        remedy = f"Give it as `others={{{spec.name.name!r}: frame}}`, or give it a `file` in the rules."
        found.error(f"a rule of {reader.name} reads {spec.name}, which has no frame", reader.place, remedy)
    elif reader:
        said = f"a rule of {reader.name} reads {spec.name}, which has no file, and no database is named"
        found.error(said, reader.place, f"Give {spec.name} a `file` in the rule file, or name the database with --db.")
    else:
        remedy = "Give --file, or add `file: orders.csv` to the table. For a database, give --db or RULEROUTE_DB."
        found.error(f"{spec.name} has no file, and no database is named", spec.place, remedy)


def _report_no_table(
    spec: TableRules, reader: TableRules | None, catalog: Collection[TableName], found: Diagnostics
) -> None:
    guess = closest(str(spec.name), map(str, catalog))
    remedy = f"Did you mean {guess}?" if guess else "Give it a `file` in the rule file, or create the table."
    found.error(f"{spec.name} is not in the catalog, and has no file", (reader or spec).place, remedy)


def _require_demands(spec: TableRules, known: Schema, found: Diagnostics, *, is_read: bool) -> None:
    if spec.name in known.tables:
        return
    if not (spec.rules or spec.batch_rules or spec.types or is_read):
        remedy = "Give it rules, or give its CREATE TABLE with --ddl."
        found.error(f"{spec.name} has neither rules nor DDL, so there is nothing to check", spec.place, remedy)
    elif known.origin != "none":
        guess = closest(str(spec.name), map(str, known.names))
        said = f"the DDL has no table {spec.name}, so only its rules are checked"
        found.warn(said, spec.place, f"Did you mean {guess}?" if guess else "")
