"""Strategies for a column's values: any of its type, and those near what its rules mention."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from math import ceil, floor

from hypothesis import strategies as st

from ruleroute.model.typed import Constant, Interval, Match, Operation, Typed
from ruleroute.model.value_types import MOMENTS, NUMBERS, TEXTS, Family
from ruleroute.solver.moments import DAY, SECOND, counted, interval_length
from ruleroute.solver.values import Domain, Value
from ruleroute.sql.expressions.patterns import (
    PRINTABLE,
    Anchor,
    Character,
    Choice,
    PatternError,
    Piece,
    Repeat,
    plainest,
    read_match,
)

_USUAL_SIZE = 10**6
_USUAL_YEARS = (1900, 2100)
_MOST_CONSTANTS = 20
_LONGEST_TEXT = 300


def values(domain: Domain, nodes: Sequence[Typed], *, only_ascii: bool) -> st.SearchStrategy[Value]:
    """`nodes` are those of the rules that read the column."""
    constants = [node.value for node in nodes if isinstance(node, Constant)]
    if domain.limits.labels is not None:
        return st.sampled_from(domain.limits.labels)
    if domain.family in TEXTS:
        return _texts(domain, nodes, constants, only_ascii=only_ascii)
    if domain.family is Family.BOOLEAN:
        return st.booleans()
    if domain.family is Family.UUID:
        return st.uuids()
    if domain.family in NUMBERS:
        marks = [Fraction(value) for value in constants if isinstance(value, Decimal)]
        return _counts(domain, _number_span(domain, marks), marks)
    if domain.family in MOMENTS:
        least, most = (counted(date(year, 1, 1), domain.family) for year in _USUAL_YEARS)
        span = domain.span or (least, most)
        moments = [*(value for value in constants if isinstance(value, date)), *_near_now(nodes, constants)]
        marks = [Fraction(counted(value, domain.family)) for value in moments]
        return _counts(domain, (Fraction(max(least, span[0])), Fraction(min(most, span[1]))), marks)
    if domain.family in (Family.TIME, Family.INTERVAL):
        return _counts(domain, (Fraction(0), Fraction(DAY * (1 if domain.family is Family.TIME else 400) - SECOND)), ())
    samples = domain.samples([node.text for node in nodes if isinstance(node, Constant)])
    return st.sampled_from(samples) if samples else st.none()


def _near_now(nodes: Sequence[Typed], constants: Sequence[object]) -> list[datetime]:
    """For rules on the clock: the present, and as far from it as their intervals are long."""
    if not any(node.operation in (Operation.NOW, Operation.LOCAL_NOW, Operation.TODAY) for node in nodes):
        return []
    lengths = [interval_length(value) for value in constants if isinstance(value, Interval)]
    spans = [timedelta(microseconds=length) for length in (0, 30 * DAY, *lengths) if abs(length) < 50_000 * DAY]
    now = datetime.now(UTC)
    return [now + sign * span for span in spans for sign in (-1, 1)]


def _number_span(domain: Domain, marks: Sequence[Fraction]) -> tuple[Fraction, Fraction]:
    kind, limits = domain
    if limits.least and limits.most:
        return Fraction(limits.least), Fraction(limits.most)
    if kind.family is Family.INTEGER:
        return Fraction(-(2 ** ((kind.bits or 64) - 1))), Fraction(2 ** ((kind.bits or 64) - 1) - 1)
    usual = max([Fraction(_USUAL_SIZE), *(10 * abs(mark) for mark in marks)])
    most = usual if kind.precision is None else (10**kind.precision - 1) * domain.step
    return -most, most


def _counts(domain: Domain, span: tuple[Fraction, Fraction], marks: Sequence[Fraction]) -> st.SearchStrategy[Value]:
    """In the domain's steps, and as often between two marks as between any others."""
    inner = [mark for mark in dict.fromkeys([Fraction(0), *marks]) if span[0] < mark < span[1]]
    ends = sorted([*span, *inner[:_MOST_CONSTANTS]])
    stretches = [(ceil(low / domain.step), floor(high / domain.step)) for low, high in pairwise(ends)]
    stretches.sort(key=lambda stretch: (stretch[0] < 0, abs(stretch[0])))  # Hypothesis shrinks to the first
    steps = st.one_of([st.integers(low, high) for low, high in stretches if low <= high])
    return steps.map(lambda count: domain.read(count * domain.step, 0))


def _texts(
    domain: Domain, nodes: Sequence[Typed], constants: Sequence[object], *, only_ascii: bool
) -> st.SearchStrategy[Value]:
    most = domain.type.length
    first, last = PRINTABLE if only_ascii else (1, 0xD7FF)
    alphabet = st.characters(min_codepoint=first, max_codepoint=last)
    options = [st.text(alphabet, max_size=most)]
    for size in {
        int(value)
        for value in constants
        if isinstance(value, Decimal) and 0 < value <= min(most or _LONGEST_TEXT, _LONGEST_TEXT)
    }:
        options.append(st.text(alphabet, min_size=size - 1, max_size=min(size + 1, most or size + 1)))
    patterns = [node.args[1] for node in nodes if isinstance(node, Match)]
    if words := [n.value for n in nodes if isinstance(n, Constant) and isinstance(n.value, str) and n not in patterns]:
        options.insert(0, st.sampled_from(words))
    for match in (node for node in nodes if isinstance(node, Match)):
        with suppress(PatternError):
            options.insert(0, st.from_regex(re.compile(_python(read_match(match), outermost=True)), fullmatch=True))
    texts = st.one_of(options).map(lambda text: text[:most])
    return texts.map(lambda text: text.rstrip(" ")) if domain.family is Family.PADDED else texts


def _python(piece: Piece, *, outermost: bool = False) -> str:
    """Its plainest matches, as one of Python's expressions."""
    match piece:
        case Anchor():
            return ""
        case Character():
            return "[" + "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in plainest(piece).spans) + "]"
        case Repeat(item, least, most):
            return f"{_python(item)}{{{least},{'' if most is None else most}}}"
        case Choice(options):
            around = "[a-z]*" if outermost else ""
            spelled = (
                (around if pieces[:1] != (Anchor.START,) else "")
                + "".join(map(_python, pieces))
                + (around if pieces[-1:] != (Anchor.END,) else "")
                for pieces in options
            )
            return f"(?:{'|'.join(spelled)})"
