"""Tests on how a text writes a date or a number. T-SQL has no regular expressions, so they go by its shape."""

from collections.abc import Iterable

from ruleroute.model.conventions import Notation
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, TEXT

# TRY_CONVERT raises an error on text that is much longer than any number or date.
LONGEST_VALUE = 200

_BLANKS = "N' ' + NCHAR(9) + NCHAR(10) + NCHAR(13)"
_HAS_FULL_WIDTH_DIGIT = "LIKE N'%[' + NCHAR(65296) + N'-' + NCHAR(65305) + N']%'"
# In these, 9 is a digit.
_YEAR_FIRST = ("9999[-/]9[-/]9%", "9999[-/]99[-/]9%", "99999999", "99999999 %")
_YEAR_LAST = tuple(f"{first}[-./]{second}[-./]9999%" for first in ("9", "99") for second in ("9", "99"))
_MONTH_NAMED = ("[A-Za-z][a-z][a-z]% 9% 9999%", "9%[- ][A-Za-z][A-Za-z][A-Za-z]%[- ]9999%")
# What is left of an ISO time without its digits.
_ISO_ENDINGS = [f"{point}{zone}" for point in ("", ".") for zone in ("", "Z", "+:", "-:", " +:", " -:")]


def trimmed(text: str) -> str:
    """NULL if it is blank. All the tests here take such a text."""
    return f"NULLIF(TRIM({_BLANKS} FROM CAST({text} AS {TEXT})) {BY_CODE_POINT}, N'')"


def _number_shape(text: str) -> str:
    return f"TRANSLATE({text}, N'012345678-E', N'999999999+e')"


def _date_shape(text: str) -> str:
    return f"TRANSLATE({text}, N'012345678', N'999999999')"


def _like_any(text: str, patterns: Iterable[str]) -> str:
    return "(" + " OR ".join(f"{text} LIKE N'{pattern}'" for pattern in patterns) + ")"


def is_whole_number(text: str) -> str:
    """TRY_CONVERT alone makes 0 of '-'."""
    shape = _number_shape(text)
    return f"{shape} LIKE N'%9' AND {shape} NOT LIKE N'%[^9+]%'"


def is_number(text: str) -> str:
    shape = _number_shape(text)
    return f"{shape} LIKE N'%9%' AND {shape} NOT LIKE N'%[^9.e+]%'"


def has_exponent(text: str) -> str:
    return f"{text} LIKE N'%[eE]%'"


def starts_with_day(text: str, *, computed: bool, has_date_order: bool) -> str:
    """The server would fill in what is missing, and read the rest by the session's language.

    Only what a `from` has `computed` can still be in a local form, since all else has been respelled.
    """
    shape = _date_shape(text)
    if not computed:
        return _like_any(shape, ("9999-99-99%",))
    numeric = (*_YEAR_FIRST, *_YEAR_LAST) if has_date_order else _YEAR_FIRST
    named = f"@@LANGUAGE IN (N'us_english', N'British') AND {_like_any(shape, _MONTH_NAMED)}"
    return f"({_like_any(shape, numeric)} OR {named} AND {shape} NOT LIKE N'%:%9999 %')"


def is_time(text: str) -> str:
    return _like_any(_date_shape(text), ("9:99%", "99:99%"))


def has_offset(text: str) -> str:
    return _like_any(text, ("%:%[-+]%", "%[-+]__:__", "%[zZ]"))


def names_no_zone(text: str) -> str:
    """After the hour come no letters but those of AM, PM and Z."""
    return f"{text} NOT LIKE N'%:%[B-LNOQ-Yb-lnoq-y]%'"


def is_unusual(text: str, notation: Notation) -> str:
    """Whether the compiler has to see it. That goes for 1.234 too, since its point may part thousands."""
    if notation is Notation.DATE:
        shape = f"TRANSLATE({text}, N'012345678T', N'999999999 ')"
        endings = ", ".join(f"N'{ending}'" for ending in _ISO_ENDINGS)
        timed = (
            f"{shape} LIKE N'9999-99-99 99:99:99%' AND REPLACE(SUBSTRING({shape}, 20, 40), N'9', N'') IN ({endings})"
        )
        return f"NOT ({shape} = N'9999-99-99' OR {timed})"
    shape = _number_shape(text)
    if notation is Notation.INTEGER:
        return _like_any(shape, ("%[^9+]%", "_%+%"))
    return (
        f"({_like_any(shape, ('%[^9.+]%', '_%+%', '%.%.%'))} OR {shape} LIKE N'%.999' AND {shape} NOT LIKE N'%9999.%')"
    )


def may_part_thousands(text: str) -> str:
    return _like_any(_number_shape(text), ("9.999", "99.999", "999.999", "+9.999", "+99.999", "+999.999"))


def starts_locally(text: str) -> str:
    """Whether it is a date that does not start with its year, or a number with a comma."""
    days = (f"{day}[-./ ]{month}[-./ ]99%" for day in ("9", "99") for month in ("9", "99", "[A-Za-z][A-Za-z][A-Za-z]%"))
    number = _number_shape(text)
    return f"({_like_any(_date_shape(text), days)} OR {number} LIKE N'%9,%9' AND {number} NOT LIKE N'%[^9.,+]%')"


def is_unpadded(text: str) -> str:
    """Whether it has a month, a day or an hour of one digit, or AM or PM."""
    days = ("9999[-/]9[-/]%", "9999[-/]99[-/]9", "9999[-/]99[-/]9[ T]%")
    return _like_any(_date_shape(text), (*days, "9:9%", "9%[ T]9:9%", "9%:99%[APap][Mm]"))


def offset_of(text: str) -> str:
    return f"CASE WHEN {text} LIKE N'%:%Z' THEN N'Z' WHEN {text} LIKE N'%:%[-+]%' THEN {_last_offset(text)} END"


def _last_offset(text: str) -> str:
    return f"RIGHT({text}, PATINDEX(N'%[-+]%', REVERSE({text})))"


def in_any_date_order(text: str) -> str:
    """Without its dashes an ISO date is read alike under every DATEFORMAT, even as a datetime."""
    is_iso = _like_any(_date_shape(text), ("9999-99-99", "9999-99-99 %"))
    return f"CASE WHEN {is_iso} THEN STUFF(STUFF({text}, 8, 1, N''), 5, 1, N'') ELSE {text} END"


def is_local(text: str, notation: Notation) -> str:
    """Whether it looks like something that the compiler would respell. For a script, which has no compiler."""
    if notation is Notation.DATE:
        return f"{is_unusual(text, notation)} AND {text} LIKE N'%[0-9][0-9]%' OR {text} {_HAS_FULL_WIDTH_DIGIT}"
    shape = _number_shape(text)
    local = _like_any(shape, ("%[^9.e+]%", "%[^e]+%", "%.%.%"))
    if notation is Notation.INTEGER:
        local = f"({local} OR {has_exponent(text)} OR {text} LIKE N'%.0%' AND {text} NOT LIKE N'%.%[1-9]%')"
    is_number_like = f"{shape} LIKE N'%9%' AND REPLACE({shape}, N'9e', N'') NOT LIKE N'%[A-Za-z]%'"
    return f"{is_number_like} AND {local} OR {text} {_HAS_FULL_WIDTH_DIGIT}"
