"""Sorts a delimited file's lines into those that an engine's own reader may have, and the others.

Such a reader is far quicker, but takes a stray quote for the start of a long field, and drops blanks beside quotes.
So it gets only lines that are whole records, and what it has read counts only if it is as many.
"""

import pickle
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ruleroute.model.feeds import PLACEHOLDER
from ruleroute.sources.files.layout import DELIMITERS, Layout
from ruleroute.sources.files.rows import Cursor, Row, Rows
from ruleroute.sources.files.snapshots import Overlong
from ruleroute.support.progress import report

# In bytes. A smaller file is read sooner than it is sorted.
SMALLEST = 1 << 14
_BLOCK = 1 << 18
_LONGEST_LINE = 1 << 20
# All bytes of any character that counts as blank.
_BLANKS = "".join(char for char in map(chr, range(0x3001)) if char.isspace() and char not in "\r\n").encode()
_SURROGATE = re.compile(b"\xed[\xa0-\xbf]")
_IN_QUOTES = re.compile(rb'"[^"\r\n\0\1]*"')


class LongLineError(Exception):
    pass


def can_be_simple(layout: Layout) -> bool:
    syntax = layout.syntax
    is_standard = (
        syntax.delimiter in DELIMITERS and syntax.quote in ('"', "") and not syntax.padded and not syntax.escape
    )
    has_overlong = any(isinstance(line, Overlong) for line in (*layout.above, *layout.lines))
    return is_standard and layout.lines[-1].endswith("\n") and not has_overlong


class _Sorter:
    """Judges any number of whole lines at once, by their marks alone."""

    def __init__(self, layout: Layout, *, is_strict: bool) -> None:
        self.delimiter = layout.syntax.delimiter.encode()
        self.quote = layout.syntax.quote.encode()
        self.newline = b"\r\n" if layout.lines[-1].endswith("\r\n") else b"\n"
        self.marks = self.delimiter * (len(layout.header) - 1) + self.newline
        kept = self.delimiter + self.quote + b"\r\n\0" + PLACEHOLDER.encode()
        self.others = bytes(byte for byte in range(256) if byte not in kept)
        self.beside_quotes = [
            b'  "',
            b'"  ',
            self.delimiter + b' "',
            b'\n "',
            b'" ' + self.delimiter,
            b'" ' + self.newline,
        ]
        is_blank = b"[" + re.escape(bytes({*_BLANKS, *self.delimiter, *b'"\r'})) + b"]*+\n"
        is_header = b'"?' + re.escape(layout.header[0].replace('"', '""').encode(errors="replace"))
        is_header += b'"?[\r\n' + re.escape(self.delimiter) + b"]"
        self.no_record = re.compile(b"\n(?:" + b"|".join([is_blank, is_header, "\ufeff".encode()]) + b")")
        mark = re.escape(self.delimiter)
        field = rb'(?:"[^"\n]*+(?:""[^"\n]*+)*+"|[^"\r\n' + mark + b"]*+)"
        self.well_quoted = re.compile(b"(?:" + field + b"(?:" + mark + b"|\r?\n))*+") if is_strict else None

    def count_simple(self, lines: bytes) -> int:
        """0 unless they all are."""
        marks = lines.translate(None, self.others)
        has_quotes = b'"' in marks
        if has_quotes:
            marks = _IN_QUOTES.sub(b"", marks.replace(b'""', b""))
        count = len(marks) // len(self.marks)
        if not lines.endswith(self.newline) or marks != self.marks * count:
            return 0
        framed = b"\n" + lines
        if has_quotes and b" " in lines and any(blank in framed for blank in self.beside_quotes):
            return 0
        if has_quotes and self.well_quoted and not self.well_quoted.fullmatch(lines):
            return 0
        if b"\xed" in lines and _SURROGATE.search(lines):
            return 0
        return 0 if self.no_record.search(framed) else count

    def are_all_quoted(self, lines: bytes) -> bool:
        starts = (b"\n" + lines).count(b'\n"') + lines.count(self.delimiter + b'"')
        return starts == lines.count(b"\n") + lines.count(self.delimiter)

    def end_in_empty_fields(self, lines: bytes, count: int) -> bool:
        return lines.count(self.delimiter * count + self.newline) == lines.count(b"\n")


@dataclass
class SortedLines:
    """The simple lines in one private file, each in its place, and the rows of the others in a second."""

    rows: Rows
    path: Path
    # Whether quotes must stand around whole fields. The embedded engine need not be told: it refuses the others.
    is_strict: bool
    count: int = 0
    has_quotes: bool = False
    sorter: _Sorter = field(init=False)

    def __post_init__(self) -> None:
        self.sorter = _Sorter(self.rows.layout, is_strict=self.is_strict)

    @property
    def first(self) -> int:
        return self.rows.first_line

    def write(self, teach_nothing: Callable[[bytes], bool]) -> Iterator[Row]:
        """Gives the other rows as it goes. Raises LongLineError if the engine should not try."""
        placeholder = PLACEHOLDER.encode() + self.sorter.marks
        with self.path.open("wb") as simple, self.path.with_suffix(".rows").open("wb") as others:
            for part in self._parts(lambda lines: self.sorter.count_simple(lines) if teach_nothing(lines) else 0):
                if isinstance(part, bytes):
                    simple.write(part)
                    self.has_quotes = self.has_quotes or b'"' in part
                    continue
                row, size = part
                simple.write(placeholder * size)
                pickle.dump(row, others)
                yield row

    def other_rows(self) -> Iterator[Row]:
        with self.path.with_suffix(".rows").open("rb") as others:
            while others.peek(1):
                yield pickle.load(others)

    def _blocks(self) -> Iterator[bytes]:
        layout = self.rows.layout
        with self.rows.snapshot.open() as stream:
            stream.read(len("".join([*layout.above, *layout.lines]).encode(errors="surrogatepass")))
            while block := stream.read(_BLOCK):
                rest = stream.readline(_LONGEST_LINE)
                if len(rest) == _LONGEST_LINE:
                    raise LongLineError
                report(f"Reading {self.rows.snapshot.name}: line {self.first + self.count:,}")
                yield block + rest

    def _parts(self, count_simple: Callable[[bytes], int]) -> Iterator[bytes | tuple[Row, int]]:
        """Simple lines, or a row with the number of its lines."""
        blocks = self._blocks()
        waiting: deque[bytes] = deque()

        def lines() -> Iterator[str]:
            while True:
                if not waiting:
                    waiting.extend(next(blocks, b"").splitlines(keepends=True))
                if not waiting:
                    return
                if (line := waiting.popleft()) != b"\x1a":  # as in a Snapshot
                    yield line.decode(errors="surrogatepass")

        cursor = Cursor(lines())
        while True:
            if not (waiting or cursor.has_returned):
                block = next(blocks, b"")
                if count := count_simple(block):
                    self.count += count
                    yield block
                    continue
                waiting.extend(block.splitlines(keepends=True))
            if waiting and not cursor.has_returned and count_simple(waiting[0]):
                self.count += 1
                yield waiting.popleft()
            elif cursor.first():
                row = self.rows.row(cursor, self.first + self.count)
                self.count += len(cursor.taken)
                yield row, len(cursor.taken)
            else:
                return
