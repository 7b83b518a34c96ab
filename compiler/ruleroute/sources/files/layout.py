"""Finds the header and the delimiter of a delimited file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ruleroute.diagnostics import Place, discreet, refusal
from ruleroute.model.exports import from_cell
from ruleroute.sources.files.headers import MAX_COLUMNS, Expected, Heading, too_many_columns
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.snapshots import Overlong, Snapshot, storable, too_long
from ruleroute.sources.files.syntax import MalformedError, Quoted, Syntax

HEADER_WITHIN = 50
DELIMITERS = (",", ";", "\t", "|")


@dataclass(frozen=True)
class Layout:
    syntax: Syntax
    above: Sequence[str]
    # The header's lines, which are several if a name holds a line break.
    lines: Sequence[str]
    header: Sequence[str]

    @cached_property
    def widths(self) -> range:
        """How many fields a record has. It may leave out the unnamed columns at the end."""
        return range(_named_width(self.header), len(self.header) + 1)

    @property
    def is_quoted(self) -> bool:
        return all(isinstance(name, Quoted) for name in self.header[: self.widths.start])

    def places(self, file: str) -> Iterator[Heading]:
        text = self.lines[0]
        at = 0
        shown = [""] * len(self.above) + [text]
        for name in self.header:
            at = max(at, text.find(name, at))
            yield Heading(storable(name), Place(file, len(shown), at + 1, shown))
            at = min(at + len(name) + 1, len(text))


class _Candidate(NamedTuple):
    known: int
    # Among the file's lines, from 0.
    at: int
    syntax: Syntax
    width: int


def find_layout(snapshot: Snapshot, options: FileOptions, expected: Expected) -> Layout:
    start = list(islice(snapshot, HEADER_WITHIN))
    if not any(line.strip() for line in snapshot):
        raise refusal("the file is empty", Place(snapshot.name), "Even without rows it needs a header.")
    if isinstance(start[0], Overlong):
        raise refusal(f"this cannot be the header: {too_long()}", Place(snapshot.name, 1, 1), "Check the line breaks.")
    delimiters = [options.delimiter_char] if options.delimiter_char else DELIMITERS
    syntaxes = [Syntax(mark, options.quote_char, options.escape_char, padded=True) for mark in delimiters]
    candidates = [_candidate(start, at, syntax, expected) for at in range(len(start)) for syntax in syntaxes]
    # The most known names win, then the earliest line, then the most fields.
    best = max(candidates, key=lambda c: (c.known, -c.at, c.width))
    if best.width > MAX_COLUMNS:
        raise too_many_columns("the header has", Place(snapshot.name, best.at + 1, 1), "Split the file.")
    if not best.known:
        said = f"none of the first {HEADER_WITHIN} lines is a header that names {expected.any_column}"
        remedy = "Add a header, give its names with `columns: {name: {from: ...}}`, or name the --delimiter or --quote."
        shown = [] if discreet.get() else start[:1]
        raise refusal(said, Place(snapshot.name, 1, 1, shown), remedy)
    line = start[best.at]
    mark = best.syntax.delimiter
    syntax = replace(best.syntax, padded=0 < line.count(mark) == line.count(f"{mark} "))
    if not options.delimiter and not any(other in line for other in DELIMITERS):
        syntax = replace(syntax, delimiter=_for_one_column(snapshot, start[best.at + 1 :]))
    header, lines = _record_at(start, best.at, syntax)
    return Layout(syntax, start[: best.at], lines, header[:MAX_COLUMNS])


def _candidate(start: Sequence[str], at: int, syntax: Syntax, expected: Expected) -> _Candidate:
    fields, _ = _record_at(start, at, syntax)
    if expected.kinds:
        known = expected.known_among(map(from_cell, fields[:MAX_COLUMNS]))
    else:  # no rule names a column
        known = sum(1 for field in fields if field.strip())
    return _Candidate(known, at, syntax, _named_width(fields))


def _record_at(start: Sequence[str], at: int, syntax: Syntax) -> tuple[list[str], Sequence[str]]:
    """Its fields, none if it is malformed, and its lines."""
    lines = [start[at]]

    def more() -> str:
        following = at + len(lines)
        if following >= len(start):
            return ""
        lines.append(start[following])
        return start[following]

    try:
        return syntax.fields(start[at], more, MAX_COLUMNS), lines
    except MalformedError:
        return [], lines


def _named_width(header: Sequence[str]) -> int:
    return next((width for width in range(len(header), 0, -1) if header[width - 1].strip()), 0)


def _for_one_column(snapshot: Snapshot, below: Sequence[str]) -> str:
    """A comma in a single column of numbers is a decimal one."""
    if snapshot.has_suffix(".tsv", ".tab"):
        return "\t"
    with_commas = [line.strip() for line in below if "," in line]
    if with_commas and all(re.fullmatch(r"-?[\d.]+,\d+", line) for line in with_commas):
        return ";"
    return ","
