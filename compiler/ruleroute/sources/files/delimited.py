"""Reads CSV and its relatives: one pass learns how the file writes NULL and what it skips, the others give records."""

import heapq
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ruleroute.diagnostics import Diagnostics, Place, quoted
from ruleroute.model.feeds import DataFile, Record, Scanned, SimpleLines, Value, ValueKind
from ruleroute.sources.files import simple_lines
from ruleroute.sources.files.headers import Expected
from ruleroute.sources.files.layout import Layout
from ruleroute.sources.files.likeness import is_title
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.rows import Row, Rows, are_blank
from ruleroute.sources.files.scanner import Scanner
from ruleroute.sources.files.simple_lines import LongLineError, SortedLines, can_be_simple
from ruleroute.sources.files.simple_records import SimpleRecords
from ruleroute.sources.files.snapshots import Snapshot, storable
from ruleroute.sources.files.syntax import EscapedNull, Quoted


@dataclass
class _Profile:
    """What only the whole file shows."""

    quotes_every_field: bool
    # The positions of the unnamed columns that have no value.
    unused: set[int]
    escapes_nulls: bool = False
    # Rows of nothing but empty fields: those in which no text column has one in quotes, and the others.
    empty_rows: int = 0
    empty_quoted_rows: int = 0


class _Delimited:
    def __init__(self, rows: Rows, nulls: Collection[str], lines: SortedLines | None = None) -> None:
        self.rows = rows
        self.lines = lines
        self.layout = rows.layout
        self.nulls = frozenset(nulls)
        self.width = len(rows.kinds)
        self.named_width = rows.layout.widths.start
        self.texts = frozenset(at for at, kind in enumerate(rows.kinds) if kind is ValueKind.TEXT)
        self.profile = self._profiled()
        self.keeps_empty = not self.profile.quotes_every_field and "" not in self.nulls
        self.titles = {
            number: text
            for number, text in enumerate(self.layout.above, 1)
            if is_title(self.layout.syntax.fields_alone(text), rows.kinds, self.layout.widths)
        }
        self.skipped = len(self.titles) + self.profile.empty_rows
        if not self.keeps_empty:
            self.skipped += self.profile.empty_quoted_rows

    def _profiled(self) -> _Profile:
        unnamed = {at for at, name in enumerate(self.layout.header) if not name.strip()}
        profile = _Profile(self.layout.is_quoted, unnamed)
        rows = self.lines.write(partial(self._teach_nothing, profile)) if self.lines else self.rows.read()
        for row in rows:
            if row.fault:
                continue
            if self._is_blank(row.fields):
                if self._has_empty_quotes(row.fields):
                    profile.empty_quoted_rows += 1
                else:
                    profile.empty_rows += 1
                continue
            if EscapedNull in map(type, row.fields):
                profile.escapes_nulls = True
            profile.unused -= {at for at in profile.unused if "".join(row.fields[at : at + 1]).strip()}
            if profile.quotes_every_field and str in map(type, row.fields[: self.named_width]):
                profile.quotes_every_field = False
        return profile

    def _teach_nothing(self, profile: _Profile, lines: bytes) -> bool:
        """Whether the profile would be the same after these simple lines."""
        assert self.lines
        if profile.quotes_every_field and not self.lines.sorter.are_all_quoted(lines):
            return False
        if not profile.unused:
            return True
        last = self.width - min(profile.unused)
        return self.lines.sorter.end_in_empty_fields(lines, last)

    def _is_blank(self, fields: list[str]) -> bool:
        """In a text column, blanks are a value."""
        if not are_blank(fields):
            return False
        return len(fields) < self.named_width or not any(self._named_texts(fields))

    def _has_empty_quotes(self, fields: list[str]) -> bool:
        return len(fields) >= self.named_width and Quoted in map(type, self._named_texts(fields))

    def _named_texts(self, fields: list[str]) -> Iterator[str]:
        return (fields[at] for at in self.texts if at < self.named_width)

    def records(self) -> Iterator[Record]:
        """Without those of the simple lines, if these have been set apart."""
        for number, text in enumerate(self.layout.above, 1):
            if number not in self.titles:
                fault = f"it stands above the header, which is on line {len(self.layout.above) + 1}"
                yield self._record(Row(number, text, fault, []))
        for row in self.lines.other_rows() if self.lines else self.rows.read():
            if row.fault or not self._is_skipped(row.fields):
                yield self._record(row)

    def simple_lines(self) -> SimpleLines:
        lines = self.lines
        assert lines
        words = ["", *sorted(self.nulls - {""})]
        quoted_nulls = [[word for word in words if self._value(Quoted(word), at) is None] for at in range(self.width)]
        quote = self.layout.syntax.quote if lines.has_quotes else ""
        return SimpleLines(
            lines.path, self.layout.syntax.delimiter, quote, lines.first, lines.count, words[1:], quoted_nulls
        )

    def _is_skipped(self, fields: list[str]) -> bool:
        return self._is_blank(fields) and not (self.keeps_empty and self._has_empty_quotes(fields))

    def _record(self, row: Row) -> Record:
        values: list[Value] = [self._value(text, at) for at, text in enumerate(row.fields)]
        values += [None] * (self.width - len(values))
        raw = storable(row.raw) if row.fault else row.raw
        return Record(row.line, raw.removesuffix("\n").removesuffix("\r"), row.fault, values)

    def _value(self, text: str, at: int) -> str | None:
        if not text:
            is_text = self.keeps_empty and at in self.texts and (isinstance(text, Quoted) or self.profile.escapes_nulls)
            return "" if is_text else None
        if text in self.nulls:
            # A writer that quotes only where it must does so to tell this text from NULL.
            is_text = at in self.texts and isinstance(text, Quoted) and not self.layout.is_quoted
            return text if is_text else None
        return None if isinstance(text, EscapedNull) else text


