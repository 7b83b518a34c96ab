"""What ruleroute says about its input, and the two ways in which a command can fail."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import islice
from typing import Any

MASK = "***"
# Of tenants, or of their tables, in one message.
MOST_NAMED = 20
# Whether the rules at work classify some column as PII. A message then quotes no value, whichever column it is from.
discreet = ContextVar("discreet", default=False)

_EXCERPT_WIDTH = 100
_TABLE = re.compile(r"([\w*?-]+)\.(\w+)")
_FOLDED_FROM = 3


@dataclass(frozen=True, slots=True)
class Place:
    """A position in a user's file. Lines and columns count from 1; line 0 is the file as a whole."""

    file: str
    line: int = 0
    column: int = 0
    lines: Sequence[str] = field(default=(), compare=False, repr=False)
    # By line and column: a piece of the value that starts here, and the text that it has been replaced by.
    replaced: Mapping[tuple[int, int], tuple[str, str]] = field(default_factory=dict, compare=False, repr=False)

    def __bool__(self) -> bool:
        """What comes from the command line has no file."""
        return bool(self.file)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file

    def inside(self, value: str, offset: int) -> "Place":
        """The place of `value[offset]`, where `value` was read from the text that starts here.

        Quotes, escapes and folding only add characters and change blanks, so the value's visible
        characters are found again in order.
        """
        wanted = _visible(value[: offset + 1])
        found = 0
        for line, column, char in self._characters() if wanted else ():
            found += char == wanted[found]
            if found == len(wanted):
                return replace(self, line=line, column=column)
        return self

    def _characters(self) -> Iterator[tuple[int, int, str]]:
        """From here on. All of a replacement stands where the piece starts that it replaces."""
        start = self.column - 1
        passing = ""
        for number in range(self.line, len(self.lines) + 1):
            for column, char in enumerate(islice(self.lines[number - 1], start, None), start + 1):
                if piece := self.replaced.get((number, column)):
                    passing = _visible(piece[0])
                    yield from ((number, column, other) for other in piece[1])
                if passing:
                    passing = passing.removeprefix(char)
                else:
                    yield number, column, char
            start = 0

    def excerpt(self) -> list[str]:
        """The offending line with a caret under the column, and a note on what it cannot show."""
        if not 0 < self.line <= len(self.lines):
            return []
        line = self.lines[self.line - 1]
        text = printable(line).rstrip()
        caret = self.column - 1
        if caret > _EXCERPT_WIDTH - 20:
            text = "..." + text[caret - 40 :]
            caret = 43
        if len(text) > _EXCERPT_WIDTH:
            text = text[:_EXCERPT_WIDTH] + "..."
        gutter = str(self.line)
        return [f"  {gutter} | {text}", f"  {' ' * len(gutter)} | {' ' * caret}^", *_hidden_in(line)]


def _visible(text: str) -> str:
    return "".join(text.split())


def _hidden_in(line: str) -> list[str]:
    """Names the first character that passes for a blank or for nothing."""
    for column, char in enumerate(line, 1):
        if char != " " and unicodedata.category(char) in ("Zs", "Cf"):
            name = f"{unicodedata.name(char).lower()}, U+{ord(char):04X}"
            return [f"  Column {column} has a hidden character ({name}). If it is not meant, retype that part."]
    return []


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One thing that is wrong or doubtful, where it is, and what to write instead."""

    message: str
    place: Place | None = None
    remedy: str = ""
    is_error: bool = True
    # It came while an engine had the rows, so its words may quote one.
    has_seen_rows: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        level = "error" if self.is_error else "warning"
        lines = [f"{where}{level}: {self.message}"]
        if self.place:
            lines += self.place.excerpt()
        if self.remedy:
            lines.append(f"  {self.remedy}")
        return "\n".join(lines)


class RulerouteError(Exception):
    """Base class of the errors that ruleroute raises on purpose."""

    # Where tables broke in `check` or `load`: a Run that lists them, with the results of the others.
    run: Any = None


class InputError(RulerouteError):
    """A rule file, DDL file or argument is wrong. The text lists every problem with its place."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class RunError(RulerouteError):
    """The run broke (connection, permission, timeout), and the target is as it was."""


class Diagnostics:
    """Collects problems, so that the user gets all of them in one go."""

    def __init__(self) -> None:
        self._found: dict[Diagnostic, None] = {}

    def add(self, *diagnostics: Diagnostic) -> None:
        self._found.update(dict.fromkeys(diagnostics))

    def error(self, message: str, place: Place | None = None, remedy: str = "") -> None:
        self.add(Diagnostic(message, place, remedy))

    def warn(self, message: str, place: Place | None = None, remedy: str = "") -> None:
        self.add(Diagnostic(message, place, remedy, is_error=False))

    def demoted(self) -> list[Diagnostic]:
        """Everything, as warnings."""
        return [replace(diagnostic, is_error=False) for diagnostic in self._found]

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(_in_file_order(_folded(d for d in self._found if not d.is_error)))

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.is_error for diagnostic in self._found)

    def raise_errors(self) -> None:
        if errors := _in_file_order(_folded(d for d in self._found if d.is_error)):
            raise InputError(*errors)


def refusal(message: str, place: Place | None = None, remedy: str = "") -> InputError:
    return InputError(Diagnostic(message, place, remedy))


def printable(text: str) -> str:
    """With a blank for each line break and control character."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " for char in text)


@contextmanager
def discretion(*, wanted: bool) -> Iterator[None]:
    """If it is wanted, nothing that is said or raised inside quotes a value."""
    token = discreet.set(wanted or discreet.get())
    try:
        yield
    except RunError as error:
        if wanted:  # a traceback would print the server's own words
            raise RunError(str(error)) from None
        raise
    finally:
        discreet.reset(token)


def quoted(value: str) -> str:
    """A value from the user's data, for a message."""
    return MASK if discreet.get() else repr(value)


def closest(word: str, candidates: Iterable[str], likeness: float = 0.6) -> str | None:
    """The candidate that `word` is most likely a misspelling of."""
    by_lower = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(word.lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[matches[0]] if matches else None


def _folded(diagnostics: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    """One line of a rule file may be wrong for thousands of tables."""
    alike: dict[object, list[Diagnostic]] = {}
    for diagnostic in diagnostics:
        has_line = diagnostic.place and diagnostic.place.line
        words = _TABLE.sub("" if has_line else r"\2", diagnostic.message)
        alike.setdefault((diagnostic.place, words), []).append(diagnostic)
    for first, *others in alike.values():
        names = [*dict.fromkeys(found[0] for other in others if (found := _TABLE.search(other.message)))]
        if len(names) < _FOLDED_FROM:
            yield from (first, *others)
            continue
        also = f"The same goes for {first_few(names, MOST_NAMED)}."
        yield replace(first, remedy=f"{first.remedy}\n  {also}".lstrip())


def first_few(names: Sequence[str], most: int) -> str:
    listed = ", ".join(names[:most])
    if len(names) > most:
        listed += f" and {len(names) - most:,} more"
    return listed


def _in_file_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    def position(diagnostic: Diagnostic) -> tuple[str, int, int]:
        place = diagnostic.place or Place("")
        return place.file, place.line, place.column

    return sorted(diagnostics, key=position)
