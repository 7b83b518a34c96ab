"""Makes the schema of a run without a database: for each table its target, and its file as the source."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ruleroute.checks.serverless import inference
from ruleroute.checks.serverless.usage import ColumnName, Usage, Use
from ruleroute.diagnostics import Diagnostics, closest, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import ReadsFiles, SurveysText, TypesColumns
from ruleroute.engine.dialect import Dialect
from ruleroute.model.expression import Op
from ruleroute.model.feeds import FileFeed, Form, ValueKind
from ruleroute.model.names import TableName, spelled
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.value_types import BIGINT, TEXT, Digits, Family, Type

# A wider decimal may not fit beside another, even in a comparison.
_WIDE = 28
_PLURALS = {Use.NUMBER: "numbers", Use.MOMENT: "dates", Use.TIME: "times of day"}


@dataclass
class Describer:
    specs: Mapping[TableName, TableRules]
    # The tables that DDL describes; and of the others, the columns that have a `type`.
    declared: Mapping[TableName, Table]
    typed: Mapping[TableName, Mapping[str, Column]]
    usage: Usage
    engine: Dialect
    session: SurveysText
    found: Diagnostics
    feeds: dict[TableName, FileFeed] = field(default_factory=dict)
    # By table, and by what they were taken for: the columns that only their values have given a type.
    _guessed: dict[tuple[TableName, Use], list[str]] = field(default_factory=lambda: defaultdict(list))
    _shapes: dict[tuple[TableName, str, bool], inference.Shapes] = field(default_factory=dict)

    def kinds(self, name: TableName) -> dict[str, ValueKind]:
        """The columns that its files are expected to have."""
        stated = self._stated(name)
        kinds = {column.name: self.engine.kind_of(column, Schema()) for column in stated.values()}
        if name not in self.declared:
            for key, written in self.usage.names[name].items():
                if key not in stated:
                    kinds[written] = inference.kind_for(inference.settled(self.usage.uses(ColumnName(name, key)))[0])
        return kinds

    def _stated(self, name: TableName) -> dict[str, Column]:
        columns = self.declared[name].columns if name in self.declared else self.typed.get(name, {})
        return {column.name.lower(): column for column in columns.values()}

    def add_feed(self, name: TableName, feed: FileFeed) -> None:
        """Without DDL, a column that no rule names is only handed on. Beside PII it is then masked, as in a load."""
        spec = self.specs[name]
        named = self.usage.names[name].keys()
        given = {column.lower() for column in (*feed.columns, *spec.mapping)}
        if name not in self.declared and named and named <= given and not (spec.collapse or self.usage.has_queries):
            read = named | {*self.usage.names[TableName("", name.name)]}
            unread = frozenset(column for column in feed.columns if column.lower() not in read)
            feed = FileFeed(tuple(replace(file, ignored=file.ignored | unread) for file in feed.files))
        if name not in self.declared and feed.files[0].form is Form.FRAME:
            feed = FileFeed((replace(feed.files[0], allows_nul=True),))
        self.feeds[name] = feed

    def tables(self) -> dict[TableName, Table]:
        tables = {}
        for name, spec in self.specs.items():
            assert spec.source
            target = self.declared.get(name) or Table(name, {c: self._column(name, c) for c in self._names(name)})
            tables[name] = replace(target, columns={c.name: self._sized(name, c) for c in target.columns.values()})
            tables[spec.source] = Table(spec.source, self._source_columns(name), kind="view")
            self._warn_of_unjudged(name, target)
        for (name, use), columns in self._guessed.items():
            said = f"in {name}, {', '.join(columns)} {'is' if len(columns) == 1 else 'are'} read as {_PLURALS[use]}"
            remedy = "To settle it, give a `type` under `columns`."
            self.found.warn(f"{said}, going by the values", self.specs[name].place, remedy)
        return tables

    def _source_columns(self, name: TableName) -> dict[str, Column]:
        feed = self.feeds[name]
        text = ReadsFiles.of(self.engine).text_column
        columns = {column: feed.typed.get(column) or replace(text, name=column) for column in feed.columns}
        for column in columns.values():
            if ColumnName(TableName("", name.name), column.name.lower()) in self.usage.cast and _is_text(column):
                columns[column.name] = replace(column, digits=self._digits(name, column.name))
        return columns

    def _names(self, name: TableName) -> list[str]:
        spec = self.specs[name]
        feed = self.feeds[name]
        names = {column.lower(): column for column in feed.columns if column not in feed.ignored}
        names |= {column.lower(): column for column in spec.mapping}
        for column in spec.types:
            if column.lower() not in names:
                guess = closest(column, feed.columns)
                remedy = f"Did you mean {guess}?" if guess else f"It has: {', '.join(feed.columns[:30])}."
                raise refusal(f"{feed.name} has no column {column}", spec.places.get(f"mapped {column}"), remedy)
        return list(names.values())

    def _input(self, column: ColumnName, *, exactly: bool) -> str | None:
        """The file's column that it is a copy of; or, if not `exactly`, the one that it is made from."""
        mapping = {name.lower(): value for name, value in self.specs[column.table].mapping.items()}
        names = {column.name}
        if value := mapping.get(column.name):
            names = {node.text for node in value.tree.walk() if node.op is Op.NAME and (value.column or not exactly)}
        known = self.feeds[column.table].columns
        given = {spelled(name, known, str.lower) for name in names}
        return given.pop() if len(given) == 1 and given <= {*known} else None

    def _given(self, column: ColumnName) -> Column | None:
        """As a `type`, DDL or a typed file has it. Text in a typed file is like that of any other."""
        if stated := self._stated(column.table).get(column.name):
            return stated
        source = self._input(column, exactly=True) if column.table in self.feeds else None
        typed = self.feeds[column.table].typed.get(source) if source else None
        return typed if typed and not _is_text(typed) else None

    def _column(self, table: TableName, name: str) -> Column:
        column = ColumnName(table, name.lower())
        given = self._given(column)
        is_stated = column.name in self._stated(table)
        if given and not is_stated and column in self.usage.calculated and registry.type_of(given).bits in (16, 32):
            return TypesColumns.of(self.engine).column_for(name, BIGINT)  # a frame's narrow type only saves memory
        if given:
            return replace(given, name=name)
        return TypesColumns.of(self.engine).column_for(name, self._inferred(column, name))

    def _inferred(self, column: ColumnName, name: str) -> Type:
        alike = sorted(self.usage.alike(column))
        others = [registry.type_of(given) for other in alike if (given := self._given(other))]
        if any(kind.family is Family.UUID for kind in others):
            return Type(Family.UUID)
        use, *conflicting = inference.settled({*self.usage.uses(column), *filter(None, map(inference.use_of, others))})
        place = self.specs[column.table].place
        remedy = f"Say which it is, as in `columns: {{{name}: {{type: text}}}}`, and cast it where it is the other."
        if conflicting:
            raise refusal(f"the rules take {name} for {use.value}, and also for {conflicting[0].value}", place, remedy)
        if use is Use.ORDERED:
            shapes = {value: count for other in alike for value, count in self._shapes_of(other).items()}
            use = inference.by_values(shapes)
            if use is not Use.TEXT and shapes:
                self._guessed[column.table, use].append(name)
        return inference.type_for(use, lambda: self._shapes_of(column))

    def _shapes_of(self, column: ColumnName) -> inference.Shapes:
        source = self._input(column, exactly=False) if column.table in self.feeds else None
        return self._read(column.table, source, only_numbers=False) if source else {}

    def _read(self, table: TableName, source: str, *, only_numbers: bool) -> inference.Shapes:
        key = (table, source, only_numbers)
        if key not in self._shapes:
            self._shapes[key] = self.session.shapes(self.feeds[table], source, only_numbers=only_numbers)
        return self._shapes[key]

    def _digits(self, table: TableName, source: str) -> Digits:
        return inference.digits_for(self._read(table, source, only_numbers=True))

    def _sized(self, table: TableName, column: Column) -> Column:
        """A decimal gets the digits that its values need, if it has no size, or one with no room to calculate."""
        name = ColumnName(table, column.name.lower())
        kind = registry.type_of(column)
        source = self._input(name, exactly=True)
        if source is None or column.generated:
            return column
        if _is_text(column) and name in self.usage.cast:
            return replace(column, digits=self._digits(table, source))
        if kind.family is not Family.DECIMAL:
            return column
        if kind.precision is None:
            return replace(column, digits=self._digits(table, source))
        scale = kind.scale or 0
        is_omitted = source in self.feeds[table].omitted
        if (kind.precision <= _WIDE and name not in self.usage.calculated) or is_omitted or scale < 0:
            return column
        whole = self._digits(table, source).whole + 1  # rounding may carry
        return replace(column, digits=Digits(min(whole, kind.precision - scale), scale))

    def _warn_of_unjudged(self, name: TableName, target: Table) -> None:
        given = {column.lower() for column in (*self.feeds[name].columns, *self.specs[name].mapping)}
        judge = TypesColumns.of(self.engine).can_judge
        unjudged = [c for c in target.columns.values() if c.name.lower() in given and not judge(self._sized(name, c))]
        if unjudged:
            listed = ", ".join(f"{column.name} ({column.storage})" for column in unjudged)
            said = f"without a database, it is not checked that {name} takes the values of {listed}"
            self.found.warn(said, remedy="Any text passes for them.")


def _is_text(column: Column) -> bool:
    return registry.declared_type(column).family is TEXT.family
