"""Rows that come from files."""

import csv
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ruleroute.diagnostics import Place

# A list stands for an array.
Value = str | list[object] | None


class ValueKind(Enum):
    """What a column holds, as far as that bears on how a file spells it."""

    TEXT = auto()
    INTEGER = auto()
    NUMBER = auto()
    DATE = auto()
    UUID = auto()
    JSON = auto()
    ARRAY = auto()
    # No text, but like it can be empty without being NULL.
    STRING = auto()
    OTHER = auto()


class Record(NamedTuple):
    line: int
    # As the file has it, without its last line break.
    raw: str
    # Why it has no values, if it is malformed.
    fault: str | None
    # One for each column of its file.
    values: list[Value]
    # The columns of its file that it has no key for.
    absent: tuple[str, ...] = ()


class PlainLines(NamedTuple):
    """Records of one line each, in standard CSV, whose values are as a database reads them. An empty one is NULL."""

    line: int
    # With their line breaks.
    texts: list[str]


@dataclass(frozen=True)
class DataFile:
    name: str
    columns: tuple[str, ...]
    # Each call reads the file from its start.
    parts: Callable[[], Iterator[Record | PlainLines]] = field(repr=False)
    # Of the plain lines, if it can have any. Then no value is a list, and no record lacks a key.
    delimiter: str | None = None
    # The columns in which a record of such a file can have the empty string.
    empty_strings: frozenset[str] = frozenset()
    # False where semicolons part the fields, as they do where the decimal mark is a comma.
    point_is_usual: bool = True
    # The columns that some record has no key for.
    omitted: frozenset[str] = frozenset()
    # How many lines are neither the header nor part of a record, such as titles and empty rows.
    skipped: int = 0
    # The columns that may be dropped.
    ignored: frozenset[str] = frozenset()
    # How the header spells each column, and where.
    places: Mapping[str, tuple[str, Place]] = field(default_factory=dict)

    def records(self) -> Iterator[Record]:
        for part in self.parts():
            if isinstance(part, Record):
                yield part
                continue
            for at, fields in enumerate(csv.reader(part.texts, delimiter=self.delimiter or ",")):
                yield Record(part.line + at, part.texts[at].rstrip("\r\n"), None, [value or None for value in fields])


class FedRow(NamedTuple):
    """A record among those of all files."""

    # Unique and ascending. In the first file it is the line.
    row: int
    file: str
    line: int
    raw: str
    fault: str | None
    # One for each column of the feed.
    values: list[Value]
    # The columns that it has no key for, or that its file lacks.
    absent: tuple[str, ...]


@dataclass(frozen=True)
class FileFeed:
    """The rows of one or more files, with the union of their columns."""

    files: tuple[DataFile, ...]

    @property
    def name(self) -> str:
        return ", ".join(file.name for file in self.files)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for file in self.files for column in file.columns))

    @property
    def point_is_usual(self) -> bool:
        return all(file.point_is_usual for file in self.files)

    @property
    def omitted(self) -> frozenset[str]:
        """The columns that some record has no key for, or that one of the files lacks."""
        return frozenset(column for file in self.files for column in (*file.omitted, *self.lacking_in(file)))

    @property
    def skipped(self) -> int:
        return sum(file.skipped for file in self.files)

    @property
    def ignored(self) -> frozenset[str]:
        """The columns that may be dropped from each file that has them."""
        kept = {column for file in self.files for column in file.columns if column not in file.ignored}
        return frozenset(self.columns) - kept

    @property
    def places(self) -> Mapping[str, tuple[str, Place]]:
        """How each column is spelled, and where, in the first file that has it."""
        return {column: place for file in reversed(self.files) for column, place in file.places.items()}

    def lacking_in(self, file: DataFile) -> tuple[str, ...]:
        own = set(file.columns)
        return tuple(column for column in self.columns if column not in own)

    def rows(self) -> Iterator[FedRow]:
        row = 0
        for file in self.files:
            before = row
            lacking = self.lacking_in(file)
            position = {column: at for at, column in enumerate((*file.columns, *lacking))}
            order = [position[column] for column in self.columns]
            nulls = [None] * len(lacking)
            for line, raw, fault, values, absent in file.records():
                row = before + line
                padded = [*values, *nulls]
                yield FedRow(row, file.name, line, raw, fault, [padded[at] for at in order], absent + lacking)
