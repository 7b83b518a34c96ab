"""What the names in a query stand for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlglot import exp

from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName
from ruleroute.privacy.tracing.steps import UNLISTED, Kind, Rows, Step, any_of, chosen, once

Key = Callable[[str], str]


@dataclass(frozen=True)
class Relation:
    """A table, or what a query gives."""

    columns: Sequence[tuple[str, Step]]
    rows: Rows = field(default_factory=Rows)
    # Gives any other column by its name. None if all are known.
    further: Callable[[str], Step] | None = None
    table: TableName | None = None

    @staticmethod
    def of_table(table: TableName, names: Sequence[str], rows: Rows) -> "Relation":
        """UNLISTED is among the names unless they are all known."""

        def column(name: str) -> Step:
            if name == UNLISTED:
                return Step(
                    Kind.OPAQUE, reason=f"a star cannot be expanded, since the columns of {table} are not known"
                )
            return Step(Kind.SOURCE, source=ColumnName(table, name))

        known = [(name, column(name)) for name in names if name != UNLISTED]
        further = column if UNLISTED in names else None
        return Relation(known, rows, further, table)

    @staticmethod
    def blurred(step: Step, rows: Rows, names: Sequence[str] = (), *, is_open: bool = True) -> "Relation":
        """One whose columns cannot be told apart."""
        further = (lambda _: step) if is_open else None
        return Relation([(name, step) for name in names], rows, further)

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def step_at(self, position: int) -> Step:
        _, step = self.columns[position]
        return step

    @property
    def outputs(self) -> list[tuple[str, Step]]:
        if self.further:
            return [*self.columns, (UNLISTED, self.further(UNLISTED))]
        return [*self.columns]

    @property
    def steps(self) -> tuple[Step, ...]:
        return once(step for _, step in self.outputs)

    def changed(self, change: Callable[[Step], Step]) -> "Relation":
        changed = replace(self, columns=[(name, change(step)) for name, step in self.columns])
        if further := self.further:
            return replace(changed, further=lambda name: change(further(name)))
        return changed

    def renamed(self, names: Sequence[str]) -> "Relation":
        if names and self.further:
            reason = "columns go by their position, and are not all known"
            return Relation.blurred(Step(Kind.UNRESOLVED, self.steps, reason=reason), self.rows, names)
        columns = [(name, step) for name, (_, step) in zip(names, self.columns, strict=False)]
        return Relation([*columns, *self.columns[len(names) :]], self.rows, self.further, self.table)


@dataclass(eq=False)
class Source:
    """An item of a FROM."""

    alias: str
    relation: Relation
    # What its joins have chosen its rows by.
    deciders: tuple[Step, ...] = ()
    # The name of its table or CTE.
    origin: str = ""


class Cell(NamedTuple):
    """A column of a source, without what the joins add."""

    source: Source
    step: Step


def value_of(cells: Sequence[Cell]) -> Step:
    return any_of(chosen(step, source.deciders) for source, step in cells)


@dataclass(frozen=True)
class Joined:
    """Some items of a FROM."""

    sources: Sequence[Source] = ()
    # As a star gives them. A column of a full join's USING has two cells.
    columns: Sequence[tuple[str, Sequence[Cell]]] = ()
    rows: Rows = field(default_factory=Rows)

    @staticmethod
    def of(alias: str, relation: Relation, origin: str = "") -> "Joined":
        source = Source(alias, relation, origin=origin)
        return Joined([source], [(name, [Cell(source, step)]) for name, step in relation.columns], relation.rows)

    def __add__(self, other: "Joined") -> "Joined":
        return Joined([*self.sources, *other.sources], [*self.columns, *other.columns], self.rows + other.rows)

    def only(self, alias: str, key: Key) -> "Joined":
        sources = [source for source in self.sources if key(source.alias) == key(alias)]
        return Joined(sources, [(name, [Cell(s, step)]) for s in sources for name, step in s.relation.columns])

    def known(self, name: str, key: Key) -> list[Cell]:
        return [cell for called, cells in self.columns if key(called) == key(name) for cell in cells]

    def possible(self, name: str) -> list[Cell]:
        """In the sources whose columns are not all known."""
        return [Cell(source, source.relation.further(name)) for source in self.sources if source.relation.further]

    def star(self) -> Relation:
        def further(name: str) -> Step:
            if name == UNLISTED:
                return value_of(self.possible(name))
            reason = "it comes through a star that cannot be expanded"
            return Step(Kind.UNRESOLVED, (value_of(self.possible(name)),), reason=reason)

        columns = [(name, value_of(cells)) for name, cells in self.columns]
        if any(source.relation.further for source in self.sources):
            return Relation(columns, self.rows, further)
        return Relation(columns, self.rows)


@dataclass
class Scope:
    key: Key
    outer: "Scope | None" = None
    joined: Joined = field(default_factory=Joined)
    # Both by the key of their names.
    ctes: dict[str, Relation] = field(default_factory=dict)
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)
    # The cells of its sources that have been read.
    read: list[Cell] = field(default_factory=list)

    def inner(self, joined: Joined | None = None) -> "Scope":
        return Scope(self.key, self, joined or Joined())

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def cte(self, name: str) -> Relation | None:
        return next((scope.ctes[self.key(name)] for scope in self.outwards() if self.key(name) in scope.ctes), None)

    def row(self, alias: str) -> Relation | None:
        for scope in self.outwards():
            if (own := scope.joined.only(alias, self.key)).sources:
                scope.read += (cell for _, cells in own.columns for cell in cells)
                return own.star()
        return None

    def column(self, alias: str | None, name: str) -> Step | None:
        """None if no source can have it."""
        found: list[Cell] = []
        is_unclear = False
        for scope in self.outwards():
            joined = scope.joined.only(alias, self.key) if alias else scope.joined
            known = joined.known(name, self.key)
            cells = known or joined.possible(name)
            # An outer table is only a candidate if it is known to have the column.
            if found and not known:
                cells = []
            is_unclear |= not known and len(cells) > 1
            scope.read += cells
            found += cells
            if known or (alias and joined.sources):
                break
        if is_unclear:
            return Step(Kind.UNRESOLVED, (value_of(found),), reason=f"it is not known which table {name} is from")
        return value_of(found) if found else None

    def knows(self, name: str) -> bool:
        return any(scope.joined.known(name, self.key) for scope in self.outwards())

    def missing(self, alias: str | None, name: str) -> Step:
        each = (scope.joined.only(alias, self.key) if alias else scope.joined for scope in self.outwards())
        sources = next((joined.sources for joined in each if joined.sources), ())
        if len(sources) == 1 and (table := sources[0].relation.table):
            return Step(Kind.OPAQUE, reason=f"{table} has no column {name}", missing=ColumnName(table, name))
        return Step(Kind.OPAQUE, reason=f"it is not known which table {name} is from")
