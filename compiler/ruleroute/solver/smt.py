"""Formulas as SMT-LIB text, which Z3 reads many times faster than its Python classes build them."""

from collections.abc import Iterable
from enum import Enum, auto
from fractions import Fraction

TRUE = "true"
FALSE = "false"
BOOL = "Bool"
INT = "Int"
REAL = "Real"
# Z3 sees these as Int.
TEXT = "Text"


class Verdict(Enum):
    SOLVED = auto()
    IMPOSSIBLE = auto()
    GAVE_UP = auto()


def call(function: str, *operands: str) -> str:
    return f"({function} {' '.join(operands)})"


def _joined(word: str, formulas: Iterable[str], neutral: str, decisive: str) -> str:
    parts = dict.fromkeys(formula for formula in formulas if formula != neutral)
    if decisive in parts:
        return decisive
    return call(word, *parts) if len(parts) > 1 else next(iter(parts), neutral)


def all_of(*formulas: str) -> str:
    return _joined("and", formulas, TRUE, FALSE)


def any_of(*formulas: str) -> str:
    return _joined("or", formulas, FALSE, TRUE)


def negated(formula: str) -> str:
    return {TRUE: FALSE, FALSE: TRUE}.get(formula) or call("not", formula)


def implies(premise: str, conclusion: str) -> str:
    return any_of(negated(premise), conclusion)


def choose(test: str, then: str, otherwise: str) -> str:
    if test == TRUE or then == otherwise:
        return then
    return otherwise if test == FALSE else call("ite", test, then, otherwise)


def equal(one: str, other: str) -> str:
    if one.isdecimal() and other.isdecimal() and one != other:
        return FALSE
    if other in (TRUE, FALSE):
        return one if other == TRUE else negated(one)
    return TRUE if one == other else call("=", one, other)


def between(least: int, value: str, most: int) -> str:
    return call("<=", number(least), value, number(most))


def number(value: int | Fraction) -> str:
    """An int is of the sort Int, and a Fraction is Real."""
    if value < 0:
        return call("-", number(-value))
    return str(value) if isinstance(value, int) else f"(/ {value.numerator}.0 {value.denominator}.0)"


def truth(value: bool) -> str:
    return TRUE if value else FALSE
