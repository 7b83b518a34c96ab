"""Reads numbers from text as the servers do. Each function gives NULL for what does not convert.

DuckDB's own casts would take 1.5, 1e3 and 0x10 for integers, and infinity for 1e400.
"""

from ruleroute.model.value_types import Digits
from ruleroute.sql.emulation.digits import decimal_name
from ruleroute.sql.emulation.spellings import NUMBER
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.sql.text import let, literal, matches

_BLANKS = literal(" \t\r\n\v\f")


def trimmed(text: str) -> str:
    return f"trim({text}, {_BLANKS})"


def integer(text: str, name: str) -> str:
    return only_if(matches(trimmed(text), "[-+]?[0-9]+"), f"TRY_CAST({trimmed(text)} AS {name})")


def decimal(text: str, digits: Digits, *, rounds: bool) -> str:
    def converted(plain: str) -> str:
        value = f"TRY_CAST({plain} AS {decimal_name(digits)})"
        return value if rounds else only_if(has_scale(plain, digits.scale), value)

    return let("plain", without_exponent(trimmed(text)), converted)


def has_scale(plain: str, scale: int) -> str:
    return f"length(rtrim(split_part({plain}, '.', 2), '0')) <= {scale}"


def without_exponent(text: str) -> str:
    """DuckDB drops the digits beyond the type's before it applies an exponent."""

    def moved(parts: str) -> str:
        digits = f"({parts}.whole || {parts}.fraction)"
        point = f"(length({parts}.whole) + CAST({parts}.exponent AS INTEGER))"
        filled = f"repeat('0', -{point}) || {digits} || repeat('0', {point} - length({digits}))"
        at = f"greatest({point}, 0)"
        return f"{parts}.sign || '0' || left({filled}, {at}) || '.' || substring({filled}, {at} + 1) || '0'"

    def plain(number: str) -> str:
        pattern = literal(r"([-+]?)([0-9]*)\.?([0-9]*)[eE](.*)")
        parts = f"regexp_extract({number}, {pattern}, ['sign', 'whole', 'fraction', 'exponent'])"
        written_out = f"CASE WHEN contains(lower({number}), 'e') THEN {let('parts', parts, moved)} ELSE {number} END"
        return only_if(matches(number, NUMBER), written_out)

    return let("number", text, plain)


def floating(text: str, name: str, *, has_infinity: bool) -> str:
    def converted(number: str) -> str:
        value = f"TRY_CAST({number} AS {name})"
        is_zero = matches(number, "[-+]?[0.]+([eE].*)?")
        cases = f"WHEN {matches(number, NUMBER)} AND isfinite({value}) AND ({value} <> 0 OR {is_zero}) THEN {value}"
        if has_infinity:
            cases += f" WHEN {matches(number, '(?i)[-+]?(inf|infinity|nan)')} THEN {value}"
        return f"CASE {cases} END"

    return let("number", trimmed(text), converted)


def rounded(value: str, given: Digits, wanted: Digits) -> str:
    """Of a decimal. A cast would let 99.995 become 100.00 in two digits before the point."""
    if given.scale > wanted.scale:
        value = f"round({value}, {wanted.scale})"
    return f"TRY_CAST({value} AS {decimal_name(wanted)})"
