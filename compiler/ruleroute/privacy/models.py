"""The models that have been gathered, and what is known of the tables that they read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.engine.dialect import Dialect
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema
from ruleroute.privacy.metadata import Metadata
from ruleroute.rules.file.fields import Sql

UNTRACED_WRITE = "Make it a plain statement with a semicolon, or give the columns that it fills a transformation."


class Form(Enum):
    # It makes its table.
    QUERY = auto()
    WRITE = auto()
    # These have `values` in place of a statement.
    LOAD = auto()
    GENERATED = auto()


@dataclass(frozen=True)
class Model:
    table: TableName
    sql: str
    place: Place
    dialect: Dialect
    form: Form = Form.QUERY
    # The names that it gives the query's columns, by position.
    columns: Sequence[str] = ()
    # By column, an expression on `source`; or None for its namesake there.
    values: Mapping[str, str | None] = field(default_factory=dict)
    source: TableName | None = None
    # Why it cannot be traced, where that is plain already.
    obstacle: str | None = None
    # Of a write: its verb, and its words if it can change only columns that it names.
    verb: str | None = None
    words: frozenset[str] | None = None
    is_view: bool = False
    # It comes from a database or its DDL.
    of_schema: bool = False
    # Its file sets a search path, so a bare name may stand for a table in any schema.
    has_own_path: bool = False

    def replaces(self, earlier: "Model") -> bool:
        """A schema's model, or a view that its file makes again. Of other namesakes, none is known to win."""
        is_remade = earlier.is_view and earlier.place.file == self.place.file
        return self.form is earlier.form is Form.QUERY and (earlier.of_schema or is_remade)


@dataclass
class Models:
    # The engine, and how the user's own files write names.
    engine: Dialect
    sql: Sql
    metadata: Metadata
    found: Diagnostics
    schema: Schema = field(default_factory=Schema)
    by_table: dict[TableName, list[Model]] = field(default_factory=dict)
    # All the columns of a table, where they are known.
    columns: dict[TableName, Sequence[str]] = field(default_factory=dict)
    # The models that go by the bare name of their file.
    stems: dict[str, TableName] = field(default_factory=dict)
    # The tables whose schema neither SQL nor a manifest has given.
    guessed: set[TableName] = field(default_factory=set)
    # The models of dbt's that keep the rows of earlier runs.
    accumulating: set[TableName] = field(default_factory=set)
    # Other names that a model may be built under.
    aliases: dict[TableName, str] = field(default_factory=dict)
    # Where only a part of a database has been read: the tables whose lineage is at hand.
    reach: set[TableName] | None = None
    # Writes that make no model of a table: a DELETE, and what may only be the INTO of a variable.
    asides: dict[TableName, list[Model]] = field(default_factory=dict)
    # The functions that the models' files create, and those files' tables.
    functions: set[str] = field(default_factory=set)
    drafts: list[Schema] = field(default_factory=list)

    def add(self, model: Model, *, replacing: bool = True) -> None:
        table = self.metadata.names.table(model.table)
        earlier = [other for other in self.by_table.get(table, ()) if not (replacing and model.replaces(other))]
        namesake = next((other for other in earlier if other.form is Form.QUERY), None)
        if namesake and model.form is Form.QUERY and not model.of_schema and namesake.place != model.place:
            remedy = "Its columns get what any of them gives. Give each a name of its own."
            self.found.warn(f"{table} is made in {namesake.place.file} too", model.place, remedy)
        self.by_table[table] = [*earlier, model]

    def add_tables(self, schema: Schema, *, is_draft: bool = False) -> None:
        """Their columns, and those that they generate. A draft yields to what is known already."""
        names = self.metadata.names
        if is_draft:
            self.drafts.append(schema)
        else:
            self.schema = schema
        for name, table in schema.tables.items():
            if not table.columns or (is_draft and names.table(name) in self.columns):
                continue
            self.know(name, table.columns)
            parents = [schema.tables[parent] for parent in table.parents if parent in schema.tables]
            inherited = {column for parent in parents for column in parent.columns}
            own = (column for column in table.columns.values() if column.name not in inherited)
            if values := {column.name: column.generated for column in own if column.generated}:
                place = table.place or Place("")
                self.add(
                    Model(name, "", place, self.engine, Form.GENERATED, values=values, source=name, of_schema=True)
                )

    def know(self, table: TableName, columns: Iterable[str]) -> None:
        names = self.metadata.names
        self.columns[names.table(table)] = [names.column(table, column).name for column in columns]

    def add_load(self, spec: TableRules, dialect: Dialect, *, of_any_source: bool = False) -> None:
        """A load takes each column from its `from`, or else from its namesake."""
        names = self.metadata.names
        target = names.table(spec.name)
        source = names.table(input_of(spec))
        given = None if of_any_source else self.columns.get(source)
        taken = self.columns.get(target)
        mentioned = [name for table in (target, source) for name in self.metadata.listed.get(table, ())]
        read: set[str] = set()
        for expression in spec.mapping.values():
            read.update(names.key(node.text) for node in expression.tree.walk() if node.name)
        own = self.metadata.listed.get(target, ())
        likely = (name for name in given or mentioned if names.key(name) not in read or name in own)
        there = None if given is None else {names.key(name) for name in given}
        copied = (name for name in taken or likely if there is None or names.key(name) in there)
        values: dict[str, str | None] = {}
        if spec.source or of_any_source:
            values |= {names.column(target, name).name: None for name in copied}
        values |= {names.column(target, name).name: expression.sql for name, expression in spec.mapping.items()}
        if values:
            self.add(Model(target, "", spec.place, dialect, Form.LOAD, values=values, source=source))

    def of(self, table: TableName) -> list[Model]:
        asides = self.asides.get(table, ())
        if table in self.by_table:
            return [*self.by_table[table], *asides]
        if table in self.columns or table in self.metadata.tables:
            return [model for model in asides if model.verb != "DELETE"]
        return []

    def forms(self, table: TableName) -> set[Form]:
        return {model.form for model in self.of(table)}

    def is_view(self, table: TableName) -> bool:
        return any(model.is_view for model in self.of(table))

    @cached_property
    def namesakes(self) -> dict[str, list[TableName]]:
        """Every table that is known, by the key of its bare name. Ask once all is gathered."""
        names = self.metadata.names
        found: dict[str, list[TableName]] = {}
        known = {*self.by_table, *self.columns, *self.metadata.tables, *(self.schema.names - self.schema.system)}
        for table in sorted({names.table(table) for table in known}):
            found.setdefault(names.key(table.name), []).append(table)
        return found


def input_of(spec: TableRules) -> TableName:
    """Its source, or else what stands for any file that it is given."""
    return spec.source or TableName("", f"the input of {spec.name}")
