"""What PostgreSQL's dates, times and intervals mean, as a typed tree."""

import re
from collections.abc import Sequence

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import Constant, Interval, Operation, Origin, Typed, Unit
from ruleroute.model.value_types import BOOLEAN, FLOAT, INTEGER, MOMENTS, Family, Type
from ruleroute.sql.expressions import literals
from ruleroute.sql.expressions.nodes import by_unit, common_type, constant, converted, made, refused, written_cast
from ruleroute.sql.expressions.typer import Typer

_DATE = Type(Family.DATE)
_TIMESTAMP = Type(Family.TIMESTAMP)
_INTERVAL = Type(Family.INTERVAL)
_INTERVAL_UNITS = {
    "year": Interval(months=12),
    "month": Interval(months=1),
    "mon": Interval(months=1),
    "week": Interval(days=7),
    "day": Interval(days=1),
    "hour": Interval(seconds=3600),
    "minute": Interval(seconds=60),
    "min": Interval(seconds=60),
    "second": Interval(seconds=1),
    "sec": Interval(seconds=1),
}
_INTERVAL_TERM = rf"\s*([-+]?\d{{1,9}})\s*({'|'.join(_INTERVAL_UNITS)})s?\b"
_CALENDAR_UNITS = {unit.value: unit for unit in (Unit.YEAR, Unit.QUARTER, Unit.MONTH, Unit.DAY, Unit.HOUR, Unit.MINUTE)}
_TRUNCATED = _CALENDAR_UNITS | {"second": Unit.SECOND}
_EXTRACTED = _CALENDAR_UNITS | {
    "week": Unit.WEEK,
    "doy": Unit.DAY_OF_YEAR,
    "dow": Unit.WEEKDAY,
    "isodow": Unit.ISO_WEEKDAY,
}


def moment(node: Node, family: Family, *, in_any_zone: bool) -> Typed:
    """With `in_any_zone`, a time without a zone is in the session's."""
    found = literals.moment(node.text)
    if not found:
        raise refused(node, remedy="Write a date as 2024-01-31, and a time as 2024-01-31 08:00:00.")
    if family is Family.ZONED and found.family is not Family.ZONED:
        if in_any_zone:
            return converted(constant(node, _TIMESTAMP, found.value), Type(family))
        raise refused(node, "a time without a zone, where one is needed,", "Add the zone: 2024-01-31 08:00+00.")
    return constant(node, Type(family), found.as_a(family))


def require_same_zone(nodes: Sequence[Node], values: Sequence[Typed]) -> None:
    """date_trunc() of a date has the session's zone, which its typed tree leaves out."""
    for node in nodes:
        found = literals.moment(node.text) if node.op is Op.STRING else None
        if found and found.family is Family.ZONED:
            starts = (part for value in values for part in value.walk() if part.operation is Operation.START_OF)
            if any(start.args[0].family is Family.DATE for start in starts):
                raise refused(node, "a time that has a zone, beside date_trunc() of a date,")


def is_clock(node: Node) -> bool:
    return node.op is Op.CLOCK or (node.op is Op.CALL and node.name == ("now",))


def clock(node: Node, like: Family) -> Typed:
    """Unless it meets a time that has a zone, the present counts as the session's clocks show it."""
    if node.args or node.text not in ("current_date", "current_timestamp", "localtimestamp", "now"):
        raise refused(node)
    if node.text == "current_date":
        return made(node, Operation.TODAY, _DATE)
    if like is Family.ZONED and node.text != "localtimestamp":
        return made(node, Operation.NOW, Type(Family.ZONED))
    return made(node, Operation.LOCAL_NOW, _TIMESTAMP)


def _read_interval(text: str, sign: int) -> Interval | None:
    text = re.sub(r"(?<![-\d])(\d+):(\d\d):(\d\d)$", r"\1 hour \2 min \3 sec", text.strip().lower())
    if not re.fullmatch(f"({_INTERVAL_TERM})+", text):
        return None
    months = days = seconds = 0
    for written, name in re.findall(_INTERVAL_TERM, text):
        count = sign * int(written)
        months += count * _INTERVAL_UNITS[name].months
        days += count * _INTERVAL_UNITS[name].days
        seconds += count * _INTERVAL_UNITS[name].seconds
    return Interval(months, days, seconds)


def _interval(node: Node, sign: int = 1) -> Constant | None:
    """None if the node is no cast to an interval."""
    if node.op is not Op.CAST or node.args[1].name != ("interval",):
        return None
    written, kind = node.args
    value = None
    if written.op is Op.STRING and not kind.args:
        value = _read_interval(written.text, sign)
    if value is None:
        raise refused(node, "this interval", "Write whole units: INTERVAL '1 day 2 hours'.")
    text = f"{value.months} months {value.days} days {value.seconds} seconds"
    return Constant(Operation.CONSTANT, _INTERVAL, (), Origin("this interval", node.start), value, text)


def quoted_interval(node: Node) -> Constant:
    """Of a text in quotes."""
    found = _interval(Node(Op.CAST, (), (node, Node(Op.TYPE, ("interval",))), node.start))
    assert found
    return found


