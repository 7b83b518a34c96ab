"""Takes a delimited record apart. Unlike the csv module, it tells which fields stood in quotes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\0", "Z": "\x1a"}
BAD_QUOTE = "a quote is not closed, or stands inside a quoted field without being doubled"


class Quoted(str):
    """A field that stood in quotes."""


class EscapedNull(str):
    r"""The field \N, in a file with that escape."""


class MalformedError(Exception):
    pass


@dataclass(frozen=True)
class Syntax:
    delimiter: str
    # These two are empty where the file has none.
    quote: str
    escape: str
    # A blank follows each delimiter.
    padded: bool = False

    def fields(self, line: str, more: Callable[[], str] = str, width: int = 0) -> list[str]:
        """`more` gives the next line, or "", and is asked only within the first `width` fields."""
        if not (self.quote and self.quote in line) and not (self.escape and self.escape in line):
            bare = line.rstrip("\r\n").split(self.delimiter)
            return [field.lstrip(" ") for field in bare] if self.padded else bare
        fields: list[str] = []
        at = 0
        while True:
            while self.padded and line.startswith(" ", at):
                at += 1
            is_quoted = bool(self.quote) and line.startswith(self.quote, at)
            body = self._quoted if is_quoted else self._bare
            start = at + 1 if is_quoted else at
            at = _end(body, line, start)
            pieces = [line[start:at]]
            # A pattern reads past the line break only inside quotes, or after an escape.
            while at == len(line) and line.endswith(("\r", "\n")) and len(fields) < width and (line := more()):
                at = _end(body, line, 0)
                pieces.append(line[:at])
            if is_quoted and not line.startswith(self.quote, at):
                raise MalformedError(BAD_QUOTE)
            if is_quoted:
                fields.append(Quoted(self._unescaped("".join(pieces), self.quote)))
                at += 1
            else:
                fields.append(self._bare_field("".join(pieces)))
            if at >= len(line) or line[at] in "\r\n":
                return fields
            if line[at] != self.delimiter:
                raise MalformedError(BAD_QUOTE)
            at += 1

    def fields_alone(self, line: str) -> list[str]:
        """Of a line that is taken by itself, so that a quote without its partner is text."""
        try:
            return self.fields(line)
        except MalformedError:
            return line.rstrip("\r\n").split(self.delimiter)

    @cached_property
    def _bare(self) -> re.Pattern[str]:
        return re.compile(rf"(?:[^\r\n{re.escape(self.delimiter + self.escape)}]++{self._or_escaped})*+", re.S)

    @cached_property
    def _quoted(self) -> re.Pattern[str]:
        doubled = re.escape(self.quote * 2)
        return re.compile(f"(?:[^{re.escape(self.quote + self.escape)}]++|{doubled}{self._or_escaped})*+", re.S)

    @property
    def _or_escaped(self) -> str:
        return rf"|{re.escape(self.escape)}(?:\r\n|.|\Z)" if self.escape else ""

    def _bare_field(self, written: str) -> str:
        if self.escape and written == f"{self.escape}N":
            return EscapedNull(written)
        return self._unescaped(written, "")

    def _unescaped(self, written: str, quote: str) -> str:
        if not (self.escape and self.escape in written):
            return written.replace(quote * 2, quote) if quote else written
        doubled = f"|{re.escape(quote * 2)}" if quote else ""
        return re.sub(f"{re.escape(self.escape)}(.){doubled}", self._meant, written, flags=re.S)

    def _meant(self, found: re.Match[str]) -> str:
        char = found[1] or self.quote
        if char in (self.delimiter, self.quote, self.escape, "\r", "\n"):
            return char
        # Only a writer that has no quotes escapes every backslash. From others, C:\temp is what it says.
        return found[0] if self.quote else _CONTROLS.get(char, found[0])


def _end(body: re.Pattern[str], line: str, start: int) -> int:
    found = body.match(line, start)
    return found.end() if found else start
