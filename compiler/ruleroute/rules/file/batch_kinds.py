"""Reads the rules that judge a batch as a whole."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Literal

from ruleroute.diagnostics import InputError, refusal
from ruleroute.model.batch import DAY, HOUR, SOURCE, BatchTest, Freshness, NullRate, Query, RowCount, Volume
from ruleroute.model.calendar import Calendar
from ruleroute.model.conditions import Condition, NotNull, Predicate
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.calendars import day_to_skip
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.fields import Fields, Sql
from ruleroute.rules.file.kinds import read_columns

_CYCLES: dict[str, Literal["weekday", "monthday", "hour"] | int] = {
    "weekday": "weekday",
    "monthday": "monthday",
    "hour": "hour",
    "day": DAY,
}
_QUERY_TIMEOUT = 60
_MOST_PERIODS = 400
_BAND = Decimal(30)
_DRIFT = Decimal(25)
_COUNTS: dict[str, Literal["input", "new", "changed"]] = {"input": "input", "new": "new", "changed": "changed"}

# The condition only names the column that is measured, so that it is looked up and translated like any other.
Reading = list[tuple[Condition, BatchTest]]


@dataclass(frozen=True)
class BatchKind:
    read: Callable[[Fields, Sql], Reading]
    keys: tuple[str, ...] = ()


def _of_no_column(test: BatchTest | None, fields: Fields, sql: Sql) -> Reading:
    if test is None:
        return []
    return [(Predicate(sql.parse("1 = 0", fields.mapping.place), fails_on=True), test)]


def _count(value: Value) -> int:
    if not re.fullmatch(r"\d{1,18}", written := read.text(value).replace("_", "")):
        raise refusal(f"{read.text(value)!r} is not a number of rows", value.place, "For example: 1000")
    return int(written)


def _percentage(value: Value) -> Decimal:
    if not (written := re.fullmatch(r"(\d{0,4}\.?\d{1,9}) ?%", read.text(value))):
        raise refusal(f"{read.text(value)!r} is not a percentage", value.place, "For example: 30%")
    return Decimal(written[1])


def _require_bounds(fields: Fields, least: Decimal | int | None, most: Decimal | int | None, example: str) -> None:
    if fields.failed:
        raise InputError
    if least is None and most is None:
        raise refusal("the rule needs `min` or `max`", fields.mapping.place, f"For example: {example}")
    if least is not None and most is not None and least > most:
        raise refusal("`min` is above `max`", fields.places["min"], "Swap them.")


def _row_count(fields: Fields, sql: Sql) -> Reading:
    def limits(value: Value) -> RowCount:
        example = "row_count: {min: 1, max: 5000000}"
        inner = Fields(read.mapping(value, example), fields.found)
        inner.allow(("min", "max"))
        least, most = (inner.get(key, _count) for key in ("min", "max"))
        _require_bounds(inner, least, most, example)
        return RowCount(least, most)

    return _of_no_column(fields.get("row_count", limits), fields, sql)


def _freshness(fields: Fields, sql: Sql) -> Reading:
    column = fields.get("freshness", sql.column)
    warn, error = (fields.get(key, read.duration) for key in ("warn_after", "error_after"))
    if not (warn or error or fields.failed):
        fields.error("freshness needs `warn_after` or `error_after`", fields.mapping.place, "Add `error_after: 2d`.")
    elif warn and error and warn >= error:
        fields.error("the warning would never come before the error", fields.places["warn_after"], "Make it shorter.")
    if column is None:
        return []
    fields.places[f"column {column.name}"] = column.place
    return [(NotNull(column.name), Freshness(warn, error))]


def _null_rate(fields: Fields, sql: Sql) -> Reading:
    columns = read_columns(fields, sql, "null_rate")
    least, most = (fields.get(key, _percentage) for key in ("min", "max"))
    _require_bounds(fields, least, most, "max: 40%")
    for key, share in (("min", least), ("max", most)):
        if share and share > 100:
            fields.error("no more than all rows can be NULL", fields.places[key], "Write 100% or less.")
    return [(NotNull(column), NullRate(least, most)) for column in columns]


def _cycle(value: Value) -> Literal["weekday", "monthday", "hour"] | int:
    if not read.text(value)[0].isdigit():
        return read.choice("period", _CYCLES)(value)
    if (seconds := read.duration(value)) < HOUR / 60 or seconds > 366 * DAY:
        raise refusal("a period lasts from a minute to a year", value.place, "For example: 6h")
    return seconds


def _drift(value: Value) -> Decimal | None:
    if read.text(value).lower() in ("off", "none"):
        return None
    if not 0 < (share := _percentage(value)) < 100:
        raise refusal("`drift` lies between 0% and 100%", value.place, "For example: 25%. To watch none, write `off`.")
    return share


def _volume(fields: Fields, sql: Sql) -> Reading:
    def settings(value: Value) -> Volume:
        inner = Fields(read.mapping(value, "volume: {same: weekday, periods: 8, band: 30%}"), fields.found)
        inner.allow(("same", "periods", "min_periods", "band", "drift", "count", "skip"))
        same = inner.get("same", _cycle) or "weekday"
        band = inner.get("band", _percentage)
        periods = inner.get("periods", read.positive_integer) or 8
        least = inner.get("min_periods", read.positive_integer) or min(periods, 3)
        drift = inner.get("drift", _drift) if "drift" in inner else max(band or _DRIFT, _DRIFT)
        count = inner.get("count", read.choice("count", _COUNTS)) or "input"
        skip = inner.each("skip", day_to_skip)
        if count != "input" and "where" in fields:
            said = f"`count: {count}` is of all that a load writes, and takes no `where`"
            inner.error(said, fields.key_place("where"), "Leave out one.")
        if periods > _MOST_PERIODS:
            inner.error(f"at most {_MOST_PERIODS} periods are compared", inner.places["periods"], "Write fewer.")
        if least > periods:
            inner.error("`min_periods` is above `periods`", inner.places["min_periods"], "Lower it.")
        if inner.failed:
            raise InputError
        dates = frozenset(day for day in skip if isinstance(day, date))
        calendar = Calendar(frozenset(day for day in range(7) if day not in skip), dates)
        return Volume(same, periods, least, _BAND if band is None else band, band is None, drift, count, calendar)

    return _of_no_column(fields.get("volume", settings), fields, sql)


def _query(fields: Fields, sql: Sql) -> Reading:
    timeout = fields.get("timeout", read.duration) or _QUERY_TIMEOUT

    def one(value: Value, own: Sql) -> Query:
        written = read.filled(value, {"source": SOURCE})
        try:
            query, names = own.language.read_query(written)
            reads_clock = own.language.pin_clock(query, datetime.now(UTC)) != query
        except SqlError as error:
            raise refusal(error.message, value.place, error.remedy) from None
        tables = (TableName(*(sql.default_schema, *name)[-2:]) for name in names if name != (SOURCE,))
        return Query(query, own.dialect, tuple(dict.fromkeys(tables)), reads_clock, timeout)

    if "where" in fields:
        fields.error("`where` does not apply to `query`", fields.key_place("where"), "Write it into the query.")
    return _of_no_column(fields.get("query", lambda value: sql.for_engine(value, one)), fields, sql)


BATCH_KINDS = {
    "row_count": BatchKind(_row_count),
    "freshness": BatchKind(_freshness, ("warn_after", "error_after")),
    "volume": BatchKind(_volume),
    "null_rate": BatchKind(_null_rate, ("min", "max")),
    "query": BatchKind(_query, ("timeout",)),
}


def meaning_of(test: BatchTest) -> str:
    """It is hashed and stored: never change it. Tuning a volume rule leaves it the history that it compares with."""
    match test:
        case RowCount(least, most):
            return f"row_count {least} {most}"
        case Freshness(warn_after, error_after):
            return f"freshness {sorted(limit for limit in (warn_after, error_after) if limit)}"
        case Volume(same):
            return f"volume {same}" if test.count == "input" else f"volume {same} {test.count}"
        case NullRate(least, most):
            # A zero keeps the digits that it was written with.
            low, high = (share.normalize() if share else share for share in (least, most))
            return f"null_rate {low} {high}"
        case Query(sql):
            return f"query {' '.join(sql.split())}"
