"""Which columns must be widened together, and to what."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Table


class ColumnName(NamedTuple):
    table: TableName
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}"


class Widening(NamedTuple):
    """Of columns that must change together, so that no new difference comes up between them."""

    places: list[ColumnName]
    statements: list[str]
    advice: str


class Widenings:
    """All the columns that foreign keys connect head for one type, so no fix can undo another."""

    def __init__(self, audited: AuditedSchema) -> None:
        self.schema = audited.schema
        self.types = audited.repairs.types
        self.parents: dict[ColumnName, set[ColumnName]] = defaultdict(set)
        self.neighbours: dict[ColumnName, set[ColumnName]] = defaultdict(set)
        self.targets: dict[ColumnName, Column | None] = {}
        self.known: dict[ColumnName, Widening] = {}
        for table in self.schema.tables.values():
            for constraint in table.constraints:
                for own, theirs in self.pairs(table, constraint):
                    self.parents[own].add(theirs)
                    self.neighbours[own].add(theirs)
                    self.neighbours[theirs].add(own)

    def pairs(self, table: Table, constraint: Constraint) -> list[tuple[ColumnName, ColumnName]]:
        key = constraint.condition
        if not (isinstance(key, ForeignKey) and (parent := self.schema.tables.get(key.parent))):
            return []
        names = zip(key.columns, key.parent_columns, strict=False)
        return [(self._place(table, a), self._place(parent, b)) for a, b in names if b in parent.columns]

    def _place(self, table: Table, column: str) -> ColumnName:
        """An inherited column changes only with its ancestor's."""
        owners = [above for above in self.schema.ancestors(table) if column in above.columns]
        return ColumnName((owners[-1] if owners else table).name, column)

    def column(self, place: ColumnName) -> Column:
        return self.schema.tables[place.table].columns[place.column]

    def _reach(self, start: ColumnName, short_of: Column | None = None) -> list[ColumnName]:
        reached = [start]
        seen = {start}
        for place in reached:  # grows as it goes
            for other in sorted(self.neighbours[place] - seen):
                seen.add(other)
                if not (short_of and self.types.holds(self.column(other), short_of)):
                    reached.append(other)
        return reached

    def of(self, place: ColumnName) -> Widening | None:
        """None if it is wide enough."""
        if place not in self.targets:
            connected = self._reach(place)
            self.targets |= dict.fromkeys(connected, self.types.holding([*map(self.column, connected)]))
        target = self.targets[place]
        if target is None:
            return Widening([], [], "Give both one type. None is sure to keep all their values as they are.")
        if self.types.holds(self.column(place), target):
            return None
        if place not in self.known:
            places = self._parents_first(self._reach(place, short_of=target))
            self.known |= dict.fromkeys(places, self._widening(places, target))
        return self.known[place]

    def _parents_first(self, places: list[ColumnName]) -> list[ColumnName]:
        """An integer can refer to a decimal, but not the other way round."""
        members = set(places)
        try:
            return [*TopologicalSorter({p: sorted(self.parents[p] & members) for p in sorted(places)}).static_order()]
        except CycleError:
            return sorted(places)

    def _widening(self, places: list[ColumnName], target: Column) -> Widening:
        said = f"Widen {places[0]} to {target.storage}"
        if len(places) > 1:
            said += f", and with it what foreign keys tie to it ({len(places) - 1} more)"
        statements = []
        for place in places:
            table = self.schema.tables[place.table]
            if obstacle := self.types.obstacle(table, self.column(place), target):
                return Widening(places, [], f"{said}. That takes more than a statement for {place}: {obstacle}.")
            statements += self.types.retype(table, self.column(place), target)
        # A parent that is widened without its children is worse off than before.
        return Widening(places, self.types.together(statements), f"{said}.")
