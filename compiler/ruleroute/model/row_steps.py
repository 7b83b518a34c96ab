"""The nodes of a check plan that bring a source's rows into the form in which the target would hold them."""

from dataclasses import dataclass
from enum import StrEnum

from ruleroute.model.conventions import TextColumn
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName


class State(StrEnum):
    """What a load does with a row if that passes."""

    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    STALE = "stale"
    # It lacks the value that would tell whether it is stale. A gate rule rejects it.
    UNDATED = "undated"
    # It has no key, and was loaded with this same input before. That outranks every other state.
    SEEN = "seen"


# Such a row is not written, and stands for no row of the target. So it brings no key to collide with or refer to.
PASSED_OVER = (State.STALE, State.SEEN)
# By the field of Tally, the passing rows that it counts.
COUNTED = {
    "new": (State.NEW,),
    "changed": (State.CHANGED,),
    "unchanged": (State.UNCHANGED, State.SEEN),
    "stale": (State.STALE,),
}


@dataclass(frozen=True)
class Needs:
    """The values without which a test has no say on a row."""

    # Columns whose value may not convert.
    converted: tuple[str, ...] = ()
    # Whether the row may come from a malformed record.
    well_formed: bool = False
    # Columns that the target fills in itself, where the row leaves them out.
    given: tuple[str, ...] = ()


@dataclass(frozen=True)
class OrderTerm:
    """One part of the ORDER BY of `keep`."""

    value: Expression
    # Such as DESC NULLS LAST.
    direction: str
    # Of a text: by the number that it spells, so that 10 comes after 9.
    as_number: bool = False

    def __repr__(self) -> str:
        return f"OrderTerm({self.value.sql!r}, {self.direction!r}, as_number={self.as_number})"


@dataclass(frozen=True)
class Recognise:
    """Knows an input again by its content, since a row of it may have no key."""

    # False for a view that may put its rows anywhere.
    target_is_visible: bool
    # By these, a row that was loaded can be looked for in the target.
    compared: tuple[str, ...]


@dataclass(frozen=True)
class BatchFilter:
    column: str
    value: str


@dataclass(frozen=True)
class Scan:
    """The source's rows as they came, each with an id that holds within the run."""

    source: TableName
    # Only the rows that have this.
    batch: BatchFilter | None
    # The run writes to the source too, so its rows have to be set aside first.
    is_loaded_too: bool
    recognise: Recognise | None
    # The source's own columns of text by which `keep` orders: as they are, and through a cast.
    ordered_texts: tuple[str, ...]
    cast_texts: tuple[str, ...]


@dataclass(frozen=True)
class Convert:
    """Gives each column the target's type, from its `from` or else its default. What does not convert is a fault."""

    fallible: tuple[str, ...]
    # These are respelled first, where they are not written plainly.
    texts: tuple[TextColumn, ...]


@dataclass(frozen=True)
class Collapse:
    """Of the rows that the source gives the same values for, keeps the first."""

    compared: tuple[str, ...]
    needs: Needs
    # A row is a repeat too if another with its `match` has a higher value in this column.
    latest_by: str | None


@dataclass(frozen=True)
class IsIdentical:
    """The row has the values that the target's has. A column that it leaves out does not count."""

    columns: tuple[str, ...]
    needs: Needs
    # A row that a snapshot has marked as missing, and that is back, differs by that.
    unless_marked: bool


@dataclass(frozen=True)
class LacksDate:
    """The target's row has a value in this column, and the row has none."""

    column: str
    # Whether leaving the column out counts as having none, as opposed to keeping the target's.
    if_absent: bool


@dataclass(frozen=True)
class IsOlder:
    column: str


@dataclass(frozen=True)
class IsPastCorrections:
    column: str
    seconds: int


@dataclass(frozen=True)
class IsOutranked:
    """`keep` would choose the target's row over this one."""

    order: tuple[OrderTerm, ...]


StateTest = IsIdentical | LacksDate | IsOlder | IsPastCorrections | IsOutranked


@dataclass(frozen=True)
class When:
    test: StateTest
    state: State


@dataclass(frozen=True)
class MergeWithTarget:
    """In an upsert, a row meets the target's row with its key. One that meets none is new."""

    # The columns in which the target's value stays.
    kept: tuple[str, ...]
    # The first test that holds gives the row its state. If none does, it is changed.
    states: tuple[When, ...]


@dataclass(frozen=True)
class FindCopies:
    """In an insert, a row meets only its identical copy, and is then unchanged."""

    kept: tuple[str, ...]
    identical: IsIdentical


@dataclass(frozen=True)
class Generate:
    """Computes the target's generated columns."""

    columns: tuple[str, ...]


RowStep = Convert | Collapse | MergeWithTarget | FindCopies | Generate
