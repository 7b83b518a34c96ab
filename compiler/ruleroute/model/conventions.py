"""How a source writes its dates and numbers."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import Enum, auto

from ruleroute.diagnostics import refusal

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = (".", ",")


class Notation(Enum):
    """What a text is to be read as, where people write that in more than one way."""

    INTEGER = auto()
    NUMBER = auto()
    MONEY = auto()
    # Perhaps with a time of day.
    DATE = auto()
    # An array or a range of them.
    DATES = auto()


@dataclass(frozen=True, slots=True)
class TextColumn:
    """A source's column of text that is taken for dates or numbers."""

    source: str
    target: str
    notation: Notation
    # Where it stands in the target's `from`, if that casts it or hands it on as it is.
    start: int | None = None


@dataclass(frozen=True, slots=True)
class Stated:
    """What the user has said, for all columns."""

    date_order: str | None = None
    decimal: str | None = None
    # Of the hundred years that two digits stand for.
    first_year: int | None = None

    def __post_init__(self) -> None:
        if self.date_order not in (None, *DATE_ORDERS):
            raise refusal(f"unknown date order {self.date_order!r}", remedy="Write dmy, mdy or ymd.")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise refusal(f"unknown decimal mark {self.decimal!r}", remedy="Write --decimal . or --decimal ,")
        if self.first_year is not None and not 1000 <= self.first_year <= 9900:
            raise refusal(f"{self.first_year} cannot be the --first-year", remedy="Write all four digits, as in 1930.")

    def outranking(self, other: "Stated") -> "Stated":
        return Stated(
            self.date_order or other.date_order, self.decimal or other.decimal, self.first_year or other.first_year
        )


@dataclass(frozen=True, slots=True)
class Conventions:
    """All that decides what a source's texts mean. A run stores them, so that a replay reads its rows alike."""

    stated: Stated = field(default_factory=Stated)
    # What the values have shown, by the source's column; for dates also by the character that parts them.
    date_orders: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    decimal_marks: Mapping[str, str] = field(default_factory=dict)
    # Those of the session that a conversion can depend on, such as its time zone, in the engine's words.
    settings: Mapping[str, str] = field(default_factory=dict)
    # The source's columns that the run was content not to load.
    unused: tuple[str, ...] = ()
    # False where semicolons part the fields, as they do where the decimal mark is a comma.
    point_is_usual: bool = True

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Conventions":
        stored = json.loads(text)
        stored["stated"] = Stated(**stored["stated"])
        stored["unused"] = tuple(stored["unused"])
        return cls(**stored)
