"""Decides what is masked, from the rule file, the models' own marks and the catalog. Nothing else does."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ruleroute.diagnostics import Diagnostic, Diagnostics, Place
from ruleroute.engine.ddl import open_sql
from ruleroute.files import expand
from ruleroute.model.feeds import ValueKind
from ruleroute.model.masks import ALL, Masks, TableMasks
from ruleroute.model.names import TableName
from ruleroute.model.privacy import Classification, ColumnName
from ruleroute.model.rules import TableRules
from ruleroute.privacy.catalog import Upstream
from ruleroute.privacy.collector import ModelCollector
from ruleroute.privacy.lineage import Lineage
from ruleroute.privacy.links import ColumnLinks, read_by
from ruleroute.privacy.marks import Marks, Sourced
from ruleroute.privacy.metadata import Metadata, Names
from ruleroute.privacy.model_files import ModelFiles
from ruleroute.privacy.models import Models, input_of
from ruleroute.privacy.propagation import Propagation
from ruleroute.privacy.templates import is_templated
from ruleroute.privacy.tracing.steps import UNLISTED
from ruleroute.privacy.unknown_names import UnknownNames
from ruleroute.rules.file.fields import Sql

_NAMED = 5
_ALL = frozenset([ALL])
_TYPED = (ValueKind.INTEGER, ValueKind.NUMBER, ValueKind.DATE, ValueKind.UUID, ValueKind.OTHER)


def decide(marks: Marks, tables: Sourced, found: Diagnostics) -> Masks:
    """Raises InputError for a mark that is lost."""
    written_in = marks.written_in
    engine = marks.engine
    rule_set = marks.rule_set
    models = _read_models(marks)
    metadata = models.metadata
    names = metadata.names
    specs = {names.table(spec.name): spec for spec in rule_set.tables}
    sources = {names.table(table): [*map(names.table, given)] for table, given in tables.items()}
    specs |= {table: TableRules(table, Place(""), ()) for table in sources if table not in specs}
    upstream = Upstream(models, [*specs.values()], marks.schema.names)
    mapped = (source.table for rule in rule_set.policy.transformations for source in rule.sources)
    wanted = [*sources, *(source for given in sources.values() for source in given), *mapped]
    wanted += upstream.written_views(marks.schema, marks.session)
    models.add_tables(upstream.read(wanted, marks.schema, marks.session))
    ModelCollector(models, engine).add_views(upstream.views.items())
    relevant = {*map(names.table, upstream.tables)}
    models.reach = relevant | upstream.marked_readers()
    links = ColumnLinks.of(models, [*specs.values()])
    for table, spec in specs.items():
        others = [source for source in sources.get(table, ()) if source != names.table(input_of(spec))]
        models.add_load(spec, written_in, of_any_source=bool(others))
        for source in others:
            links.pair(source, input_of(spec))
    lineage = Lineage(models)
    lineage.trace(models.reach, rule_set.policy.transformations)
    propagation = Propagation(metadata, lineage, links, rule_set.policy, suggests=False)
    propagation.run()
    decision = _Decision(propagation, specs)
    found.add(*UnknownNames(propagation, specs, relevant, decision.masked).found(written_in.language))
    found.raise_errors()
    found.add(*(warning for table, given in sources.items() for warning in decision.warnings(table, given)))
    return Masks({name: decision.of(names.table(name), sources[names.table(name)]) for name in tables}, is_active=True)


def _with_loose_marks(spec: TableRules) -> TableRules:
    return replace(
        spec, classified={**dict.fromkeys(sorted(spec.loose_marks), Classification(pii=True)), **spec.classified}
    )


def _read_models(marks: Marks) -> Models:
    """With the marks of the rule file and of the models' own files. Their warnings are for `pii propagate` to give."""
    engine = marks.engine
    written_in = marks.written_in
    found = Diagnostics()
    sql = Sql(written_in.language, engine.default_schema, engine.name, written_in.name)
    metadata = Metadata(Names(marks.name_key, marks.rule_set.renames), found)
    models = Models(engine, sql, metadata, found)
    for name in sorted(marks.schema.names):
        metadata.names.table(name)  # the schema's spelling comes first
    metadata.add_rules([_with_loose_marks(spec) for spec in marks.rule_set.tables])
    for path in marks.rule_set.policy.models:
        ModelFiles(models, written_in).add_path(path, None)
    for given in marks.ddl.paths:
        for path in expand(given, (".sql",)):
            ModelCollector(models, marks.ddl_dialect).add_script(open_sql(path, marks.ddl.encoding, marks.ddl_dialect))
    for table, alias in models.aliases.items():
        if is_templated(alias):
            model, *_ = models.by_table[table]
            said = f"only dbt can work out the alias of {table.name}, so its table could not be masked"
            found.error(said, model.place, "Name the project's target/manifest.json as `pii.models`.")
    found.raise_errors()
    return models


