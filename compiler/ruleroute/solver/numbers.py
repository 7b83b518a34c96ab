"""Encodes arithmetic. Integers and decimals are exact; what a float rounds is guessed."""

import math
import struct
from dataclasses import replace
from fractions import Fraction

from ruleroute.model.typed import Cast, Operation, Typed
from ruleroute.model.value_types import FLOATS, NUMBERS, Family, Type
from ruleroute.solver.smt import FALSE, INT, REAL, all_of, any_of, between, call, choose, equal, negated, number
from ruleroute.solver.terms import ABOVE_ALL, BELOW_ALL, FINITE, NOT_A_NUMBER, ZERO, Term, TermEncoder, strict

# The integers that each holds exactly, by their bits.
_EXACT_BITS = {Family.FLOAT: 32, Family.REAL: 16}
_MOST_PLACES = 100
# No engine's quotient of decimals is further from the true one.
_ABSOLUTE_ERROR = Fraction(1, 10**6)
_RELATIVE_ERROR = Fraction(1, 10**12)


def fits(value: str, kind: Type) -> str:
    """An integer."""
    half = 2 ** ((kind.bits or 64) - 1)
    return between(-half, value, half - 1)


def nearest_float(value: Fraction, family: Family) -> float | None:
    """None where the type has no room for it."""
    try:
        near: float = float(value) if family is Family.FLOAT else struct.unpack("f", struct.pack("f", value))[0]
    except OverflowError:
        return None
    return near if math.isfinite(near) and bool(near) == bool(value) else None


def number_term(value: Fraction, family: Family) -> Term | None:
    if family in FLOATS:
        near = nearest_float(value, family)
        return None if near is None else Term(REAL, number(Fraction(near)), constant=Fraction(near))
    if family is Family.INTEGER:
        return Term(INT, number(int(value)), constant=value) if value.denominator == 1 else None
    return Term(REAL, number(value), constant=value)


def as_real(term: Term) -> str:
    return call("to_real", term.value) if term.sort == INT else term.value


def _is_negative(value: str) -> str:
    return call("<", value, "0")


def _size(value: str) -> str:
    return choose(_is_negative(value), call("-", value), value)


def _is_nan(term: Term) -> str:
    return equal(term.rank, NOT_A_NUMBER)


def _sign(term: Term) -> str:
    """Of what is not NaN."""
    finite = choose(_is_negative(term.value), BELOW_ALL, choose(equal(term.value, ZERO[term.sort or INT]), "0", "1"))
    return choose(term.is_finite, finite, term.rank)


def _opposite(term: Term) -> Term:
    rank = FINITE if term.rank == FINITE else choose(_is_nan(term), NOT_A_NUMBER, call("-", term.rank))
    return replace(term, value=call("-", term.value), rank=rank, constant=None)


def _whole(value: str, *, rounds: bool) -> str:
    """Towards zero; or to the nearest, with a half going away from zero."""
    size = call("to_int", call("+", _size(value), "0.5" if rounds else "0.0"))
    return choose(_is_negative(value), call("-", size), size)


def _to_places(value: str, places: int, *, rounds: bool) -> str:
    shift = number(Fraction(10) ** places)
    return call("/", call("to_real", _whole(call("*", value, shift), rounds=rounds)), shift)


def _quotient(dividend: str, divisor: str) -> str:
    """SMT-LIB's own rounds down, and SQL's towards zero."""
    return choose(
        _is_negative(dividend), call("-", call("div", call("-", dividend), divisor)), call("div", dividend, divisor)
    )


