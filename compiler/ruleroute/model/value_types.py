"""The types of values, in no engine's terms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto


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


NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.REAL)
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


def widest(families: Iterable[Family]) -> Family:
    """Of values that are compared, or stand in for each other."""
    known = [family for family in families if family is not Family.UNKNOWN]
    for family in _PRECEDENCE:
        if family in known:
            return family
    return known[0] if known else Family.UNKNOWN