@dataclass
class _Decision:
    propagation: Propagation
    specs: Mapping[TableName, TableRules]

    def __post_init__(self) -> None:
        self.lineage = self.propagation.lineage
        self.metadata = self.propagation.metadata
        self.models = self.lineage.models
        self._linked_columns: dict[TableName, list[str]] = {}
        for column in self.propagation.linked:
            self._linked_columns.setdefault(column.table, []).append(column.name)

    def _names(self, table: TableName) -> list[str]:
        groups = (self.models.columns, self.lineage.steps, self.metadata.listed, self._linked_columns)
        return [*dict.fromkeys(name for group in groups for name in group.get(table, ()))]

    def _is_masked(self, column: ColumnName) -> bool:
        """A record that says PII counts until --write has lowered it."""
        declared = self.metadata.columns.get(column)
        return self.propagation.of(column).said.is_masked or bool(declared and declared.pii)

    def masked(self, table: TableName) -> frozenset[str]:
        names = [name for name in self._names(table) if self._is_masked(ColumnName(table, name))]
        if table not in self.models.columns and self.propagation.selection(table).doubt:
            names.append(UNLISTED)
        return _folded(names)

    def _input(self, table: TableName) -> TableName:
        return self.metadata.names.table(input_of(self.specs[table]))

    def _undeclared(self, table: TableName, sources: Sequence[TableName]) -> list[TableName]:
        return [source for source in sources if source.schema and source != self._input(table)]

    def _gone(self, table: TableName, sources: Sequence[TableName]) -> TableName | None:
        """It may have been a view of anything."""
        return next((s for s in self._undeclared(table, sources) if s not in self.models.schema.names), None)

    def of(self, table: TableName, sources: Sequence[TableName]) -> TableMasks:
        spec = self.specs[table]
        schema = self.models.schema
        inputs = [self._input(table), *sources] if sources else []
        columns = schema.tables[table].columns if table in schema.tables else {}
        typed = (name for name, column in columns.items() if self.models.engine.kind_of(column, schema) in _TYPED)
        mapping = {}
        for name, value in spec.mapping.items():
            mapping[name.casefold()] = [read.casefold() for read in read_by(value)]
        masks = TableMasks(
            masked=self.masked(table),
            masked_inputs=frozenset[str]().union(*map(self.masked, inputs)),
            columns=_folded(self.models.columns.get(table, ())),
            mapping=mapping,
            labels=_folded(spec.key),
            inputs=_folded(name for source in sources for name in self.models.columns.get(source, ())),
            typed=_folded(typed),
        )
        return replace(masks, masked=masks.columns, masked_inputs=_ALL) if self._gone(table, sources) else masks

    def warnings(self, table: TableName, sources: Sequence[TableName]) -> Iterator[Diagnostic]:
        if gone := self._gone(table, sources):
            said = f"every value of {table} is masked, since its rows came from {gone}, which is gone"
            yield Diagnostic(said, remedy="`findings --rows --unmasked` shows the rejected rows.", is_error=False)
        for source in self._undeclared(table, sources):
            columns = (ColumnName(table, name) for name in self.models.columns.get(table, ()))
            filled = self.masked(source) & self.masked(table) - self._marked(table)
            if bare := [c.name for c in columns if c.name.casefold() in filled]:
                said = f"{source} brings PII to columns of {table} that have no mark ({', '.join(bare[:_NAMED])})"
                remedy = "Mark them, or name it as the table's `source`. A run from elsewhere would show them."
                yield Diagnostic(said, remedy=remedy, is_error=False)
        if doubt := self._doubt(table):
            yield doubt

    def _marked(self, table: TableName) -> frozenset[str]:
        """On the table, or on its declared source."""
        marked = (table, self._input(table))
        return _folded(c.name for c, said in self.metadata.columns.items() if said.is_masked and c.table in marked)

    def _doubt(self, table: TableName) -> Diagnostic | None:
        """Where no mark would explain the mask."""
        propagation = self.propagation
        columns = (ColumnName(table, name) for name in self.models.columns.get(table, ()))
        doubted = [c for c in columns if c in propagation.stale or _is_in_doubt(propagation, c)]
        if not doubted:
            return None
        listed = ", ".join(column.name for column in doubted[:_NAMED])
        if len(doubted) > _NAMED:
            listed += ", ..."
        reason = propagation.of(doubted[0]).said.review_reason
        said = f"{table} has columns that are masked until they are reviewed ({listed}): {reason}"
        selection = propagation.selection(table)
        stale = propagation.stale.get(doubted[0])
        renewal = "Review it as it is deployed. Then add {} to the `lineage_fingerprint` of {}."
        if stale:
            remedy = renewal.format(stale.fingerprint, doubted[0].name)
        elif selection.is_stale:
            remedy = renewal.format(selection.fingerprint, "its rows")
        else:
            remedy = "`ruleroute pii propagate --views` shows what to approve."
        return Diagnostic(said, remedy=remedy, is_error=False)


def _folded(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(str.casefold, names))


def _is_in_doubt(propagation: Propagation, column: ColumnName) -> bool:
    outcome = propagation.of(column)
    return outcome.is_unresolved and not outcome.said.pii
