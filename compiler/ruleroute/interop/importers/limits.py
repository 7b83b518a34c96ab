"""What a count or a measure must be, and the rules that give the same verdict."""

import math
import operator
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ruleroute.interop.importers.draft import Settings
from ruleroute.interop.importers.forms import Form, Forms
from ruleroute.interop.importers.items import NUMBER
from ruleroute.model.expression import SqlError
from ruleroute.reasoning.normal import OPPOSITE

# A tolerance includes its bound, so "below 5%" is written as this much less.
_JUST = Decimal("0.000001")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}


class Bound(NamedTuple):
    symbol: str
    number: Decimal


@dataclass(frozen=True)
class Limit:
    tests: tuple[Bound, ...]
    # Whether one of the tests is enough.
    either: bool = False

    @staticmethod
    def of(symbol: str, number: Decimal) -> "Limit":
        return Limit((Bound(symbol, number),))

    @staticmethod
    def read(text: str) -> "Limit":
        if not (found := re.fullmatch(rf"\s*([<>]=?|[!=]?=|<>)\s*({NUMBER})\s*", text)):
            raise SqlError(f"the threshold {text.strip()!r} is no comparison with a number")
        symbol = {"!=": "<>", "==": "="}.get(found[1], found[1])
        return Limit.of(symbol, Decimal(found[2]))

    def negated(self) -> "Limit":
        opposites = tuple(Bound(OPPOSITE[symbol], number) for symbol, number in self.tests)
        return Limit(opposites, either=len(self.tests) > 1 and not self.either)

    def before_rounding(self, step: Decimal) -> "Limit":
        """The same limit on a share that the other tool rounds to a multiple of `step` first."""
        match self.tests:
            case [("<>", _)]:
                return self.negated().before_rounding(step).negated()
        tests: list[Bound] = []
        for symbol, number in self.tests:
            low = math.ceil(number / step) * step - step / 2
            high = math.floor(number / step) * step + step / 2
            if symbol in (">", ">=", "=") and (symbol != "=" or number > 0):
                tests.append(Bound(">=", high if symbol == ">" else low))
            if symbol in ("<", "<=", "="):
                tests.append(Bound("<", low if symbol == "<" else high))
        return Limit(tuple(tests), self.either)

    def admits(self, count: int) -> bool:
        verdicts = (_COMPARISONS[symbol](count, number) for symbol, number in self.tests)
        return any(verdicts) if self.either else all(verdicts)

    def sql(self, value: str) -> str:
        joint = " OR " if self.either else " AND "
        return joint.join(f"{value} {symbol} {number:f}" for symbol, number in self.tests)

    @property
    def whole_bounds(self) -> tuple[int | None, int | None] | None:
        """For a count, if they are all that it says."""
        if self.either or any(symbol == "<>" for symbol, _ in self.tests):
            return None
        lows = [math.floor(n) + 1 if s == ">" else math.ceil(n) for s, n in self.tests if s in (">", ">=", "=")]
        highs = [math.ceil(n) - 1 if s == "<" else math.floor(n) for s, n in self.tests if s in ("<", "<=", "=")]
        return max(lows, default=None), min(highs, default=None)

    def most(self, *, percent: bool) -> Decimal | None:
        """If it admits just the counts, or shares, from 0 up to that."""
        if not percent:
            least, most = self.whole_bounds or (None, None)
            return None if most is None or most < 0 or (least or 0) > 0 else Decimal(most)
        match self.tests:
            case [("=" | "<=", number)] if number == 0:
                return number
            case [("<" | "<=" as symbol, number)] if 0 < number <= 100:
                return (number - _JUST).normalize() if symbol == "<" else number.normalize()
        return None


NONE = Limit.of("=", Decimal(0))


def with_severity(form: Form, severity: str) -> list[Settings]:
    if severity == "E":
        return [dict(rule) for rule in form.rules]
    return [rule | {"severity": severity} for rule in form.rules]


def counted(
    forms: Forms,
    form: Form,
    limit: Limit,
    severity: str,
    *,
    percent: bool = False,
    count: str | None = None,
    of: str | None = None,
    graded: bool = False,
) -> list[Settings]:
    """`count` is an aggregate over the bad rows, where they are not simply counted.

    `of` is a query for the number that a percentage is taken of, where that is not the number of rows.
    With `graded`, the test has its own limit for warnings, so that what this one tolerates must give none.
    """
    most = None if count else limit.most(percent=percent)
    if most == 0:
        return with_severity(form, severity)
    if form.counts == "none" and (count or limit.negated().most(percent=percent) != 0):
        raise SqlError("its threshold is on a number that the translation does not have")
    # A tolerance turns errors into warnings, and is a share of all rows.
    if most and severity == "E" and not graded and not (percent and (forms.scope or of)):
        if form.counts != "rule":
            form = forms.query(form.bad_rows)
        rule = form.rules[0]
        return [rule | {"tolerate": f"{most:f}%" if percent else int(most)}]
    rows = f"nullif(({_first_value(forms, of)}), 0)" if of else f"(SELECT nullif(count(*), 0) {forms.source()})"
    measure = f"coalesce(100.0 * count(*) / {rows}, 0)" if percent else count or "count(*)"
    return _judged(forms, f"SELECT {measure} AS n FROM (\n{form.bad_rows}\n) AS bad", limit, severity)


def measured(forms: Forms, query: str, limit: Limit, severity: str, *, required: bool = True) -> list[Settings]:
    """The user's query gives a number. Without one it fails, if that is `required`."""
    return _judged(forms, _first_value(forms, query), limit, severity, required=required)


def _first_value(forms: Forms, query: str) -> str:
    """Other tools pass over whatever else it returns."""
    return forms.language.phrase("first_value", f"\n{forms.query(query).bad_rows}\n")


def _judged(forms: Forms, query: str, limit: Limit, severity: str, *, required: bool = True) -> list[Settings]:
    value = f"SELECT (\n{query}\n) AS measure"
    fails = limit.negated().sql("measure")
    if required:
        fails = f"measure IS NULL OR {fails}"
    return with_severity(forms.query(f"SELECT measure FROM ({value}) AS m WHERE {fails}"), severity)


def row_count(forms: Forms, limit: Limit) -> Form:
    bounds = limit.whole_bounds
    return forms.row_count(*bounds) if bounds else forms.aggregate(limit.sql("count(*)"))
