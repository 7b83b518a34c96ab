"""PostgreSQL takes many values of which it drops or invents a part. These tests let through only what arrives whole."""

import re
from dataclasses import replace
from typing import NamedTuple

from ruleroute.model.schema import Column
from ruleroute_postgres.language.library import Library
from ruleroute_postgres.sql.text import literal

INTEGERS = ("int2", "int4", "int8")
MOMENTS = ("date", "timestamp", "timestamptz")
ZONES_WITHOUT_GAPS = ("UTC", "Etc/UTC", "GMT")

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# None of these depends on DateStyle.
_DAY = (
    r"[0-9]{4,7}[-/][0-9][0-9]?[-/][0-9][0-9]?|(19|2[0-9])[0-9][0-9][01][0-9][0-3][0-9]"
    rf"|([0-9][0-9]?[- ]{_MONTH}[- ]|{_MONTH} [0-9][0-9]?,? )[0-9]{{4}}"
)
_LOCAL_DAY = r"[0-9][0-9]?[-./][0-9][0-9]?[-./]"
_TIME = r"([01]?[0-9]|2[0-4]):[0-9][0-9](:[0-9][0-9](\.[0-9]+)?)?( ?[ap]m)?"
_MIDNIGHT = r"0?0:00(:00(\.0+)?)?"
_OFFSET = r" ?(z|utc|gmt|[-+][0-9][0-9]?(:?[0-9][0-9]){0,2})"
_ZONE = rf"({_OFFSET}| [a-z_]+(/[a-z_-]+)+)"
_ISO = r"^[0-9]{4}-[0-9][0-9]-[0-9][0-9][T ][0-2][0-9]:[0-9][0-9]:[0-9][0-9](\.[0-9]+)?"
# These are tried first, since the pattern of all spellings takes three times as long.
_USUAL = {"timestamp": f"{_ISO}$", "timestamptz": f"{_ISO}(Z|[-+][0-9][0-9](:[0-9][0-9])?)?$"}
_FRACTION = r"\.[0-9]*[1-9][0-9]*(?![0-9e])|e-"
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?"
_NULL_WORD = r"^(null|none|#?n/?a|\\n)$"
_AMOUNT = r"^\s*-?\$?([0-9]+|[0-9]{1,3}(,[0-9]{3})+)(\.[0-9]+)?\s*$"
# IntervalStyle decides whether a leading minus covers the later fields too.
# .NET writes a day before the time as 1.02:03:04, which would be read as 1.02 days.
_UNCLEAR_SPAN = r"^(?!.*\s[-+])\s*-.*\s[0-9]|[0-9]\.[0-9]+:"


def element_of(library: Library, name: str) -> str:
    """What an array or a range holds; for any other type, itself."""
    base = library.base(name)
    found = library.type(base)
    return element_of(library, found.inner) if found and found.inner else base


def exactness(value: str, column: Column, library: Library, *, has_date_order: bool) -> str | None:
    """TRUE or NULL if the value, which is known to convert, arrives whole. None if any value does.

    With `has_date_order`, DateStyle is what the user has stated.
    """
    base = library.base(column.type)
    element = element_of(library, column.type)
    text = f'{value}::text COLLATE "C"'
    if base.endswith("[]") and not library.is_composite(element):
        return _of_array(text, column, library, has_date_order=has_date_order)
    if shape := _shape(element, has_date_order=has_date_order):
        if element != base:  # a range
            return _matches(text, rf'^([][{{}}(),"\\\s]|empty|{shape})*$')
        return _of_time(text, base, shape)
    if library.is_composite(element) and not has_date_order:
        return _lacks(text, f'[(,"]{_LOCAL_DAY}[0-9][0-9]')
    if element in INTEGERS:
        return _lacks(text, _FRACTION)
    return _of_scalar(text, base, column)


def _of_array(text: str, column: Column, library: Library, *, has_date_order: bool) -> str | None:
    test: str | None
    if element_of(library, column.type) == "money":  # these are not respelled, and the engine would skip any comma
        test = _matches("ruleroute_element", _AMOUNT)
    else:
        inner_type = library.base(column.type).removesuffix("[]")
        inner = replace(column, type=inner_type, storage=column.storage.removesuffix("[]"))
        test = exactness("ruleroute_element", inner, library, has_date_order=has_date_order)
    if test is None:
        return None
    elements = f"unnest(({text})::text[]) AS ruleroute_element"
    return f"NOT EXISTS (SELECT FROM {elements} WHERE NOT ({test}))"


