"""Rows that come from files and frames."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ruleroute.diagnostics import Place
from ruleroute.model.schema import Column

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


class Form(Enum):
    DELIMITED = auto()
    JSON_LINES = auto()
    WORKBOOK = auto()
    # The values of these have types.
    PARQUET = auto()
    FRAME = auto()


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


class ArrowStream(Protocol):
    """A table of any library that has Arrow's interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@dataclass(frozen=True)
class SimpleLines:
    """A private copy of a delimited file's lines in standard CSV, with a whole record on each."""

    path: Path
    delimiter: str
    # Empty if no line has one.
    quote: str
    # The number of its first line in the file, and how many it has.
    first: int
    count: int
    # Those that stand for NULL besides the empty one; and for each column, those that do so in quotes too.
    nulls: Sequence[str]
    quoted_nulls: Sequence[Sequence[str]]


# A line of SimpleLines whose first field is this only keeps the place of one that was not simple.
PLACEHOLDER = "\x01"
HOLDS_NUL = "it holds a NUL character"


@dataclass(frozen=True)
class Scanned:
    """Rows that the embedded engine has read itself."""

    # By which it finds them again.
    query: str
    columns: tuple[Column, ...]
    # Of a Parquet file: Arrow's note of the types that the format lacks, such as durations and time zones.
    arrow_schema: str | None = None


@dataclass(frozen=True)
class DataFile:
    name: str
    columns: tuple[str, ...]
    # Each call reads the file from its start.
    records: Callable[[], Iterator[Record]] = field(repr=False)
    # The same rows in two parts: those that the embedded engine has read, or that are on `lines`, and the others.
    scanned: Scanned | None = None
    unscanned: Callable[[], Iterator[Record]] = field(default=lambda: iter(()), repr=False)
    lines: SimpleLines | None = None
    form: Form = Form.DELIMITED
    # About how many records it has, where that is known before they are read.
    size: int = 0
    # No server stores it, so only a frame that is for none may have it.
    allows_nul: bool = False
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
    # The same, also where it might be a record with PII. It is only for writing the rows out again.
    header: tuple[str, ...] = field(default=(), repr=False)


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

    @cached_property
    def typed(self) -> dict[str, Column]:
        """Its columns with their types, if every file has types and they agree. Otherwise all are text."""
        columns: dict[str, Column] = {}
        for file in self.files:
            if file.form not in (Form.PARQUET, Form.FRAME) or file.scanned is None:
                return {}
            for name, column in zip(file.columns, file.scanned.columns, strict=True):
                if columns.setdefault(name, replace(column, name=name)).storage != column.storage:
                    return {}
        return columns

    @property
    def as_text(self) -> "FileFeed":
        """For a run that has not been planned with their types."""
        return FileFeed(
            tuple(file if file.form is Form.DELIMITED else replace(file, scanned=None) for file in self.files)
        )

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

    @property
    def header(self) -> Mapping[str, str]:
        return {
            name: written for file in self.files[::-1] for name, written in zip(file.columns, file.header, strict=True)
        }

    @property
    def distinct_header(self) -> dict[str, str]:
        """For writing the rows again. A column whose own is blank, or taken, goes by its name."""
        written = self.header
        header: dict[str, str] = {}
        for name in self.columns:
            is_usable = written[name].strip() and written[name].lower() not in map(str.lower, header.values())
            header[name] = written[name] if is_usable else name
        return header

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


def array_text(item: object) -> str:
    """A list as the text of an array."""
    if isinstance(item, list):
        return "{" + ",".join(map(array_text, item)) + "}"
    return "NULL" if item is None else '"' + str(item).replace("\\", "\\\\").replace('"', '\\"') + '"'
