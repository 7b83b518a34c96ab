"""How a parent stands to a table, and what makes it a poor parent for one of its columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from ruleroute.audits import words
from ruleroute.audits.references.habits import Habits
from ruleroute.audits.references.parents import Parent, Parents
from ruleroute.audits.references.signals import Seen, Signal
from ruleroute.model.schema import Table


@dataclass(frozen=True)
class Standing:
    parents: Parents
    habits: Habits

    def nearness(self, table: Table, parent: Parent) -> tuple[bool, int]:
        """Whether they share a schema, and with how many terms their names start alike."""
        pairs = zip(self.parents.terms(table), parent.terms, strict=False)
        return parent.name.schema == table.name.schema, len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])

    def of_parent(self, table: Table, parent: Parent) -> Iterator[Seen]:
        is_near, shared = self.nearness(table, parent)
        if not shared and {self.parents.terms(table)[0], parent.terms[0]} <= self.parents.modules:
            yield Seen(Signal.OTHER_MODULE)
        if not is_near:
            yield Seen(Signal.OTHER_SCHEMA)

    def against(self, table: Table, column: str, parent: Parent) -> Iterator[Seen]:
        parents = self.parents
        stem = parents.stem(table, column)
        if parent.table is table:
            if stem and {*stem} <= {*parent.terms} - words.OWN_TABLE:
                yield Seen(Signal.OWN_NAME)
            elif stem[-1:] != parent.terms[-1:]:
                yield Seen(Signal.ITSELF)
            return
        is_named = stem == parent.terms
        if stem == parents.terms(table) and table.primary_key != (column,) and stem != parent.terms[-len(stem) :]:
            yield Seen(Signal.OWN_TABLES_NAME)
        yield from self._of_other_columns(table, column, parent)
        is_log = not words.LOGS.isdisjoint({*parent.terms} - {*stem, *parents.terms(table)} - self.habits.subjects)
        own_terms = {*parents.terms(table)}
        if own_terms - {*parent.terms} <= words.GONE and own_terms > {*parent.terms}:
            yield Seen(Signal.IN_TOMBSTONE)
        is_copy = table.name not in parents.all and parents.audited.copies.original_of(table) is parent.table
        if is_copy and column == parent.identifier:
            yield Seen(Signal.IN_OWN_COPY)
        if parent.table.kind == "parent":
            yield Seen(Signal.HAS_HEIRS)
        if is_log:
            yield Seen(Signal.LOG_PARENT)
        is_unique = parents.audited.has_key(table, [column])
        is_below = {*parents.terms(table)} < {*parent.terms}
        if is_log and (is_unique or is_below):
            yield Seen(Signal.OWN_LOG)
        elif is_below and table.primary_key == (column,):
            yield Seen(Signal.EXTENDS_THIS)
        if is_unique and table.primary_key != (column,) and {*stem}.isdisjoint(parent.terms):
            yield Seen(Signal.OWN_UNIQUE)
        if stem and (own := parents.all.get(table.name)) and own.identifier == column:
            if parents.is_own(table, column):
                yield Seen(Signal.OWN_FULL_ID if is_unique else Signal.OWN_ID)
            elif not is_named and column != parent.identifier:
                yield Seen(Signal.OWN_KEY_BY_HALVES)
        if stem and table.primary_key == (column,) and parents.terms(table)[-len(stem) :] == stem:
            yield Seen(Signal.OWN_NOUN)
        is_extension = parent.identifier in self.habits.references[parent.name]
        if is_extension and not is_named and parents.audited.parts(table, column).marker:
            yield Seen(Signal.EXTENSION_PARENT)
        if parent.is_link and not is_named:
            yield Seen(Signal.LINK_PARENT)

    def _of_other_columns(self, table: Table, column: str, parent: Parent) -> Iterator[Seen]:
        """By the references that are declared or plain, but for the column's own."""
        parents = self.parents
        references = self.habits.references[table.name]
        claims = [name for name, target in references.items() if target == parent.name and name != column]
        stem = {*parents.stem(table, column)}
        if plainer := next((name for name in claims if stem < {*parents.stem(table, name)}), None):
            yield Seen(Signal.CLAIMED, detail=plainer)
        if claims and table.primary_key == (column,) and not stem & words.QUALIFIERS:
            yield Seen(Signal.OWN_KEY_BESIDE, detail=claims[0])
