"""Opens the project of a check whose tables may exist only as files or frames."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from ruleroute.checks.serverless.catalog import read_tables, warn_of_unused_ddl
from ruleroute.checks.serverless.described import standalone_table, typed_columns, with_known_parents, with_own_formulas
from ruleroute.checks.serverless.parents import with_parents
from ruleroute.checks.serverless.tables import Describer
from ruleroute.checks.serverless.usage import Usage
from ruleroute.checks.sources import Sources
from ruleroute.checks.table_names import name_parts, named_table
from ruleroute.diagnostics import Diagnostics, InputError, discretion, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ScansFiles, SurveysText
from ruleroute.engine.cluster import ScansInPlace
from ruleroute.engine.ddl import Ddl, read_schema
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.session import Session
from ruleroute.migrations.plan.matching import Matcher
from ruleroute.migrations.plan.owners import Owners
from ruleroute.model.moving import Mover, renamed_schemas
from ruleroute.model.names import TableName, fits
from ruleroute.model.patterns import is_pattern
from ruleroute.model.rules import RuleSet
from ruleroute.model.schema import Schema
from ruleroute.project import Project, refuse_unread
from ruleroute.routing.router import route_rules
from ruleroute.rules.file.git import folder_label
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.rules.file.reader import read_rulebook
from ruleroute.rules.file.rulebook import Rulebook
from ruleroute.sources.files.scanner import Scanner


@contextmanager
def open_serverless(
    rules: RuleFiles,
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
    rulebook = read_rulebook(rules, engine, found)
    written = rulebook.sketch
    written_in = registry.named(written.dialect)
    engine = engine.for_rules(written_in)
    reader = registry.named(ddl.dialect) if ddl.dialect else written_in
    has_catalog = has_catalog and not ddl.paths
    ddl = replace(ddl, paths=ddl.paths or written.ddl)
    try:
        refuse_unread(ddl, None, is_read=bool(ddl.paths))
        known = read_schema(ddl, reader, reader.default_schema, found)
        known = _in_default_schema(known, reader.default_schema, engine.default_schema, written)
        known = renamed_schemas(known, written.renames)
    except InputError as error:
        found.add(*error.diagnostics)
    found.raise_errors()
    with connect(engine) as session, discretion(wanted=written.has_marks):
        catalog = session.read_schema(lambda name: False) if has_catalog else Schema()
        if rulebook.depends_on_schema:
            sources.rename(written.renames, engine.lexicon)
            listed = rulebook.catalog(session) if has_catalog else known
            listed = replace(listed, names=listed.names | known.names)
            written = rulebook.matched(listed, _asked_for(sources, rulebook, engine) if listed.origin == "none" else ())
        rule_set = sources.complete(written, session, engine, found, replace(known, names=known.names | catalog.names))
        if isinstance(session, ScansInPlace):
            sources.feeds.cluster = session
        else:
            sources.feeds.scanner = Scanner(lambda: ScansFiles.of(session))
        usage = Usage(engine.default_schema)
        specs = with_parents(rule_set, known, catalog.names if has_catalog else None, sources, usage, found)
        fed = {name: spec for name, spec in specs.items() if name in sources.feeds.given}
        if has_catalog:
            catalog = read_tables(session, specs, usage, fed.keys() & known.tables.keys())
            warn_of_unused_ddl(specs, known, catalog, found)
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
        origin = catalog.origin if has_catalog else "ddl"
        sources.feeds.opened.update(describer.feeds)
        schema = replace(known, tables=tables, names=catalog.names.union(tables), origin=origin)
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


def _asked_for(sources: Sources, rulebook: Rulebook, engine: Dialect) -> list[TableName]:
    """With no schema at hand, a table that is named in full says which tenant is meant."""
    given = (*sources.tables, *sources.other_frames)
    names = [named_table(name, engine) for name in given if not is_pattern(name)]
    schemas = (name.partition(".")[0] for name in given if "." in name)
    tenants = {name_parts(schema, 1, engine.lexicon)[0] for schema in schemas if not is_pattern(schema)}
    known = {name.name for name in (*rulebook.named, *rulebook.stand_ins)}
    asked = [name for name in names if name.schema in tenants or name.name not in known]
    for stand_in in rulebook.stand_ins:
        fitting = [TableName(tenant, stand_in.name) for tenant in sorted(tenants) if fits(stand_in.schema, tenant)]
        asked += fitting or [stand_in]
    return asked


def _in_default_schema(schema: Schema, theirs: str, ours: str, rule_set: RuleSet) -> Schema:
    """What another engine's DDL has in its default schema is in this one, unless the rules name that schema."""
    if theirs == ours or any(spec.name.schema == theirs for spec in rule_set.tables):
        return schema
    return Mover({theirs: ours}).moved(schema)
