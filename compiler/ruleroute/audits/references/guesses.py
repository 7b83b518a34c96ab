"""One possible parent of a column, its score, and the evidence for it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp

from ruleroute.audits.observations import HIGH, LOW, MEDIUM
from ruleroute.audits.references.signals import OUTRIGHT, Seen, Signal
from ruleroute.model.audit_results import Evidence
from ruleroute.model.conditions import ForeignKey

# The least score of each level of confidence.
SURE = 0.95
LIKELY = 0.5
POSSIBLE = 0.15

# A signal that weighs less is not worth a reader's time.
_NOTABLE = 0.7
_COUNTS = (Signal.ALL_MATCH, Signal.FEW_ORPHANS)
_COUNTED = 2.5


@dataclass(frozen=True)
class Guess:
    key: ForeignKey
    seen: tuple[Seen, ...]
    # Whether a foreign key could join the types.
    can_join: bool = True
    # The chance that it is right, beside the column's other guesses.
    score: float = 0

    @cached_property
    def weight(self) -> float:
        return sum(one.weight for one in self.seen)

    @property
    def confidence(self) -> str:
        if self.score >= SURE and not self.doubts and self.has(*OUTRIGHT):
            return HIGH
        return MEDIUM if self.score >= LIKELY else LOW

    @property
    def doubts(self) -> set[Signal]:
        return {one.signal for one in self.seen if one.signal.wording and one.weight <= -_NOTABLE}

    def has(self, *signals: Signal) -> bool:
        return any(one.signal in signals for one in self.seen)

    def also(self, *seen: Seen) -> "Guess":
        return replace(self, seen=(*self.seen, *seen))

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """What speaks for it, the weightiest first, and then what speaks against it."""
        notable = (one for one in self.seen if one.signal.wording and _is_notable(one))
        return tuple(
            Evidence(
                text=one.signal.wording.format(parent=self.key.parent, detail=one.detail), weight=round(one.weight, 1)
            )
            for one in sorted(notable, key=_place)
        )


def _place(seen: Seen) -> tuple[bool, float]:
    # A count of rows comes early, so that it is never left out.
    return seen.weight < 0, -max(abs(seen.weight), _COUNTED if seen.signal in _COUNTS else 0)


def _is_notable(seen: Seen) -> bool:
    return abs(seen.weight) >= _NOTABLE or bool(seen.detail) or not seen.signal.prior


def weighed(guesses: Iterable[Guess]) -> list[Guess]:
    """A column has one parent or none, so these share one chance. The likeliest comes first.

    A parent of another type takes nothing from those that a foreign key could have.
    """
    odds = [(guess, exp(min(guess.weight, 50))) for guess in guesses]
    joinable = 1 + sum(odd for guess, odd in odds if guess.can_join)
    everything = 1 + sum(odd for _, odd in odds)
    scored = (replace(guess, score=odd / (joinable if guess.can_join else everything)) for guess, odd in odds)
    return sorted(scored, key=lambda guess: (-guess.score, guess.key.parent))
