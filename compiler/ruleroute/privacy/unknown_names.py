"""Marks on names that the schema lacks, so that the real column would show."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ruleroute.diagnostics import Diagnostic, closest
from ruleroute.engine.language import Language
from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName
from ruleroute.model.rules import TableRules
from ruleroute.privacy.links import candidates, read_by
from ruleroute.privacy.models import input_of
from ruleroute.privacy.propagation import Propagation
from ruleroute.routing.lookup import unknown_column, unknown_table


@dataclass
class UnknownNames:
    propagation: Propagation
    specs: Mapping[TableName, TableRules]
    # The tables that the values may come from.
    relevant: set[TableName]
    masked: Callable[[TableName], frozenset[str]]

    def __post_init__(self) -> None:
        self.lineage = self.propagation.lineage
        self.metadata = self.propagation.metadata
        self.models = self.lineage.models

    def found(self, language: Language) -> Iterator[Diagnostic]:
        metadata = self.metadata
        models = self.models
        stated: dict[TableName, list[ColumnName]] = {}
        for column, said in metadata.columns.items():
            if said.is_masked and said.is_stated and metadata.places.get(column):
                stated.setdefault(column.table, []).append(column)
        sources = {metadata.names.table(spec.source) for spec in self.specs.values() if spec.source}
        for table, columns in stated.items():
            if table in models.schema.names and table in self.relevant and table in models.columns:
                known = self._possible(table)
                for column in columns:
                    if metadata.names.key(column.name) in known:
                        continue
                    yield unknown_column(column.name, table, models.columns[table], metadata.places[column], language)
            is_unbuilt = any(not model.source for model in models.of(table)) or table in sources
            if not is_unbuilt and not (table in models.guessed and candidates(models, table)):
                unknown = unknown_table(table, models.schema, metadata.places.get(table), language)
                if unknown:
                    yield replace(unknown, is_error=unknown.is_error and self._may_be_another(table, columns))

    def _possible(self, table: TableName) -> set[str]:
        """A mark on a load's target may name a column of its source, or of its files."""
        names = [*self.models.columns[table], *self.lineage.steps.get(table, ())]
        if spec := self.specs.get(table):
            names = [name for name in names if name in self.models.columns[table] or not spec.mapping.get(name)]
            own = self.metadata.names.table(input_of(spec))
            sources = self.propagation.links.counterparts.get(own, ())
            names += (name for source in (own, *sources) for name in self.models.columns.get(source, ()))
            names += (*spec.key, *spec.ignored_columns, *(n for e in spec.mapping.values() for n in read_by(e)))
        return {*map(self.metadata.names.key, names)}

    def _may_be_another(self, table: TableName, columns: Sequence[ColumnName]) -> bool:
        """A table that is not there yet harms nobody."""
        schema = self.models.schema
        marked = {column.name.casefold() for column in columns}
        others = (name for name in schema.names - schema.system if not self.masked(name))
        if closest(table.name, (name.name for name in others), 0.75):
            return True
        for other in self.relevant:
            theirs = {name.casefold() for name in self.models.columns.get(other, ())}
            if marked & (theirs - self.masked(other)):
                return True
        return False
