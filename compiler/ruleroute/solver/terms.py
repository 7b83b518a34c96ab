"""Encodes what all types share: three-valued logic, choices, errors, and what is not understood.

Every real row is a solution, so that having none is a proof. Where a formula says less than the engine knows, it makes
a guess, and a solution is then only a candidate.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from ruleroute.model.expression import Op
from ruleroute.model.typed import Cast, Opaque, Operation, Typed
from ruleroute.model.value_types import MOMENTS, NUMBERS, TEXTS, Family
from ruleroute.solver.script import Script
from ruleroute.solver.smt import (
    BOOL,
    FALSE,
    INT,
    REAL,
    TEXT,
    TRUE,
    all_of,
    any_of,
    call,
    choose,
    equal,
    negated,
)

SORTS = {
    **dict.fromkeys(NUMBERS, REAL),
    **dict.fromkeys((Family.INTEGER, *MOMENTS, Family.TIME, Family.INTERVAL, Family.UUID), INT),
    **dict.fromkeys(TEXTS, TEXT),
    Family.BOOLEAN: BOOL,
}
ZERO = {BOOL: FALSE, INT: "0", REAL: "0.0"}
# The ranks of values, in their order.
BELOW_ALL = "(- 1)"
FINITE = "0"
ABOVE_ALL = "1"
NOT_A_NUMBER = "2"

_TAKE_NULL = {
    *(Operation.OPAQUE, Operation.CASE, Operation.COALESCE, Operation.NULL_IF, Operation.GREATEST, Operation.LEAST),
    *(Operation.CONCATENATE_PRESENT, Operation.ARRAY, Operation.RANGE, Operation.ANY_ELEMENT, Operation.ALL_ELEMENTS),
}
_GIVE_NULL = {Operation.REGEX_FIND, Operation.EXTRACT, Operation.ELEMENT, Operation.JSON_MEMBER, Operation.JSON_TEXT}
_NEVER_RAISE = {
    *(Operation.COMPARE, Operation.BIT_AND, Operation.BIT_OR, Operation.BIT_XOR, Operation.ROUND, Operation.TRUNCATE),
    *(Operation.WITH_PADDING, Operation.LENGTH, Operation.OCTET_LENGTH),
    *(Operation.MD5, Operation.LOWER, Operation.UPPER),
    *(Operation.REVERSE, Operation.TRIM, Operation.TRIM_START, Operation.TRIM_END, Operation.REPLACE, Operation.LIKE),
    *(Operation.REGEX, Operation.REGEX_FIND, Operation.REGEX_REMOVE, Operation.EXTRACT, Operation.START_OF),
    *(Operation.CARDINALITY, Operation.ELEMENT, Operation.IS_EMPTY, Operation.CONTAINS, Operation.OVERLAPS),
    *(Operation.JSON_MEMBER, Operation.JSON_TEXT, Operation.JSON_TYPE, Operation.JSON_HAS),
    *(Operation.ANY_ELEMENT, Operation.ALL_ELEMENTS, Operation.ARRAY, Operation.CONCATENATE_PRESENT),
}


class Guess(NamedTuple):
    # As the user wrote it.
    what: str
    # What is likely to hold. It steers the search for a candidate, and has no part in a proof.
    hints: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Term:
    """A value in SQL. Each text is a formula."""

    # None where only `null` and `raises` are known.
    sort: str | None
    value: str = ""
    null: str = FALSE
    raises: str = FALSE
    # Unless it is FINITE, the value is zero.
    rank: str = FINITE
    constant: Fraction | str | None = None
    # It rests on a value of an unknown type, so the type of its node may be wrong.
    is_untyped: bool = False
    guesses: tuple[Guess, ...] = ()

    @property
    def is_true(self) -> str:
        return all_of(negated(self.null), self.value)

    @property
    def is_false(self) -> str:
        return all_of(negated(self.null), negated(self.value))

    @property
    def is_finite(self) -> str:
        return equal(self.rank, FINITE)


def strict(sort: str, value: str, args: Sequence[Term], *, raises: str = FALSE, rank: str = FINITE) -> Term:
    """The result of an operation that gives NULL, and raises nothing itself, if an operand is NULL."""
    null = any_of(*(arg.null for arg in args))
    raised = any_of(*(arg.raises for arg in args), all_of(negated(null), raises))
    return Term(sort, value if rank == FINITE else choose(equal(rank, FINITE), value, ZERO[sort]), null, raised, rank)


def chosen(test: str, then: Term, otherwise: Term, raises: str) -> Term:
    value = choose(test, then.value, otherwise.value)
    return Term(
        then.sort, value, choose(test, then.null, otherwise.null), raises, choose(test, then.rank, otherwise.rank)
    )


def same(one: Term, other: Term) -> str:
    return all_of(equal(one.rank, other.rank), equal(one.value, other.value))


def below(one: Term, other: Term) -> str:
    if one.sort == BOOL:
        return all_of(negated(one.value), other.value)
    by_value = call("<", one.value, other.value)
    if one.rank == other.rank:
        return by_value
    return any_of(call("<", one.rank, other.rank), all_of(equal(one.rank, other.rank), by_value))


class TermEncoder(ABC):
    """An operation is encoded by the method `encode_<its name>`. Without one, or if it gives None, it is guessed."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self._terms: dict[Typed, Term] = {}
        self._guesses: dict[Guess, None] = {}

    @abstractmethod
    def special(self, node: Typed, args: Sequence[Term]) -> Term | None:
        """What takes operands of any type, such as a comparison."""

    @abstractmethod
    def any_value(self, node: Typed) -> Term:
        """Of the node's type."""

    def term(self, node: Typed) -> Term:
        term = self._terms.get(node)
        if term is None:
            outer, self._guesses = self._guesses, {}
            term = self.shortened(self._encoded(node))
            term = self._terms[node] = replace(term, guesses=tuple(self._guesses)) if self._guesses else term
            self._guesses = outer
        self._guesses.update(dict.fromkeys(term.guesses))
        return term

    def shortened(self, term: Term) -> Term:
        named = self.script.named
        value = named(term.sort, term.value) if term.sort else term.value
        null, raises, rank = named(BOOL, term.null), named(BOOL, term.raises), named(INT, term.rank)
        return Term(term.sort, value, null, raises, rank, term.constant, term.is_untyped)

    def truth(self, node: Typed) -> Term:
        term = self.term(node)
        return term if term.sort == BOOL else replace(term, sort=BOOL, value=self.script.unknown(BOOL, ("truth", node)))

    def guess(self, what: str, *hints: str) -> None:
        self._guesses[Guess(what, hints)] = None

    def guessed_truth(self, node: Typed, key: Hashable) -> str:
        self.guess(node.origin.what)
        return self.script.unknown(BOOL, key)

    def _encoded(self, node: Typed) -> Term:
        operation = node.operation
        if operation is Operation.NULL:
            return Term(None, null=TRUE)
        args = [self.term(arg) for arg in node.args]
        if found := self._logic(node, args) or self.special(node, args):
            return found
        method = getattr(self, f"encode_{operation.name.lower()}", None)
        is_known = method and node.family in SORTS and all(arg.sort for arg in args)
        return (method(node, *args) if method and is_known else None) or self.guessed(node, args)

    def guessed(self, node: Typed, args: Sequence[Term], likely: str | None = None, *, raises: str = "") -> Term:
        """Some value, and the same wherever the node stands. `raises` is given where that much is known."""
        operation = node.operation
        is_written_cast = isinstance(node, Cast) and not node.implicit
        is_untyped = node.family is Family.UNKNOWN or (
            any(arg.is_untyped for arg in args) and not is_written_cast and node.family is not Family.BOOLEAN
        )
        term = Term(None, is_untyped=True) if is_untyped else self.any_value(node)
        hints = [equal(term.value, likely), term.is_finite] if likely and term.sort else []
        if isinstance(node, Opaque) and node.source.op is Op.STRING:
            self.guess(node.origin.what)
            return term
        takes_null = operation in _TAKE_NULL or is_untyped
        null = FALSE if takes_null else any_of(*(arg.null for arg in args))
        if takes_null or operation in _GIVE_NULL or not all(arg.sort for arg in args):
            null = any_of(null, own := self.script.unknown(BOOL))
            hints.append(negated(own))
        inner = any_of(*(arg.raises for arg in args))
        is_safe = operation in _NEVER_RAISE and not any(arg.is_untyped for arg in args)
        if not raises and not is_safe:
            hints.append(negated(raises := self.script.unknown(BOOL)))
        if takes_null:  # it may not look at all its operands
            raises = any_of(raises or FALSE, all_of(inner, self.script.unknown(BOOL)))
        else:
            raises = any_of(inner, all_of(*(negated(arg.null) for arg in args), raises or FALSE))
        self.guess(node.origin.what, *hints)
        return replace(term, null=null, raises=raises)

    # Logic

    def _logic(self, node: Typed, args: Sequence[Term]) -> Term | None:
        match node.operation:
            case Operation.AND | Operation.BETWEEN:
                return _junction([self.truth(arg) for arg in node.args], decisive=False)
            case Operation.ANY | Operation.ALL:
                return self._quantified(node)
            case Operation.OR | Operation.IN:
                return _junction([self.truth(arg) for arg in node.args], decisive=True)
            case Operation.NOT:
                inner = self.truth(node.args[0])
                return replace(inner, value=negated(inner.value))
            case Operation.IS_TRUE:
                return Term(BOOL, self.truth(node.args[0]).is_true, raises=args[0].raises)
            case Operation.IS_FALSE:
                return Term(BOOL, self.truth(node.args[0]).is_false, raises=args[0].raises)
            case Operation.IS_UNKNOWN:
                return Term(BOOL, args[0].null, raises=args[0].raises)
        return None

    def _quantified(self, node: Typed) -> Term:
        """An array is worked out whole before any element is compared. BETWEEN SYMMETRIC has none."""
        tests = [self.truth(arg) for arg in node.args]
        term = _junction(tests, decisive=node.operation is Operation.ANY)
        has_array = node.args[0].operation is not Operation.BETWEEN
        return replace(term, raises=any_of(*(test.raises for test in tests))) if has_array else term

    # Choices

    def encode_case(self, node: Typed, *args: Term) -> Term | None:
        *arms, result = args
        if any(arm.sort != result.sort for arm in arms[1::2]) or any(test.sort != BOOL for test in arms[::2]):
            return None
        for test, then in reversed(list(zip(arms[::2], arms[1::2], strict=True))):
            raises = any_of(test.raises, choose(test.is_true, then.raises, result.raises))
            result = self.shortened(chosen(test.is_true, then, result, raises))
        return result

    def encode_coalesce(self, node: Typed, *args: Term) -> Term | None:
        *firsts, result = args
        if any(first.sort != result.sort for first in firsts):
            return None
        for first in reversed(firsts):
            raises = any_of(first.raises, all_of(first.null, result.raises))
            result = self.shortened(chosen(first.null, result, first, raises))
        return result

    def encode_null_if(self, node: Typed, value: Term, test: Term) -> Term:
        return Term(value.sort, value.value, any_of(value.null, test.is_true), test.raises, value.rank)

    def encode_greatest(self, node: Typed, result: Term, *others: Term) -> Term | None:
        if result.sort == TEXT or any(other.sort != result.sort for other in others):
            return None
        for other in others:
            is_better = below(result, other) if node.operation is Operation.GREATEST else below(other, result)
            wins = any_of(result.null, all_of(negated(other.null), is_better))
            result = self.shortened(chosen(wins, other, result, any_of(result.raises, other.raises)))
        return result

    encode_least = encode_greatest

    def encode_count_true(self, node: Typed, *tests: Term) -> Term:
        return strict(INT, call("+", "0", *(choose(test.value, "1", "0") for test in tests)), tests)


def _junction(tests: Sequence[Term], *, decisive: bool) -> Term:
    """An operand that decides keeps those after it from raising."""
    decides = [test.is_true if decisive else test.is_false for test in tests]
    decided = any_of(*decides)
    raises = (
        all_of(test.raises, *map(negated, decides[:at]))
        for at, test in enumerate(tests)
        if test.raises != FALSE and not (at and test.raises == tests[at - 1].raises)
    )
    null = all_of(negated(decided), any_of(*(test.null for test in tests)))
    return Term(BOOL, decided if decisive else negated(decided), null, any_of(*raises))
