"""Reads dates and times from respelled text as the servers do. Each function gives NULL for what does not convert."""

from ruleroute.model.value_types import Family
from ruleroute.sql.emulation.spellings import CLOCK, MOMENT
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.sql.numbers import trimmed
from ruleroute_duckdb.sql.text import let, literal, matches

_FIELDS = "'hour', 'minute', 'second', 'fraction'"
_NAMES = {Family.DATE: "DATE", Family.TIMESTAMP: "TIMESTAMP", Family.ZONED: "TIMESTAMPTZ"}
_WHOLE_DAY = 86_400_000_000
# PostgreSQL rounds away from the start of this century.
_CENTURY = 946_684_800_000_000


def _microseconds(parts: str, hour: str) -> str:
    """Since midnight. 24:00:00 and a leap second run over into what follows."""
    seconds = f"({hour} * 3600 + CAST('0' || {parts}.minute AS BIGINT) * 60 + CAST('0' || {parts}.second AS BIGINT))"
    total = f"({seconds} * 1000000 + CAST(CAST('0' || {parts}.fraction AS DOUBLE) * 1000000 AS BIGINT))"
    return only_if(f"{total} <= {_WHOLE_DAY}", total)


def moment(text: str, family: Family, *, has_infinity: bool, drops: bool = False) -> str:
    """With `drops`, a time of day or an offset that the type has no place for is left out, as by a cast."""

    def of_parts(parts: str) -> str:
        day = f"TRY_CAST({parts}.day AS DATE)"
        since = _microseconds(parts, f"CAST('0' || {parts}.hour AS BIGINT)")
        local = f"({day} + to_microseconds({since}))"
        if family is Family.DATE:
            is_whole = f"{since} = 0 AND NOT contains({parts}.zone, '/')"
            return only_if(f"{since} IS NOT NULL" if drops else is_whole, day)
        if family is Family.TIMESTAMP:
            return local if drops else only_if(f"{parts}.zone = ''", local)
        return let("local", local, lambda value: _zoned(value, f"{parts}.zone", drops=drops))

    def converted(written: str) -> str:
        parts = f"regexp_extract({written}, {literal(MOMENT)}, ['day', {_FIELDS}, 'zone'])"
        value = let("parts", parts, of_parts)
        if not has_infinity:
            return value
        infinite = f"CAST(lower({written}) AS {_NAMES[family]})"
        return f"CASE WHEN lower({written}) IN ('infinity', '-infinity') THEN {infinite} ELSE {value} END"

    return let("moment", trimmed(text), converted)


def _zoned(local: str, zone: str, *, drops: bool) -> str:
    minutes = f"CAST('0' || substring({zone}, 2, 2) AS INTEGER) * 60 + CAST('0' || substring({zone}, 5) AS INTEGER)"
    offset = f"to_minutes(CASE WHEN starts_with({zone}, '-') THEN -1 ELSE 1 END * ({minutes}))"
    own = f"CAST({local} AS TIMESTAMPTZ)" if drops else in_session_zone(local)
    named = f"TRY_CAST(CAST({local} AS VARCHAR) || {zone} AS TIMESTAMPTZ)"  # TRY cannot catch an unknown name
    return (
        f"CASE WHEN {zone} = '' THEN {own} WHEN contains({zone}, '/') THEN {named} "
        f"ELSE timezone('UTC', {local} - {offset}) END"
    )


def in_session_zone(local: str) -> str:
    """A time that the clocks skip would be moved."""
    zoned = f"CAST({local} AS TIMESTAMPTZ)"
    return only_if(f"CAST({zoned} AS TIMESTAMP) = {local}", zoned)


def time_of_day(text: str) -> str:
    def of_parts(parts: str) -> str:
        hour = f"TRY_CAST({parts}.hour AS BIGINT)"
        by_half = f"{hour} % 12 + CASE WHEN lower({parts}.half) = 'p' THEN 12 ELSE 0 END"
        return _as_time(
            _microseconds(parts, f"CASE WHEN {parts}.half = '' THEN {hour} WHEN {hour} <= 12 THEN {by_half} END")
        )

    def converted(written: str) -> str:
        colons = f"rtrim(regexp_replace({written}, '(..)', '\\1:', 'g'), ':')"
        parted = f"CASE WHEN {matches(written, '([0-9]{2}){2,3}')} THEN {colons} ELSE {written} END"
        parts = f"regexp_extract({parted}, {literal(f'(?i)^{CLOCK}(?: ?([ap])m)?$')}, [{_FIELDS}, 'half'])"
        return let("parts", parts, of_parts)

    return let("time", trimmed(text), converted)


def _as_time(microseconds: str) -> str:
    def converted(since: str) -> str:
        return f"CASE WHEN {since} = {_WHOLE_DAY} THEN TIME '24:00' ELSE TIME '00:00' + to_microseconds({since}) END"

    return let("since", microseconds, converted)


def rounded(value: str, family: Family, fraction: int) -> str:
    """To so many digits of a second."""
    step = 10 ** (6 - fraction)

    def nearest(since: str) -> str:
        return f"sign({since}) * ((abs({since}) + {step // 2}) // {step} * {step})"

    def of_moment(given: str) -> str:
        local = f"make_timestamp({nearest(f'(epoch_us({given}) - {_CENTURY})')} + {_CENTURY})"
        near = f"timezone('UTC', {local})" if family is Family.ZONED else local
        return f"CASE WHEN isfinite({given}) THEN {near} ELSE {given} END"

    if family is Family.TIME:
        return let("given", value, lambda given: _as_time(nearest(f"epoch_us({given})")))
    return let("given", value, of_moment)
