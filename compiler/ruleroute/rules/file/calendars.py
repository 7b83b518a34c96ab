"""Reads a `calendar`, and gives it to the rules that go by it."""

from dataclasses import replace
from datetime import date
from zoneinfo import ZoneInfo, available_timezones

from ruleroute.diagnostics import closest, refusal
from ruleroute.model.batch import DAY, Freshness, Volume
from ruleroute.model.calendar import WEEKDAYS, Calendar
from ruleroute.model.rules import Rule
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Items, Value
from ruleroute.rules.file.fields import Fields

_EXAMPLE = "calendar: {days: [mon, tue, wed, thu, fri], skip: [2030-12-25], zone: Europe/Berlin}"
_NUMBERS = {name: number for number, day in enumerate(WEEKDAYS) for name in (day, day[:3])}


def read_calendar(fields: Fields, inherited: Calendar) -> Calendar:
    """Each key that it has replaces the inherited one."""

    def calendar(value: Value) -> Calendar:
        inner = Fields(read.mapping(value, _EXAMPLE), fields.found)
        inner.allow(("days", "skip", "zone", "every"), {"holidays": "skip", "timezone": "zone"})
        skip = inherited.skip
        if "skip" in inner:
            listed = inner.mapping.entries["skip"].value
            is_empty = isinstance(listed, Items) and not listed.items  # a table that knows no holidays
            skip = frozenset(() if is_empty else inner.each("skip", _date))
        return Calendar(
            frozenset(inner.each("days", _weekday)) or inherited.days,
            skip,
            inner.get("zone", _zone) or inherited.zone,
            inner.get("every", _interval) or inherited.every,
        )

    return fields.get("calendar", calendar) or inherited


def with_calendar(rule: Rule, calendar: Calendar) -> Rule:
    """A volume rule's own `skip` adds to the days off."""
    calendar = replace(calendar, every=None)
    match rule.batch:
        case Freshness() as test:
            return replace(rule, batch=replace(test, calendar=calendar))
        case Volume(calendar=own) as test:
            joined = replace(calendar, days=calendar.days & own.days, skip=calendar.skip | own.skip)
            return replace(rule, batch=replace(test, calendar=joined))
    return rule


def day_to_skip(value: Value) -> date | int:
    written = read.text(value).lower()
    try:
        return _NUMBERS[written] if written in _NUMBERS else date.fromisoformat(written)
    except ValueError:
        raise refusal(f"{written!r} is not a day", value.place, "Write 2030-12-25, or sunday.") from None


def _weekday(value: Value) -> int:
    if (written := read.text(value)).lower() not in _NUMBERS:
        remedy = "List each day by itself, as in [mon, tue, wed, thu, fri]. Dates go under `skip`."
        raise refusal(f"{written!r} is not a day of the week", value.place, remedy)
    return _NUMBERS[written.lower()]


def _date(value: Value) -> date:
    try:
        return date.fromisoformat(read.text(value))
    except ValueError:
        remedy = "Write 2030-12-25. To have a day of the week off, leave it out of `days`."
        raise refusal(f"{read.text(value)!r} is not a date", value.place, remedy) from None


def _zone(value: Value) -> ZoneInfo:
    try:
        return ZoneInfo(read.text(value))
    except (KeyError, ValueError, OSError):
        guess = closest(read.text(value), available_timezones(), 0.5)
        remedy = f"Did you mean {guess}?" if guess else "Write its name, such as Europe/Berlin or UTC."
        raise refusal(f"{read.text(value)!r} is not a time zone", value.place, remedy) from None


def _interval(value: Value) -> int:
    if (seconds := read.duration(value)) > 400 * DAY:
        raise refusal("`every` is at most 400 days", value.place, "For example: 1d")
    return seconds
