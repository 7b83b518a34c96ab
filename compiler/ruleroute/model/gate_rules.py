"""Rules that nobody has written as SQL. Each test is TRUE for what breaks the rule, and a renderer spells it."""

from dataclasses import dataclass

from ruleroute.model.batch import NullRate, RowCount
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule
from ruleroute.model.row_steps import Needs
from ruleroute.model.schema import WideIndex

# A constraint can have a gate rule's name, so a stored one is known by its message.
MALFORMED_RECORD = "the record is malformed"
# How the message of a bond's rule ends.
FELL_ALONG = "was rejected"
REPLAY_ORDER = "replay_order"
UNCONVERTED = "does not convert to"
UNCOMPUTED = "cannot be computed as"


def unconverted_messages(column: str) -> tuple[str, ...]:
    """How the message of the rule on its conversion can start."""
    return f"{column} {UNCONVERTED} ", f"{column} {UNCOMPUTED} "


@dataclass(frozen=True)
class IsMalformed:
    """The row's record has no values at all."""


@dataclass(frozen=True)
class IsUnconverted:
    column: str
    # What is computed from a fault is no fault of its own.
    needs: Needs


@dataclass(frozen=True)
class HasNoPartition:
    # As the catalog gives them.
    bounds: tuple[Expression, ...]


@dataclass(frozen=True)
class IsTooWide:
    index: WideIndex


@dataclass(frozen=True)
class ChangesReferenced:
    """An update changes values on which another table's rows depend."""

    key: ForeignKey
    child: TableName
    # The target, or the partition of it that the key refers to.
    parent: TableName
    columns: tuple[str, ...]
    # The run loads the child too, so any value may be about to get a row that refers to it.
    child_is_loaded: bool


@dataclass(frozen=True)
class IsUndated:
    """An update lacks this column, by which it would be told from a stale one."""

    column: str


@dataclass(frozen=True)
class IsUpdate:
    """The row would change one of the target's."""

    # If given, only a replayed row counts that came before this run, and was stored without a key.
    keyless_before: int | None = None


@dataclass(frozen=True)
class Bond:
    """The rows with the same values in these columns load all or not at all. With a key, so does their parent."""

    # Among the run's bonds, from 0.
    number: int
    table: TableName
    columns: tuple[str, ...]
    key: ForeignKey | None = None
    where: Expression | None = None


@dataclass(frozen=True)
class IsBound:
    """The row belongs with one that does not load."""

    bond: Bond
    as_parent: bool = False


@dataclass(frozen=True)
class BreaksParent:
    """The row's parent is in the target alone, and has a rule on its children which they would break."""

    key: ForeignKey
    demand: RoutedRule


@dataclass(frozen=True)
class IsReferred:
    key: ForeignKey
    child: TableName


@dataclass(frozen=True)
class RefusesMarks:
    demand: RoutedRule


@dataclass(frozen=True)
class IsNewerThanSnapshot:
    column: str


@dataclass(frozen=True)
class HasUnreadableKey:
    """A rejected row of the batch has no key, so any missing one may be meant."""


@dataclass(frozen=True)
class BreaksRowCount:
    limits: RowCount


@dataclass(frozen=True)
class BreaksNullRate:
    column: str
    limits: NullRate


@dataclass(frozen=True)
class BreaksFreshness:
    """In seconds. Without an upper limit, it is also TRUE if there is no newest value."""

    column: str
    older_than: int | None
    up_to: int | None = None


RowTest = (
    IsMalformed
    | IsUnconverted
    | HasNoPartition
    | IsTooWide
    | ChangesReferenced
    | IsUndated
    | IsUpdate
    | IsBound
    | BreaksParent
)
# On the target's rows that a snapshot lacks.
MissingTest = HasUnreadableKey | IsNewerThanSnapshot | IsReferred | RefusesMarks | IsBound | BreaksParent
# Only a script has these. A run measures the batch, and judges it in Python.
AggregateTest = BreaksRowCount | BreaksNullRate | BreaksFreshness


@dataclass(frozen=True, slots=True, kw_only=True)
class GateRule(RoutedRule):
    """Its `condition` only stands in for the test."""

    test: RowTest | MissingTest | AggregateTest