def with_interval(typer: Typer, node: Node, like: Family) -> Typed | None:
    """A sum or a difference; None where no interval is involved."""
    moved, other = node.args
    interval = _interval(other, 1 if node.text == "+" else -1)
    if interval is None and node.text == "+":
        interval = _interval(moved)
        moved = other
    if interval is None:
        return None
    start = typer.value(moved, like if like in MOMENTS else Family.UNKNOWN)
    if start.family not in (*MOMENTS, Family.UNKNOWN):
        raise refused(node, "an interval on this type")
    if start.family is Family.DATE:
        start = converted(start, _TIMESTAMP)
    return made(node, Operation.ADD_INTERVAL, Type(start.family), start, interval)


def with_days(node: Node, first: Typed, second: Typed) -> Typed | None:
    """A sum or a difference; None where no date is involved."""
    match first.family, node.text, second.family:
        case Family.DATE, "+", Family.INTEGER:
            return made(node, Operation.ADD_DAYS, _DATE, first, second)
        case Family.INTEGER, "+", Family.DATE:
            return made(node, Operation.ADD_DAYS, _DATE, second, first)
        case Family.DATE, "-", Family.INTEGER:
            return made(node, Operation.SUBTRACT_DAYS, _DATE, first, second)
        case Family.DATE, "-", Family.DATE:
            return by_unit(node, Operation.BOUNDARIES, Unit.DAY, INTEGER, first, second)
    families = {first.family, second.family}
    if Family.UNKNOWN in families and families & {*MOMENTS}:
        raise refused(node, f"the operator {node.text} on a column of unknown type", "Give --db or --ddl.")
    return None


def elapsed_and_interval(typer: Typer, comparison: Node) -> list[Typed] | None:
    """The operands of `a - b < interval`; None for any other comparison."""
    difference, limit = comparison.args
    if difference.op is Op.CALL and difference.name == ("age",) and (interval := _interval(limit)):
        return [_age(typer, difference), interval]
    if difference.op is not Op.OPERATOR or difference.name != ("-",) or len(difference.args) != 2:
        return None
    interval = _interval(limit)
    if interval is None:
        return None
    moments = typer.values(difference.args)
    common = common_type(moments)
    if common.family not in (*MOMENTS, Family.UNKNOWN):
        raise refused(comparison, "an interval on this type")
    if common.family is Family.DATE:  # their difference is a number
        raise refused(limit, "comparing this difference with an interval")
    return [made(difference, Operation.ELAPSED, _INTERVAL, *(converted(one, common) for one in moments)), interval]


def _age(typer: Typer, node: Node) -> Typed:
    """Of one argument, it is counted up to today. Dates are taken in the session's zone, at midnight."""
    moments = typer.values(node.args)
    if len(moments) == 1:
        moments.insert(0, made(node, Operation.TODAY, _DATE))
    if len(moments) != 2 or any(one.family not in (Family.DATE, Family.TIMESTAMP) for one in moments):
        raise refused(node)
    return made(node, Operation.AGE, _INTERVAL, *(converted(one, _TIMESTAMP) for one in moments))


def of_one_moment(typer: Typer, node: Node) -> Typed:
    value = typer.value(node.args[0])
    if value.family not in MOMENTS:
        raise refused(node)
    if node.text == "date":
        return written_cast(node, value, _DATE)
    return made(node, Operation.IS_FINITE, BOOLEAN, value)


def made_date(typer: Typer, node: Node) -> Typed:
    parts = [typer.value(arg, Family.INTEGER) for arg in node.args]
    if any(part.family is not Family.INTEGER for part in parts):
        raise refused(node)
    return made(node, Operation.MAKE_DATE, _DATE, *parts)


def function(typer: Typer, node: Node) -> Typed:
    """Of those whose first argument names a unit or a zone."""
    first, subject = node.args
    word = first.text.lower() if first.op is Op.STRING else ""
    if node.text == "timezone":
        value = typer.value(subject, Family.ZONED)
        if word != "utc" or value.family is not Family.ZONED:
            raise refused(node, "AT TIME ZONE, but for 'UTC' on a time that has a zone,")
        return made(node, Operation.IN_UTC, _TIMESTAMP, value)
    value = typer.value(subject)
    is_time_of_day = value.family is Family.TIME and word in ("hour", "minute")
    if value.family not in (Family.DATE, Family.TIMESTAMP, Family.UNKNOWN) and not is_time_of_day:
        remedy = "Say in which zone, with AT TIME ZONE 'UTC'." if value.family is Family.ZONED else ""
        raise refused(node, f"the function {node.text}() on this type", remedy)
    if node.text == "extract" and value.family is Family.DATE and word in ("hour", "minute"):
        raise refused(node, f"the {word} of a date")
    if node.text == "date_trunc" and word in _TRUNCATED:
        return by_unit(node, Operation.START_OF, _TRUNCATED[word], _TIMESTAMP, value)
    if node.text != "date_trunc" and word in _EXTRACTED:
        result = FLOAT if node.text == "date_part" else Type(Family.DECIMAL)
        return by_unit(node, Operation.EXTRACT, _EXTRACTED[word], result, value)
    raise refused(node, f"{node.text}() of '{word}'")
