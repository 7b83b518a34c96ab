"""Dates and times as the servers read and count them. A reader gives NULL for what does not convert."""

from ruleroute.model.value_types import Family
from ruleroute.sql.emulation.spellings import MOMENT
from ruleroute.sql.syntax import only_if
from ruleroute_spark.sql.text import let, literal

HOUR = 3_600_000_000
DAY = 24 * HOUR
_EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
# PostgreSQL rounds away from the start of this century.
_CENTURY = 946_684_800_000_000


def microseconds(value: str, family: Family) -> str:
    """Since 1970."""
    if family is Family.ZONED:
        return f"unix_micros({value})"
    return f"timestampdiff(MICROSECOND, {_EPOCH}, TRY_CAST({value} AS TIMESTAMP_NTZ))"


def of_microseconds(count: str, family: Family) -> str:
    if family is Family.ZONED:
        return f"timestamp_micros({count})"
    return f"({_EPOCH} + ({count}) * INTERVAL '0.000001' SECOND)"


def zoned(local: str) -> str:
    """Of an hour that the session's zone has twice, PostgreSQL takes the second, and Spark the first."""
    first = f"TRY_CAST({local} AS TIMESTAMP_LTZ)"
    second = f"timestamp_micros(try_add(unix_micros({first}), {HOUR}))"
    return f"IF(TRY_CAST({second} AS TIMESTAMP_NTZ) = {local}, {second}, {first})"


def in_session_zone(local: str) -> str:
    """A time that the clocks skip would be moved."""
    return only_if(f"CAST(CAST({local} AS TIMESTAMP_LTZ) AS TIMESTAMP_NTZ) = {local}", zoned(local))


def moment(text: str, family: Family, *, drops: bool = False) -> str:
    """Of respelled text. With `drops`, a time or an offset that the type has no place for is left out, as by a cast."""

    def part(number: int) -> str:
        return f"regexp_extract({text}, {literal(MOMENT)}, {number})"

    hour, minute, second = (f"TRY_CAST('0' || {part(number)} AS BIGINT)" for number in (2, 3, 4))
    fraction = f"TRY_CAST(rint(TRY_CAST('0' || {part(5)} AS DOUBLE) * 1000000) AS BIGINT)"
    since = f"({hour} * 3600 + {minute} * 60 + {second}) * 1000000 + {fraction}"

    def converted(parts: str) -> str:
        day, time, zone = f"{parts}.day", f"{parts}.time", f"{parts}.zone"
        local = of_microseconds(f"unix_date({day}) * {DAY} + {time}", Family.TIMESTAMP)
        if family is Family.DATE:
            value = day if drops else only_if(f"{time} = 0 AND NOT contains({zone}, '/')", day)
        elif family is Family.TIMESTAMP:
            value = local if drops else only_if(f"{zone} = ''", local)
        else:
            named = f"TRY_CAST(CAST({local} AS STRING) || {zone} AS TIMESTAMP_LTZ)"
            value = f"IF({zone} = '', {zoned(local) if drops else in_session_zone(local)}, {named})"
        return only_if(f"{time} <= {DAY}", value)  # 24:00 and a leap second run over into what follows

    return let(
        "parts", f"named_struct('day', TRY_CAST({part(1)} AS DATE), 'time', {since}, 'zone', {part(6)})", converted
    )


def rounded(value: str, family: Family, fraction: int) -> str:
    """To so many digits of a second."""
    step = 10 ** (6 - fraction)

    def nearest(since: str) -> str:
        return f"IF({since} < 0, -1, 1) * ((abs({since}) + {step // 2}) div {step} * {step}) + {_CENTURY}"

    return of_microseconds(let("since", f"{microseconds(value, family)} - {_CENTURY}", nearest), family)
