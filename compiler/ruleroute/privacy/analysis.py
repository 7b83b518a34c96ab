"""Opens the metadata and the models, and works out all that follows from them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ReadsViews
from ruleroute.engine.ddl import Ddl, open_sql, read_schema
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile, expand, name_of, read_text
from ruleroute.interop.importers.items import Item
from ruleroute.model.moving import renamed_schemas
from ruleroute.model.names import TableName
from ruleroute.model.privacy import Policy
from ruleroute.privacy.collector import ModelCollector
from ruleroute.privacy.domains import Domains
from ruleroute.privacy.lineage import Lineage
from ruleroute.privacy.links import ColumnLinks
from ruleroute.privacy.metadata import Metadata, Names
from ruleroute.privacy.model_files import ModelFiles
from ruleroute.privacy.models import Models
from ruleroute.privacy.propagation import Propagation
from ruleroute.project import chosen_engine, refuse_unread
from ruleroute.rules.file.document import MAX_BYTES, read_document
from ruleroute.rules.file.fields import Sql
from ruleroute.rules.file.paths import RuleFiles, required_rules, rule_files
from ruleroute.rules.file.reader import read_rulebook
from ruleroute.rules.file.rulebook import Rulebook


@dataclass(frozen=True)
class Analysis:
    dialect: Dialect
    policy: Policy
    metadata: Metadata
    lineage: Lineage
    propagation: Propagation
    domains: Domains
    # The sources of loads, which go with their targets.
    staging: frozenset[TableName]
    # Where a model is recorded that is described nowhere. It need not exist yet.
    default_file: TextFile
    warnings: tuple[str, ...]


def analyse(
    rules: RuleFiles, paths: Sequence[Path], db: str | None, ddl: Ddl, dialect_name: str | None, *, views: bool
) -> Analysis:
    found = Diagnostics()
    rulebook, dialect = _rulebook(rules, chosen_engine(db, dialect_name), found)
    rule_set = rulebook.head
    sql = Sql(dialect.language, dialect.default_schema, dialect.name, dialect.name)
    metadata = Metadata(Names(dialect.language.name_key, rule_set.renames), found)
    policy = rule_set.policy
    models = Models(dialect, sql, metadata, found)
    paths = paths or policy.models
    has_ddl = bool(ddl.paths or rule_set.ddl)
    options = replace(ddl, encoding=None) if paths else ddl  # models have an encoding too
    refuse_unread(options, db, is_read=has_ddl)
    if views and db is None and not has_ddl:
        raise refusal("--views reads those of a schema, and none is given", remedy="Give --db URL, or --ddl PATH.")
    files = [read_text(path, MAX_BYTES) for path in rule_files(rules.paths)]
    with dialect.connect(db) if db is not None else nullcontext() as session:
        ddl = ddl if ddl.paths else replace(ddl, paths=rule_set.ddl)
        schema = session.read_schema(_any) if session else read_schema(ddl, dialect, dialect.default_schema, found)
        schema = renamed_schemas(schema, rule_set.renames)
        rule_set = rulebook.matched(schema)
        models.add_tables(schema)
        collector = ModelCollector(models, dialect)
        if session:
            collector.add_views(ReadsViews.of(session).views(schema.names).items())
    if db is None:
        for given in ddl.paths:
            for path in expand(given, (".sql",)):
                collector.add_script(open_sql(path, ddl.encoding, dialect))
    metadata.add_rules(rule_set.tables)
    named = [spec for spec in rule_set.tables if spec.name in rulebook.named]  # a pattern's entry is others' too
    metadata.add_homes(named, [(f, Item(read_document(f, Diagnostics()), Place(f.name))) for f in files], sql)
    for path in paths:
        ModelFiles(models, dialect).add_path(path, ddl.encoding)
    for spec in rule_set.tables:
        models.add_load(spec, dialect)
    found.add(*metadata.conflicts)
    found.raise_errors()
    if not (models.by_table or metadata.columns or schema.names - schema.system):
        remedy = "Give --models, --db or --ddl; classify columns under `columns` in the rule file, or in dbt's `meta`."
        raise refusal("there are no models, and no column is classified", remedy=remedy)
    lineage = Lineage(models)
    tables = {*models.by_table, *models.asides}
    if paths and not views:  # of the schema's own, only those that are read or described
        tables = {table for table in tables if _is_read_or_described(models, table)}
    lineage.trace(tables, policy.transformations)
    propagation = Propagation(metadata, lineage, ColumnLinks.of(models, rule_set.tables), policy)
    propagation.run()
    _warn_of_orphans(metadata, lineage, found)
    staging = frozenset(metadata.names.table(spec.source) for spec in rule_set.tables if spec.source)
    home = required_rules(rules).paths[0]
    name = home.name if isinstance(home, TextFile) else str(home / "pii.yml" if home.is_dir() else home)
    default = next((f for f in files if f.name == name), TextFile(name, f"version: 1\ndialect: {dialect.name}\n"))
    warnings = tuple(map(str, found.warnings))
    domains = Domains(metadata, lineage)
    return Analysis(dialect, policy, metadata, lineage, propagation, domains, staging, default, warnings)


def _rulebook(rules: RuleFiles, chosen: Dialect | None, found: Diagnostics) -> tuple[Rulebook, Dialect]:
    rulebook = read_rulebook(rules, chosen, found)
    found.raise_errors()
    dialect = registry.named(rulebook.head.dialect)
    if rules and chosen and dialect is not chosen:
        remedy = "Give the rule file the `dialect` of the models."
        raise refusal(f"the rule file is written for {dialect.name}", Place(name_of(rules.paths[0])), remedy)
    return rulebook, chosen or dialect


def _is_read_or_described(models: Models, table: TableName) -> bool:
    return table in models.metadata.tables or not all(model.of_schema for model in models.of(table))


def _warn_of_orphans(metadata: Metadata, lineage: Lineage, found: Diagnostics) -> None:
    """They stay, since the models may only have been left out of this run."""
    recorded = {c.table for c, said in metadata.columns.items() if said.propagation_method and not said.is_override}
    for table in sorted(recorded - lineage.steps.keys()):
        remedy = "If it is gone or has another name, remove its entry. Otherwise give its SQL too."
        found.warn(f"{table} has propagated metadata, and is none of the models", metadata.places.get(table), remedy)


def _any(table: TableName) -> bool:
    return True
