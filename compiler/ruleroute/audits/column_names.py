"""Reads a column's name as a stem and a marker, by the ways of its own schema."""

from collections import Counter
from functools import cached_property
from itertools import accumulate, takewhile

from ruleroute.audits import words
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.schema import Schema, Table


class ColumnNames:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        names = {spelling for name in schema.tables for spelling in words.spellings(name.name)}
        prefixes = ((name, _common_prefix(table, names)) for name, table in schema.tables.items())
        self._prefixes = {name: prefix for name, prefix in prefixes if prefix}
        self._parts: dict[tuple[str, int], words.Parts] = {}

    def parts(self, table: Table, column: str) -> words.Parts:
        """Without the prefix that some schemas give every column of a table, as in o_custkey."""
        start = len(self._prefixes.get(table.name, ())) if self._prefixes else 0
        if (parts := self._parts.get((column, start))) is None:
            parts = self._parts[column, start] = words.split(words.words(column)[start:], self._markers)
        return parts

    def prefix(self, table: Table) -> str | None:
        return "".join(self._prefixes.get(table.name, ())) or None

    @cached_property
    def _markers(self) -> frozenset[str]:
        """With the words that this schema's own keys put after a table's name."""
        learned: Counter[str] = Counter()
        for table in self.schema.tables.values():
            if len(table.primary_key) == 1 and table.columns[table.primary_key[0]].sequenced:
                *name, last = words.words(table.primary_key[0]) or ("",)
                learned[last] += "".join(name) in words.spellings(table.name.name)
            for constraint in table.constraints:
                if isinstance(key := constraint.condition, ForeignKey):
                    parts = words.words(key.columns[-1])
                    if len(parts) > 1 and "".join(parts[:-1]) in words.spellings(key.parent.name):
                        learned[parts[-1]] += 1
        return (
            words.ID_MARKERS
            | words.KEY_MARKERS
            | {word for word, uses in learned.items() if uses > 1 and word != "name"}
        )


def _common_prefix(table: Table, tables: set[str]) -> tuple[str, ...]:
    """A few letters, or the table's name, perhaps cut short. `tables` has the spellings of all their names."""
    names = [words.words(column) for column in table.columns]
    starts = takewhile(lambda column: len({*column}) == 1, zip(*(name[:-1] for name in names), strict=False))
    prefix = tuple(word for word, *_ in starts)
    if len(names) < 3 or not prefix:
        return ()
    if len(names) > 3 and _stands_for("".join(prefix), table.name.name, tables):
        return prefix
    return prefix[:1] if len(prefix[0]) < 4 and words.words(table.name.name)[:1] != prefix[:1] else ()


def _stands_for(prefix: str, table: str, tables: set[str]) -> bool:
    """In order_lines, order is no short name but the parent's."""
    if prefix in words.spellings(table):
        return True
    is_start = prefix in accumulate(words.words(table)[:-1])
    return prefix not in tables and not is_start and words.abbreviates(prefix, table)
