"""When a table's data is due."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Anything older is late by any calendar, so its days are not counted one by one.
_LONGEST = timedelta(days=3660)


@dataclass(frozen=True, slots=True)
class Calendar:
    # From Monday as 0.
    days: frozenset[int] = frozenset(range(7))
    skip: frozenset[date] = frozenset()
    # None is the session's.
    zone: ZoneInfo | None = None
    # The seconds from one run to the next. None leaves it to the earlier runs.
    every: int | None = None

    def __str__(self) -> str:
        days = ", ".join(WEEKDAYS[day][:3] for day in sorted(self.days))
        skip = f" but {', '.join(map(str, sorted(self.skip)))}" if self.skip else ""
        return f"{days}{skip}{f' in {self.zone}' if self.zone else ''}"

    @property
    def has_days_off(self) -> bool:
        return len(self.days) < 7 or bool(self.skip)

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone) if self.zone else moment

    def is_due(self, moment: datetime) -> bool:
        day = self.local(moment).date()
        return day.weekday() in self.days and day not in self.skip

    def between(self, start: datetime, end: datetime) -> float:
        """The seconds that lie on due days."""
        seconds = end.timestamp() - start.timestamp()
        if not self.has_days_off or end - start > _LONGEST:
            return seconds
        for begins, ends in self._days_off(start.astimezone(end.tzinfo)):
            if begins >= end.timestamp():
                break
            seconds -= min(ends, end.timestamp()) - max(begins, start.timestamp())
        return seconds

    def after(self, start: datetime, seconds: float) -> datetime:
        """When so many seconds of due days have passed."""
        end = start.timestamp() + seconds
        for begins, ends in self._days_off(start):
            if begins > end:
                break
            end += ends - max(begins, start.timestamp())
        return datetime.fromtimestamp(end, UTC).astimezone(start.tzinfo)

    def _days_off(self, start: datetime) -> Iterator[tuple[float, float]]:
        """From the day of `start` on, each from its midnight to the next, which need not be 24 hours."""
        local = self.local(start)
        day = local.date()
        last = max(self.skip, default=day) if len(self.days) == 7 else date(9998, 12, 31)
        while day <= last:
            following = day + timedelta(days=1)
            if day.weekday() not in self.days or day in self.skip:
                begins, ends = (datetime.combine(d, time(), local.tzinfo).timestamp() for d in (day, following))
                yield begins, ends
            day = following
