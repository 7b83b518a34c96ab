"""Encodes dates as days since 1970, and times in microseconds. The clock may show any time from today on."""

import time
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from ruleroute.model.typed import ByUnit, Cast, Constant, Interval, Operation, Typed, Unit
from ruleroute.model.value_types import MOMENTS, Family
from ruleroute.solver.numbers import number_term
from ruleroute.solver.smt import BOOL, FALSE, INT, REAL, all_of, between, call, choose, equal, implies, negated, number
from ruleroute.solver.terms import SORTS, Term, TermEncoder, strict

SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1)
CLOCK = "the clock"

_LENGTHS = {Unit.SECOND: SECOND, Unit.MINUTE: 60 * SECOND, Unit.HOUR: HOUR, Unit.DAY: DAY}
_MONTHS = {Unit.MONTH: 1, Unit.QUARTER: 3, Unit.YEAR: 12}
_USUAL_MONTH = Fraction(146097, 4800)
# How far a zone lies from UTC at most, and how far it moves over the years.
_WIDEST_ZONE = 16 * HOUR
_WIDEST_SHIFT = 3 * HOUR


class _Civil(NamedTuple):
    year: str
    month: str
    day: str


def counted(value: date | datetime, family: Family) -> int:
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    since = moment - (EPOCH.replace(tzinfo=UTC) if moment.tzinfo else EPOCH)
    return since.days if family is Family.DATE else since // timedelta(microseconds=1)


def interval_length(interval: Interval) -> int:
    """As intervals are compared: a month has 30 days."""
    return (interval.months * 30 + interval.days) * DAY + interval.seconds * SECOND


def _plus(value: str, amount: int) -> str:
    return call("+", value, number(amount))


def _floor(value: str, length: int) -> str:
    return call("div", value, str(length))


def _microseconds(node: Typed, term: Term) -> str:
    return call("*", term.value, str(DAY)) if node.family is Family.DATE else term.value


def _days_in(months: int) -> tuple[int, int]:
    """At least, and at most."""
    years, rest = divmod(abs(months), 12)
    least, most = 365 * years + 28 * rest, 366 * years + 31 * rest
    return (least, most) if months >= 0 else (-most, -least)


