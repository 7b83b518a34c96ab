"""What an audit asks of a table's rows. Each measure has one value, and any number of them share a scan."""

from dataclasses import dataclass

from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.names import TableName


@dataclass(frozen=True, slots=True)
class Filled:
    """How many rows have a value in all of these columns. With none, how many rows there are."""

    columns: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Distinct:
    """How many different values those rows have."""

    columns: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Extreme:
    """Of a column of whole numbers; None if it has no value."""

    column: str
    greatest: bool


@dataclass(frozen=True, slots=True)
class Breaking:
    """How many rows a constraint would refuse."""

    condition: Predicate | ForeignKey
    # For a reference whose types cannot be compared as they are.
    as_text: bool = False


Measure = Filled | Distinct | Extreme | Breaking


@dataclass(frozen=True, slots=True)
class Scan:
    """The rows that a table's keys cover, or a sample of them."""

    table: TableName
    # About how many rows; None for all.
    sample: int | None
    seconds: float


class UnmeasurableError(Exception):
    """The server has refused a scan, or its time has run out. The connection can go on."""