def _with_simple_lines(
    rows: Rows, nulls: Collection[str], scanner: Scanner | None
) -> tuple[_Delimited, Scanned | None]:
    """An engine reads what it can of a large file: the embedded one now, and a server later."""
    if scanner and rows.snapshot.size >= simple_lines.SMALLEST and can_be_simple(rows.layout):
        with suppress(LongLineError), scanner.keeping(is_for_engine=scanner.runs_checks) as path:
            source = _Delimited(rows, nulls, SortedLines(rows, path, is_strict=not scanner.runs_checks))
            if not scanner.runs_checks:
                return source, None
            if scanned := scanner.session.scan_lines(source.simple_lines()):
                return source, scanned
    return _Delimited(rows, nulls), None


def _all_records(source: _Delimited) -> Iterator[Record]:
    return heapq.merge(source.records(), SimpleRecords(source.simple_lines()))  # no two have the same line


def open_delimited(
    snapshot: Snapshot,
    layout: Layout,
    options: FileOptions,
    expected: Expected,
    found: Diagnostics,
    scanner: Scanner | None = None,
) -> DataFile:
    columns = expected.columns(list(layout.places(snapshot.name)))
    trusts_quotes = options.quote is not None or layout.is_quoted
    source, scanned = _with_simple_lines(Rows(snapshot, layout, columns.kinds, trusts_quotes), options.nulls, scanner)
    if titles := [text for text in source.titles.values() if re.search(r"\w", text) and not re.match('"?sep=', text)]:
        warn_of_title(titles[0], len(layout.above) + 1, snapshot.name, found)
    return DataFile(
        snapshot.name,
        columns.names,
        partial(_all_records, source) if source.lines else source.records,
        scanned=scanned,
        unscanned=source.records,
        lines=source.simple_lines() if source.lines else None,
        size=source.lines.count if source.lines else 0,
        point_is_usual=layout.syntax.delimiter != ";",
        skipped=source.skipped,
        ignored=columns.ignored | {columns.names[at] for at in source.profile.unused},
        places=columns.places,
        header=columns.header,
    )


def warn_of_title(title: str, header_line: int, file: str, found: Diagnostics) -> None:
    said = f"the header is on line {header_line}, and the title above it is skipped"
    found.warn(f"{said}: {quoted(storable(title.strip()[:60]))}", Place(file))
