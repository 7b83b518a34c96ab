"""String constants that are read once, by the session that adds the constraint, and then frozen."""

import re

from ruleroute_postgres.language.library import Library

_CLOCK = re.compile(r"\b(now|today|tomorrow|yesterday)\b", re.I)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A four-digit year in front, or a month in letters, leaves DateStyle nothing to decide.
_DATE = rf"(?:\d{{4,}}[-/.]\d\d?[-/.]\d\d?|\d{{8}}|(?:\d\d?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ]\d{{4}})"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
# Abbreviations such as EST depend on timezone_abbreviations, so they are not among these.
_OFFSET = r"(?:[+-]\d\d?(?::?\d\d){0,2}|z|utc|gmt)"
_SPECIAL = r"[+-]?infinity|epoch"
_LOOKS_LIKE_DATE = re.compile(rf"{_DATE}|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?[-/]\d\d?[-/]\d\d|(?:\d\d\.){{2}}\d\d", re.I)

_ANY_DATE = rf"{_SPECIAL}|{_DATE}(?:[ t].*|{_OFFSET})?"
_FIXED = {
    "date": (_ANY_DATE, "DateStyle; write it as YYYY-MM-DD"),
    "timestamp": (_ANY_DATE, "DateStyle; write it as YYYY-MM-DD"),
    "timestamptz": (
        rf"{_SPECIAL}|{_DATE}(?:[ t]+{_TIME} *| +|(?=[+z]))(?:{_OFFSET}|\w+/[\w/+-]+)(?: bc)?",
        "time zone; write it with an offset, as in '2020-01-01 00:00+00'",
    ),
    "timetz": (rf"{_TIME} *{_OFFSET}", "time zone; write it with an offset"),
    "money": (r"-?\d+", "lc_monetary"),
    # Under sql_standard a leading minus applies to every field.
    "interval": (r"[^-].*|-\s*[\d:.]+\s*[a-z]*|(?:[+-][\d:.-]+\s*[a-z]*\s*)+", "IntervalStyle; sign every field"),
}
_DATE_LIKE = rf"(?:[a-z]+,? )?(?:{_LOOKS_LIKE_DATE.pattern})(?:[ t+z].*)?|{_CLOCK.pattern}[\d: ]*|{_SPECIAL}"
_PLAUSIBLE = {
    **dict.fromkeys(("date", "timestamp", "timestamptz"), _DATE_LIKE),
    **dict.fromkeys(("time", "interval"), r"[-+@P]?\s*\d.*"),
}
_READ_THE_CLOCK = frozenset({"date", "time", "timetz", "timestamp", "timestamptz"})


def number_type(text: str) -> str:
    """The type of a number that is written without quotes."""
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        return "numeric"
    return next((name for name, bits in (("int4", 31), ("int8", 63)) if -(2**bits) <= int(text) < 2**bits), "numeric")


def _scalar(library: Library, name: str) -> str:
    """The type of the values inside an array or range."""
    while (found := library.type(name)) and found.inner:
        name = found.inner
    return name


def reads_clock(library: Library, text: str, type_name: str) -> bool:
    return _scalar(library, type_name) in _READ_THE_CLOCK and bool(_CLOCK.search(text))


def _values(library: Library, text: str, type_name: str) -> list[str]:
    """The constant's text, or the values in it if it is an array or a range."""
    is_scalar = _scalar(library, type_name) == library.base(type_name)
    pieces = [text] if is_scalar else re.split(r'[][(){},"\\]', text)
    return [piece.strip() for piece in pieces if piece.strip().lower() not in ("", "null", "empty")]


def could_be(library: Library, text: str, type_name: str) -> bool:
    """False where the text rules out a type that was only a guess."""
    pattern = _PLAUSIBLE.get(_scalar(library, type_name))
    return not pattern or all(re.fullmatch(pattern, value, re.I) for value in _values(library, text, type_name))


def session_setting(library: Library, text: str, type_name: str) -> str | None:
    """The setting on which the constant's value depends, if any."""
    scalar = _scalar(library, type_name)
    found = library.type(scalar)
    if scalar.startswith("reg") and scalar != "regconfig":  # the usual configurations are in pg_catalog
        return "search_path"
    if found and found.kind == "c" and (_LOOKS_LIKE_DATE.search(text) or _CLOCK.search(text)):
        return "DateStyle or time zone"
    if scalar not in _FIXED:
        return None
    pattern, setting = _FIXED[scalar]
    values = _values(library, text, type_name)
    return None if all(re.fullmatch(pattern, value, re.I | re.S) for value in values) else setting