def _of_time(text: str, base: str, shape: str) -> str:
    test = _matches(text, rf"^\s*({shape})\s*$")
    if base in _USUAL:
        test = f"{text} ~ {literal(_USUAL[base])} OR {test}"
    if base in MOMENTS:
        test = f"{text} LIKE '____-__-__' OR {test}"
    if base == "timestamptz":
        return f"({test}) AND ({_is_on_the_clock(text)})"
    return test


def _shape(element: str, *, has_date_order: bool) -> str | None:
    day = f"({_DAY}|{_LOCAL_DAY}[0-9]{{4}})" if has_date_order else f"({_DAY})"
    times = {"date": f"{_MIDNIGHT}({_OFFSET})?", "timestamp": _TIME, "timestamptz": f"{_TIME}{_ZONE}?"}
    if element in times:
        return f"{day}((t| +){times[element]})?( bc)?|[-+]?infinity"
    return {"time": f"{_TIME}|[0-9]{{4}}|[0-9]{{6}}", "timetz": f"{_TIME}{_OFFSET}"}.get(element)


def _of_scalar(text: str, base: str, column: Column) -> str | None:
    match base:
        case "money":
            return _matches(text, rf"^\s*{_NUMBER}\s*$")
        case "interval" if re.fullmatch(r"interval(\(\d\))?", column.storage):  # a bare number has no unit
            return _lacks(text, rf"{_UNCLEAR_SPAN}|(^|[a-z]\s)\s*[-+]?[0.]*[1-9][0-9.]*\s*$")
        case "interval" if "minute to second" in column.storage:  # COPY takes 1:30 for minutes, and a cast for hours
            return _lacks(text, rf"{_UNCLEAR_SPAN}|^[^:]*:[0-9]+\s*$")
        case "interval":
            return _lacks(text, _UNCLEAR_SPAN)
        case "jsonb":  # a key that occurs twice takes a colon with it
            return f"{_colons(text)} <= {_colons(f'({text})::jsonb::text')}"
        case "name":
            return f"octet_length({text}) <= 63"
        case "char":
            return f"octet_length({text}) <= 1 OR " + _matches(text, r"^\\[0-3][0-7][0-7]$")
        case "oid":
            return f"strpos({text}, '-') = 0"
        case "cidr":  # a short address gets its mask from the classes of 1981
            return _matches(text, r"[:/]|(\..*){3}")
    return None


def _is_on_the_clock(text: str) -> str:
    """A time without a zone, in the hour that the session's clocks skip, would be moved."""
    return (
        f"current_setting('TimeZone') IN ({', '.join(map(literal, ZONES_WITHOUT_GAPS))})"
        f" OR {_lacks(text, f'[t ]{_TIME}$')}"
        f" OR ({text})::timestamptz::timestamp = ({text})::timestamp"
    )


def _colons(text: str) -> str:
    return f"octet_length({text}) - octet_length(replace({text}, ':', ''))"


def _matches(text: str, pattern: str) -> str:
    return f"{text} ~* {literal(pattern)}"


def _lacks(text: str, pattern: str) -> str:
    return f"{text} !~* {literal(pattern)}"


class _Loss(NamedTuple):
    pattern: str
    part: str
    remedy: str


def _loss(base: str, name: str) -> _Loss | None:
    zoned = rf"{_TIME}{_ZONE}\s*$"
    if base == "timestamp":
        return _Loss(zoned, "offset", f"convert it to one zone with `from: {name}::timestamptz AT TIME ZONE 'UTC'`")
    if base == "time":
        return _Loss(zoned, "offset", f"convert it to one zone with `from: ({name}::timetz AT TIME ZONE 'UTC')::time`")
    if base == "date":
        timed = f"[t ](?!{_MIDNIGHT}(?![0-9:.])){_TIME}"
        return _Loss(timed, "time of day", f"to drop it, write `from: {name}::date`")
    if base in INTEGERS:
        return _Loss(r"^-?[0-9]*\.[0-9]*[1-9][0-9]*$", "fraction", f"to drop it, write `from: round({name}::numeric)`")
    return None


def loss_of(text: str, column: Column, name: str, library: Library, *, from_file: bool) -> str | None:
    """For a value that is a finding: what would be lost, and how to ask for that. `name` is its SQL on the source."""
    causes = {}
    if from_file:
        causes[_NULL_WORD] = "if it stands for NULL, add --null with it"
    if loss := _loss(library.base(column.type), name):
        causes[loss.pattern] = f"its {loss.part} would be lost; {loss.remedy}"
    cases = " ".join(f"WHEN {_matches(text, pattern)} THEN {literal(cause)}" for pattern, cause in causes.items())
    return f"CASE {cases} END" if cases else None
