"""Which of a parent's keys a column would hold, and with which other columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ruleroute.audits import words
from ruleroute.audits.references.parents import Parent, Parents
from ruleroute.audits.references.signals import Signal
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Table

# Two types of one such kind need not be comparable.
_UNLIKE = {ValueKind.STRING, ValueKind.OTHER, ValueKind.ARRAY}
_NUMBERS = {ValueKind.INTEGER, ValueKind.NUMBER}
# Any table may have a column of such a name.
_COMMON = words.IDENTIFIERS | words.CATEGORIES | words.OPEN_ENDED | words.COUNTERS


class Fit(NamedTuple):
    key: ForeignKey
    # The parent's column that the column stands for.
    target: str
    can_join: bool


@dataclass(frozen=True)
class Keys:
    parents: Parents

    @cached_property
    def _referred(self) -> Counter[tuple[TableName, frozenset[str]]]:
        keys = (key for table in self.parents.tables for key in self.parents.audited.referring(table))
        return Counter((key.parent, frozenset(key.parent_columns)) for key in keys)

    def fit(self, table: Table, column: str, parent: Parent, target: str | None = None) -> Fit | None:
        """`target` is the parent's column, where that is known. Types that cannot be joined are a last resort."""
        fits = [
            fit
            for name in ([target] if target else dict.fromkeys(self._targets(table, column, parent)))
            if (parent.table, name) != (table, column) and (fit := self._through(table, column, parent, name))
        ]
        return next((fit for fit in fits if fit.can_join), fits[0] if fits else None)

    def _targets(self, table: Table, column: str, parent: Parent) -> Iterator[str]:
        parents = self.parents
        label = parents.label(table, column)
        marker = parents.audited.parts(table, column).marker
        unique = [key[0] for key in parent.keys if len(key) == 1]
        if parent.table is not table:
            yield from (name for name in unique if parents.label(parent.table, name) == label)
        if marker != "id":
            ends = (name for name in unique if label.endswith(parents.label(parent.table, name)))
            yield from (name for name in ends if not parents.named(parents.stem(parent.table, name)))
            yield from (name for name in unique if parents.audited.parts(parent.table, name).marker == marker != "")
        if parent.identifier:
            yield parent.identifier
        elif parent.keys:
            yield from reversed(parent.keys[0])
        elif borrowed := parents.borrowed_key(parent.table):
            yield borrowed
        yield from unique
        if not marker:
            yield from (key[-1] for key in parent.keys if len(key) > 1 and words.says(key[-1], words.IDENTIFIERS))

    def _through(self, table: Table, column: str, parent: Parent, target: str) -> Fit | None:
        """By the key that the schema's own references use, or else by one with a scope, such as a tenant."""
        keys = [key for key in parent.keys if target in key] if parent.keys else [(target,)]
        for key in sorted(keys, key=lambda key: (-self._referred[parent.name, frozenset(key)], -len(key))):
            is_plain = len(key) == 1 or (target,) not in keys
            if not (is_plain or (target == parent.identifier and self.parents.scopes.issuperset({*key} - {target}))):
                continue
            columns = tuple(column if name == target else self._partner(table, column, name) for name in key)
            is_whole = len(key) > 1 and target != parent.identifier and words.squashed(column) == words.squashed(target)
            if all(columns) and len({*columns}) == len(columns) and not is_whole:
                reference = ForeignKey(columns, parent.name, key)
                return Fit(reference, target, self.can_join(table, reference))
        return None

    def _partner(self, table: Table, column: str, name: str) -> str:
        """The column for another part of the key: with the same start as this one, or else of that part's name."""
        columns = self.parents.columns(table)
        start = self.parents.audited.parts(table, column).stem
        wanted = ("".join(start[:end]) + words.squashed(name) for end in reversed(range(len(start) + 1)))
        return next((columns[one] for one in wanted if one in columns), "")

    def can_join(self, table: Table, key: ForeignKey) -> bool:
        audited = self.parents.audited
        parent = audited.schema.tables[key.parent]
        for own, theirs in zip(key.columns, key.parent_columns, strict=True):
            kinds = {audited.kind(table, own), audited.kind(parent, theirs)}
            is_alike = len(kinds) == 1 and kinds.isdisjoint(_UNLIKE)
            if not (is_alike or kinds <= _NUMBERS or table.columns[own].type == parent.columns[theirs].type):
                return False
        return True

    def signals(self, table: Table, column: str, parent: Parent, fit: Fit) -> Iterator[Signal]:
        parents = self.parents
        own, theirs = table.columns[column], parent.table.columns[fit.target]
        kind, wanted = parents.audited.kind(table, column), parents.audited.kind(parent.table, fit.target)
        if kind is wanted is ValueKind.INTEGER:
            if own.type != theirs.type:
                yield Signal.OTHER_WIDTH
        elif _spelling(own) != _spelling(theirs) and fit.can_join:
            yield Signal.OTHER_LENGTH if kind is ValueKind.TEXT and own.type == theirs.type else Signal.OTHER_TYPE
        label = parents.label(table, column)
        key_label = parents.label(parent.table, fit.target)
        marker = parents.audited.parts(table, column).marker
        if parent.table is not table or label != key_label:
            yield from self._key_name(parent, fit.target, label, key_label)
        if parent.keys and fit.target != parent.identifier and (fit.target,) != parent.table.primary_key:
            yield Signal.SECOND_KEY if len(fit.key.columns) == 1 else Signal.PART_OF_KEY
        is_id = parents.audited.parts(parent.table, fit.target).marker or parent.table.primary_key == (fit.target,)
        if marker == "id" and not is_id:
            yield Signal.ID_FOR_NAME
        if marker and marker != "id" and marker != parents.audited.parts(parent.table, fit.target).marker:
            yield Signal.OTHER_MARKER

    def is_named_for_key(self, table: Table, column: str, parent: Parent, fit: Fit) -> bool:
        """As order_checksum is, where checksum is the parent's primary key."""
        parents = self.parents
        key = parents.stem(parent.table, fit.target)
        if key and parents.stem(table, column) == (*parent.terms, *key) and parent.table is not table:
            return not parents.audited.parts(parent.table, fit.target).marker  # as club_name is
        is_main = parent.table.primary_key == (fit.target,) and parent.table is not table
        if not (is_main and key and parents.stem(table, column)[-len(key) :] == key):
            return False
        is_common = key[-1] in _COMMON or key[-1] in parent.terms or parents.named(key)
        is_qualified = key[-2:-1] == parent.terms[-1:]  # as country_name is
        return not parents.audited.parts(parent.table, fit.target).marker and (is_qualified or not is_common)

    def _key_name(self, parent: Parent, target: str, label: str, key_label: str) -> Iterator[Signal]:
        parents = self.parents
        if not parents.stem(parent.table, target) or not label.endswith(key_label):
            return
        is_own = parents.is_own(parent.table, target) or parent.table.columns[target].sequenced
        if not parents.audited.parts(parent.table, target).marker:
            is_main = label == key_label and parent.table.primary_key == (target,)
            yield Signal.LIKE_MAIN_KEY if is_main else Signal.LIKE_NATURAL_KEY
        elif label == key_label:
            yield Signal.LIKE_OWN_KEY if is_own else Signal.LIKE_KEY
        elif is_own or target == parent.identifier:
            yield Signal.LIKE_KEY_WITH_ROLE


def _spelling(column: Column) -> tuple[str, str]:
    return column.type, column.storage.partition("(")[2].replace(" ", "")
