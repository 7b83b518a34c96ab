"""This engine converts nothing, so no text is a date or a number to it."""

from ruleroute.model.checks import TableCheck
from ruleroute.model.conventions import Notation
from ruleroute.model.expression import Node
from ruleroute.model.schema import Column


class DuckDbTypes:
    tries_indexes = False

    def fallible(self, check: TableCheck) -> list[str]:
        assert check.source
        assert check.target
        given = check.source.columns
        wanted = check.target.columns
        copied = {name: value.column for name, value in check.mapping.items()}
        return [name for name, own in copied.items() if own is None or given[own].storage != wanted[name].storage]

    def generated_from(self, check: TableCheck, name: str) -> list[str]:
        """The catalog gives a generated column as one with a default."""
        return []

    def is_text(self, column: Column) -> bool:
        return column.storage == "VARCHAR"

    def read_as(self, tree: Node, stored_in: Column | None) -> list[tuple[Node, Notation]]:
        return []
