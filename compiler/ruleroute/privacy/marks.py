"""What masks are decided from. A project without marks is spared the loading of all that traces SQL."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.engine import registry
from ruleroute.engine.cluster import ScansInPlace
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.session import Session
from ruleroute.model.masks import Masks
from ruleroute.model.names import TableName
from ruleroute.model.privacy import Classification
from ruleroute.model.routes import RoutedTable
from ruleroute.model.rules import RuleSet, TableRules
from ruleroute.model.schema import Schema
from ruleroute.project import Project

# Tables, each with the sources of its rows. One without a schema stands for files, or for the quarantine.
Sourced = Mapping[TableName, Collection[TableName]]


@dataclass(frozen=True)
class Marks:
    # As it is written, whatever the command line says of sources.
    rule_set: RuleSet
    engine: Dialect
    schema: Schema
    session: Session | None
    # Where the views are, without a database.
    ddl: Ddl = field(default_factory=Ddl)

    @property
    def written_in(self) -> Dialect:
        return registry.named(self.rule_set.dialect)

    @property
    def ddl_dialect(self) -> Dialect:
        return registry.named(self.ddl.dialect) if self.ddl.dialect else self.engine

    @property
    def name_key(self) -> Callable[[str], str]:
        return registry.name_key(self.written_in, self.engine)

    def masks(self, tables: Sourced, found: Diagnostics) -> Masks:
        if not self.rule_set.has_marks:
            return Masks()
        from ruleroute.privacy.masking import decide

        return decide(self, tables, found)


def sources_of(tables: Sequence[RoutedTable], origins: Sourced) -> Sourced:
    sources = {}
    for table in tables:
        declared = [table.spec.source] if table.spec.source else []
        sources[table.name] = [*declared, *sorted(origins.get(table.name, ()))]
    return sources


def masks_of(project: Project, tables: Sourced) -> Masks:
    if whole := project.whole_ddl:
        tables_here = {name: table for name, table in project.schema.tables.items() if name.schema}
        schema = replace(
            whole, tables={**whole.tables, **tables_here}, names=whole.names | tables_here.keys(), origin="ddl"
        )
        session = project.session if isinstance(project.session, ScansInPlace) else None  # its catalog may have views
        return Marks(project.rule_set, project.engine, schema, session, project.ddl).masks(tables, project.found)
    ddl = replace(project.ddl, paths=()) if project.session else project.ddl
    return Marks(project.rule_set, project.engine, project.schema, project.session, ddl).masks(tables, project.found)


def with_marks(project: Project, columns: Mapping[TableName, Collection[str]]) -> Project:
    """As if the rule file called these PII."""
    if not columns:
        return project
    specs = {str(spec.name).casefold(): spec for spec in project.rule_set.tables}
    for table, names in columns.items():
        spec = specs.get(str(table).casefold()) or TableRules(table, Place(""), ())
        unmarked = (name for name in sorted(names) if not spec.classified.get(name, Classification()).is_masked)
        marks = dict.fromkeys(unmarked, Classification(pii=True))
        specs[str(table).casefold()] = replace(spec, classified={**spec.classified, **marks})
    return replace(project, rule_set=replace(project.rule_set, tables=tuple(specs.values())))
