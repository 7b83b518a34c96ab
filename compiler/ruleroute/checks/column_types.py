"""Which values may not convert, and which texts are respelled, on an engine that goes by the neutral types."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

from ruleroute.engine import registry
from ruleroute.model.checks import TableCheck
from ruleroute.model.conventions import Notation
from ruleroute.model.expression import Node
from ruleroute.model.schema import Column
from ruleroute.model.value_types import MOMENTS, NUMBERS, Family, Type
from ruleroute.sources.values.casts import read_as

_NOTATIONS = {
    **dict.fromkeys(NUMBERS, Notation.NUMBER),
    **dict.fromkeys(MOMENTS, Notation.DATE),
    Family.INTEGER: Notation.INTEGER,
}
# By the names that any dialect gives the type of a cast.
_OF_CASTS = {
    r"u?(tiny|small|big|huge)?int(eger|\d+)?": Notation.INTEGER,
    r"(numeric|decimal|double|real|float\d*|money|smallmoney)\b.*": Notation.NUMBER,
    r"(date|(small)?datetime\w*|timestamp\w*)(\(\d\))?": Notation.DATE,
}


def _notation(kind: Type) -> Notation | None:
    if kind.element:
        return Notation.DATES if kind.element.family in MOMENTS else None
    return _NOTATIONS.get(kind.family)


def _of_cast(kind: Node) -> Notation | None:
    return next((notation for names, notation in _OF_CASTS.items() if re.fullmatch(names, kind.text)), None)


class NeutralTypes(ABC):
    # A regular expression for the engine's names, texts and comments.
    quoted: str
    tries_indexes = False

    def fallible(self, check: TableCheck) -> list[str]:
        assert check.target
        names = []
        for name, value in check.mapping.items():
            if value.column is None or not self.takes_all(
                check.target.columns[name], check.readable.columns[value.column]
            ):
                names.append(name)
        return names + [column.name for column in check.target.columns.values() if column.generated]

    def read_as(self, tree: Node, stored_in: Column | None) -> Iterator[tuple[Node, Notation]]:
        return read_as(tree, _notation(registry.type_of(stored_in)) if stored_in else None, _of_cast)

    def generated_from(self, check: TableCheck, name: str) -> list[str]:
        assert check.target
        words = re.finditer(rf"{self.quoted}|\w+", check.target.columns[name].generated or "", re.S)
        named = {word[0].strip('"`').lower() for word in words}
        return [column for column in check.target.columns if column.lower() in named and column != name]

    @abstractmethod
    def takes_all(self, target: Column, given: Column) -> bool:
        """Whether every value of the one column converts to the type of the other."""
