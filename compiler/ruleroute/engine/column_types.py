"""All that the planner of checks asks about an engine's types."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from ruleroute.model.checks import TableCheck
from ruleroute.model.conventions import Notation
from ruleroute.model.expression import Node
from ruleroute.model.schema import Column


class ColumnTypes(Protocol):
    """Those of one schema."""

    # Whether only building an index tells if a row's entry fits into it.
    tries_indexes: bool

    def fallible(self, check: TableCheck) -> Sequence[str]:
        """The target's columns whose value may not convert, or whose expression may raise an error."""

    def generated_from(self, check: TableCheck, name: str) -> Sequence[str]:
        """The columns from which the target computes this one."""

    def is_text(self, column: Column) -> bool: ...

    def read_as(self, tree: Node, stored_in: Column | None) -> Iterable[tuple[Node, Notation]]:
        """The columns in the tree that would be taken for dates or numbers, by a cast or by being stored so."""
