"""Patterns for texts that COPY reads into a type just as a run would convert them: with no finding, and no other value.

They need not cover all such texts. A line that has any other goes the slow way, which says what a value means.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ruleroute.model.conventions import Conventions
from ruleroute.model.schema import Column
from ruleroute_postgres.checks.conversions import SIZED_NUMBER, SIZED_TEXT
from ruleroute_postgres.checks.exactness import MOMENTS, ZONES_WITHOUT_GAPS
from ruleroute_postgres.language.library import Library

_PLAIN = {
    "int2": r"-?(?:\d{1,4}|[12]\d{4})",
    "int4": r"-?(?:\d{1,9}+|1\d{9})",
    "int8": r"-?(?:\d{1,18}+|[1-8]\d{18})",
    "bool": "(?i:t|f|true|false|y|n|yes|no|0|1)",
    "uuid": "-".join(f"[0-9a-fA-F]{{{length}}}" for length in (8, 4, 4, 4, 12)),
    "time": r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d)?",
}
# Of a type that has no limit of its own, on either side of the decimal mark.
_MOST_DIGITS = 30
_MOST_LABELS = 100
_YEAR = r"[12]\d\d\d"
# Pairs of months and the days that they all have. February's 29th is left out.
_CALENDAR = (("0?[1-9]|1[0-2]", r"0?[1-9]|1\d|2[0-8]"), ("0?[13-9]|1[0-2]", "29|30"), ("0?[13578]|1[02]", "31"))
_AFTER_HOUR = r":[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?"
_OFFSET = r"(?:Z|[-+](?:0\d|1[0-4])(?::[0-5]\d)?)"


class Spelling(NamedTuple):
    """One way in which a column's values may be written."""

    # None for any text of up to `length` characters.
    pattern: str | None
    length: int | None = None
    # The starts of its kinds of value that tell how a file writes dates or numbers. All of one kind tell the same.
    telling: tuple[str, ...] = ()
    # What it takes for granted: the order of a date's parts, with the character between them; the decimal mark.
    date_order: str | None = None
    separator: str = ""
    decimal: str | None = None
    has_thousands: bool = False

    def fits(self, value: str) -> bool:
        if self.pattern is None:
            return self.length is None or len(value) <= self.length
        return re.fullmatch(self.pattern, value, re.A) is not None

    def plain(self, value: str) -> str | None:
        """The SQL for a number that COPY cannot read as it is."""
        if not self.has_thousands:
            return None
        return f"replace(replace({value}, '.', ''), ',', '.')" if self.decimal == "," else f"replace({value}, ',', '')"

    def is_borne_out(self, source: str, conventions: Conventions) -> bool:
        """Once all values have been seen."""
        stated = conventions.stated
        order = stated.date_order or conventions.date_orders.get(source, {}).get(self.separator)
        decimal = stated.decimal or conventions.decimal_marks.get(source, ".")
        return self.date_order in (None, order) and self.decimal in (None, decimal)


def spellings(column: Column, library: Library, zone: str) -> Iterator[Spelling]:
    """The plainest first. `zone` is the session's."""
    base = library.base(column.type)
    if base in _PLAIN:
        yield Spelling(_PLAIN[base])
    elif sized := SIZED_TEXT.fullmatch(column.storage):
        yield Spelling(None, int(sized[2]))
    elif base in ("text", "varchar"):
        yield Spelling(None)
    elif base in MOMENTS:
        yield from _moments(base, zone)
    elif (digits := _whole_digits(base, column)) is not None:
        yield from (
            _numbers(digits, ".", has_thousands=False),
            *(_numbers(digits, m, has_thousands=True) for m in ".,"),
        )
    elif labels := [label for label in library.labels.get(base, ()) if re.fullmatch(r"\w[\w -]*", label)]:
        yield Spelling("|".join(map(re.escape, labels[:_MOST_LABELS])))


def _whole_digits(base: str, column: Column) -> int | None:
    if sized := SIZED_NUMBER.fullmatch(column.storage):
        precision, scale = int(sized[1]), int(sized[2] or 0)
        return min(precision - scale, _MOST_DIGITS) if 0 <= scale < precision else None
    return _MOST_DIGITS if base in ("numeric", "float4", "float8") else None


def _numbers(digits: int, decimal: str, *, has_thousands: bool) -> Spelling:
    """With all its digits a number starts below 9, so that rounding adds none."""
    mark, other = ("\\.", ",") if decimal == "." else (",", "\\.")
    whole = rf"\d{{1,{digits - 1}}}+|[0-8]\d{{{digits - 1}}}" if digits > 1 else "[0-8]"
    doubtful = rf"[1-9]\d?\d?{mark}\d\d\d(?!\d)"
    # 012.345 is neither plain nor in doubt.
    telling = [doubtful, rf"(?!{doubtful}|0\d\d?{mark}\d\d\d(?!\d))\d++{mark}\d", rf"0\d\d?{mark}\d\d\d(?!\d)"]
    if has_thousands and digits > 4:
        whole += rf"|(?!(?:\d{other}?){{{digits}}})[1-9]\d?\d?(?:{other}\d\d\d)++"
        grouped = rf"\d++{other}\d\d\d"
        telling += [rf"{grouped}(?![.,]\d)", rf"{grouped}(?:{other}\d\d\d)++(?!{mark}\d)"]
        telling.append(rf"{grouped}(?:{other}\d\d\d)*+{mark}\d")
    pattern = rf"-?(?:{whole})(?:{mark}\d{{1,{_MOST_DIGITS}}}+)?"
    return Spelling(
        pattern, None, tuple(f"-?{start}" for start in telling), decimal=decimal, has_thousands=has_thousands
    )


def _moments(base: str, zone: str) -> Iterator[Spelling]:
    def with_time(day: str, start: str) -> str:
        time = start + _AFTER_HOUR
        if base == "timestamptz":  # one without an offset may lie in the hour that the session's clocks skip
            return f"{day}(?:{time}{_OFFSET}?)?" if zone in ZONES_WITHOUT_GAPS else f"{day}{time}{_OFFSET}"
        return f"{day}(?:{time})?" if base == "timestamp" else day

    days = "|".join(f"(?:{months})-(?:{days})" for months, days in _CALENDAR).replace("0?", "0")
    yield Spelling(with_time(f"{_YEAR}-(?:{days})", r"[T ](?:[01]\d|2[0-3])"))
    for separator in "./-":
        mark = re.escape(separator)
        equal = "|".join(f"0?{n}{mark}0?{n}{mark}" for n in range(1, 13))
        low = "(?:0?[1-9]|1[0-2])"
        telling = (f"(?:{equal})", f"(?!{equal}){low}{mark}{low}{mark}", rf"(?=\d)(?!{low}{mark}{low}{mark})")
        for order in ("dmy", "mdy"):
            pairs = (pair if order == "mdy" else pair[::-1] for pair in _CALENDAR)
            days = "|".join(f"(?:{first}){mark}(?:{second})" for first, second in pairs)
            pattern = with_time(f"(?:{days}){mark}{_YEAR}", r" (?:[01]?\d|2[0-3])")
            yield Spelling(pattern, None, telling, order, separator)