class NumberEncoder(TermEncoder):
    def _result(self, node: Typed, value: str, *args: Term, rank: str = FINITE, raises: str = FALSE) -> Term | None:
        if node.family not in NUMBERS or any(arg.sort != args[0].sort for arg in args):
            return None
        if node.family in FLOATS:
            return self.guessed(node, args, value)
        if node.family is Family.INTEGER:
            value = self.script.named(INT, value)
            return strict(INT, value, args, raises=any_of(raises, negated(fits(value, node.type))))
        return strict(REAL, value, args, rank=self.script.named(INT, rank), raises=raises)

    def encode_add(self, node: Typed, one: Term, other: Term) -> Term | None:
        rank = choose(one.is_finite, other.rank, one.rank)
        if FINITE not in (one.rank, other.rank):
            clash = all_of(negated(one.is_finite), negated(other.is_finite), negated(equal(one.rank, other.rank)))
            rank = choose(clash, NOT_A_NUMBER, rank)
        return self._result(node, call("+", one.value, other.value), one, other, rank=rank)

    def encode_subtract(self, node: Typed, one: Term, other: Term) -> Term | None:
        return self.encode_add(node, one, _opposite(other))

    def encode_multiply(self, node: Typed, one: Term, other: Term) -> Term | None:
        signs = _sign(one), _sign(other)
        is_nan = any_of(_is_nan(one), _is_nan(other), *(equal(sign, "0") for sign in signs))
        infinite = choose(is_nan, NOT_A_NUMBER, choose(equal(*signs), ABOVE_ALL, BELOW_ALL))
        rank = choose(all_of(one.is_finite, other.is_finite), FINITE, infinite)
        return self._result(node, call("*", one.value, other.value), one, other, rank=rank)

    def encode_integer_divide(self, node: Typed, one: Term, other: Term) -> Term | None:
        return self._result(node, _quotient(one.value, other.value), one, other, raises=equal(other.value, "0"))

    def encode_remainder(self, node: Typed, one: Term, other: Term) -> Term | None:
        if node.family is Family.INTEGER:
            size = call("mod", _size(one.value), other.value)
            rest = choose(_is_negative(one.value), call("-", size), size)
            return self._result(node, rest, one, other, raises=equal(other.value, "0"))
        if not other.constant:
            return None
        times = _to_places(call("/", one.value, other.value), 0, rounds=False)
        rest = call("-", one.value, call("*", times, other.value))
        return self._result(node, rest, one, other, rank=choose(one.is_finite, FINITE, NOT_A_NUMBER))

    def encode_divide(self, node: Typed, one: Term, other: Term) -> Term:
        """Each engine rounds a quotient in its own way."""
        exact = call("/", as_real(one), as_real(other))
        if node.family is not Family.DECIMAL:
            return self.guessed(node, (one, other), exact)
        by_zero = all_of(other.is_finite, equal(as_real(other), "0.0"), negated(_is_nan(one)))
        result = self.guessed(node, (one, other), exact, raises=by_zero)
        if other.constant:
            error = call("+", number(_ABSOLUTE_ERROR), call("*", number(_RELATIVE_ERROR), _size(exact)))
            is_near = all_of(result.is_finite, call("<=", _size(call("-", result.value, exact)), error))
            rank = one.rank if Fraction(other.constant) > 0 else _opposite(one).rank
            self.script.fact(choose(one.is_finite, is_near, equal(result.rank, rank)))
        return result

    def encode_negate(self, node: Typed, one: Term) -> Term | None:
        other = _opposite(one)
        return other if node.family in FLOATS else self._result(node, other.value, one, rank=other.rank)

    def encode_unary_plus(self, node: Typed, one: Term) -> Term:
        return one

    def encode_abs(self, node: Typed, one: Term) -> Term | None:
        rank = FINITE if one.rank == FINITE else _size(one.rank)
        if node.family in FLOATS:
            return strict(REAL, _size(one.value), [one], rank=rank)
        return self._result(node, _size(one.value), one, rank=rank)

    def encode_sign(self, node: Typed, one: Term) -> Term | None:
        if node.family is not Family.DECIMAL:
            return None
        return strict(REAL, call("to_real", _sign(one)), [one], rank=choose(_is_nan(one), NOT_A_NUMBER, FINITE))

    def encode_floor(self, node: Typed, one: Term) -> Term:
        if one.sort == INT:
            return one
        if node.operation is Operation.FLOOR:
            return strict(REAL, call("to_real", call("to_int", one.value)), [one], rank=one.rank)
        return strict(REAL, call("-", call("to_real", call("to_int", call("-", one.value)))), [one], rank=one.rank)

    encode_ceiling = encode_floor

    def encode_round(self, node: Typed, one: Term, *places: Term) -> Term | None:
        count = places[0].constant if places else Fraction(0)
        if not isinstance(count, Fraction) or abs(count) > _MOST_PLACES or one.sort != REAL:
            return None
        rounds = node.operation is Operation.ROUND
        value = _to_places(one.value, int(count), rounds=rounds)
        if node.family in FLOATS and (rounds or count):
            return self.guessed(node, (one, *places), value)
        return strict(REAL, value, [one], rank=one.rank)

    encode_truncate = encode_round

    def cast_number(self, node: Cast, one: Term) -> Term | None:
        given = node.args[0].type
        kind = node.type
        is_whole = isinstance(one.constant, Fraction) and one.sort == INT
        if isinstance(one.constant, Fraction) and (kind.family in FLOATS or (is_whole and node.implicit)):
            return number_term(one.constant, kind.family)
        if kind.family in FLOATS:
            is_narrow = given.family is Family.INTEGER and (given.bits or 64) <= _EXACT_BITS[kind.family]
            if is_narrow or given.family in (Family.REAL, kind.family):
                return strict(REAL, as_real(one), [one], rank=one.rank)
            return self.guessed(node, [one], as_real(one), raises=FALSE if given.precision or given.bits else "")
        if kind.family is Family.INTEGER:
            value = one.value if one.sort == INT else _whole(one.value, rounds=True)
            if given.family in FLOATS:
                return self.guessed(node, [one], value)
            is_wider = one.sort == INT and (given.bits or 64) <= (kind.bits or 64)
            raises = FALSE if is_wider else any_of(negated(one.is_finite), negated(fits(value, kind)))
            return strict(INT, value, [one], raises=raises)
        if given.family in FLOATS:
            return self.guessed(node, [one], one.value)
        if node.implicit or kind.precision is None:
            return replace(one, sort=REAL, value=as_real(one))
        value = self.script.named(REAL, _to_places(as_real(one), kind.scale or 0, rounds=True))
        is_long = call(">=", _size(value), number(Fraction(10) ** (kind.precision - (kind.scale or 0))))
        return strict(REAL, value, [one], rank=one.rank, raises=choose(one.is_finite, is_long, negated(_is_nan(one))))
