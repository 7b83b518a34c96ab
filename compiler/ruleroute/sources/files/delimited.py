"""Reads CSV and its relatives: one pass learns how the file writes NULL and what it skips, the others give records."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ruleroute.diagnostics import Diagnostics, Place, quoted
from ruleroute.model.feeds import DataFile, PlainLines, Record, Value, ValueKind
from ruleroute.sources.files.headers import Expected
from ruleroute.sources.files.layout import Layout
from ruleroute.sources.files.likeness import is_title
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.plain import Form, can_be_plain, plain_line
from ruleroute.sources.files.rows import Row, Rows, are_blank
from ruleroute.sources.files.snapshots import MAX_RECORD, Snapshot, storable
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

    def plain_forms(self, width: int) -> list[Form]:
        """Of the lines from which it has nothing to learn."""
        usual = Form.QUOTED | Form.EMPTY_QUOTES if self.quotes_every_field else Form.ANY
        return [usual & (Form.NOTHING | Form.EMPTY_QUOTES) if at in self.unused else usual for at in range(width)]


class _Delimited:
    def __init__(self, rows: Rows, nulls: Collection[str]) -> None:
        self.rows = rows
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

    def _plain(self, forms: list[Form], nulls: Collection[str]) -> re.Pattern[str] | None:
        return plain_line(self.layout, forms, nulls) if can_be_plain(self.layout) else None

    def _profiled(self) -> _Profile:
        unnamed = {at for at, name in enumerate(self.layout.header) if not name.strip()}
        profile = _Profile(self.layout.is_quoted, unnamed)
        pattern = self._plain(profile.plain_forms(self.width), ())

        def current() -> re.Pattern[str] | None:
            return pattern

        for row in self.rows.read(current):
            if isinstance(row, PlainLines) or row.fault:
                continue
            if self._is_blank(row.fields):
                if self._has_empty_quotes(row.fields):
                    profile.empty_quoted_rows += 1
                else:
                    profile.empty_rows += 1
                continue
            if EscapedNull in map(type, row.fields):
                profile.escapes_nulls = True
            used = {at for at in profile.unused if "".join(row.fields[at : at + 1]).strip()}
            has_bare = profile.quotes_every_field and str in map(type, row.fields[: self.named_width])
            if used or has_bare:
                profile.unused -= used
                if has_bare:
                    profile.quotes_every_field = False
                pattern = self._plain(profile.plain_forms(self.width), ())
        return profile

    def _is_blank(self, fields: list[str]) -> bool:
        """In a text column, blanks are a value."""
        if not are_blank(fields):
            return False
        return len(fields) < self.named_width or not any(self._named_texts(fields))

    def _has_empty_quotes(self, fields: list[str]) -> bool:
        return len(fields) >= self.named_width and Quoted in map(type, self._named_texts(fields))

    def _named_texts(self, fields: list[str]) -> Iterator[str]:
        return (fields[at] for at in self.texts if at < self.named_width)

    def parts(self) -> Iterator[Record | PlainLines]:
        for number, text in enumerate(self.layout.above, 1):
            if number not in self.titles:
                fault = f"it stands above the header, which is on line {len(self.layout.above) + 1}"
                yield self._record(Row(number, text, fault, []))
        in_texts = ~Form.EMPTY_QUOTES if self.keeps_empty else Form.ANY
        pattern = self._plain([in_texts if at in self.texts else Form.ANY for at in range(self.width)], self.nulls)
        for row in self.rows.read(lambda: pattern):
            if isinstance(row, PlainLines):
                yield row
            elif row.fault or not self._is_skipped(row.fields):
                yield self._record(row)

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


def open_delimited(
    snapshot: Snapshot, layout: Layout, options: FileOptions, expected: Expected, found: Diagnostics
) -> DataFile:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))  # for DataFile.records
    columns = expected.columns(list(layout.places(snapshot.name)))
    trusts_quotes = options.quote is not None or layout.is_quoted
    source = _Delimited(Rows(snapshot, layout, columns.kinds, trusts_quotes), options.nulls)
    if titles := [text for text in source.titles.values() if re.search(r"\w", text) and not re.match('"?sep=', text)]:
        said = f"the header is on line {len(layout.above) + 1}, and the title above it is skipped"
        found.warn(f"{said}: {quoted(storable(titles[0].strip()[:60]))}", Place(snapshot.name))
    plain_delimiter = layout.syntax.delimiter if can_be_plain(layout) else None
    return DataFile(
        snapshot.name,
        columns.names,
        source.parts,
        delimiter=plain_delimiter,
        empty_strings=frozenset(columns.names[at] for at in source.texts if source.keeps_empty),
        point_is_usual=layout.syntax.delimiter != ";",
        skipped=source.skipped,
        ignored=columns.ignored | {columns.names[at] for at in source.profile.unused},
        places=columns.places,
    )
