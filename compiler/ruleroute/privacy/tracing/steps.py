"""How a value comes about, and what decides which rows there are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName

# Stands for the columns of a table that nobody has listed.
UNLISTED = "*"


class Kind(Enum):
    SOURCE = auto()
    # What a column held before its model wrote to it.
    PRIOR = auto()
    # One of the fields of a model's Rows, which `source` names in place of a column.
    ROWS = auto()
    # Passed through, cast, trimmed or changed in case. It has several inputs in a union.
    KEPT = auto()
    DERIVED = auto()
    HASHED = auto()
    AGGREGATED = auto()
    CONSTANT = auto()
    # It is made from its inputs alone, but which part of them it holds is not known.
    UNRESOLVED = auto()
    # It may hold anything.
    OPAQUE = auto()
    # Its input, as chosen by what its own expression says: a subquery's WHERE, or a window.
    DECIDED = auto()
    # Its input, as chosen by the query around it: a join, a group, or a branch of a union.
    MATCHED = auto()
    # Its input, in a condition that equates it with its one decider.
    PAIRED = auto()


@dataclass(frozen=True, eq=False)
class Step:
    kind: Kind
    inputs: tuple["Step", ...] = ()
    deciders: tuple["Step", ...] = ()
    source: ColumnName | None = None
    # The function that gives the whole value, if one does.
    function: str | None = None
    reason: str | None = None
    # A column that is read and is not there.
    missing: ColumnName | None = None
    # What is done, and to which steps. An approval is given for that.
    recipe: "Recipe" = ()

    def walk(self, skip: Callable[["Step"], bool] = lambda _: False, *, deciders: bool = True) -> Iterator["Step"]:
        """Each step once, after those that it is made from. A chain of CTEs can be too long for recursion."""
        seen: set[Step] = set()
        pending = [(self, False)]
        while pending:
            step, is_ready = pending.pop()
            if is_ready:
                yield step
            elif step not in seen and not skip(step):
                seen.add(step)
                parts = list(step.inputs)
                if deciders:
                    parts += step.deciders
                    parts += (part for part in step.recipe if isinstance(part, Step))
                pending.append((step, True))
                pending += ((part, False) for part in parts)

    @property
    def kept(self) -> set[ColumnName]:
        """The columns whose values come out as they are."""
        steps = self.walk(lambda step: step.kind not in _PASSING, deciders=False)
        return {step.source for step in steps if step.source}

    @property
    def copied(self) -> ColumnName | None:
        """The one column of which all its values are copies."""
        steps = [*self.walk(deciders=False)]
        sources = {step.source for step in steps if step.source}
        return sources.pop() if len(sources) == 1 and all(step.kind in _PASSING for step in steps) else None


Recipe = tuple[str | Step, ...]
_PASSING = (Kind.SOURCE, Kind.KEPT, Kind.DECIDED, Kind.MATCHED)
CONSTANT = Step(Kind.CONSTANT)


def once(*groups: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(dict.fromkeys(step for group in groups for step in group))


def any_of(steps: Iterable[Step]) -> Step:
    listed = once(steps)
    return listed[0] if len(listed) == 1 else Step(Kind.KEPT, listed)


def chosen(step: Step, deciders: Iterable[Step], kind: Kind = Kind.MATCHED) -> Step:
    listed = once(deciders)
    return Step(kind, (step,), listed) if listed else step


def noted(step: Step, *recipe: str | Step) -> Step:
    """The same value, whose approval is to depend on more."""
    return Step(Kind.KEPT, (step,), recipe=recipe) if recipe else step


@dataclass(frozen=True)
class Rows:
    """What decides a query's rows."""

    # Which rows there are: WHERE, HAVING, EXCEPT, and the ORDER BY of a LIMIT.
    filters: tuple[Step, ...] = ()
    inner_joins: tuple[Step, ...] = ()
    # These only repeat a row.
    outer_joins: tuple[Step, ...] = ()
    # ORDER BY, GROUP BY and DISTINCT, which change no value, but show in a count or a position.
    layout: tuple[Step, ...] = ()

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(*(once(getattr(self, part), getattr(other, part)) for part in ROW_PARTS))

    @property
    def present(self) -> tuple[Step, ...]:
        """What decides whether a row is there."""
        return once(self.filters, self.inner_joins)

    @property
    def all(self) -> tuple[Step, ...]:
        return once(self.filters, self.inner_joins, self.outer_joins, self.layout)

    @property
    def recipe(self) -> Recipe:
        return tuple(word for part in ROW_PARTS for word in (part, any_of(getattr(self, part))))

    @staticmethod
    def of_model(table: TableName) -> "Rows":
        return Rows(*((Step(Kind.ROWS, source=ColumnName(table, part)),) for part in ROW_PARTS))


ROW_PARTS = ("filters", "inner_joins", "outer_joins", "layout")


def branching(branches: Sequence[tuple[Step, Rows]]) -> Step:
    """A column that several queries fill. Unless all give it the same, a value tells which of them took the row."""
    sources = {step.copied for step, _ in branches}
    if len(branches) == 1 or (len(sources) == 1 and None not in sources):
        return any_of(step for step, _ in branches)
    return any_of(chosen(step, rows.present) for step, rows in branches)
