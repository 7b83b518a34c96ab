"""The traces of the models, each with the columns that those before it give."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from ruleroute.engine.capabilities import TracesLineage
from ruleroute.engine.lineage import Function
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName, digest
from ruleroute.model.privacy import ColumnName, Transformation
from ruleroute.privacy.models import UNTRACED_WRITE, Form, Model, Models
from ruleroute.privacy.tracing.expressions import QUERIES
from ruleroute.privacy.tracing.feeds import Feed, combined, unwound
from ruleroute.privacy.tracing.parser import parse, quietly
from ruleroute.privacy.tracing.queries import Tracer
from ruleroute.privacy.tracing.scopes import Joined, Relation, Scope
from ruleroute.privacy.tracing.steps import CONSTANT, UNLISTED, Kind, Recipe, Rows, Step, any_of
from ruleroute.privacy.tracing.writes import Writes


@dataclass
class _Untraced(Exception):
    """A query reads a model that is to be traced first."""

    table: TableName


@dataclass
class Lineage:
    models: Models
    # Each model's columns in their order, and models in the order in which they depend on each other.
    steps: dict[TableName, dict[str, Step]] = field(default_factory=dict)
    rows: dict[TableName, Rows] = field(default_factory=dict)
    reads: dict[TableName, list[TableName]] = field(default_factory=dict)
    # What a transformation's `from` says of a column.
    mapped: dict[ColumnName, Step] = field(default_factory=dict)
    # The columns of each view, without what is written to it.
    viewed: dict[TableName, list[tuple[str, Step]]] = field(default_factory=dict)
    _pending: dict[TableName, None] = field(default_factory=dict)
    _read: set[TableName] = field(default_factory=set)
    # Those of the models that wait for another.
    _trees: dict[TableName, dict[str, exp.Expr]] = field(default_factory=dict)

    def trace(self, tables: Iterable[TableName], transformations: Sequence[Transformation]) -> None:
        """These, and the models that they read."""
        for table in sorted(tables):
            if self.models.of(table):
                self._pending[table] = None
            while self._pending:
                try:
                    last = next(reversed(self._pending))
                    self._trace(last)
                    del self._pending[last]
                except _Untraced as other:
                    self._pending[other.table] = None
        names = self.models.metadata.names
        for rule in transformations:
            if not (rule.column and rule.sources):
                continue
            column = names.column(*rule.column)
            sources = [names.column(*source) for source in rule.sources]
            if self.has(column) is False:
                continue
            self.mapped[column] = Step(Kind.DERIVED, tuple(self._reading(source) for source in sources))
            steps = self.steps.setdefault(column.table, {})
            steps.setdefault(column.name, steps.get(UNLISTED, CONSTANT))
            self.reads[column.table] = sorted({*self.reads.get(column.table, ()), *(s.table for s in sources)})

    def _reading(self, column: ColumnName) -> Step:
        if self.has(column) is False:
            return Step(Kind.OPAQUE, reason=f"{column.table} has no column {column.name}", missing=column)
        return Step(Kind.SOURCE, source=column)

    def forms(self, table: TableName) -> set[Form]:
        return self.models.forms(table)

    def columns(self, table: TableName) -> list[str]:
        """With UNLISTED unless they are all known."""
        models = self.models
        traced = self.steps.get(table, {})
        if self.forms(table) & {Form.QUERY, Form.WRITE} == {Form.QUERY} and traced and UNLISTED not in traced:
            return [*traced]
        known = models.columns.get(table)
        return [*known] if known else [*dict.fromkeys([*traced, *models.metadata.listed.get(table, ()), UNLISTED])]

    def has(self, column: ColumnName) -> bool | None:
        """None where its table's columns are not known."""
        columns = self.columns(column.table)
        return None if UNLISTED in columns else column.name in columns

    def _named(self, parts: Sequence[str], model: Model) -> Relation:
        models = self.models
        names = self.models.metadata.names
        if re.fullmatch(TracesLineage.of(model.dialect).lineage.quoting_tables, ".".join(parts), re.I):
            return _unknown(f"{parts[-1]} may quote any table", parts)
        table = TableName(*(models.engine.default_schema, *parts)[-2:])
        if len(parts) == 1:
            table = models.stems.get(names.key(parts[0]), table)
        table = names.table(table)
        namesakes = models.namesakes.get(names.key(table.name), [])
        if model.form is Form.QUERY and table != model.table:
            namesakes = [other for other in namesakes if other != model.table]
        beside = names.table(TableName(model.table.schema, table.name))
        if (
            len(parts) == 1
            and model.is_view
            and TracesLineage.of(model.dialect).lineage.looks_in_own_schema
            and beside in namesakes
        ):
            table = beside
        if len(parts) == 1 and namesakes and (model.has_own_path or table not in namesakes):
            if len(namesakes) > 1:
                return _unknown(f"{parts[0]} may be {namesakes[0]} or {namesakes[1]}", parts)
            (table,) = namesakes
        # It may be a synonym, or lie in another database.
        if models.schema.origin == "database" and table not in namesakes and table not in models.schema.system:
            return _unknown(f"the database has no table {table}", parts)
        if models.reach is not None and table not in models.reach and table in namesakes:
            return _unknown(f"{table} has not been looked up", parts)
        return self._relation(table, model)

    def _relation(self, table: TableName, reader: Model) -> Relation:
        is_own = table == self.models.metadata.names.table(reader.table)
        if is_own and reader.is_view:
            return _unknown("it comes out of a recursive query", ())
        if table not in self.steps and table not in self._pending and self.models.of(table):
            raise _Untraced(table)
        self._read.add(table)
        rows = Rows() if is_own else Rows.of_model(table) + Rows(filters=(*self._bounds(table),))
        return Relation.of_table(table, self.columns(table), rows)

    def _bounds(self, table: TableName) -> Iterator[Step]:
        """A partition has the rows that its key has chosen. A key that is an expression may read any column."""
        for schema in (*self.models.drafts, self.models.schema):
            if table not in schema.tables:
                continue
            for ancestor in schema.ancestors(schema.tables[table]):
                key = ancestor.columns if None in ancestor.partition_key else ancestor.partition_key
                yield from (Step(Kind.SOURCE, source=ColumnName(table, name)) for name in key if name)

    def _trace(self, table: TableName) -> None:
        if table in self.steps:
            return
        self._read = set()
        known = self.models.columns.get(table)
        feeds: dict[Form, list[Feed]] = {form: [] for form in Form}
        # The writes may need the columns that a query gives.
        for model in sorted(self.models.of(table), key=lambda model: model.form is not Form.QUERY):
            feeds[model.form] += self._feeds(table, model, known or _made_columns(feeds[Form.QUERY]))
        steps, rows = combined(table, feeds[Form.QUERY], [*feeds[Form.WRITE], *feeds[Form.LOAD]])
        if self.models.is_view(table):
            self.viewed[table] = [column for feed in feeds[Form.QUERY] for column in feed.columns]
        generated = {name: step for feed in feeds[Form.GENERATED] for name, step in feed.columns}
        if table in self._read and self.forms(table) != {Form.GENERATED}:
            steps, rows = unwound(table, steps | generated, rows)
        steps |= generated
        if UNLISTED in steps:  # those that the table is known to have are among them
            listed = known or self.models.metadata.listed.get(table, ())
            steps |= {name: steps[UNLISTED] for name in listed if name not in steps}
            steps = {name: step for name, step in steps.items() if not (known and name == UNLISTED)}
        self.steps[table] = steps
        self.rows[table] = rows
        self.reads[table] = sorted(other for other in self._read if other.schema and other != table)
        self._trees.pop(table, None)

    def _feeds(self, table: TableName, model: Model, columns: Sequence[str] | None) -> list[Feed]:
        names = self.models.metadata.names
        tracer = Tracer(model.dialect, lambda parts: self._named(parts, model), lambda n: self._function(n, model))
        try:
            if model.obstacle:
                raise SqlError(model.obstacle)
            with quietly():
                feeds = self._traced(table, model, tracer, columns)
        except SqlError as error:
            feeds = [self._untraced(table, model, error.message, columns)]
        named = []
        for feed in feeds:
            columns_of_feed = [(names.column(table, name).name, step) for name, step in feed.columns]
            named.append(replace(feed, columns=columns_of_feed))
        return named

    def _traced(self, table: TableName, model: Model, tracer: Tracer, columns: Sequence[str] | None) -> list[Feed]:
        scope = Scope(self.models.metadata.names.key)
        if model.source:
            source = self._relation(self.models.metadata.names.table(model.source), model)
            scope = scope.inner(Joined.of(model.source.name, source))
            values = [(name, self._value(name, sql, model, tracer, scope)) for name, sql in model.values.items()]
            return [Feed(values, source.rows)]
        trees = self._trees.setdefault(table, {})
        if model.sql not in trees:
            trees[model.sql] = parse(model.sql, model.dialect)
        tree = trees[model.sql]
        if model.form is Form.WRITE:
            return Writes(tracer, columns).feeds(tree, scope)
        if not isinstance(tree, QUERIES):
            raise SqlError("it is no query")
        given = tracer.query(tree, scope).renamed(model.columns)
        return [Feed(given.outputs, given.rows)]

    def _value(self, name: str, sql: str | None, model: Model, tracer: Tracer, scope: Scope) -> Step:
        assert model.source
        if sql is None:
            return Step(Kind.SOURCE, source=ColumnName(model.source, name))
        try:
            with quietly():
                return tracer.expressions.step(parse(f"SELECT ({sql}\n)", model.dialect).expressions[0], scope)
        except SqlError as error:
            read = (step for other, cells in scope.joined.columns if other in sql for _, step in cells)
            return Step(Kind.OPAQUE, (any_of([CONSTANT, *read]),), reason=error.message, recipe=_whole(sql))

    def _untraced(self, table: TableName, model: Model, reason: str, columns: Sequence[str] | None) -> Feed:
        if model.form is Form.QUERY:
            step = Step(Kind.OPAQUE, reason=reason, recipe=_whole(model.sql))
            return Feed([(name, step) for name in model.columns or [UNLISTED]], Rows())
        said = f"{model.verb} on {table} is not traced"
        if not model.obstacle:
            self.models.found.warn(said, model.place, f"{reason[0].upper()}{reason[1:]}. {UNTRACED_WRITE}")
        step = Step(Kind.OPAQUE, reason=said, recipe=_whole(model.sql))
        if model.verb == "DELETE":
            return Feed((), Rows(filters=(step,)))
        words = model.words
        changed = (
            name for name in columns or [UNLISTED] if words is None or name == UNLISTED or name.casefold() in words
        )
        return Feed([(name, step) for name in changed], Rows(), updates=True)

    def _function(self, name: tuple[str, ...], model: Model) -> Function | None:
        if len(name) == 1 and name[0] in self.models.functions:
            return None
        return TracesLineage.of(model.dialect).lineage.function(name, self.models.schema)


def _made_columns(queries: Sequence[Feed]) -> list[str] | None:
    """Those that the first query gives, if they are all known."""
    if not queries:
        return None
    names = [name for name, _ in queries[0].columns]
    return names if names and UNLISTED not in names else None


def _whole(text: str) -> Recipe:
    """Of what is not understood, any change may matter."""
    return (digest(" ".join(re.findall(r"\w+|\S", text))),)


def _unknown(reason: str, parts: Sequence[str]) -> Relation:
    def column(name: str) -> Step:
        return Step(Kind.OPAQUE, reason=reason, recipe=(*parts, name))

    return Relation((), further=column)
