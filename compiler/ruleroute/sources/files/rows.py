"""Parts a delimited file's lines into rows. A line with a stray quote is one faulty row, and takes no other along."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ruleroute.diagnostics import InputError, Place, discreet, refusal
from ruleroute.model.feeds import ValueKind
from ruleroute.sources.files import snapshots
from ruleroute.sources.files.layout import Layout
from ruleroute.sources.files.likeness import is_like_record
from ruleroute.sources.files.snapshots import Overlong, Snapshot, fault_of
from ruleroute.sources.files.syntax import MalformedError

_BLANKS = re.compile(r"[^\S\r\n]*+")


class Row(NamedTuple):
    line: int
    # With its last line break.
    raw: str
    fault: str | None
    # As many as it has; none if it is faulty.
    fields: list[str]


def are_blank(fields: list[str]) -> bool:
    """A line break is no blank, so that an empty row is one line."""
    return _BLANKS.fullmatch("".join(fields)) is not None


class Cursor:
    """Goes through lines, and can give back those that one row has taken."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._returned: deque[str] = deque()
        self.taken: list[str] = []
        self._size = 0

    @property
    def has_returned(self) -> bool:
        return bool(self._returned)

    def first(self) -> str:
        self.taken = []
        self._size = 0
        return self._take()

    def more(self) -> str:
        line = self._take()
        if self._size > snapshots.MAX_RECORD or isinstance(line, Overlong):
            raise MalformedError(f"a quote is not closed, or {snapshots.too_long()}")
        return line

    def _take(self) -> str:
        line = self._returned.popleft() if self._returned else next(self._lines, "")
        if line:
            self.taken.append(line)
            self._size += len(line)
        return line

    def keep_only_first(self) -> None:
        self._returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


@dataclass(frozen=True)
class Rows:
    snapshot: Snapshot
    layout: Layout
    kinds: Sequence[ValueKind]
    # The user has named the quote, or the header shows that the file's writer uses it.
    trusts_quotes: bool

    @property
    def first_line(self) -> int:
        return len(self.layout.above) + len(self.layout.lines) + 1

    def read(self) -> Iterator[Row]:
        """Those below the header."""
        line = self.first_line
        cursor = Cursor(islice(self.snapshot, line - 1, None))
        while cursor.first():
            yield self.row(cursor, line)
            line += len(cursor.taken)

    def row(self, cursor: Cursor, line: int) -> Row:
        """That which starts with the line that the cursor has taken."""
        widths = self.layout.widths
        first = cursor.taken[0]
        if isinstance(first, Overlong):
            return Row(line, first, fault_of(first), [])
        try:
            fields = self.layout.syntax.fields(first, cursor.more, widths[-1])
        except MalformedError as error:
            cursor.keep_only_first()
            return Row(line, first, fault_of(first) or self._with_remedy(str(error), first), [])
        fault = self._fault(fields, widths)
        if len(cursor.taken) > 1 and not self.trusts_quotes:
            fault = self._judge_quotes(cursor, line, widths, fault)
        raw = "".join(cursor.taken)
        fault = fault_of(raw) or fault
        if not fault and self.layout.syntax.escape and any("\0" in field for field in fields):
            fault = fault_of("\0")
        if fault:
            return Row(line, raw, fault, [])
        return Row(line, raw, None, fields[: widths[-1]])

    def _fault(self, fields: list[str], widths: range) -> str | None:
        count = len(fields)
        header = self.layout.header
        if count < widths.start and are_blank(fields):
            return None  # an empty row
        # With one column nothing shows the delimiter, so a comma at the end may be part of the text.
        is_one_text = len(header) == 1 and self.kinds[0] is ValueKind.TEXT
        if count < widths.start or (count > widths[-1] and (is_one_text or "".join(fields[widths[-1] :]).strip())):
            noun = "field" if count == 1 else "fields"
            return f"it has {count} {noun}, and the header has {widths.start}"
        # Files that are joined end to end bring their byte order marks along.
        first = fields[0].removeprefix("\ufeff")
        if first in (header[0], f'"{header[0]}"') and fields[1 : widths.start] == header[1 : widths.start]:
            return "it repeats the header"
        return None

    def _judge_quotes(self, cursor: Cursor, line: int, widths: range, fault: str | None) -> str | None:
        """Two stray quotes look like one field of several lines. Returns what is wrong with the row."""
        syntax = self.layout.syntax
        first, *others = cursor.taken
        if not syntax.quote or syntax.quote not in first:
            return fault
        # Spreadsheets end a record with CR LF, and a line inside a field with LF alone.
        if not fault and self.layout.lines[-1].endswith("\r\n") and not any("\r" in text for text in cursor.taken[:-1]):
            return None
        whole = [is_like_record(syntax.fields_alone(other), self.kinds, widths) for other in others]
        if fault and any(whole):
            cursor.keep_only_first()
            return "a quote is not closed on this line"
        # The first line of a true field in an earlier column is short, and then one more line can be chance.
        starts_whole = len(syntax.fields_alone(first)) >= widths.start
        if (starts_whole and any(whole)) or (len(whole) > 1 and all(whole)):
            raise self._ambiguous(line, first, line + len(others))
        return fault

    def _ambiguous(self, line: int, text: str, last: int) -> InputError:
        shown = [] if discreet.get() else [""] * (line - 1) + [text]
        return refusal(
            f"this quote closes on line {last}, and takes in lines that could be records of their own",
            Place(self.snapshot.name, line, text.rfind(self.layout.syntax.quote) + 1, shown),
            "Add --quote '\"' if a field has several lines, or --quote none if quotes are ordinary text.",
        )

    def _with_remedy(self, fault: str, text: str) -> str:
        syntax = self.layout.syntax
        if not syntax.escape and f"\\{syntax.quote}" in text:
            return f"{fault}; if a backslash escapes it, add --escape '\\'"
        if syntax.delimiter == "\t" and not self.trusts_quotes:
            return f"{fault}; if quotes are ordinary text, add --quote none"
        return fault
