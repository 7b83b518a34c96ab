"""Holds the references that names suggest against the rows, and finds those that only the rows show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ruleroute.audits import words
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, proposal
from ruleroute.audits.profiles import NEARLY, Columns, Profile
from ruleroute.audits.references import LIKELY, POSSIBLE, SURE, Guess, Guesser, undisputed
from ruleroute.audits.scanner import SAMPLE, RowScanner
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.feeds import ValueKind
from ruleroute.model.measures import Breaking, Filled, Measure
from ruleroute.model.names import TableName

# Where the name says the same, this share of orphans is still a near miss.
_ORPHANS = 0.1
_MOST_NAMED = 4
_MOST_UNNAMED = 24
_CHANCE = 1e-6


@dataclass(frozen=True)
class Inclusions:
    scanner: RowScanner
    guesser: Guesser
    profiles: Mapping[TableName, Profile]

    def observations(self, profile: Profile, label: Columns) -> Iterator[Observation]:
        """`label` is the table's key."""
        table = profile.table
        candidates: dict[str, list[Guess]] = {}
        for column, guesses in self.guesser.open_columns(table).items():
            named = [guess for guess in guesses if guess.score >= POSSIBLE - 0.1][:_MOST_NAMED]
            if not profile.filled(column):
                if named and (best := undisputed(named)).score >= POSSIBLE:
                    yield proposal(
                        Code.MISSING_FOREIGN_KEY,
                        table.name,
                        best.key,
                        f"{best.reason}; it has no values yet",
                        best.confidence,
                    )
                continue
            is_open = (column,) != label and not (
                (named and named[0].score >= SURE) or self.scanner.audited.original_of(table)
            )
            unnamed = []
            if is_open:
                taken = [guess.key for guess in named]
                unnamed = [guess for guess in self._unnamed(profile, column) if guess.key not in taken]
            candidates[column] = [*named, *unnamed[:_MOST_UNNAMED]]
        if profile.rows > 2 * SAMPLE:
            sample = self.scanner.measure(table, _measures(candidates), sampled=True)
            for guesses in candidates.values():
                guesses[:] = [g for g in guesses if g.score >= LIKELY or _share(g, sample) <= 4 * NEARLY]
        counts = self.scanner.measure(table, _measures(candidates))
        for column, guesses in candidates.items():
            yield from self._verdict(
                profile, column, [g for g in guesses if counts[Filled(g.key.columns)]], counts, label
            )

    def _unnamed(self, profile: Profile, column: str) -> Iterator[Guess]:
        for parent in self.guesser.parents.all.values():
            if not parent.keys or len(parent.keys[0]) != 1:
                continue
            key = ForeignKey((column,), parent.table.name, parent.keys[0])
            if self.guesser.fits(profile.table, key) and self._is_telling(profile, key):
                yield Guess(key, 0, "")

    def _is_telling(self, profile: Profile, key: ForeignKey) -> bool:
        """Whether the values would hardly all be among the parent's by chance."""
        audited = self.scanner.audited
        column = key.columns[-1]
        parent = self.profiles.get(key.parent)
        kind = audited.kind(profile.table, column)
        values = profile.distinct(column)
        if parent is None or values > parent.rows * (1 + _ORPHANS) or words.says(column, words.AMOUNTS):
            return False
        if kind is ValueKind.UUID:
            return values >= 1
        if kind is ValueKind.TEXT:
            return values >= 5
        if {kind, audited.kind(parent.table, key.parent_columns[-1])} != {ValueKind.INTEGER}:
            return False
        (low, high) = profile.span(column)
        (first, last) = parent.span(key.parent_columns[-1])
        if low < first or high > last or values < 5:
            return False
        # At the most, all the parent's keys lie within the column's span.
        if min(parent.rows / (high - low + 1), 1) ** values < _CHANCE:
            return True
        # Small integers are contained in everything. Only reaching both ends of the parent's keys says something.
        is_marked = bool(audited.parts(profile.table, column).marker) or column in profile.table.indexed
        reaches = high - low >= 0.95 * (last - first) and 20 <= values < profile.filled(column)
        return reaches and (is_marked or first > 100)

    def _verdict(
        self, profile: Profile, column: str, guesses: list[Guess], counts: Mapping[Measure, int], label: Columns
    ) -> Iterator[Observation]:
        def found(guess: Guess, confidence: str) -> Observation:
            rows = counts[Filled(guess.key.columns)]
            orphans = counts[Breaking(guess.key)]
            seen = f"{orphans:,} of {rows:,} rows have no match" if orphans else f"all {rows:,} rows have a match"
            if guess.reason:
                said = f"{guess.reason}; {seen}"
            else:
                said = f"{seen} in {guess.key.parent}, with {profile.distinct(column):,} different values"
            return proposal(Code.MISSING_FOREIGN_KEY, profile.table.name, guess.key, said, confidence)

        def near_miss(guess: Guess, confidence: str) -> Observation:
            return self.scanner.near_miss(found(guess, confidence), counts[Breaking(guess.key)], label)

        holding = [guess for guess in guesses if not counts[Breaking(guess.key)]]
        telling = [
            guess for guess in guesses if _share(guess, counts) <= NEARLY and self._is_telling(profile, guess.key)
        ]
        best = undisputed(guesses) if guesses else None
        if (
            best
            and best.score >= LIKELY
            and 0 < _share(best, counts) <= _ORPHANS
            and not (holding and holding[0].score > best.score - 0.05)
        ):
            yield near_miss(best, best.confidence)
        elif holding and (held := undisputed(holding)).score >= LIKELY:
            yield found(held, HIGH if held.score >= SURE or held in telling else MEDIUM)
        elif telling and (len(telling) == 1 or telling[0].score > telling[1].score):
            if counts[Breaking(telling[0].key)]:
                yield near_miss(telling[0], MEDIUM)
            else:
                yield found(telling[0], MEDIUM)
        elif best and best.score >= SURE and _share(best, counts) <= 0.5:
            yield near_miss(best, MEDIUM)
        elif holding and (holding[0].score >= POSSIBLE or holding[0] in telling):
            yield found(undisputed(holding) if holding[0].score else holding[0], LOW)
        elif best and best.score >= LIKELY:
            yield found(best, LOW)


def _measures(candidates: Mapping[str, list[Guess]]) -> list[Measure]:
    keys = [guess.key for guesses in candidates.values() for guess in guesses]
    return [*map(Breaking, keys), *(Filled(key.columns) for key in keys)]


def _share(guess: Guess, counts: Mapping[Measure, int]) -> float:
    return counts[Breaking(guess.key)] / max(counts[Filled(guess.key.columns)], 1)
