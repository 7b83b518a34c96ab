"""The types of values, in no engine's terms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


class Family(Enum):
    INTEGER = auto()
    DECIMAL = auto()
    # Of 64 bits, and of 32.
    FLOAT = auto()
    REAL = auto()
    BOOLEAN = auto()
    TEXT = auto()
    # Text that is filled up with blanks.
    PADDED = auto()
    DATE = auto()
    TIMESTAMP = auto()
    # A timestamp with a time zone.
    ZONED = auto()
    TIME = auto()
    INTERVAL = auto()
    UUID = auto()
    BINARY = auto()
    OTHER = auto()
    UNKNOWN = auto()


class Container(Enum):
    """What a value of the family OTHER may be. Only the operations on containers take one."""

    ARRAY = auto()
    RANGE = auto()
    # Without order or repeats among an object's keys.
    JSON = auto()
    # Of fields, at which IS NULL looks.
    ROW = auto()


NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.REAL)
FLOATS = (Family.FLOAT, Family.REAL)
TEXTS = (Family.TEXT, Family.PADDED)
MOMENTS = (Family.DATE, Family.TIMESTAMP, Family.ZONED)

# When two meet, the earlier one gives the result its type.
_PRECEDENCE = (
    Family.OTHER,
    Family.ZONED,
    Family.TIMESTAMP,
    Family.DATE,
    Family.FLOAT,
    Family.REAL,
    Family.DECIMAL,
    Family.INTEGER,
    Family.TEXT,
)


@dataclass(frozen=True, slots=True)
class Type:
    """A size is None where there is no limit, or none is known."""

    family: Family
    # Of an integer: 16, 32 or 64.
    bits: int | None = None
    # Of a decimal: all its digits, and those after the point. A precision alone means none after it.
    precision: int | None = None
    scale: int | None = None
    # Of text, in characters.
    length: int | None = None
    # Of a column that names one.
    collation: str | None = None
    # As in Limits.
    ignores_case: bool | None = None
    container: Container | None = None
    # Of an array or a range.
    element: "Type | None" = None
    # What its own dialect calls it, as in Column.type; "" if it has no name there.
    name: str = field(default="", compare=False)

    @property
    def bare_name(self) -> str:
        return self.name.rpartition(":")[2]


UNKNOWN = Type(Family.UNKNOWN)
BOOLEAN = Type(Family.BOOLEAN)
INTEGER = Type(Family.INTEGER, bits=32)
BIGINT = Type(Family.INTEGER, bits=64)
FLOAT = Type(Family.FLOAT)
TEXT = Type(Family.TEXT)
JSON = Type(Family.OTHER, container=Container.JSON)


def holding(container: Container, element: Type) -> Type:
    return Type(Family.OTHER, container=container, element=element)


@dataclass(frozen=True, slots=True)
class Limits:
    """What a column takes, where its Type does not say it all."""

    # As text, since they may be numbers or dates.
    least: str | None = None
    most: str | None = None
    # Of a time: the digits to which its seconds are rounded.
    fraction: int | None = None
    # Of text: whether its length is counted in units of UTF-16.
    counts_utf16: bool = False
    # Of text whose collation ignores trailing blanks: whether it ignores case too.
    ignores_case: bool | None = None
    # Of an enum.
    labels: tuple[str, ...] | None = None
    # Of a truth value: whether the start of a word will do, as `tr` does for `true`.
    abbreviates: bool = False
    # Whether infinity and NaN are among its values.
    has_infinity: bool = True
    # One of its values, where only its own engine understands the type.
    sample: str | None = None


class Digits(NamedTuple):
    """Of a decimal: those before the point, and those after it."""

    whole: int
    scale: int


def widest(families: Iterable[Family]) -> Family:
    """Of values that are compared, or stand in for each other."""
    known = [family for family in families if family is not Family.UNKNOWN]
    for family in _PRECEDENCE:
        if family in known:
            return family
    return known[0] if known else Family.UNKNOWN
