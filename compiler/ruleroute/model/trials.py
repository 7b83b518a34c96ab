"""Made-up rows that are put to an engine, and what it makes of them."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from ruleroute.model.conditions import Condition, NotNull, Predicate
from ruleroute.model.expression import Expression

Row = Mapping[str, str | None]


class Outcome(Enum):
    """Of one rule on one row. The values are as a message has them."""

    PASSES = "passes"
    FAILS = "fails"
    RAISES = "raises an error"


class RowTest(NamedTuple):
    """In the engine's SQL."""

    condition: NotNull | Predicate
    where: Expression | None


class Tried(NamedTuple):
    # One for each test, unless the row is unfit.
    outcomes: tuple[Outcome, ...]
    # A column that does not take its value.
    unfit: str | None = None


class Demand(NamedTuple):
    """In the engine's SQL."""

    condition: Condition
    where: Expression | None


class Moved(NamedTuple):
    """How many rows of a table a change of rules puts on the other side."""

    rejected: int
    accepted: int
