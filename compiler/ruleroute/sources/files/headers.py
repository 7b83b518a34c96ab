"""Matches a file's column names with those that are expected, whatever their case and spacing."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruleroute.diagnostics import InputError, Place, discreet, refusal
from ruleroute.model.feeds import ValueKind

MAX_COLUMNS = 1600

# An underscore or hyphen is spacing only between words: _id is not id, nor is "margin -" margin. R writes a point.
_SPACING = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W_])|(?<=[^\W\d_])\.(?=[^\W_])|\s+")
_NEEDLESS_GAP = re.compile(r"(?<!\d) | (?!\d)")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")


def _trimmed(name: str) -> str:
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).strip()


def _spaced(name: str) -> str:
    return _SPACING.sub(" ", _trimmed(name).casefold())


def _joined(name: str) -> str:
    """A gap between digits stays, since q1_1 is not q11."""
    return _NEEDLESS_GAP.sub("", _spaced(name))


_LOOSER: list[Callable[[str], str]] = [str, _trimmed, _spaced, _joined]


class Names:
    def __init__(self, names: Collection[str]) -> None:
        self._tables: list[dict[str, set[str]]] = [{} for _ in _LOOSER]
        for key, table in zip(_LOOSER, self._tables, strict=True):
            for name in names:
                table.setdefault(key(name), set()).add(name)

    def like(self, written: str) -> set[str]:
        """The names that are nearest to it, if it differs from any only in case and spacing."""
        if _joined(written) not in self._tables[-1]:  # the loosest, which rules out most texts at once
            return set()
        for key, table in zip(_LOOSER, self._tables, strict=True):
            if names := table.get(key(written)):
                return names
        return set()

    def find(self, written: str) -> str | None:
        names = self.like(written)
        return min(names) if len(names) == 1 else None


class Heading(NamedTuple):
    """A column's name as the file spells it."""

    written: str
    place: Place


@dataclass(frozen=True)
class Columns:
    """A file's columns, by the names that the run knows them by."""

    names: tuple[str, ...]
    kinds: tuple[ValueKind, ...]
    ignored: frozenset[str]
    places: Mapping[str, Heading]
    header: tuple[str, ...]


class Expected:
    """The columns that a file may have, for the table that `wanted` names."""

    def __init__(self, kinds: Mapping[str, ValueKind], ignored: Collection[str], wanted: str) -> None:
        self.kinds = kinds
        self.wanted = wanted
        self.loaded = Names(kinds)
        self.ignored = Names(ignored)

    @property
    def any_column(self) -> str:
        """For a message."""
        return f"a column of {self.wanted}" + "".join(f", such as {name}" for name in list(self.kinds)[:1])

    def kind_of(self, written: str) -> ValueKind:
        name = self.loaded.find(written)
        return ValueKind.TEXT if name is None else self.kinds[name]

    def known_among(self, names: Iterable[str]) -> int:
        """How well they would do as a header."""
        names = {name for name in names if len(name) < 1000}
        known = sum(1 for name in names if self.loaded.like(name))
        return known and known + sum(1 for name in names if self.ignored.like(name))

    def identity(self, written: str) -> str:
        """The same for two JSON keys that stand for one column."""
        return self.loaded.find(written) or written

    def columns(self, header: Sequence[Heading], rare: Collection[int] = (), *, are_names: bool = False) -> Columns:
        """A column that is not expected gets a name too, since a rejected row is kept whole.

        `rare` has the positions of the keys that most records lack. With `are_names`, none can be a value.
        """
        as_written = tuple(heading.written for heading in header)
        if discreet.get() and not are_names:
            header = self._without_values(header, rare)
        places: dict[str, Heading] = {}
        ignored = set()
        spellings = {heading.written for heading in header}
        for number, (written, place) in enumerate(header, 1):
            label = written if _trimmed(written) else f"column_{number}"
            name = self.loaded.find(label) or self._spare(label, number, places)
            if name in places:
                said = f"both {places[name].written!r} and {written!r} stand for the column {name}"
                raise refusal(said, place, "Rename one.")
            places[name] = Heading(written, place)
            if self._is_ignored(label, spellings):
                ignored.add(name)
        kinds = tuple(self.kinds.get(name, ValueKind.TEXT) for name in places)
        return Columns(tuple(places), kinds, frozenset(ignored), places, as_written)

    def _without_values(self, header: Sequence[Heading], rare: Collection[int]) -> list[Heading]:
        """A record can pass for the header by one word, and a key can be a value. Such columns go by position."""
        named = {at for at, heading in enumerate(header) if _trimmed(heading.written)}
        known = {at for at in named if self.loaded.like(header[at].written) or self.ignored.like(header[at].written)}
        is_sure = len(known) > 1 and 2 * len(known) >= min(len(named), len(self.kinds))
        if not (doubted := {at for at in named - known if at in rare or not is_sure}):
            return [*header]
        headings = []
        for at, heading in enumerate(header):
            written = "" if at in doubted else heading.written
            headings.append(Heading(written, replace(heading.place, lines=())))
        return headings

    def _is_ignored(self, label: str, header: Collection[str]) -> bool:
        """Where the header has a name just as it is ignored, that is the one which is meant."""
        return any(name == label or name not in header for name in self.ignored.like(label))

    def _spare(self, label: str, number: int, taken: Collection[str]) -> str:
        name = _spaced(label).replace(" ", "_").encode()[:50].decode(errors="ignore")
        if name.startswith("ruleroute"):
            name = f"file_{name}"
        while name in taken or self.loaded.like(name):
            name = f"{name}#{number}"
        return name


def too_many_columns(what: str, place: Place, remedy: str) -> InputError:
    return refusal(f"{what} more than the limit of {MAX_COLUMNS:,} columns", place, remedy)
