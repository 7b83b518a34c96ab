"""Scores all that a table's columns could refer to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import log

from ruleroute.audits.joins import Join
from ruleroute.audits.references.candidates import Candidates
from ruleroute.audits.references.columns import Columns
from ruleroute.audits.references.guesses import LIKELY, Guess, weighed
from ruleroute.audits.references.habits import Habits
from ruleroute.audits.references.index import Index
from ruleroute.audits.references.joined import Joined
from ruleroute.audits.references.keys import Keys
from ruleroute.audits.references.parents import Parents
from ruleroute.audits.references.purposes import Purposes
from ruleroute.audits.references.roles import Roles
from ruleroute.audits.references.signals import TRAITS, Seen, Signal
from ruleroute.audits.references.standing import Standing
from ruleroute.audits.references.whole_keys import WholeKeys
from ruleroute.model.schema import Table

# By a column, or by several that make up a key: its guesses, the likeliest first.
Guesses = dict[tuple[str, ...], list[Guess]]

# A trait that this share of the references has counts as one that none has.
_RAREST = 0.02


class Guesser:
    def __init__(self, parents: Parents, joins: Sequence[Join]) -> None:
        self.parents = parents
        self.keys = Keys(parents)
        index = Index(parents)
        self.habits = Habits(parents, index, self.keys)
        self._columns = Columns(parents, self.habits)
        self._standing = Standing(parents, self.habits)
        joined = Joined(parents, self.habits, joins)
        roles = Roles(parents, index, self.habits, self._columns)
        keys, habits, columns, standing = self.keys, self.habits, self._columns, self._standing
        self._candidates = Candidates(parents, index, keys, habits, columns, joined, roles, standing)
        self._whole_keys = WholeKeys(parents, index, keys, habits, columns, joined, standing)
        self.purposes = Purposes(parents, self.habits)
        self._rarity = self._rarities()

    def guesses(self, table: Table) -> Guesses:
        """For all that could be a reference, and has no foreign key."""
        found: Guesses = {}
        for name, column in table.columns.items():
            is_open = name not in self.habits.held[table.name] and not column.generated
            is_open &= not column.sequenced or (bool(table.primary_key) and table.primary_key != (name,))
            if is_open and self.parents.may_hold_key(table, name):
                found[name,] = self._weighed(self._candidates.of(table, name))
        single = [guess for guesses in found.values() for guess in guesses]
        found |= {columns: self._weighed(guesses) for columns, guesses in self._whole_keys.of(table, single).items()}
        likely = [best for best, *_ in filter(None, found.values()) if best.score >= LIKELY]
        for guess in (guess for guess in likely if len(guess.key.columns) > 1):
            self._note_implied(table, guess, found)
        return found

    def unnamed(self, table: Table, column: str) -> tuple[Seen, ...]:
        """The signals of a guess that nothing but the rows suggests."""
        return self._scaled(self._columns.signals(table, column))

    def _weighed(self, guesses: Iterable[Guess]) -> list[Guess]:
        return weighed(replace(guess, seen=self._scaled(guess.seen)) for guess in guesses)

    def _scaled(self, seen: Iterable[Seen]) -> tuple[Seen, ...]:
        rarity = self._rarity
        return tuple(one._replace(strength=rarity[one.signal]) if one.signal in rarity else one for one in seen)

    def _note_implied(self, table: Table, wide: Guess, found: Guesses) -> None:
        """A column of that key needs no foreign key to what its parent's column refers to."""
        for own, theirs in zip(wide.key.columns, wide.key.parent_columns, strict=True):
            beyond = self.habits.references[wide.key.parent].get(theirs)
            signal = Signal.IMPLIED_SCOPE if own in self.parents.scopes else Signal.IMPLIED
            # A NULL in any other column would switch the wide key off.
            if beyond and (own,) in found and {*wide.key.columns} - {own} <= self.parents.audited.mandatory(table):
                found[own,] = weighed(
                    guess.also(Seen(signal, wide.score))
                    if guess.key.parent == beyond and not guess.has(signal)
                    else guess
                    for guess in found[own,]
                )

    def _rarities(self) -> dict[Signal, float]:
        """For each trait: from 1 if none of the schema's references has it, to 0 if all do."""
        parents = self.parents
        if not self.habits.are_many:
            return {}
        references = [(table, *one) for table in parents.tables for one in self.habits.references[table.name].items()]
        uses = Counter(parents.label(table, column) for table, column, _ in references)
        votes = dict.fromkeys(TRAITS, 0.5)
        total = 0.5
        for table, column, name in references:
            parent = parents.all[name]
            if fit := self.keys.fit(table, column, parent):
                vote = uses[parents.label(table, column)] ** -0.7  # columns of one name are nearly one decision
                seen = (*self._columns.signals(table, column), *self._standing.of_parent(table, parent))
                for signal in TRAITS & {*self.keys.signals(table, column, parent, fit), *(one.signal for one in seen)}:
                    votes[signal] += vote
                total += vote
        return {trait: log(_RAREST + (1 - _RAREST) * votes[trait] / total, _RAREST) for trait in TRAITS}
