"""Builds a table's relation `rows`, with a method for each of the plan's row steps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic

from ruleroute.model.row_steps import Collapse, Convert, Generate, MergeWithTarget, Scan, State
from ruleroute.sql.graph.relations import Relation, without
from ruleroute.sql.helper_columns import STATE
from ruleroute.sql.renderer import Renderer
from ruleroute.sql.scope import EngineTable

_MATCHED = "ruleroute_matched"


class RowsBuilder(ABC, Generic[EngineTable]):
    """Each step wraps `query`. One that has to read it twice makes a relation of it."""

    def __init__(self, renderer: Renderer[EngineTable]) -> None:
        self.renderer = renderer
        self.table = renderer.table
        self.query = ""
        # Those of the query so far.
        self.columns: list[str] = []

    def relations(self) -> Iterator[Relation]:
        self.scan(self.table.plan.scan)
        # FindCopies is not among these. It changes no row, and has relations of its own.
        for step in self.table.plan.rows:
            match step:
                case Convert():
                    yield from self.convert(step)
                case Collapse():
                    yield from self.collapse(step)
                case MergeWithTarget():
                    self.merge_with_target(step)
                case Generate():
                    self.generate(step)
        yield self.finished("rows")

    def finished(self, part: str) -> Relation:
        """The query so far."""
        return Relation(self.table[part], self.query)

    @abstractmethod
    def scan(self, node: Scan) -> None: ...

    @abstractmethod
    def convert(self, node: Convert) -> Iterator[Relation]: ...

    def collapse(self, node: Collapse) -> Iterator[Relation]:
        table = self.table
        yield self.finished("prepared")
        yield Relation(table["repeated"], self.renderer.collapse(node, table["prepared"]))
        self.query = without(table["prepared"], table["repeated"])

    def merge_with_target(self, node: MergeWithTarget) -> None:
        table = self.table
        is_new = f"t.{_MATCHED} IS NULL"
        values = {name: table.column(name, "r") for name in self.columns}
        for name, value in self.renderer.taken_over(node).items():
            if name in values:
                values[name] = f"CASE WHEN {is_new} THEN {values[name]} ELSE {value} END"
        values[STATE] = f"CASE WHEN {is_new} THEN '{State.NEW}' ELSE {self.renderer.merge_with_target(node)} END"
        target = f"(SELECT *, true AS {_MATCHED} FROM {table.target} AS t) AS t"
        self.columns = list(values)
        listed = ", ".join(f"{value} AS {table.column(name)}" for name, value in values.items())
        self.query = f"SELECT {listed}\nFROM ({self.query}) AS r LEFT JOIN {target} ON {table.same_row('t', 'r')}"

    def generate(self, node: Generate) -> None:
        raise self.table.syntax.unsupported("a table with generated columns")
