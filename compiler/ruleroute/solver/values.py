"""A column's values: which there are, which make a good example, and how Python and an engine take them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import NamedTuple
from uuid import UUID

from ruleroute.model.feeds import array_text
from ruleroute.model.typed import Interval
from ruleroute.model.value_types import FLOATS, MOMENTS, NUMBERS, TEXTS, Container, Family, Limits, Type
from ruleroute.solver.moments import DAY, EPOCH, HOUR, SECOND, counted, interval_length, moment_term
from ruleroute.solver.numbers import fits, nearest_float, number_term
from ruleroute.solver.script import Script
from ruleroute.solver.smt import (
    BOOL,
    FALSE,
    INT,
    REAL,
    TRUE,
    all_of,
    any_of,
    between,
    call,
    equal,
    negated,
    number,
)
from ruleroute.solver.terms import ABOVE_ALL, BELOW_ALL, FINITE, NOT_A_NUMBER, SORTS, ZERO, Term
from ruleroute.solver.texts import text_term

Value = bool | int | Decimal | float | str | date | datetime | time | timedelta | UUID | None
# What Z3 gives for a constant.
Solved = bool | Fraction | str

# No engine holds a longer text.
_LONGEST = 2**30
LONGEST_WRITTEN = 20_000
_DIGITS = 38
_MIDNIGHT = "24:00:00"
_INFINITIES = {-1: "-Infinity", 1: "Infinity", 2: "NaN"}
_ELEMENTS = {**dict.fromkeys(TEXTS, ("a", "b")), **dict.fromkeys(NUMBERS, ("1", "-1"))}


class Unwritable(Exception):
    """A solution has a value that cannot be written down, such as a date in the year 20000."""


class Domain(NamedTuple):
    """The values of a column."""

    type: Type
    limits: Limits = Limits()

    @property
    def family(self) -> Family:
        return self.type.family

    def samples(self, constants: Sequence[str] = ()) -> list[str]:
        """Of a type that the solver does not know: values to try, given the constants that its rules have."""
        texts = [self.limits.sample] if self.limits.sample else []
        if self.type.container is Container.JSON:
            objects = [dict.fromkeys(constants, value) for value in (*constants[-3:], 1)]
            texts += map(json.dumps, [*objects[:1], {}, [], *objects[1:], list(constants) or [1], "a", 1])
        elif self.type.container is Container.ARRAY and self.type.element:
            items = [*constants[:3], *_ELEMENTS.get(self.type.element.family, ())]
            texts += map(array_text, [[], *([item] for item in items), items, items[:1] * 20])
        return list(dict.fromkeys(texts))

    @property
    def step(self) -> Fraction:
        """From a value to one that people would take for the next."""
        if self.family is Family.DECIMAL and self.type.precision is not None:
            return Fraction(10) ** -(self.type.scale or 0)
        if self.family in (Family.DECIMAL, *FLOATS):
            return Fraction(1, 100)
        return Fraction(1 if self.family in (Family.INTEGER, Family.DATE, Family.UUID) else SECOND)

    @property
    def span(self) -> tuple[int, int] | None:
        """Of the dates, times and UUIDs that it can have, where that is less than all."""
        limits = self.limits
        if self.family in MOMENTS and not limits.has_infinity:
            ends = (limits.least or "0001-01-01", limits.most or "9999-12-31 23:59:59.999999")
            least, most = (counted(datetime.fromisoformat(end), self.family) for end in ends)
            return least, most
        return {Family.TIME: (0, DAY - (not limits.has_infinity)), Family.UUID: (0, 2**128 - 1)}.get(self.family)

    def any_value(self, script: Script) -> Term:
        sort = SORTS.get(self.family)
        if sort is None:
            return Term(None)
        kind = self.type
        is_sized = self.family is Family.DECIMAL and kind.precision is not None
        value = script.unknown(INT if is_sized else sort)
        if is_sized:
            script.fact(between(1 - 10 ** (kind.precision or 0), value, 10 ** (kind.precision or 0) - 1))
            value = call("*", call("to_real", value), number(self.step))
        script.fact(*self._facts(value, script))
        if not (self.limits.has_infinity and (sort == REAL or self.family in (*MOMENTS, Family.INTERVAL))):
            return Term(sort, value)
        rank = script.unknown(INT)
        ranks = [NOT_A_NUMBER] if is_sized else [BELOW_ALL, ABOVE_ALL, *([NOT_A_NUMBER] if sort == REAL else [])]
        is_special = all_of(any_of(*(equal(rank, other) for other in ranks)), equal(value, ZERO[sort]))
        script.fact(any_of(equal(rank, FINITE), is_special))
        return Term(sort, value, rank=rank)

    def _facts(self, value: str, script: Script) -> Iterator[str]:
        limits = self.limits
        if self.family is Family.INTEGER:
            yield fits(value, self.type)
        if span := self.span:
            yield between(span[0], value, span[1])
        elif limits.least and limits.most:
            yield call("<=", number(Fraction(limits.least)), value, number(Fraction(limits.most)))
        if limits.fraction is not None and limits.fraction < 6:
            yield equal(call("mod", value, str(10 ** (6 - limits.fraction))), "0")
        if limits.labels:
            yield any_of(*(equal(value, script.text(label)) for label in limits.labels))
        elif self.family in TEXTS:
            yield script.is_within(value, self.type.length or _LONGEST)
        if self.family is Family.PADDED:
            yield negated(script.ends_in_blank(value))

    def usable(self, term: Term, script: Script) -> list[str]:
        """Wishes for a value that every engine and Python take."""
        if term.sort is None:
            return [] if self.samples() else [term.null]
        wishes = [term.is_finite]
        if self.family in MOMENTS:
            wishes.append(between(counted(date(1, 1, 2), self.family), term.value, counted(date.max, self.family)))
        elif self.family in TEXTS:
            wishes.append(script.is_within(term.value, LONGEST_WRITTEN))
        elif self.family is Family.TIME:
            wishes.append(between(0, term.value, DAY - 1))
        elif term.sort == REAL and self.type.precision is None:
            wishes.append(call("is_int", call("*", term.value, "1000000000000.0")))
        return wishes

    def plain(self, term: Term, script: Script) -> list[str]:
        """Wishes for a value that reads well, the dearest first."""
        value = term.value
        if self.family in MOMENTS:
            years = [(1900, 2100), (2020, 2040)]
            spans = [[counted(date(year, 1, 1), self.family) for year in span] for span in years]
            wishes = [between(least, value, most) for least, most in spans]
            is_whole = TRUE if self.family is Family.DATE else equal(call("mod", value, str(SECOND)), "0")
            return [*wishes, is_whole, self.is_noon(term)]
        if self.family in TEXTS and self.limits.labels is None:
            return [call("<", "0", script.length(value)), equal(value, script.text("a")), script.is_within(value, 10)]
        if self.family in (Family.TIME, Family.INTERVAL):
            return [equal(call("mod", value, str(length)), "0") for length in (SECOND, HOUR)]
        if term.sort == REAL:
            return [*(call("is_int", call("*", value, shift)) for shift in ("100.0", "1.0")), between(0, value, 1000)]
        return [between(0, value, 1000)] if self.family is Family.INTEGER else []

    def is_noon(self, term: Term) -> str:
        """Of a timestamp, which then has the same date in most zones."""
        is_timestamp = self.family in (Family.TIMESTAMP, Family.ZONED)
        return equal(call("mod", term.value, str(DAY)), str(12 * HOUR)) if is_timestamp else TRUE

    def has_one_spelling(self, value: Value) -> bool:
        """Whether no function could tell it from an equal value, in any locale: 1.0 is not 1.00, nor 0 -0."""
        if value is None or self.family in TEXTS or self.family not in SORTS:  # a sample is one very text
            return str(value).isascii()
        is_unsized = self.family is Family.DECIMAL and self.type.precision is None
        return self.family not in (*FLOATS, Family.INTERVAL) and not is_unsized

    def read(self, solved: Solved, rank: int) -> Value:
        """What has no value in Python is text."""
        if rank:
            return _INFINITIES[rank] if SORTS[self.family] == REAL else _INFINITIES[rank].lower()
        if not isinstance(solved, Fraction):
            return solved
        with suppress(OverflowError):
            return self._number(solved)
        raise Unwritable

    def _number(self, count: Fraction) -> Value:
        if self.family is Family.DECIMAL:
            with localcontext(prec=max(_DIGITS, self.type.precision or 0)):
                near = Decimal(count.numerator) / count.denominator
                return (
                    near if self.type.precision is None else near.quantize(Decimal(1).scaleb(-(self.type.scale or 0)))
                )
        if self.family in FLOATS:
            if (near_float := nearest_float(count, self.family)) is None:
                raise Unwritable
            return near_float
        if self.family in (Family.INTEGER, Family.UUID):
            return int(count) if self.family is Family.INTEGER else UUID(int=int(count))
        if self.family is Family.DATE:
            return EPOCH.date() + timedelta(days=int(count))
        elapsed = timedelta(microseconds=int(count))
        if self.family is Family.TIME:
            return _MIDNIGHT if count == DAY else (EPOCH + elapsed).time()
        if self.family is Family.INTERVAL:
            return elapsed
        return (EPOCH + elapsed).replace(tzinfo=UTC if self.family is Family.ZONED else None)


def constant_term(value: Value | Interval, family: Family, script: Script) -> Term | None:
    """None for one that the solver cannot hold."""
    match value:
        case bool():
            return Term(BOOL, TRUE if value else FALSE)
        case int() | Decimal() | float():
            return number_term(Fraction(value), family)
        case str() | UUID() if family is Family.UUID:
            return moment_term(UUID(str(value)).int)
        case str() if family in TEXTS:
            return text_term(value, family, script)
        case str() if family is Family.TIME:
            return moment_term(DAY) if value == _MIDNIGHT else None
        case str():
            rank = next((rank for rank, word in _INFINITIES.items() if word.lower() == value.lower()), None)
            return Term(SORTS[family], ZERO[SORTS[family]], rank=number(rank)) if rank else None
        case date():
            return moment_term(counted(value, family))
        case time():
            return moment_term(counted(datetime.combine(EPOCH, value), family))
        case timedelta():
            return moment_term(value // timedelta(microseconds=1))
        case Interval():
            return moment_term(interval_length(value))
    return None


def as_text(value: Value) -> str | None:
    """As every engine reads it."""
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case Decimal():
            return f"{value:f}"
        case timedelta():
            return f"{value.days} days {timedelta(seconds=value.seconds, microseconds=value.microseconds)}"
    return str(value)
