"""Holds the guesses against the rows, and finds the references that only the rows show."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ruleroute.audits import words
from ruleroute.audits.observations import Observation
from ruleroute.audits.profiles import NEARLY, Columns, Profile
from ruleroute.audits.references.findings import chosen, observed
from ruleroute.audits.references.guesser import Guesser, Guesses
from ruleroute.audits.references.guesses import LIKELY, POSSIBLE, SURE, Guess, weighed
from ruleroute.audits.references.signals import Seen, Signal
from ruleroute.audits.scanner import SAMPLE, RowScanner
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.feeds import ValueKind
from ruleroute.model.measures import Breaking, Filled, Measure
from ruleroute.model.names import TableName

# Shares of rows without a match: up to the first they are a few, and beyond the second they refute any guess.
_FEW_ORPHANS = 0.1
_MOST_ORPHANS = 0.5
# A guess with less of a score is not worth a join.
_WORTH_TRYING = 0.02
_MOST_NAMED = 4
_MOST_UNNAMED = 24
_MOST_SOUGHT = 150
_CHANCE = 1e-6
# Fewer different values show little.
_FEW_VALUES = 5
_TELLING = (Signal.NO_CHANCE, Signal.SPANS)
# Such a column's values can all match without its being a reference, or one to this table alone.
_DECOYS = (Signal.POLYMORPHIC, Signal.COUNTER, Signal.AMOUNT, Signal.IN_TOMBSTONE, Signal.OWN_LOG)


class _Key(NamedTuple):
    # Its greatest value if it is a whole number, and otherwise its number of rows.
    size: int
    table: TableName
    column: str


@dataclass(frozen=True)
class Inclusions:
    scanner: RowScanner
    guesser: Guesser
    profiles: Mapping[TableName, Profile]

    def observations(self, profile: Profile, guesses: Guesses, label: Columns) -> Iterator[Observation]:
        """`label` is the table's key."""
        table = profile.table
        audited = self.scanner.audited
        tried: Guesses = {}
        for columns, listed in guesses.items():
            if all(map(profile.filled, columns)):
                tried[columns] = self._worth_trying(profile, columns, listed, label)
            elif best := chosen(audited, table, listed):
                yield observed(self.guesser, table, best.also(Seen(Signal.NO_VALUES)), listed)
        if profile.rows > 2 * SAMPLE:
            sample = self.scanner.measure(table, _measures(tried), sampled=True)
            for listed in tried.values():
                listed[:] = [guess for guess in listed if guess.score >= LIKELY or _share(guess, sample) <= 4 * NEARLY]
        counts = self.scanner.measure(table, _measures(tried))
        for listed in tried.values():
            yield from self._verdict(profile, listed, counts, label)

    def _worth_trying(
        self, profile: Profile, columns: Columns, guesses: Sequence[Guess], label: Columns
    ) -> list[Guess]:
        table = profile.table
        named = [guess for guess in guesses if guess.score >= (_WORTH_TRYING if guess.can_join else POSSIBLE)]
        named = named[:_MOST_NAMED]
        is_settled = bool(named) and named[0].score >= SURE
        if is_settled or len(columns) > 1 or columns == label or self.scanner.audited.copies.original_of(table):
            return named
        taken = [guess.key for guess in named]
        known = {guess.key: guess for guess in guesses}
        seen = self.guesser.unnamed(table, *columns)
        keys = islice((key for key in self._unnamed(profile, *columns) if key not in taken), _MOST_UNNAMED)
        return [*named, *(known.get(key) or Guess(key, seen) for key in keys)]

    def _unnamed(self, profile: Profile, column: str) -> Iterator[ForeignKey]:
        """Those whose keys end soonest after its values do, or that have the fewest rows to spare, come first."""
        table = profile.table
        kind = self.scanner.audited.kind(table, column)
        if words.says(column, words.AMOUNTS) or (kind is not ValueKind.UUID and profile.distinct(column) < _FEW_VALUES):
            return
        least = profile.span(column)[1] if kind is ValueKind.INTEGER else profile.distinct(column) / (1 + _FEW_ORPHANS)
        keys = self._keys.get(kind, [])
        first = bisect_left(keys, least, key=lambda key: key.size)
        for _, parent, name in keys[first : first + _MOST_SOUGHT]:
            key = ForeignKey((column,), parent, (name,))
            if (parent, name) != (table.name, column) and self._spread(profile, key) in _TELLING:
                yield key

    @cached_property
    def _keys(self) -> dict[ValueKind, list[_Key]]:
        keys = defaultdict(list)
        for parent in self.guesser.parents.all.values():
            profile = self.profiles.get(parent.name)
            if profile and profile.rows and parent.keys and len(parent.keys[0]) == 1:
                (name,) = parent.keys[0]
                kind = self.scanner.audited.kind(parent.table, name)
                size = profile.span(name)[1] if kind is ValueKind.INTEGER else profile.rows
                keys[kind].append(_Key(size, parent.name, name))
        return {kind: sorted(listed) for kind, listed in keys.items()}

    def _spread(self, profile: Profile, key: ForeignKey) -> Signal | None:
        """What it says of the values, that they are all among the parent's."""
        audited = self.scanner.audited
        column = key.columns[-1]
        parent = self.profiles.get(key.parent)
        kind = audited.kind(profile.table, column)
        values = profile.distinct(column)
        if parent is None or values > parent.rows * (1 + _FEW_ORPHANS):
            return None
        if kind is ValueKind.UUID or (kind is ValueKind.TEXT and values >= _FEW_VALUES):
            return Signal.NO_CHANCE
        if {kind, audited.kind(parent.table, key.parent_columns[-1])} != {ValueKind.INTEGER}:
            return None
        low, high = profile.span(column)
        first, last = parent.span(key.parent_columns[-1])
        if low < first or high > last:
            return None
        # At the most, all the parent's keys lie within the column's span.
        if values >= _FEW_VALUES and min(parent.rows / (high - low + 1), 1) ** values < _CHANCE:
            return Signal.NO_CHANCE
        # Small integers are contained in everything. Only how they lie among the parent's keys says something.
        reach = (high - low + 1) / (last - first + 1)
        is_marked = bool(audited.parts(profile.table, column).marker) or column in profile.table.indexed
        if reach >= 0.95 and 20 <= values < profile.filled(column) and (is_marked or first > 100):
            return Signal.SPANS
        if values == parent.rows > 1:
            return Signal.COVERS
        return Signal.HUDDLED if reach < 0.05 and high < 100 else None

    def _of_rows(self, profile: Profile, guess: Guess, counts: Mapping[Measure, int]) -> Iterator[Seen]:
        rows = counts[Filled(guess.key.columns)]
        orphans = counts[_orphans(guess)]
        share = _share(guess, counts)
        said = f"{orphans:,} of {rows:,}"
        if guess.has(*_DECOYS) and share <= _FEW_ORPHANS:
            return
        if not rows:
            yield Seen(Signal.NO_VALUES)
        elif not orphans:
            values = profile.distinct(guess.key.columns[-1])
            yield Seen(Signal.ALL_MATCH, min(1, (values + 2) / _FEW_VALUES), f"{rows:,}")
        elif share <= _FEW_ORPHANS:
            yield Seen(Signal.FEW_ORPHANS, 1 - share / _FEW_ORPHANS, said)
        else:
            yield Seen(Signal.MANY_ORPHANS if share <= _MOST_ORPHANS else Signal.REFUTED, detail=said)
        if rows and share <= NEARLY and guess.can_join and (spread := self._spread(profile, guess.key)):
            yield Seen(spread, detail=f"{profile.distinct(guess.key.columns[-1]):,}")

    def _verdict(
        self, profile: Profile, guesses: Sequence[Guess], counts: Mapping[Measure, int], label: Columns
    ) -> Iterator[Observation]:
        audited = self.scanner.audited
        table = profile.table
        judged = [guess.also(*self._of_rows(profile, guess, counts)) for guess in guesses]
        standing = weighed(guess for guess in judged if not guess.has(Signal.REFUTED))
        if best := chosen(audited, table, standing):
            found = observed(self.guesser, table, best, standing)
            orphans = counts[_orphans(best)]
            is_near = orphans and best.can_join and best.score >= LIKELY
            yield self.scanner.near_miss(found, orphans, label) if is_near else found
        elif (best := chosen(audited, table, judged)) and best.score >= LIKELY:
            # What the schema suggests and the rows deny is still worth knowing.
            yield observed(self.guesser, table, replace(best, score=0), ())


def _orphans(guess: Guess) -> Breaking:
    return Breaking(guess.key, as_text=not guess.can_join)


def _measures(tried: Guesses) -> list[Measure]:
    guesses = [guess for listed in tried.values() for guess in listed]
    return [*map(_orphans, guesses), *(Filled(guess.key.columns) for guess in guesses)]


def _share(guess: Guess, counts: Mapping[Measure, int]) -> float:
    return counts[_orphans(guess)] / max(counts[Filled(guess.key.columns)], 1)