class MomentEncoder(TermEncoder):
    def overflows(self, node: Typed, value: str) -> str:
        """Whether the result of calculating with a date is beyond its type."""
        return FALSE

    # The clock and the zone

    @cached_property
    def _present(self) -> int:
        return time.time_ns() // 1000

    @cached_property
    def _zone(self) -> str:
        offset = self.script.unknown(INT)
        self.script.fact(between(-_WIDEST_ZONE, offset, _WIDEST_ZONE))
        return offset

    def _offset(self, node: Typed) -> str:
        """Of the session's zone, at the time that the node has."""
        shift = self._within(-_WIDEST_SHIFT, _WIDEST_SHIFT)
        usual = number(time.localtime().tm_gmtoff * SECOND)
        self.guess("the session's time zone", equal(self._zone, usual), equal(shift, "0"))
        return call("+", self._zone, shift)

    def _within(self, least: int, most: int) -> str:
        amount = self.script.unknown(INT)
        self.script.fact(between(least, amount, most))
        return amount

    def encode_now(self, node: Typed) -> Term:
        now = self.script.unknown(INT, "now")
        self.script.fact(call("<=", str(self._present // DAY * DAY), now))
        self.guess(CLOCK, equal(now, str(self._present)))
        if node.operation is Operation.NOW:
            return Term(INT, now)
        self.guess(CLOCK, equal(self._zone, number(time.localtime().tm_gmtoff * SECOND)))
        local = call("+", now, self._zone)
        return Term(INT, _floor(local, DAY) if node.operation is Operation.TODAY else local)

    encode_local_now = encode_today = encode_now

    def encode_in_utc(self, node: Typed, moment: Term) -> Term:
        return moment

    def cast_moment(self, node: Cast, moment: Term) -> Term | None:
        given = node.args[0]
        if given.family is node.family:
            return moment
        if node.family is Family.TIME:
            return None
        value = _microseconds(given, moment)
        if Family.ZONED in (given.family, node.family):
            value = call("-" if node.family is Family.ZONED else "+", value, self._offset(node))
        return strict(INT, _floor(value, DAY) if node.family is Family.DATE else value, [moment], rank=moment.rank)

    # Arithmetic

    def _moved(self, node: Typed, moment: Term, microseconds: str, *others: Term) -> Term:
        value = call("+", moment.value, _floor(microseconds, DAY) if node.family is Family.DATE else microseconds)
        value = self.script.named(INT, value)
        return strict(INT, value, [moment, *others], rank=moment.rank, raises=self.overflows(node, value))

    def encode_add_days(self, node: Typed, moment: Term, days: Term) -> Term:
        length = DAY if node.operation is Operation.ADD_DAYS else -DAY
        return self._moved(node, moment, call("*", days.value, number(length)), days)

    encode_subtract_days = encode_add_days

    def encode_add_interval(self, node: Typed, moment: Term, _: Term) -> Term:
        interval = node.args[1]
        assert isinstance(interval, Constant) and isinstance(interval.value, Interval)
        return self._moved(node, moment, self._length_from(node, interval.value))

    def encode_add_units(self, node: ByUnit, moment: Term, count: Term) -> Term | None:
        if node.family not in MOMENTS:
            return None
        if node.unit in _LENGTHS and (node.family is not Family.DATE or node.unit is Unit.DAY):
            return self._moved(node, moment, call("*", count.value, str(_LENGTHS[node.unit])), count)
        if node.unit in _MONTHS and isinstance(count.constant, Fraction):
            return self._moved(
                node, moment, self._length_from(node, Interval(int(count.constant) * _MONTHS[node.unit]))
            )
        return None

    def _length_from(self, node: Typed, interval: Interval) -> str:
        """How long the interval is there. That of months, and of days in a zone, is known only within bounds."""
        length = number(interval.days * DAY + interval.seconds * SECOND)
        if interval.months:
            days = self._within(*_days_in(interval.months))
            self.guess("the length of months", equal(days, number(round(interval.months * _USUAL_MONTH))))
            length = call("+", length, call("*", days, str(DAY)))
        if node.family is Family.ZONED and (interval.months or interval.days):
            shift = self._within(-_WIDEST_SHIFT, _WIDEST_SHIFT)
            self.guess("the session's time zone", equal(shift, "0"))
            length = call("+", length, shift)
        return length

    def encode_elapsed(self, node: Typed, end: Term, start: Term) -> Term:
        """Versions of an engine differ in what they make of infinity."""
        exact = call("-", end.value, start.value)
        are_finite = all_of(end.is_finite, start.is_finite)
        raises = all_of(negated(are_finite), self.script.unknown(BOOL))
        if node.operation is Operation.AGE:
            return self.guessed(node, (end, start), _floor(call("*", exact, "360"), 365), raises=raises)
        result = self.guessed(node, (end, start), exact, raises=raises)
        self.script.fact(implies(are_finite, all_of(result.is_finite, equal(result.value, exact))))
        return result

    encode_age = encode_elapsed

    def encode_boundaries(self, node: ByUnit, end: Term, start: Term) -> Term | None:
        if node.unit not in (Unit.DAY, Unit.HOUR) or any(arg.family not in MOMENTS[:2] for arg in node.args):
            return None
        ends = [_floor(_microseconds(*pair), _LENGTHS[node.unit]) for pair in zip(node.args, (end, start), strict=True)]
        if node.unit is Unit.DAY and all(arg.family is Family.DATE for arg in node.args):
            ends = [end.value, start.value]
        return strict(INT, call("-", *ends), [end, start], raises=negated(all_of(end.is_finite, start.is_finite)))

    def encode_is_finite(self, node: Typed, moment: Term) -> Term:
        return strict(BOOL, moment.is_finite, [moment])

    # The calendar

    def encode_extract(self, node: ByUnit, moment: Term) -> Term | None:
        """Of infinity a year is infinite, and a field that repeats is NULL."""
        given = node.args[0]
        field = self._field(node.unit, _microseconds(given, moment)) if given.family is not Family.ZONED else None
        if given.family is Family.TIME and node.unit is Unit.HOUR:  # which may be 24
            field = _floor(moment.value, HOUR)
        if field is None:
            return None
        sort = SORTS[node.family]
        value = call("to_real", field) if sort == REAL else field
        if node.unit is Unit.YEAR:
            return strict(sort, value, [moment], rank=moment.rank)
        return strict(sort, value, [moment, Term(None, null=negated(moment.is_finite))])

    def _field(self, unit: Unit, microseconds: str) -> str | None:
        days = _floor(microseconds, DAY)
        match unit:
            case Unit.MINUTE:
                return call("mod", _floor(microseconds, _LENGTHS[unit]), "60")
            case Unit.HOUR:
                return call("mod", _floor(microseconds, HOUR), "24")
            case Unit.WEEKDAY:
                return call("mod", _plus(days, EPOCH.isoweekday()), "7")
            case Unit.ISO_WEEKDAY:
                return _plus(call("mod", _plus(days, EPOCH.weekday()), "7"), 1)
            case Unit.DAY:
                return self._civil(days).day
            case Unit.MONTH:
                return self._civil(days).month
            case Unit.QUARTER:
                return _floor(_plus(self._civil(days).month, 2), 3)
            case Unit.YEAR:  # there is no year 0
                year = self._civil(days).year
                return choose(call("<", year, "1"), _plus(year, -1), year)
        return None

    def _civil(self, days: str) -> _Civil:
        """Years are counted from March here, so that a leap day comes last."""
        year, month, day = (self.script.unknown(INT, (days, part)) for part in _Civil._fields)

        def first_of_march(year: str) -> str:
            leaps = call("+", _floor(year, 4), call("-", _floor(year, 100)), _floor(year, 400))
            return _plus(call("+", call("*", "365", year), leaps), counted(date(1, 3, 1), Family.DATE) - 365)

        starts = [(date(1 + (number > 10), (number + 1) % 12 + 1, 1) - date(1, 3, 1)).days for number in range(1, 13)]
        passed = call("-", days, first_of_march(year))
        self.script.fact(call("<=", "0", passed), call("<", days, first_of_march(_plus(year, 1))))
        for at, (start, end) in enumerate(zip(starts, [*starts[1:], 366], strict=True)):
            fields = all_of(equal(month, str((at + 2) % 12 + 1)), equal(day, _plus(passed, 1 - start)))
            self.script.fact(implies(between(start, passed, end - 1), fields))
        return _Civil(choose(call("<", month, "3"), _plus(year, 1), year), month, day)

    def encode_start_of(self, node: ByUnit, moment: Term) -> Term | None:
        value = _microseconds(node.args[0], moment)
        if node.family is not Family.TIMESTAMP or node.args[0].family not in MOMENTS[:2]:
            return None
        if node.unit in _LENGTHS:
            start = call("*", _floor(value, _LENGTHS[node.unit]), str(_LENGTHS[node.unit]))
        elif node.unit is Unit.MONTH:
            days = _floor(value, DAY)
            start = call("*", _plus(call("-", days, self._civil(days).day), 1), str(DAY))
        else:
            return None
        return strict(INT, start, [moment], rank=moment.rank)


def moment_term(count: int) -> Term | None:
    return number_term(Fraction(count), Family.INTEGER)
