"""What a join does to the values and the rows of its sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ruleroute.privacy.tracing.scopes import Cell, Joined, Key, Source, value_of
from ruleroute.privacy.tracing.steps import Kind, Rows, Step, chosen, once


@dataclass(frozen=True)
class Condition:
    """One operand of an AND."""

    step: Step
    # What it reads of the query's own sources.
    cells: Sequence[Cell]
    # It says that two columns are equal.
    is_pairing: bool

    @property
    def sources(self) -> set[Source]:
        return {cell.source for cell in self.cells}


def restricted(joined: Joined, conditions: Sequence[Condition]) -> Joined:
    """By a WHERE or an inner join, which mean the same. A value inherits from what its row is looked up by."""
    position = {source: at for at, source in enumerate(joined.sources)}
    links = [c for c in conditions if len(c.sources) > 1]
    for link in sorted(links, key=lambda link: max(position[source] for source in link.sources)):
        for source in sorted(link.sources, key=position.__getitem__, reverse=True):
            own = next(step for reader, step in link.cells if reader is source)
            # A chain of lookups is followed in the order of the FROM. Backwards, it would reach every table.
            others = [
                chosen(step, other.deciders if position[other] < position[source] else ())
                for other, step in link.cells
                if other is not source
            ]
            if link.is_pairing:
                others = [Step(Kind.PAIRED, (other,), (own,)) for other in others]
            source.deciders = once(source.deciders, others)
    filters = (condition.step for condition in conditions if condition not in links)
    return replace(joined, rows=joined.rows + Rows(once(filters), once(link.step for link in links)))


def joined_on(left: Joined, right: Joined, side: str, conditions: Sequence[Condition]) -> Joined:
    """`side` is LEFT, RIGHT, FULL or empty."""
    if not side:
        return restricted(left + right, conditions)
    tests = once(condition.step for condition in conditions)
    optional = {"LEFT": [right], "RIGHT": [left]}.get(side, [left, right])
    # Whether a value is there at all tells of everything that decides the match.
    deciders = once(tests, *(part.rows.present for part in optional))
    for part in optional:
        for source in part.sources:
            source.deciders = once(source.deciders, deciders)
    rows = Rows(outer_joins=deciders)
    for part in (left, right):
        if side == "FULL" or part is not optional[0]:
            rows += part.rows
        else:
            rows += replace(part.rows, filters=(), inner_joins=())
    return replace(left + right, rows=rows)


def joined_using(left: Joined, right: Joined, side: str, names: Sequence[str], key: Key) -> Joined:
    conditions = []
    merged = []
    for name in names:
        one = left.known(name, key) or left.possible(name)
        other = right.known(name, key) or right.possible(name)
        if not (one and other):
            conditions.append(Condition(Step(Kind.OPAQUE, reason=f"{name} is not on both sides of a join"), (), False))
            continue
        first = value_of(one)
        second = value_of(other)
        step = Step(Kind.DERIVED, (Step(Kind.PAIRED, (first,), (second,)), Step(Kind.PAIRED, (second,), (first,))))
        conditions.append(Condition(step, [*one, *other], True))
        cells = {"RIGHT": other, "FULL": [*one, *other]}.get(side, one)
        merged.append((name, cells))
    joined = joined_on(left, right, side, conditions)
    keys = {key(name) for name, _ in merged}
    rest = [(name, cells) for name, cells in joined.columns if key(name) not in keys]
    return replace(joined, columns=[*merged, *rest])


def joined_naturally(left: Joined, right: Joined, side: str, key: Key) -> Joined:
    if any(source.relation.further for source in (*left.sources, *right.sources)):
        unknown = Step(Kind.OPAQUE, reason="it comes through a natural join of tables whose columns are not known")
        return joined_on(left, right, side, [Condition(unknown, (), False)])
    return joined_using(left, right, side, [name for name, _ in left.columns if right.known(name, key)], key)
