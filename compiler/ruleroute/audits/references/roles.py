"""Parents that a column does not name: those that its role suggests, or its table's name, or its comment."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import log2

from ruleroute.audits import words
from ruleroute.audits.references.columns import Columns
from ruleroute.audits.references.habits import Habits
from ruleroute.audits.references.index import Index
from ruleroute.audits.references.parents import SURROGATES, Parent, Parents
from ruleroute.audits.references.signals import Signal
from ruleroute.model.schema import Table

_PAIRS = "0/1 1/2 a/b left/right first/second from/to source/target src/dst subject/object ancestor/descendant"
_PLACES = [pair.split("/") for pair in _PAIRS.split()]
# The name must end the phrase: "id of the order creator" names no order.
_POINTS_TO = re.compile(
    r"\b(?:references?|refers? to|foreign key(?: to)?|fk(?: to)?|links? to|id of)\W+(?:the |an? )?([\w.]++)"
    r"(?! (?!(?:table|row|record|that|which|who|where|for|in|on|of|to|with|this|and|or|if)\b)\w|'s)",
    re.I,
)


@dataclass(frozen=True)
class Roles:
    parents: Parents
    index: Index
    habits: Habits
    columns: Columns

    def suggested(self, table: Table, column: str) -> Iterator[tuple[Parent, Signal]]:
        parents = self.parents
        stem = parents.stem(table, column)
        yield from self._by_table_name(table, column)
        yield from self._by_comment(table, column)
        if not stem:
            return
        is_named = any(parents.named(stem[at:]) for at in range(len(stem)))
        if own := parents.all.get(table.name):
            is_other = is_named and stem[1:] != own.terms
            if stem[0] in words.OWN_TABLE and {*stem[1:]} <= {*own.terms} and not is_other:
                # Some row must be without a parent.
                yield own, Signal.OTHER_ROW if table.columns[column].not_null else Signal.PARENT_ROW
            elif not is_named and _points_to_other_row(stem):
                yield own, Signal.OTHER_ROW
        if not is_named and parents.audited.parts(table, column).marker not in words.KEY_MARKERS:
            yield from self._people(table, column)
            yield from self._files(table, column)
            if self._hub and not parents.ends_a_name(stem[-1:]) and self._is_surrogate(table, column):
                yield self._hub, Signal.HUB
        if self._kinds and self._tells_kind(table, column):
            yield self._kinds, Signal.TELLS_KIND

    def _people(self, table: Table, column: str) -> Iterator[tuple[Parent, Signal]]:
        stem = self.parents.stem(table, column)
        roles = {stem[-1], "".join(stem), "by" if stem[-1].endswith("edby") else ""}
        if self.parents.audited.parts(table, column).marker == "uid":  # a user's id
            roles.add("user")
        is_role = roles & (words.STAFF_ROLES | words.PERSON_ROLES | {"user", "person"})
        if words.OWN_TABLE_PERHAPS & {"".join(stem), stem[0]}:
            return
        audited = self.parents.audited
        may_be_key = audited.parts(table, column).marker or audited.kind(table, column) in SURROGATES
        # A text such as user_agent is no role.
        is_role = is_role if may_be_key or len(stem) == 1 or "by" in roles else set()
        if not (is_role or (may_be_key and words.is_agent(stem))):
            return
        nouns = words.STAFF if roles & words.STAFF_ROLES else words.PEOPLE
        people = [
            parent
            for noun in nouns
            for parent in self.index.endings.get(noun, table)
            if len(parent.terms) < 3
            and not parent.is_link
            and not self._is_detail(parent)
            and (noun in words.STAFF or parent.personal or parent.terms == (noun,) != ("account",))
        ]
        if usual := self._of_roles:
            yield usual, Signal.HABIT_OF_ROLES
        if not people:
            return
        if not roles & words.STAFF_ROLES:
            people.sort(key=lambda parent: (-self._likeness_to_people(parent), parent.name.schema != table.name.schema))
            people.sort(key=lambda parent: parent.terms[-1] != stem[-1])
        if roles & words.SUPERIORS and people[0].table is table:
            yield people[0], Signal.SUPERIOR
            return
        signal = Signal.BY_PERSON if "by" in roles else Signal.PERSON if is_role else Signal.AGENT
        yield people[0], signal
        for other in people[1:2]:
            yield from ((other, signal), (other, Signal.OTHER_PEOPLE))

    @cached_property
    def _of_roles(self) -> Parent | None:
        """The table that most of the declared roles refer to."""
        parents = self.parents
        uses = Counter(
            name
            for table in parents.tables
            for column, name in self.habits.references[table.name].items()
            if column in self.habits.held[table.name]
            and (stem := parents.stem(table, column))
            and (stem[-1] in words.PERSON_ROLES or words.is_agent(stem))
            and not parents.ends_a_name(stem[-1:])
        )
        return next((parents.all[name] for name, n in uses.most_common(1) if n > 1 and 2 * n > uses.total()), None)

    def _files(self, table: Table, column: str) -> Iterator[tuple[Parent, Signal]]:
        if self.parents.stem(table, column)[-1] in words.PICTURES and self._is_surrogate(table, column):
            stores = (parent for noun in words.FILES for parent in self.index.endings.get(noun, table))
            plain = (p for p in stores if len(p.terms) == 1 or (len(p.terms) == 2 and not self._is_detail(p)))
            if store := min(plain, key=lambda parent: len(parent.terms), default=None):
                yield store, Signal.PICTURE

    def _likeness_to_people(self, parent: Parent) -> float:
        return min(parent.personal, 4) * 0.75 + log2(1 + self.habits.children[parent.name]) / 2 - len(parent.terms) / 4

    def _is_detail(self, parent: Parent) -> bool:
        return len(parent.terms) > 1 and self.parents.named(parent.terms[:1])

    def _is_surrogate(self, table: Table, column: str) -> bool:
        if self.parents.audited.parts(table, column).marker:
            return True
        return not self.habits.marks_references and self.parents.audited.kind(table, column) in SURROGATES

    @cached_property
    def _hub(self) -> Parent | None:
        return next((self.parents.all[name] for name, uses in self.habits.children.most_common(1) if uses > 4), None)

    def _by_table_name(self, table: Table, column: str) -> Iterator[tuple[Parent, Signal]]:
        parents = self.parents
        stem = parents.stem(table, column)
        owners = self._owners(table)
        if not stem:
            own = parents.all.get(table.name)
            if own and own.identifier == column and not table.columns[column].default:
                signal = Signal.EXTENDS if self.habits.generates_ids else Signal.MAY_EXTEND
                referred = self.habits.references[table.name].values()
                yield from ((parent, signal) for parent in owners[:1] if parent.name not in referred)
            return
        if linked := self._link_part(table, column):
            yield linked, Signal.LINK_PART
        elif self._is_surrogate(table, column) or {*stem} <= words.QUALIFIERS:
            claimed = self.habits.references[table.name]
            for parent in owners:
                is_claimed = any(other != column and name == parent.name for other, name in claimed.items())
                yield parent, Signal.OWNER if is_claimed else Signal.UNCLAIMED_OWNER
                if {*stem} <= words.QUALIFIERS:
                    yield parent, Signal.VAGUE_FOR_OWNER
                if not is_claimed and self._place(table, column) is not None:
                    yield parent, Signal.PAIRED

    def _owners(self, table: Table) -> list[Parent]:
        """The tables that its name is made of, in their order. The longest name at each place counts."""
        name = self.parents.vocabulary.terms(words.words(table.name.name))
        found = [(at, p) for at, p in self.index.within(name, table) if p.table is not table]
        found.sort(key=lambda one: (one[0].start, -len(one[0]), one[1].name.schema != table.name.schema))
        owners = []
        end = 0
        for at, parent in found:
            if at.start >= end:
                owners.append(parent)
                end = at.stop
        return [*dict.fromkeys(owners)]

    def _link_part(self, table: Table, column: str) -> Parent | None:
        """In a table such as author_book, item0 is the author and item1 the book."""
        place = self._place(table, column)
        return linked[place] if place is not None and (linked := self._linked(table)) else None

    def _place(self, table: Table, column: str) -> int | None:
        """0 or 1, if it is one of a pair such as from_id and to_id."""
        name = words.words(column)
        for places in _PLACES:
            for at in (at for at, word in enumerate(name) if word in places):
                other = (*name[:at], places[1 - places.index(name[at])], *name[at + 1 :])
                if "".join(other) in self.parents.columns(table):
                    return places.index(name[at])
        return None

    def _linked(self, table: Table) -> tuple[Parent, Parent] | None:
        """The two tables whose names make up its own."""
        terms = self.parents.terms(table)
        for name in (terms, terms[1:], tuple(term for term in terms if term not in words.LINKING)):
            for at in range(1, len(name)):
                first, second = (self.index.names.get("".join(part), table) for part in (name[:at], name[at:]))
                if first and second and (name is not terms or terms[0] not in words.LINKING):
                    return self._nearest(first, table), self._nearest(second, table)
        return None

    def _nearest(self, parents: list[Parent], table: Table) -> Parent:
        return max(parents, key=lambda parent: parent.name.schema == table.name.schema)

    def _by_comment(self, table: Table, column: str) -> Iterator[tuple[Parent, Signal]]:
        for found in _POINTS_TO.finditer(table.columns[column].comment or ""):
            for part in found[1].split("."):
                yield from ((parent, Signal.COMMENTED) for parent in self.index.names.get(words.squashed(part), table))

    def _tells_kind(self, table: Table, column: str) -> bool:
        stem, marker = self.parents.stem(table, column), self.parents.audited.parts(table, column).marker
        if not (marker and stem and stem[-1] in words.DISCRIMINATORS):
            return False
        is_paired = any(self.columns.discriminator(table, other) == column for other in table.columns)
        return is_paired or (len(stem) == 2 and stem[0] in words.ANYTHING)

    @cached_property
    def _kinds(self) -> Parent | None:
        """What tells the kind of a polymorphic reference has the same parent throughout a schema."""
        parents = self.parents
        for parent in parents.all.values():
            if "".join(parent.terms[-2:]) in words.DISCRIMINATORS and len(parent.terms) > 1:
                return parent
        named = Counter(
            parent
            for table in parents.tables
            for column in table.columns
            if len(stem := parents.stem(table, column)) > 1
            and stem[-1] in words.DISCRIMINATORS
            and any(words.ANYTHING & {*parents.stem(table, other)[-1:]} for other in table.columns)
            for parent in self.index.endings.get("".join(stem), table)
        )
        return next((parent for parent, _ in named.most_common(1)), None)


def _points_to_other_row(stem: tuple[str, ...]) -> bool:
    readings = {"".join(stem), stem[0], stem[-1], "".join(stem[-2:])}
    return bool(readings & words.OWN_TABLE_PERHAPS) or (len(stem) > 1 and stem[-1] in words.OF_ANOTHER)
