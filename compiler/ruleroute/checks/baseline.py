"""What a volume rule expects, learnt from the counts of earlier periods. docs/batch-rules.md describes the method."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from ruleroute.model.batch import DAY, Volume

# Such as the weekday.
Place = int
NOT_ENOUGH = "not enough history"

# In seconds: how long it takes at most until a comparable period comes again.
_CYCLES = {"weekday": 7 * DAY, "monthday": 31 * DAY, "hour": DAY}
# How far back the older baseline starts, and in how many comparable periods at most.
_MEMORY = 16 * 7 * DAY
_MOST_REMEMBERED = 1000
# The level is that of so many of the latest periods, comparable or not.
_LEVEL = 7
# Growth is usual, so a slow rise may be so many times as large as a slow fall.
_RISE = 4
# A count within so many standard deviations is noise. They are estimated from the latest so many steps.
_DEVIATIONS = 3.4
_STEPS = 100
_FEWEST_STEPS = 5


class Count(NamedTuple):
    rows: float
    place: Place
    failed: bool = False
    # A person has taken it as the new level.
    is_accepted: bool = False


@dataclass(frozen=True)
class Judgement:
    # None where there is no verdict.
    fails: bool | None
    expected: float | None
    # What that is, or why there is none.
    basis: str


def cycle_of(test: Volume) -> int:
    return test.same if isinstance(test.same, int) else _CYCLES[test.same]


def memory_of(test: Volume) -> int:
    """In comparable periods."""
    return max(2 * test.periods, min(_MEMORY // cycle_of(test), _MOST_REMEMBERED))


class Baseline:
    """A count that failed never becomes the usual one, unless it is accepted."""

    def __init__(self, test: Volume) -> None:
        self.test = test
        self._sound: dict[Place, list[float]] = defaultdict(list)
        # The changes from one comparable period to the next, as logarithms.
        self._steps: deque[float] = deque(maxlen=_STEPS)
        self._latest: deque[Count] = deque(maxlen=_LEVEL - 1)
        # Since a level was accepted: what stands in for each place's counts, until there are enough.
        self._assumed: dict[Place, float] = {}
        # By how much the other places move if a level that was accepted for one place alone turns out to be theirs too.
        self._unconfirmed: dict[Place, float] = {}
        # Whether a slow change is among the failures since the last sound count.
        self._has_drifted = False

    def add(self, count: Count) -> None:
        """In the order of the periods."""
        if count.is_accepted:
            self._accept(count)
            return
        if count.failed:
            self._has_drifted = self._has_drifted or self._is_drift(count)
        else:
            self._confirm(count.rows, count.place, learns=True)
            if self._is_back(count.rows, count.place):  # the counts of the change are no precedent
                self._sound |= {place: [*self._older(place)] for place in self._sound if self._older(place)}
            self._has_drifted = False
            sound = self._sound[count.place]
            if sound and sound[-1] and count.rows:
                self._steps.append(math.log(count.rows / sound[-1]))
            sound.append(count.rows)
        self._latest.append(count)

    def judge(self, rows: int, place: Place, periods: str) -> Judgement:
        """`periods` is what they are called."""
        self._confirm(rows, place, learns=False)
        recent = self._recent(place)
        if len(recent) < self.test.min_periods:
            basis = f"{NOT_ENOUGH}: {len(recent)} of {self.test.min_periods} earlier {periods}"
            return Judgement(None, None, basis)
        usual = median(recent)
        older = self._older(place)
        is_assumed = place in self._assumed and len(self._sound[place]) < self.test.min_periods
        basis = "by the accepted level" if is_assumed else f"the median of {len(recent)} {periods}"
        if self._is_back(rows, place):
            return Judgement(False, median(older), f"the median of {len(older)} older {periods}")
        if not self._is_within(rows, usual, place):
            return Judgement(True, usual, basis)
        if self._stays_away(rows, usual, place):
            return Judgement(True, usual, f"{basis}: it has not come back")
        if older and (change := self._slow_change(rows, place)):
            return Judgement(True, median(older), f"the median of {len(older)} older {periods}: a slow {change}")
        return Judgement(False, usual, basis)

    # Against the latest periods

    def _recent(self, place: Place) -> Sequence[float]:
        counts = self._sound[place][-self.test.periods :]
        lacking = self.test.min_periods - len(counts) if place in self._assumed else 0
        return [*(self._assumed[place] for _ in range(lacking)), *counts]

    def _is_within(self, rows: float, usual: float, place: Place, share: float = 1) -> bool:
        """Within that share of the band."""
        if abs(rows - usual) * 100 <= share * float(self.test.band) * usual:
            return True
        # The median has an error of its own, the more so the fewer counts it has.
        known = max(min(len(self._sound[place]), self.test.periods), 2)
        deviation = self._noise * math.sqrt(1 + math.pi / 2 / known)
        return bool(rows and usual) and abs(math.log(rows / usual)) <= share * _DEVIATIONS * deviation

    def _stays_away(self, rows: float, usual: float, place: Place) -> bool:
        """A new level near the band's edge would otherwise fail and pass by turns. One odd day is no level."""
        if not (self.test.widens and self._has_failed) or self._is_within(rows, usual, place, 1 / 2):
            return False
        failed = (count for count in list(self._latest)[-3:] if count.failed and self._recent(count.place))
        return sum((count.rows < median(self._recent(count.place))) == (rows < usual) for count in failed) >= 2

    @property
    def _noise(self) -> float:
        """The standard deviation of a count, as a logarithm. A band that is written is kept to."""
        if not self.test.widens or len(self._steps) < _FEWEST_STEPS:
            return 0
        trend = fmean(self._steps)  # a steady fall is no noise
        sizes = [abs(step - trend) for step in self._steps]
        highest = 3 * median(sizes)  # so that a few odd days do not count for much
        # For normal noise a step's mean size is 1.13 deviations.
        return fmean(min(size, highest) for size in sizes) / 1.13

    # Against the older ones

    def _older(self, place: Place) -> Sequence[float]:
        """The oldest that are remembered, and at most half of them. Empty if those are too few."""
        remembered = self._sound[place][-memory_of(self.test) :]
        older = remembered[: min(self.test.periods, len(remembered) // 2)]
        return older if self._drift and len(older) >= self.test.min_periods else ()

    @property
    def _drift(self) -> float:
        return float(self.test.drift or 0) / 100

    @property
    def _has_failed(self) -> bool:
        return bool(self._latest) and self._latest[-1].failed

    def _is_drift(self, count: Count) -> bool:
        if not self._older(count.place):
            return False
        is_near = self._is_within(count.rows, median(self._recent(count.place)), count.place)
        return is_near and self._slow_change(count.rows, count.place) is not None

    def _is_back(self, rows: float, place: Place) -> bool:
        """After a slow change, the older level is the right one."""
        older = self._older(place)
        return self._has_drifted and bool(older) and abs(rows - median(older)) <= self._drift / 2 * median(older)

    def _slow_change(self, rows: float, place: Place) -> str | None:
        """It takes the latest periods' level, so that noise is none; and this count, so that a mended one passes."""
        ratios = []
        for count in (*self._latest, Count(rows, place)):
            older = self._older(count.place)
            usual = median(self._recent(count.place)) if older else 0
            if older and median(older) and self._is_within(count.rows, usual, count.place):
                ratios.append(count.rows / median(older))
        if len(ratios) < 3 or not median(self._older(place)):
            return None
        fall = max(self._drift, 1 - math.exp(-_DEVIATIONS * self._noise * 1.4 / math.sqrt(len(ratios))))
        rise = _RISE * self._drift
        # One that has failed has to come well back, or it would fail and pass by turns.
        share = 2 / 3 if self._has_failed else 1
        level, own = median(ratios), ratios[-1]
        if 1 - level > share * fall and 1 - own > fall / 3:
            return "fall"
        return "rise" if level - 1 > share * rise and own - 1 > rise / 3 else None

    # A new level

    def _accept(self, accepted: Count) -> None:
        """The other places move by as much as the counts up to this one that have moved alike."""
        usual = {place: median(self._recent(place)) for place in [*self._sound] if self._recent(place)}
        latest, self._latest, self._unconfirmed = self._latest, deque(maxlen=_LEVEL - 1), {}
        self._has_drifted = False
        if not usual.get(accepted.place):
            self._restart({accepted.place: accepted.rows})
            return
        own = accepted.rows / usual[accepted.place]
        ratios = [(accepted.place, own)]
        for count in reversed(latest):
            if not (usual.get(count.place) and _is_alike(count.rows / usual[count.place], own)):
                break
            ratios.append((count.place, count.rows / usual[count.place]))
        factor = median(ratio for _, ratio in ratios)
        levels = {place: level * factor for place, level in usual.items()}
        if not self._is_within(accepted.rows, levels[accepted.place], accepted.place):
            levels[accepted.place] = accepted.rows
        if len({place for place, _ in ratios}) == 1:
            self._unconfirmed = {place: factor for place in usual if usual[place] and place != accepted.place}
            levels = {accepted.place: levels[accepted.place]}
        self._restart(levels)

    def _confirm(self, rows: float, place: Place, *, learns: bool) -> None:
        """One Monday does not show whether all days have changed, or only Mondays. The next other day does."""
        if place not in self._unconfirmed:
            return
        factor, ratio = self._unconfirmed[place], rows / median(self._recent(place))
        if _is_alike(ratio, factor):
            factor = (factor + ratio) / 2 if learns else factor  # a count has no part in what is expected of it
            self._restart({other: median(self._recent(other)) * factor for other in self._unconfirmed})
        self._unconfirmed = {}

    def _restart(self, levels: dict[Place, float]) -> None:
        self._assumed |= levels
        self._sound.update((place, []) for place in levels)


def _is_alike(ratio: float, other: float) -> bool:
    """Whether it has moved the same way from 1, and about as far."""
    if not (ratio and other) or other == 1:
        return ratio == other
    return 0.4 < math.log(ratio) / math.log(other) < 2
