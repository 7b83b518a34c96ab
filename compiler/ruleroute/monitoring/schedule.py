"""When a table's next run is due."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from ruleroute.model.batch import DAY
from ruleroute.model.calendar import Calendar

# Among so many gaps, the longest may be an outage. Among fewer it may be the only weekend.
_ENOUGH_GAPS = 15
_MOST_GRACE = 2 * DAY


def due_by(clocks: Sequence[datetime], calendar: Calendar) -> datetime:
    """`clocks` are those of its latest runs, in order. A run may be late by half the time between two."""
    interval: float | None = calendar.every
    if interval is None:
        gaps = sorted(calendar.between(earlier, later) for earlier, later in pairwise(clocks))
        interval = max([DAY, *(gaps[:-1] if len(gaps) >= _ENOUGH_GAPS else gaps)])
    return calendar.after(clocks[-1], interval + min(interval / 2, _MOST_GRACE))
