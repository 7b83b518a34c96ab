"""When the next run is due."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from itertools import groupby, pairwise
from math import isclose
from statistics import median_low
from typing import NamedTuple

from ruleroute.model.batch import DAY
from ruleroute.model.calendar import Calendar
from ruleroute.model.history import RUNS, StoredTable

# Among so many gaps, the longest may be an outage. Among fewer it may be the only weekend.
_ENOUGH_GAPS = 15
_MOST_GRACE = 2 * DAY
# Runs on fewer days may have been made by hand.
_ENOUGH_DAYS = 4


class Due(NamedTuple):
    by: datetime
    # The run that it is to follow.
    last: StoredTable


def next_due(
    runs: Sequence[StoredTable], series: Iterable[Sequence[StoredTable]], calendar: Calendar, zone: tzinfo | None
) -> Due:
    """Of any run, or of a whole one of a regular series, since one job must not hide that another has stopped."""
    schedule = Schedule(runs, calendar, zone)
    dues = [Due(schedule.due_by(calendar.every or schedule.usual_gap), runs[-1])]
    for own in series:
        schedule = Schedule([run for run in own if not run.partial] or own, calendar, zone)
        if schedule.is_regular:
            dues.append(Due(schedule.due_by(schedule.usual_gap), schedule.runs[-1]))
    return min(dues, key=lambda due: due.by.timestamp())


@dataclass(frozen=True)
class Schedule:
    # In the order in which they count. There is at least one.
    runs: Sequence[StoredTable]
    calendar: Calendar
    zone: tzinfo | None

    @cached_property
    def _forward(self) -> list[StoredTable]:
        """How far back a backfill reaches says nothing of how often the job runs."""
        runs: list[StoredTable] = []
        for run in sorted(self.runs, key=lambda run: run.run_id):
            if not runs or run.as_of.timestamp() > runs[-1].as_of.timestamp():
                runs.append(run)
        return runs[-RUNS:]

    @cached_property
    def _clocks(self) -> list[datetime]:
        return [run.as_of.astimezone(self.zone) for run in self._forward]

    @cached_property
    def _gaps(self) -> list[float]:
        """In order of length, and without an outage."""
        gaps = sorted(self.calendar.between(earlier, later) for earlier, later in pairwise(self._clocks))
        has_outage = len(gaps) >= _ENOUGH_GAPS or (len(gaps) >= 3 and gaps[-1] > 10 * max(gaps[-2], DAY))
        return gaps[:-1] if has_outage else gaps

    @property
    def usual_gap(self) -> float:
        return max([self.calendar.every or DAY, *self._gaps])

    @property
    def is_regular(self) -> bool:
        """Whether it looks like a job's, and not like that of runs by hand."""
        if len(self._clocks) == RUNS and self._gaps[-1] <= 2 * median_low(self._gaps):
            return True
        firsts = [next(own) for _, own in groupby(self._clocks, datetime.date)]
        gaps = [self.calendar.between(earlier, later) for earlier, later in pairwise(firsts)]
        usual = median_low(gaps or [0])
        return sum(isclose(gap, usual, rel_tol=0.25) for gap in gaps) >= max(_ENOUGH_DAYS - 1, len(gaps) / 2)

    @property
    def _lag(self) -> timedelta:
        """Of a job that runs as of an earlier time, such as yesterday. Runs that catch up have no steady one."""
        if len(self._forward) < 2:
            return timedelta()
        earlier, last = self._forward[-2:]
        lags = [run.started_at - run.as_of for run in (earlier, last)]
        is_steady = abs(lags[1] - lags[0]) < (last.as_of - earlier.as_of) / 2
        return max(min(lags), timedelta()) if is_steady else timedelta()

    def due_by(self, gap: float) -> datetime:
        """A run may be late by half the time between two."""
        return self.calendar.after(self._clocks[-1], gap + min(gap / 2, _MOST_GRACE)) + self._lag
