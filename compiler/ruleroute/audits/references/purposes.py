"""Signs that a reference has no foreign key on purpose."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ruleroute.audits import words
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.observations import HIGH
from ruleroute.audits.references.guesses import Guess
from ruleroute.audits.references.habits import Habits
from ruleroute.audits.references.parents import Parents
from ruleroute.audits.references.signals import Signal
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Table

# With one of these, a column that is named after a table can hardly be anything else.
_EXPECTED = (Signal.HABIT, Signal.HABIT_OF_NONE, Signal.UNCLAIMED_OWNER)
_BY_ROWS = (Signal.ALL_MATCH, Signal.FEW_ORPHANS)


@dataclass(frozen=True)
class Purposes:
    parents: Parents
    habits: Habits

    def caveats(self, table: Table, guess: Guess) -> tuple[Caveat, ...]:
        """In a schema that declares few references, a missing key shows no purpose."""
        found = []
        if self.habits.are_many and self._is_working(table, guess):
            found.append(Caveat.WORKING)
        elif self.habits.declares and table.kind == "partitioned":
            found.append(Caveat.PARTITIONED)
        if self.habits.declares:
            found += [Caveat.LIBRARY] if _family(table) in self._keyless_families else []
            found += () if guess.has(*_BY_ROWS) else self._of_column(table, guess)
        return tuple(found)

    def _is_working(self, table: Table, guess: Guess) -> bool:
        is_connected = self.habits.held[table.name] or self.habits.children[table.name]
        is_needed = bool(is_connected) and self.parents.audited.mandatory(table).issuperset(guess.key.columns)
        return words.does_without(table.name.name, is_bound=is_needed or self._is_link(table))

    def _of_column(self, table: Table, guess: Guess) -> Iterator[Caveat]:
        audited = self.parents.audited
        column = guess.key.columns[-1]
        is_used = column in audited.mandatory(table) or audited.is_indexed(table, column)
        is_exception = self.habits.is_exception(table, column)
        if len({*guess.key.columns} - self.parents.scopes) > 1:
            yield Caveat.WIDE
        elif guess.has(Signal.DEFAULTED, Signal.STANDS_FOR_NONE):
            yield Caveat.DEFAULTED
        elif self._is_doubtful(table, guess):
            yield Caveat.DOUBTFUL
        if not (is_used or is_exception or self._is_link(table)):
            yield Caveat.LOOSE
        if self._may_be_foreign(table, guess) and not (guess.can_join and is_exception):
            yield Caveat.TEXT_KEY

    def _is_doubtful(self, table: Table, guess: Guess) -> bool:
        if guess.has(Signal.NAMED) and self._is_link(table):
            return False
        # What forgot its key may have forgotten its index too.
        is_plain = guess.has(Signal.NAMED) and guess.doubts <= {Signal.NOT_INDEXED, Signal.HABIT_OF_NONE}
        return guess.confidence != HIGH and not (is_plain and guess.has(*_EXPECTED))

    def _may_be_foreign(self, table: Table, guess: Guess) -> bool:
        """A UUID is often kept as a text by mistake, and so is a user's id."""
        kind = self.parents.audited.kind
        parent = self.parents.all[guess.key.parent]
        is_mistake = kind(parent.table, guess.key.parent_columns[-1]) is ValueKind.UUID
        is_mistake |= parent.terms[-1] in words.PEOPLE and not guess.can_join
        return kind(table, guess.key.columns[-1]) is ValueKind.TEXT and not (is_mistake or self._is_link(table))

    def _is_link(self, table: Table) -> bool:
        return table.name in self.parents.all and self.parents.all[table.name].is_link

    @cached_property
    def _keyless_families(self) -> set[tuple[str, str]]:
        tables = self.parents.tables
        declaring = {_family(table) for table in tables if self.habits.held[table.name]}
        # Where a table has that word for its name, it is no prefix but what the others belong to.
        sizes = Counter(family for family in map(_family, tables) if family[1] not in self.parents.written)
        return {family for family, size in sizes.items() if size > 1} - declaring


def _family(table: Table) -> tuple[str, str]:
    return table.name.schema, next(iter(words.words(table.name.name)), "")
