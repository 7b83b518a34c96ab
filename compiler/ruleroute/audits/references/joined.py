"""What the joins in a schema's queries say of its columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ruleroute.audits.joins import Join
from ruleroute.audits.references.habits import Habits, Target
from ruleroute.audits.references.parents import Parent, Parents
from ruleroute.audits.references.signals import Seen, Signal
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table

_UNJOINED = 12
_Column = tuple[TableName, str]


class Joined:
    def __init__(self, parents: Parents, habits: Habits, joins: Iterable[Join]) -> None:
        self._parents = parents
        self._habits = habits
        # The keys that a column is joined to, each with the origins of those joins.
        self._keys: dict[_Column, dict[Target, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
        # The parents of the references that it is joined to.
        self._through: dict[_Column, dict[Target, str]] = defaultdict(dict)
        # By a table, some of its columns, and the parent whose whole key those are joined to.
        self.whole: dict[tuple[TableName, frozenset[str], TableName], str] = {}
        tables = parents.audited.schema.tables
        for join in sorted(joins, key=lambda join: join.origin):
            if parent := parents.all.get(join.other):
                self._note(tables[join.table], parent, {theirs: own for own, theirs in join.pairs}, join.origin)
            if parent := parents.all.get(join.table):
                self._note(tables[join.other], parent, dict(join.pairs), join.origin)
        self._by_label: dict[str, Counter[Target]] = defaultdict(Counter)
        for (name, column), targets in sorted(self._keys.items()):
            if parents.stem(tables[name], column):
                self._by_label[parents.label(tables[name], column)].update(targets.keys())

    def _note(self, table: Table, parent: Parent, ours: Mapping[str, str], origin: str) -> None:
        """`ours` has the table's column for each of the parent's that is joined."""
        for theirs, own in ours.items():
            name = self._habits.references[parent.name].get(theirs)
            beyond = self._parents.all[name].identifier if name else None
            if name and beyond and name != table.name and not self._is_own_key(table, own):
                self._through[table.name, own].setdefault(Target(name, beyond), origin)
        # A join says something only where it looks a row up by a key.
        for key in (key for key in parent.keys if ours.keys() >= {*key}):
            if len(key) > 1:
                self.whole.setdefault((table.name, frozenset(ours[part] for part in key), parent.name), origin)
            target = parent.identifier if parent.identifier and parent.identifier in key else key[-1]
            if self._may_be_child(table, ours[target], parent, target):
                self._keys[table.name, ours[target]][Target(parent.name, target)][origin] = None

    def _is_own_key(self, table: Table, column: str) -> bool:
        return self._parents.is_own(table, column) and self._parents.audited.has_key(table, [column])

    def _may_be_child(self, table: Table, column: str, parent: Parent, target: str) -> bool:
        """Of two keys that are joined, the one that bears its own table's name is the parent's."""
        parents = self._parents
        if not parents.audited.has_key(table, [column]):
            return True
        if target != parent.identifier or parent.table is table:
            return parent.table is table and column != target
        return not parents.is_own(table, column) or (
            parents.is_own(parent.table, target) and len(parent.terms) <= len(parents.terms(table))
        )

    def suggested(self, table: Table, column: str) -> Iterator[tuple[Target, Seen]]:
        targets = self._keys.get((table.name, column), {})
        for target, origins in targets.items():
            is_firm = len(targets) == 1 and self._is_firm(table, column, target)
            signal = Signal.JOINED if is_firm else Signal.JOINED_LOOSELY
            yield target, Seen(signal, detail=next(iter(origins)))
            if len(origins) > 1:
                yield target, Seen(Signal.JOINED_OFTEN)
        for target, origin in self._through.get((table.name, column), {}).items():
            if target not in targets:
                yield target, Seen(Signal.JOINED_THROUGH, detail=origin)
        is_copy = table.name not in self._parents.all
        label = self._parents.label(table, column)
        if not (targets or is_copy) and (alike := self._by_label.get(label)):
            for target, uses in alike.most_common(1):
                # Most columns are in no join, but one join says little of fifty columns that are called `name`.
                is_id = self._parents.audited.parts(table, column).marker == "id"
                others = 0 if is_id else self._habits.bare[label] / _UNJOINED
                yield target, Seen(Signal.JOINED_ALIKE, uses / (alike.total() + max(others, 1)))

    def _is_firm(self, table: Table, column: str, target: Target) -> bool:
        """Tables that only share a parent's key are joined by it too."""
        return target.column not in self._habits.references[target.table] and table.primary_key != (column,)

    def against(self, table: Table, column: str, parent: Parent) -> Iterator[Seen]:
        targets = self._keys.get((table.name, column), {})
        is_firm = any(self._is_firm(table, column, target) for target in targets)
        if is_firm and all(target.table != parent.name for target in targets):
            yield Seen(Signal.JOINED_ELSEWHERE)
