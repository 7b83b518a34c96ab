"""Reads a schema, chooses its tables, and writes their rules."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.engine import registry
from ruleroute.engine.ddl import Ddl, read_schema, report_unread
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile, read_text
from ruleroute.model.conditions import Exclusion, ForeignKey, Predicate, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.moving import Mover
from ruleroute.model.names import MIGRATION_TABLES, TableName
from ruleroute.model.patterns import is_pattern
from ruleroute.model.results import Derivation
from ruleroute.model.schema import Schema, Table
from ruleroute.project import chosen_engine
from ruleroute.rules.derive.choice import Choice, chosen_tables
from ruleroute.rules.derive.entries import Describer, Entry
from ruleroute.rules.derive.merging import merge
from ruleroute.rules.derive.routes import pin_routes
from ruleroute.rules.derive.unfinished import as_finished
from ruleroute.rules.derive.writing import Section, document
from ruleroute.rules.file.document import MAX_BYTES
from ruleroute.rules.file.fields import Sql
from ruleroute.rules.file.overrides import Overrides

_KINDS = (
    "tables not_null check primary_key unique unique_index foreign_key exclusion not_valid not_enforced domains enums"
)


def derive_rules(
    db: str | None, ddl: Ddl, dialect_name: str | None, choice: Choice, merge_into: Path | None, overrides: Overrides
) -> tuple[Derivation, TextFile | None]:
    """The result, and the file to write; none if a merge has nothing to add."""
    found = Diagnostics()
    unread = Diagnostics()
    choice = replace(choice, unasked=MIGRATION_TABLES)
    dialect = chosen_engine(db, dialect_name) or registry.named(registry.DEFAULT)
    if db is not None:
        with dialect.connect(db) as session:
            # The rules of a file that is merged into may read any table.
            schema = session.read_schema(lambda table: merge_into is not None or choice.takes(table))
    elif ddl.paths:
        schema = read_schema(ddl, dialect, dialect.default_schema, found)
    else:
        raise refusal("there is no schema to derive from", remedy="Give --db URL, or --ddl with a file or folder.")
    schema = as_finished(schema)
    tables = chosen_tables(schema, choice)
    if overrides.schemas:
        mover = Mover(_as_in_rules(overrides.schemas, schema, dialect))
        schema, tables = mover.moved(schema), mover.moved(tables)
    describer = Describer(schema, dialect.language)
    entries = {table.name: describer.entries(table) for table in tables}
    pin_routes(entries, schema, dialect, unread)
    for table in tables:
        for reason in table.unread:
            unread.error(f"{table.name}: {reason}")
        for entry in entries[table.name]:
            for warning in entry.warnings:
                found.warn(f"{table.name}: {entry.constraint or entry.demand} is {warning}")
    report_unread(unread, found, keep_going=ddl.keep_going)
    sections = _sections(tables, entries, describer, choice.source_schema)
    if merge_into:
        before = read_text(merge_into, MAX_BYTES)
        file, added = merge(before, sections, schema, dialect, found, overrides=Overrides(overrides.variables))
        changed = file.text.rstrip() != before.text.rstrip()
    else:
        file = TextFile("", document(dialect.name, sections))
        changed = True
        added = sum(len(entry.conditions) for section in sections for entry in section.entries)
    warnings = tuple(map(str, found.warnings))
    derivation = Derivation(
        dialect=dialect.name, text=file.text, added=added, counts=_counts(tables, schema), warnings=warnings
    )
    return derivation, file if changed else None


def _as_in_rules(schema_map: Mapping[str, str], schema: Schema, dialect: Dialect) -> dict[str, str]:
    """--schema-map the other way round."""
    sql = Sql(dialect.language, dialect.default_schema, dialect.name, dialect.name)
    key = dialect.lexicon.name_key
    present = {key(name.schema): name.schema for name in schema.names}
    names = {}
    for old, new in schema_map.items():
        if key(sql.folded(new)) not in present or is_pattern(old):
            raise refusal(
                f"--schema-map {old}={new} names no schema with tables", remedy="Write one schema on each side."
            )
        if key(sql.folded(old)) in present:
            raise refusal(f"there are both {old} and {new} here", remedy=f"Derive from {old}, without --schema-map.")
        names[present[key(sql.folded(new))]] = sql.folded(old)
    return names


def _is_partition(table: Table, schema: Schema) -> bool:
    return any(ancestor.kind == "partitioned" for ancestor in schema.ancestors(table))


def _sections(
    tables: list[Table], entries: dict[TableName, list[Entry]], describer: Describer, staging: str | None
) -> list[Section]:
    if staging:
        try:
            (staging,) = describer.language.parse_name(staging)
        except (SqlError, ValueError):
            raise refusal(
                f"{staging!r} is not a schema's name", remedy="Write it as in SQL, such as staging."
            ) from None
    sections = []
    sources: dict[TableName, TableName] = {}
    for table in tables:
        partition = _is_partition(table, describer.schema)
        source = TableName(staging, table.name.name) if staging and not partition else None
        if source and (first := sources.setdefault(source, table.name)) != table.name:
            remedy = "Derive one schema at a time, with --schema, or leave one of them out with --exclude."
            raise refusal(f"{first} and {table.name} would both be loaded from {source}", remedy=remedy)
        if entries[table.name] or not partition:
            written = describer.table_name(source) if source else None
            sections.append(Section(table.name, describer.table_name(table.name), written, entries[table.name]))
    return sections


def _counts(tables: list[Table], schema: Schema) -> dict[str, int]:
    counts = Counter(dict.fromkeys(_KINDS.split(), 0))
    for table in tables:
        if not _is_partition(table, schema):
            counts.update(tables=1, not_null=sum(column.not_null for column in table.columns.values()))
        for constraint in schema.own_constraints(table):
            match constraint.condition:
                case Unique(primary=True):
                    counts["primary_key"] += 1
                case Unique(index=True):
                    counts["unique_index"] += 1
                case Unique():
                    counts["unique"] += 1
                case Predicate():
                    counts["check"] += 1
                case ForeignKey():
                    counts["foreign_key"] += 1
                case Exclusion():
                    counts["exclusion"] += 1
            counts.update(
                not_valid=constraint.enforced and not constraint.validated, not_enforced=not constraint.enforced
            )
    types = {(rule.type, isinstance(rule.demand, tuple)) for table in tables for rule in table.type_rules}
    counts.update("enums" if is_enum else "domains" for _, is_enum in types)
    return dict(counts)
