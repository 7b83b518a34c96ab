"""Dates and times of day as people write them, and the same in ISO 8601."""

import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import NamedTuple

# Spreadsheets, POSIX, PostgreSQL and SQL Server agree on the century of every other two-digit year.
DOUBTFUL_YEARS = range(30, 70)
USUAL_FIRST_YEAR = 1970

_MONTHS = "january february march april may june july august september october november december".split()
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 9)} | {"sept": 9}
_WEEKDAYS = "mon tue wed thu fri sat sun".split()
# In hours east. CST, IST, BST and their like stand for several zones, so they are left to be findings.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8, "aest": 10, "aedt": 11}

_FLAGS = re.A | re.I | re.S
_WEEKDAY = re.compile(rf"({'|'.join(_WEEKDAYS)})[a-z]*\.?,?\s+", _FLAGS)
_YEAR_FIRST = re.compile(
    r"(\d{4})([-./ ])\s?(\d\d?)\2\s?(\d\d?)(?!\d)|((?:19|2\d)\d\d)(0\d|1[0-2])(\d\d)(?!\d)", _FLAGS
)
_SEPARATED = re.compile(r"(\d\d?)([-./ ])\s?(\d\d?)\2\s?(\d{4}|\d\d)(?!\d)", _FLAGS)
_COMPACT = re.compile(r"(\d\d)()(\d\d)((?:19|2\d)\d\d|\d\d)(?!\d)", _FLAGS)
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<m>[a-z]{3,9})\.?"
_YEAR = r"(?P<y>\d{4}|\d\d(?!:))(?!\d)"
_NAMED = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        rf"{_DAY}[-./ ]*{_MONTH}[-/, ]*{_YEAR}",
        rf"{_MONTH}[-/ ]*{_DAY}[-/, ]+{_YEAR}",
        rf"(?P<y>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}(?!\d)",
    )
]
# As C's ctime has it, with the time before the year.
_TIME_INSIDE = re.compile(r"([a-z]{3} +\d\d?|\d\d? +[a-z]{3}) (\d\d:[\d:.]+)( [a-z]+)? (\d{4})(.*)", _FLAGS)
# Oracle and DB2 part a time with points, and SQL Server sets its milliseconds off with a colon.
_TIME = re.compile(
    r"(?:T|[-:_]|,?\s+(?:at\s+)?)(?:(\d\d?)(?::(\d\d?)(?::(\d\d?))?|\.(\d\d)\.(\d\d))|(\d\d)(\d\d)(\d\d))"
    r"(?:[.,](?P<fraction>\d+)|:(?P<milliseconds>\d{3})(?!\d))?\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>.*)",
    _FLAGS,
)
_DIGITS_ONLY = re.compile(r"((?:19|20)\d{6})(\d{6})", _FLAGS)
_OFFSET = re.compile(r"(?:utc|gmt)?\s?([-+])(\d\d?)(?::?(\d\d))?(?: \([a-z ]+\)| [a-z]{3,4})?", _FLAGS)
_INSIDE = re.compile(r'(?<=[{\[(,"])\s*\d[^]{}()[,"\\]*')


class Day(NamedTuple):
    """As written, so that a year may have two digits."""

    year: str
    month: int
    day: int

    def dated(self, first_year: int) -> date | None:
        year = int(self.year)
        if len(self.year) == 2:
            year = first_year + (year - first_year) % 100
        try:
            return date(year, self.month, self.day)
        except ValueError:
            return None


class Written(NamedTuple):
    """A date that has been taken apart."""

    # What it is in each order that it can have. Where its form leaves no choice, the order is "".
    days: Mapping[str, Day]
    # The character between its parts; None where its form leaves no choice.
    separator: str | None
    weekday: int | None
    rest: str

    def likely(self) -> dict[str, Day]:
        """The readings that give a day of the calendar. Nobody writes month.day.year, unless nothing else fits."""
        real = {order: day for order, day in self.days.items() if day.dated(USUAL_FIRST_YEAR)}
        if self.separator == "." and "dmy" in real:
            real.pop("mdy", None)
        return real

    @property
    def is_whole(self) -> bool:
        """Whether nothing follows it but a time."""
        return self.rest in ("", ".") or _iso_time(self.rest) is not None


def take_apart(value: str) -> Written | None:
    text = value.replace("\u202f", " ").replace("\xa0", " ").strip()
    weekday = None
    if found := _DIGITS_ONLY.fullmatch(text):
        text = f"{found[1]}T{found[2]}"
    if named := _WEEKDAY.match(text):
        weekday = _WEEKDAYS.index(named[1].lower())
        text = text[named.end() :]
    if found := _TIME_INSIDE.fullmatch(text):
        text = f"{found[1]} {found[4]} {found[2]}{found[3] or ''}{found[5]}"
    if found := _YEAR_FIRST.match(text):
        year, month, day = found.group(1, 3, 4) if found[1] else found.group(5, 6, 7)
        return Written({"": Day(year, int(month), int(day))}, None, weekday, text[found.end() :])
    if found := _SEPARATED.match(text) or _COMPACT.match(text):
        first, separator, second, third = found.groups()
        days = {"dmy": Day(third, int(second), int(first)), "mdy": Day(third, int(first), int(second))}
        if len(first) == len(third) == 2:
            days["ymd"] = Day(first, int(second), int(third))
        return Written(days, separator, weekday, text[found.end() :])
    for found in (pattern.match(text) for pattern in _NAMED):
        if found and (number := _MONTH_NUMBERS.get(found["m"].lower())):
            days = {"": Day(found["y"], number, int(found["d"]))}
            if text[0].isdigit() and len(found["d"]) == len(found["y"]) == 2:
                days["ymd"] = Day(found["d"], number, int(found["y"]))  # only where the user says so
            return Written(days, None, weekday, text[found.end() :])
    return None


def in_iso(written: Written, day: Day, first_year: int) -> str | None:
    """None if there is no such day, it is another day of the week, or what follows it is no time."""
    dated = day.dated(first_year)
    if dated is None or written.weekday not in (None, dated.weekday()):
        return None
    if written.rest in ("", "."):
        return dated.isoformat()
    time = _iso_time(written.rest)
    if time is None:
        return None
    return f"{dated.isoformat()} {time}"


def _iso_time(text: str) -> str | None:
    if not (found := _TIME.fullmatch(text)):
        return None
    # Of the three ways to write the digits, one has matched.
    hour, minute, *seconds = (int(digits) for digits in found.groups()[:8] if digits)
    fraction = found["fraction"] or found["milliseconds"]
    half = found["half"]
    zone = _iso_zone(found["zone"])
    if zone is None or (fraction and not seconds) or (half and hour > 12):
        return None
    if half:
        hour %= 12
        if half.lower() == "p":
            hour += 12
    time = f"{hour:02}:{minute:02}:{sum(seconds):02}"
    if fraction:
        time += f".{fraction}"
    return time + zone


def _iso_zone(text: str) -> str | None:
    """GMT+2 is east of Greenwich to people, and west of it to a database."""
    if text.lower() in _ZONES:
        return f"{_ZONES[text.lower()]:+03}:00"
    if found := _OFFSET.fullmatch(text):
        return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"
    if re.fullmatch(r"[a-z_]+(/[a-z_-]+)+|bc", text, _FLAGS):
        return f" {text}"
    return None if text else ""


def dates_inside(value: str) -> list[str]:
    """The elements of an array, or the bounds of a range."""
    return _INSIDE.findall(value)


def with_dates_inside(value: str, change: Callable[[str], str]) -> str:
    return _INSIDE.sub(lambda found: change(found[0]), value)
