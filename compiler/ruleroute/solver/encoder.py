"""Encodes one row, and any typed trees that read it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from ruleroute.model.typed import Cast, ColumnRef, Comparison, Constant, Match, Opaque, Operation, Typed
from ruleroute.model.value_types import FLOATS, MOMENTS, NUMBERS, TEXTS, Container, Family, Type
from ruleroute.solver.matches import MatchEncoder
from ruleroute.solver.moments import MomentEncoder
from ruleroute.solver.numbers import NumberEncoder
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
    between,
    call,
    choose,
    equal,
    negated,
    number,
)
from ruleroute.solver.terms import ABOVE_ALL, BELOW_ALL, NOT_A_NUMBER, SORTS, ZERO, Term, below, same, strict
from ruleroute.solver.values import Domain, constant_term

_RANKS = {Operation.INFINITY: ABOVE_ALL, Operation.NEGATIVE_INFINITY: BELOW_ALL, Operation.NOT_A_NUMBER: NOT_A_NUMBER}
# Constants up to this length keep their order in any type of number.
_SURE_DIGITS = 15
_MOST_CONSTANTS = 10
# Each comparison as = or <: which, whether its operands change sides, and whether it is negated.
_BASIC = {
    "=": ("=", False, False),
    "<>": ("=", False, True),
    "<": ("<", False, False),
    ">=": ("<", False, True),
    ">": ("<", True, False),
    "<=": ("<", True, True),
}


class Encoder(NumberEncoder, MatchEncoder, MomentEncoder):
    def __init__(self, script: Script, domains: Mapping[str, Domain]) -> None:
        super().__init__(script)
        self.domains = domains
        self._columns: dict[str, Term] = {}
        self._samples: dict[str, list[str]] = {}

    def column(self, name: str) -> Term:
        if name not in self._columns:
            term = self.domains[name].any_value(self.script)
            # Of a type that is not known, the value says which of its samples is meant.
            value = term.value or self.script.unknown(INT)
            self._columns[name] = replace(term, value=value, null=self.script.unknown(BOOL))
        return self._columns[name]

    def samples(self, column: str) -> list[str]:
        if column not in self._samples:
            constants = dict.fromkeys(node.text for node in self._terms if isinstance(node, Constant))
            self._samples[column] = self.domains[column].samples(list(constants)[:_MOST_CONSTANTS])
        return self._samples[column]

    def has_sample(self, column: str, text: str) -> str:
        samples = self.samples(column)
        samples += [] if text in samples else [text]
        term = self.column(column)
        return all_of(negated(term.null), equal(term.value, str(samples.index(text))))

    def any_value(self, node: Typed) -> Term:
        return Domain(Type(node.family, bits=node.type.bits)).any_value(self.script)

    def overflows(self, node: Typed, value: str) -> str:
        """A type that has infinity reaches so far that its end is left out of account."""
        moved = node.args[0].uncast
        span = self.domains[moved.name].span if isinstance(moved, ColumnRef) and moved.family is node.family else None
        return negated(between(span[0], value, span[1])) if span else FALSE

    def special(self, node: Typed, args: Sequence[Term]) -> Term | None:
        operation = node.operation
        if isinstance(node, ColumnRef):
            return self._read(node)
        if isinstance(node, Constant):
            found = constant_term(node.value, node.family, self.script) if node.family in SORTS else None
            return found or replace(self.guessed(node, (), raises=FALSE), null=FALSE)
        if isinstance(node, Comparison) and operation in (Operation.COMPARE, Operation.DISTINCT):
            return self._comparison(node, *args)
        if operation in _RANKS:
            return Term(SORTS[node.family], ZERO[SORTS[node.family]], rank=_RANKS[operation])
        if operation is Operation.CAST and args[0].null == TRUE and (sort := SORTS.get(node.family)):
            return Term(sort, self.script.text("") if sort == TEXT else ZERO[sort], TRUE, args[0].raises)
        if operation in (Operation.IS_NULL, Operation.IS_NOT_NULL):
            return self._null_test(node, args[0])
        return None

    def _read(self, node: ColumnRef) -> Term:
        term = self.column(node.name)
        if node.family in FLOATS:
            self.guess("the rounding of floats")
        return replace(term, is_untyped=node.family is Family.UNKNOWN)

    def _null_test(self, node: Typed, value: Term) -> Term:
        is_null = node.operation is Operation.IS_NULL
        test = value.null if is_null else negated(value.null)
        if node.args[0].type.container is Container.ROW:  # it looks at the fields
            test = choose(value.null, test, self.guessed_truth(node, node))
        return Term(BOOL, test, raises=value.raises)

    def encode_cast(self, node: Cast, value: Term) -> Term | None:
        given = node.args[0].family
        wanted = node.family
        if given in NUMBERS and wanted in NUMBERS:
            return self.cast_number(node, value)
        if given in MOMENTS and wanted in (*MOMENTS, Family.TIME):
            return self.cast_moment(node, value)
        if given is Family.TEXT and wanted is Family.PADDED:
            unpadded = strict(TEXT, self.unpadded(value), [value])
            return (
                replace(unpadded, constant=value.constant.rstrip(" ")) if isinstance(value.constant, str) else unpadded
            )
        if given is wanted or (given in TEXTS and wanted in TEXTS):
            return value
        match given, wanted:
            case Family.BOOLEAN, Family.INTEGER:
                return strict(INT, choose(value.value, "1", "0"), [value])
            case Family.INTEGER, Family.TEXT:
                text = self.guessed(node, [value], raises=FALSE)
                self.foresee(value.value, text.value, int)
                return text
            case Family.TEXT, Family.INTEGER:
                return self.function(node, [value])
        return None

    # Comparisons

    def _comparison(self, node: Comparison, one: Term, other: Term) -> Term:
        symbol, is_swapped, is_negated = _BASIC[node.symbol]
        basic = replace(node, operation=Operation.COMPARE, symbol=symbol, args=node.args[:: -1 if is_swapped else 1])
        if TRUE in (one.null, other.null):
            holds = FALSE
        else:
            holds = self._compared_by(basic, *(self.term(arg) for arg in basic.args)) or self.guessed_truth(
                self._least_known(node), basic
            )
        result = strict(BOOL, negated(holds) if is_negated else holds, [one, other])
        if node.operation is Operation.COMPARE:
            return result
        return Term(BOOL, negated(any_of(all_of(one.null, other.null), result.is_true)), raises=result.raises)

    def _least_known(self, node: Comparison) -> Typed:
        return next((arg.uncast for arg in node.args if not self.term(arg).sort), node)

    def _compared_by(self, node: Comparison, one: Term, other: Term) -> str | None:
        """By = or <."""
        if one.is_untyped or other.is_untyped:
            one, other = (self._as_number(arg) for arg in node.args)
        elif node.args[0].family is not node.args[1].family:
            return None
        if one.sort is None or one.sort != other.sort:
            return None
        if one.sort == TEXT:
            return self.equal_texts(node, one, other) if node.symbol == "=" else self.text_below(node, one, other)
        return same(one, other) if node.symbol == "=" else below(one, other)

    def _as_number(self, node: Typed) -> Term:
        """What is compared with a number is one, whatever its type."""
        written = node.uncast
        if self.term(node).is_untyped and written.family is Family.UNKNOWN and not _is_quoted(written):
            return Term(REAL, self.script.unknown(REAL, ("number", written)))
        is_number = isinstance(written, Constant) and isinstance(written.value, Decimal) and not written.quoted
        if is_number and isinstance(written, Constant) and len(written.text) <= _SURE_DIGITS:
            return Term(REAL, number(Fraction(written.text)))
        return Term(None)

    def has_value(self, column: str, tree: Typed) -> str:
        """Whether the column holds what it would, were it assigned the tree's value."""
        kind = self.domains[column].type
        if tree.family not in TEXTS or kind.family is not Family.TEXT:
            tree = Cast(Operation.CAST, kind, (tree,), tree.origin, implicit=False)
        own = self.column(column)
        value = self.term(tree)
        is_same = same(own, value) if own.sort and own.sort == value.sort else TRUE
        return all_of(negated(value.raises), equal(own.null, value.null), any_of(own.null, is_same))

    def edges(self, tree: Typed) -> Iterator[tuple[str, str]]:
        """Formulas for the rows at which a test in the tree turns, each with a wish that brings the row closer."""
        for node in tree.walk():
            if isinstance(node, Match | Opaque) and node.family is Family.BOOLEAN:
                yield from ((side, TRUE) for side in (self.term(node).is_true, self.term(node).is_false))
            elif isinstance(node, Comparison) and node.operation is Operation.COMPARE:
                yield from self._edges_of(node)

    def _edges_of(self, node: Comparison) -> Iterator[tuple[str, str]]:
        one, other = map(self.term, node.args)
        if one.sort not in (INT, REAL) or one.sort != other.sort:
            yield from ((side, TRUE) for side in (self.term(node).is_true, self.term(node).is_false))
            return
        columns = [part for part in node.walk() if isinstance(part, ColumnRef) and part.family is node.args[0].family]
        kinds = [self.domains[column.name] for column in columns] or [Domain(node.args[0].uncast.type)]
        step = min(kind.step for kind in kinds)
        are_given = all_of(negated(one.null), negated(other.null))
        yield all_of(are_given, same(one, other)), TRUE
        for low, high in ((one, other), (other, one)):
            is_next = call("<=", call("-", high.value, low.value), number(step))
            yield all_of(are_given, below(low, high)), all_of(low.is_finite, high.is_finite, is_next)


def _is_quoted(node: Typed) -> bool:
    return isinstance(node, Constant) or (isinstance(node, Opaque) and not node.source.args and bool(node.source.name))
