"""When the next run is due."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from itertools import pairwise
from statistics import median

from ruleroute.model.batch import DAY
from ruleroute.model.calendar import Calendar
from ruleroute.model.history import RUNS, StoredTable

# Among so many gaps, the longest may be an outage. Among fewer it may be the only weekend.
_ENOUGH_GAPS = 15
_MOST_GRACE = 2 * DAY
# Runs on fewer days may have been made by hand.
_ENOUGH_DAYS = 4


@dataclass(frozen=True)
class Schedule:
    # In the order in which they count. There is at least one.
    runs: Sequence[StoredTable]
    calendar: Calendar
    zone: tzinfo | None

    @cached_property
    def _clocks(self) -> list[datetime]:
        """How far back a backfill reaches says nothing of how often the job runs."""
        clocks: list[datetime] = []
        for run in sorted(self.runs, key=lambda run: run.run_id):
            if not clocks or run.as_of.timestamp() > clocks[-1].timestamp():
                clocks.append(run.as_of.astimezone(self.zone))
        return clocks[-RUNS:]

    @cached_property
    def _gaps(self) -> list[float]:
        """In order of length, and without an outage."""
        gaps = sorted(self.calendar.between(earlier, later) for earlier, later in pairwise(self._clocks))
        has_outage = len(gaps) >= _ENOUGH_GAPS or (len(gaps) >= 3 and gaps[-1] > 10 * max(gaps[-2], DAY))
        return gaps[:-1] if has_outage else gaps

    @property
    def usual_gap(self) -> float:
        return max([DAY, *self._gaps])

    @property
    def is_regular(self) -> bool:
        """Whether it looks like a job's."""
        if len({clock.date() for clock in self._clocks}) >= _ENOUGH_DAYS:
            return self.usual_gap <= 4 * max(DAY, median(self._gaps))
        return len(self._clocks) == RUNS and self._gaps[-1] <= 2 * median(self._gaps)

    def due_by(self, gap: float) -> datetime:
        """A run may be late by half the time between two."""
        return self.calendar.after(self._clocks[-1], gap + min(gap / 2, _MOST_GRACE))
