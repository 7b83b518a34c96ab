"""Writes a date or a number in the one way that every engine reads alike."""

from ruleroute.model.conventions import Conventions, Notation, TextColumn
from ruleroute.sources.values.dates import USUAL_FIRST_YEAR, Day, Written, in_iso, take_apart, with_dates_inside
from ruleroute.sources.values.numbers import plain_integer, plain_number, without_currency
from ruleroute.sources.values.width import narrowed


def respelled(value: str, column: TextColumn, conventions: Conventions, currency: str = "") -> str:
    """What does not follow the conventions stays as it is, and the engine must then not guess at it."""
    value = narrowed(value)
    if column.notation is Notation.DATE:
        return _iso_date(value, column, conventions)
    if column.notation is Notation.DATES:
        return with_dates_inside(value, lambda inner: _iso_date(inner, column, conventions))
    mark = conventions.stated.decimal or conventions.decimal_marks.get(column.source, ".")
    if column.notation is Notation.INTEGER:
        return plain_integer(value, mark)
    if column.notation is Notation.MONEY:
        return plain_number(without_currency(value, currency), mark)
    return plain_number(value, mark)


def chosen_day(written: Written, column: TextColumn, conventions: Conventions) -> Day | None:
    order = conventions.stated.date_order
    if written.separator is None:
        return written.days.get(order or "", written.days[""])
    order = order or conventions.date_orders.get(column.source, {}).get(written.separator)
    return written.days.get(order or "")


def _iso_date(value: str, column: TextColumn, conventions: Conventions) -> str:
    written = take_apart(value)
    if written is None:
        return value
    day = chosen_day(written, column, conventions)
    if day is None:
        return value
    return in_iso(written, day, conventions.stated.first_year or USUAL_FIRST_YEAR) or value
