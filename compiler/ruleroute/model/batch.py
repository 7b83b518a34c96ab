"""What a rule can demand of a batch as a whole."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from ruleroute.model.calendar import Calendar
from ruleroute.model.names import TableName

HOUR = 3600
DAY = 86400
_SECONDS = {"s": 1, "m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}
# Comments and constants come first, so that nothing inside one is taken for a placeholder.
PLACEHOLDER = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'|\{\{\s*([^\W\d]\w*)\s*}}", re.S)
# What {{source}} stands for in a query.
SOURCE = "ruleroute_source"
# What a volume rule counts.
COUNTED = {"input": "row", "new": "new row", "changed": "new or changed row"}


@dataclass(frozen=True, slots=True)
class RowCount:
    least: int | None
    most: int | None


@dataclass(frozen=True, slots=True)
class Freshness:
    """In seconds."""

    warn_after: int | None
    error_after: int | None
    calendar: Calendar = Calendar()  # noqa: RUF009 - frozen


@dataclass(frozen=True, slots=True)
class Volume:
    # Which earlier periods compare with this one; a number is the length in seconds of periods that all do.
    same: Literal["weekday", "monthday", "hour"] | int
    periods: int
    min_periods: int
    # A percentage of the median.
    band: Decimal
    # Whether that grows with the feed's own noise, as it does unless it is written.
    widens: bool
    # A percentage of the older median, by which the level may slowly fall. None where that is not watched.
    drift: Decimal | None
    # All rows; those that a load inserts; or those that it inserts or updates.
    count: Literal["input", "new", "changed"]
    calendar: Calendar


@dataclass(frozen=True, slots=True)
class NullRate:
    """Percentages."""

    least: Decimal | None
    most: Decimal | None


@dataclass(frozen=True, slots=True)
class Query:
    sql: str
    dialect: str
    # Besides the batch.
    tables: tuple[TableName, ...]
    reads_clock: bool
    timeout: int


BatchTest = RowCount | Freshness | Volume | NullRate | Query


def seconds_in(text: str) -> int | None:
    written = re.fullmatch(r"([1-9]\d{0,4}) ?([smhdw])", text)
    if not written:
        return None
    return int(written[1]) * _SECONDS[written[2]]


def spelled_out(seconds: float) -> str:
    """In its largest unit, and the next smaller one."""
    left = int(seconds)
    units = [(unit, size) for unit, size in (("d", DAY), ("h", HOUR), ("min", 60), ("s", 1)) if size <= left]
    parts = []
    for unit, size in units[:2]:
        count, left = divmod(left, size)
        if count:
            parts.append(f"{count:,} {unit}")
    return " ".join(parts) or "0 s"


def bounds(least: object, most: object, unit: str = "") -> str:
    if least is not None and most is not None:
        return f"{least}{unit}" if least == most else f"{least}{unit} to {most}{unit}"
    return f"at most {most}{unit}" if least is None else f"at least {least}{unit}"


def demand(test: BatchTest, column: str) -> str:
    """What is expected, as a finding's message."""
    match test:
        case RowCount(least, most):
            low, high = (None if n is None else f"{n:,}" for n in (least, most))
            noun = "row" if (most or least) == 1 else "rows"
            return f"expected {bounds(low, high)} {noun}"
        case Freshness(warn_after, error_after):
            return f"expected {column} within the last {spelled_out(warn_after or error_after or 0)}"
        case Volume():
            within = "" if test.widens else f", within {test.band:f}%"
            return f"expected the usual number of {COUNTED[test.count]}s{within}"
        case NullRate(least, most):
            return f"expected {column} to be NULL in {bounds(least, most, '%')} of the rows"
        case Query():
            return "the query returned this row"
