"""The columns that hold the same values although no query says so."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ruleroute.model.conditions import Condition, ForeignKey
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema
from ruleroute.privacy.lineage import Lineage
from ruleroute.privacy.models import Form, Models, input_of


@dataclass
class ColumnLinks:
    models: Models
    # Where a table's columns have namesakes: its partitions, its parent, and what it may really be called.
    counterparts: dict[TableName, set[TableName]] = field(default_factory=lambda: defaultdict(set))
    parents: dict[TableName, Sequence[TableName]] = field(default_factory=dict)
    # The foreign keys to a column, and what a view stores it in.
    references: dict[ColumnName, set[ColumnName]] = field(default_factory=lambda: defaultdict(set))
    loads: dict[TableName, TableRules] = field(default_factory=dict)

    @staticmethod
    def of(models: Models, specs: Sequence[TableRules]) -> "ColumnLinks":
        links = ColumnLinks(models)
        names = models.metadata.names
        for schema in (*models.drafts, models.schema):
            for table in schema.tables.values():
                links.parents[names.table(table.name)] = [*map(names.table, table.parents)]
                for parent in table.parents:
                    links.pair(table.name, parent)
                links.add_references(table.name, (c.condition for c in table.constraints), schema)
        for spec in specs:
            links.loads[names.table(spec.name)] = spec
            links.add_references(spec.name, (rule.condition for rule in spec.rules), models.schema)
        for name in models.guessed:
            links.counterparts[name].update(candidates(models, name))
        return links

    def add_writes(self, lineage: Lineage) -> None:
        """What is written to a view lands in the table behind it."""
        pending = [table for table in lineage.viewed if lineage.forms(table) & {Form.WRITE, Form.LOAD}]
        seen = {*pending}
        while pending:
            table = pending.pop()
            for name, step in lineage.viewed[table]:
                kept = step.kept
                self.references[ColumnName(table, name)] |= kept
                below = ({column.table for column in kept} & lineage.viewed.keys()) - seen
                pending += below
                seen |= below

    def pair(self, one: TableName, other: TableName) -> None:
        one, other = map(self.models.metadata.names.table, (one, other))
        self.counterparts[one].add(other)
        self.counterparts[other].add(one)

    def add_references(self, table: TableName, conditions: Iterable[Condition], schema: Schema) -> None:
        column = self.models.metadata.names.column
        for key in conditions:
            if not isinstance(key, ForeignKey):
                continue
            parent = schema.tables.get(key.parent)
            theirs = key.parent_columns
            if parent and not theirs:
                theirs = parent.primary_key
            for own, other in zip(key.columns, theirs, strict=False):
                self.references[column(key.parent, other)].add(column(table, own))

    def reached(self, origin: ColumnName, *, is_stated: bool) -> set[ColumnName]:
        """A load's target tells of its source too, unless its class has only come from there."""
        seen = {origin}
        pending = [origin]
        while pending:
            column = pending.pop()
            new = set(self._alike(column))
            if is_stated or column != origin:
                new.update(self._inputs(column))
            new -= seen
            seen |= new
            pending += new
        return seen - {origin}

    def _alike(self, column: ColumnName) -> Iterator[ColumnName]:
        for table in self.counterparts.get(column.table, ()):
            yield self.models.metadata.names.column(table, column.name)
        yield from self.references.get(column, ())

    def _inputs(self, column: ColumnName) -> Iterator[ColumnName]:
        if not (spec := self.loads.get(column.table)):
            return
        metadata = self.models.metadata
        source = input_of(spec)
        yield metadata.names.column(source, column.name)
        for name, expression in spec.mapping.items():
            if metadata.names.column(column.table, name) != column:
                continue
            for read in read_by(expression):
                said = (metadata.columns.get(metadata.names.column(table, read)) for table in (source, column.table))
                if expression.column or not any(other and other.is_override and not other.is_masked for other in said):
                    yield metadata.names.column(source, read)


def candidates(models: Models, table: TableName) -> list[TableName]:
    """What a model that the schema lacks may be deployed as. dbt builds in schemas that only its profile knows."""
    key = models.metadata.names.key
    schema = models.schema
    name = models.aliases.get(table, table.name)
    namesakes = [other for other in models.namesakes.get(key(name), ()) if other in schema.names]
    if table in namesakes:
        return []
    is_sources = any(model.form is Form.QUERY for model in models.of(table))
    return [other for other in namesakes if not (is_sources and other in models.guessed)]


def read_by(expression: Expression) -> list[str]:
    return [node.text for node in expression.tree.walk() if node.op in (Op.NAME, Op.OWN)]
