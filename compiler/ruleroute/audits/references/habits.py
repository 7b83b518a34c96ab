"""What a schema's foreign keys show of its ways. Where it declares few, its plainest references stand in for them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import starmap
from math import log, log2
from typing import NamedTuple

from ruleroute.audits import words
from ruleroute.audits.references.index import Index
from ruleroute.audits.references.keys import Keys
from ruleroute.audits.references.parents import SURROGATES, Parent, Parents
from ruleroute.audits.references.signals import Seen, Signal
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

# Fewer references than this show no habit.
_FEW = 10
_MOST_TARGETS = 3
_LONGEST_CHAIN = 8


class Target(NamedTuple):
    table: TableName
    column: str


class Habits:
    def __init__(self, parents: Parents, index: Index, keys: Keys) -> None:
        self._parents = parents
        self._index = index
        self._keys = keys
        audited = parents.audited
        # What declared references point to: by their label, and by their last term with the marker.
        self.by_label: dict[str, Counter[Target]] = defaultdict(Counter)
        self._by_ending: dict[str, Counter[Target]] = defaultdict(Counter)
        self.by_columns: Counter[tuple[frozenset[str], TableName]] = Counter()
        self._targets: dict[Target, Target] = {}
        self._first_named: dict[str, TableName] = {}
        self._examples: dict[tuple[str, Target], str] = {}
        # By a table's column: its parent, declared or plain.
        self.references: dict[TableName, dict[str, TableName]] = defaultdict(dict)
        # By table: the columns that are in a foreign key.
        self.held: dict[TableName, set[str]] = defaultdict(set)
        self.children: Counter[TableName] = Counter()
        # By label: the columns that have no foreign key, and are not their table's own key.
        self.bare: Counter[str] = Counter()
        for table in parents.tables:
            for key in audited.referring(table):
                self._declare(table, key)
            for column in table.columns:
                if column not in self.held[table.name] and parents.may_hold_key(table, column):
                    self.bare[parents.label(table, column)] += not parents.is_own(table, column)
                    if parent := self._plain_parent(table, column):
                        self.references[table.name][column] = parent.name
                        self.children[parent.name] += 1
        columns = [(table, column) for table in parents.tables for column in self.references[table.name]]
        # Words such as copy or archive are no sign of a log where they are what the schema is about.
        labels = [label for label, uses in Counter(starmap(parents.label, columns)).items() if uses > 2]
        labels += (label for label, uses in self.bare.items() if uses > 3 and label.endswith("id"))
        self.subjects = {label.removesuffix("id") for label in labels}
        self.are_many = len(columns) >= _FEW
        marked = sum(bool(audited.parts(table, column).marker) for table, column in columns)
        self.marks_references = self.are_many and marked >= 0.9 * len(columns)
        ids = [parent.table.columns[parent.identifier] for parent in parents.all.values() if parent.identifier]
        self.generates_ids = 2 * sum(bool(column.sequenced or column.default) for column in ids) > len(ids)
        self.has_keys = 2 * sum(bool(audited.keys(table)) for table in parents.tables) > len(parents.tables)
        declared = sum(column in self.held[table.name] for table, column in columns)
        self.declares = self.are_many and declared > 0.3 * len(columns)
        # The log odds by which a reference that is there is more likely to have been declared.
        self.diligence = -log(1.05 - declared / len(columns)) if self.declares else 0

    def _declare(self, table: Table, key: ForeignKey) -> None:
        parents = self._parents
        self.held[table.name].update(key.columns)
        if not (parent := parents.all.get(key.parent)):
            return
        self.children[key.parent] += 1
        self.by_columns[frozenset(key.columns), key.parent] += 1
        for column, theirs in zip(key.columns, key.parent_columns, strict=False):
            if len(key.columns) > 1 and theirs != (parent.identifier or key.parent_columns[-1]):
                continue
            self.references[table.name][column] = key.parent
            self._targets[Target(table.name, column)] = Target(key.parent, theirs)
            if parents.stem(table, column) and not self._is_local(table, column, parent):
                # Where each schema has the same tables, they have the same habits.
                target = Target(
                    self._first_named.setdefault(key.parent.name, key.parent)
                    if key.parent.schema == table.name.schema
                    else key.parent,
                    theirs,
                )
                label = parents.label(table, column)
                self.by_label[label][target] += 1
                self._by_ending[self._ending(table, column)][target] += 1
                self._examples.setdefault((label, target), f"{table.name.name}.{column}")

    def _is_local(self, table: Table, column: str, parent: Parent) -> bool:
        """A parent row, or a release's release_status, says nothing of other tables' columns of that name."""
        stem = self._parents.stem(table, column)
        if parent.table is table or not stem:
            return bool(stem) and stem[0] in words.OWN_TABLE
        lead = {*parent.terms[: -len(stem)]} - self._parents.modules
        is_bare = not self._parents.audited.parts(table, column).marker or stem[-1] in words.CATEGORIES
        return is_bare and parent.terms[-len(stem) :] == stem and bool(lead) and lead <= {*self._parents.terms(table)}

    def suggested(self, table: Table, column: str) -> Iterator[tuple[Target, Seen]]:
        label = self._parents.label(table, column)
        if habit := self.by_label.get(label):
            for target, uses in habit.most_common(_MOST_TARGETS):
                yield target, Seen(Signal.HABIT, detail=self._examples[label, target])
                if uses > 1:
                    yield target, Seen(Signal.HABIT_OF_MANY, log2(min(uses, 32)), f"{uses:,}")
                if uses < habit.total():
                    yield target, Seen(Signal.HABIT_MIXED, 1 - uses / habit.total())
        elif self._parents.stem(table, column) and (habit := self._by_ending.get(self._ending(table, column))):
            for target, uses in habit.most_common(_MOST_TARGETS):
                yield target, Seen(Signal.HABIT_OF_ENDING, uses / (habit.total() + 1))

    def against(self, table: Table, column: str, parent: Parent) -> Iterator[Seen]:
        label = self._parents.label(table, column)
        habit = self.by_label.get(label)
        stem = self._parents.stem(table, column)
        is_marked = self._parents.audited.parts(table, column).marker
        is_named = stem == parent.terms or (is_marked and stem[-1:] == parent.terms[-1:])
        is_rare = habit and self.bare[label] > max(habit.total(), 2)
        if habit and is_rare and not (is_named or self._is_local(table, column, parent)):
            yield Seen(Signal.HABIT_OF_FEW, self.bare[label] / (self.bare[label] + habit.total()))
        # A habit of few parents says more than one of many, such as that of `type`.
        if habit and len(habit) < _FEW and all(target.table.name != parent.name.name for target in habit):
            ((usual, uses),) = habit.most_common(1)
            yield Seen(Signal.HABIT_OTHERWISE, log2(1 + min(uses, 31)) * uses / habit.total(), str(usual.table))

    def is_exception(self, table: Table, column: str) -> bool:
        """Whether nearly all other columns of its name have a foreign key."""
        label = self._parents.label(table, column)
        return sum(self.by_label.get(label, {}).values()) >= _FEW * max(self.bare[label], 1)

    def leads_back(self, parent: Parent, target: str, table: Table, column: str) -> bool:
        """Whether that column of the parent is declared to refer to this one, perhaps through others."""
        place = Target(parent.name, target)
        for _ in range(_LONGEST_CHAIN):
            if place not in self._targets:
                return False
            if (place := self._targets[place]) == (table.name, column):
                return True
        return False

    def _ending(self, table: Table, column: str) -> str:
        return "".join(self._parents.stem(table, column)[-1:]) + self._parents.audited.parts(table, column).marker

    def _plain_parent(self, table: Table, column: str) -> Parent | None:
        """The one other table that it is named after."""
        parents = self._parents
        is_marked = parents.audited.parts(table, column).marker
        if table.columns[column].sequenced or not (is_marked or parents.audited.kind(table, column) in SURROGATES):
            return None
        named = [*self._named(table, column)]
        near = [parent for parent in named if parent.name.schema == table.name.schema] or named
        if len(near) != 1 or near[0].table is table:
            return None
        fit = self._keys.fit(table, column, near[0])
        return near[0] if fit and fit.can_join else None

    def _named(self, table: Table, column: str) -> Iterator[Parent]:
        parents = self._parents
        stem = parents.stem(table, column)
        if named := self._index.names.get("".join(stem), table):
            yield from named
        elif stem and parents.audited.parts(table, column).marker:
            for parent in self._index.endings.get("".join(stem), table):
                if len(parent.terms) == len(stem) + 1 and parent.terms[0] in parents.modules:
                    yield parent
