"""References that no one column names: a table has all the columns of another's key, such as (order_id, line_no)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ruleroute.audits import words
from ruleroute.audits.references.columns import Columns
from ruleroute.audits.references.guesses import Guess
from ruleroute.audits.references.habits import Habits
from ruleroute.audits.references.index import Index
from ruleroute.audits.references.joined import Joined
from ruleroute.audits.references.keys import Keys
from ruleroute.audits.references.parents import Parent, Parents
from ruleroute.audits.references.signals import Seen, Signal
from ruleroute.audits.references.standing import Standing
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.schema import Table


@dataclass(frozen=True)
class WholeKeys:
    parents: Parents
    index: Index
    keys: Keys
    habits: Habits
    columns: Columns
    joined: Joined
    standing: Standing

    def of(self, table: Table, single: Sequence[Guess]) -> dict[tuple[str, ...], list[Guess]]:
        """`single` are the guesses that its columns' names have given."""
        declared = [{*key.columns} for key in self.parents.audited.referring(table)]
        named = {(guess.key.parent, frozenset(guess.key.columns)) for guess in single}
        fitting: dict[frozenset[str], list[tuple[Parent, ForeignKey]]] = defaultdict(list)
        for parent, key in self._keys(table, single):
            columns = frozenset(key.columns)
            if (parent.name, columns) not in named and not any(columns <= other for other in declared):
                fitting[columns].append((parent, key))
        found = {}
        for columns, keys in fitting.items():
            within = [Seen(Signal.WHOLE_KEY_WITHIN)] if any(columns < other for other in fitting) else []
            found[tuple(sorted(columns))] = [Guess(key, (*self._signals(table, p, key), *within)) for p, key in keys]
        return found

    def _keys(self, table: Table, single: Sequence[Guess]) -> Iterator[tuple[Parent, ForeignKey]]:
        own = self.parents.columns(table)
        parents = [parent for name in own for parent in self.index.wide_keys.get(name, table)]
        parents += (parent for _, parent in self.index.within(self.parents.terms(table), table))
        parents += (self.parents.all[guess.key.parent] for guess in single)
        for parent in dict.fromkeys(parents):
            theirs = parent.table.primary_key or next(iter(parent.keys), ())
            key = ForeignKey(tuple(own.get(words.squashed(name), "") for name in theirs), parent.name, theirs)
            if len(theirs) > 1 and all(key.columns) and parent.table is not table and self.keys.can_join(table, key):
                yield parent, key

    def _signals(self, table: Table, parent: Parent, key: ForeignKey) -> Iterator[Seen]:
        own = self.parents.terms(table)
        columns = frozenset(key.columns)
        keys = [{*(other.columns or ())} for other in self.parents.audited.keys(table)]
        is_detail = own[: len(parent.terms)] == parent.terms
        yield Seen(Signal.WHOLE_KEY)
        if len(columns) > 2:
            yield Seen(Signal.WHOLE_KEY_WIDE)
        if {*own} > {*parent.terms}:
            yield Seen(Signal.WHOLE_KEY_OF_OWNER, 1 if is_detail else 0.6)
        if self.habits.references[parent.name].keys() >= {*key.parent_columns} and not is_detail:
            yield Seen(Signal.WHOLE_KEY_OF_LINK)
        elif self._numbers_rows(parent, key):
            yield Seen(Signal.WHOLE_KEY_NUMBERED)
        if columns in keys:
            yield Seen(Signal.WHOLE_KEY_IS_OWN)
            yield Seen(Signal.WHOLE_KEY_EXTENDED if {*own} > {*parent.terms} else Signal.WHOLE_KEY_OF_SIBLING)
        elif any(other > columns for other in keys):
            yield Seen(Signal.WHOLE_KEY_INDEXED)
        if columns <= self.habits.held[table.name]:
            yield Seen(Signal.WHOLE_KEY_HELD)
        if origin := self.joined.whole.get((table.name, columns, parent.name)):
            yield Seen(Signal.WHOLE_KEY_JOINED, detail=origin)
        if self.habits.by_columns[columns, parent.name]:
            yield Seen(Signal.WHOLE_KEY_HABIT)
        yield from self.standing.of_parent(table, parent)
        yield from self.columns.of_table(table)

    def _numbers_rows(self, parent: Parent, key: ForeignKey) -> bool:
        last = key.parent_columns[-1]
        marker = self.parents.audited.parts(parent.table, last).marker
        return marker in words.KEY_MARKERS or words.says(last, words.ORDINALS)
