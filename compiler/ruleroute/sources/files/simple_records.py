"""Reads back a delimited file's simple lines: as text for a server to take apart, or as records."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from ruleroute.model.feeds import PLACEHOLDER, Record, SimpleLines, Value
from ruleroute.sources.files.syntax import Quoted, Syntax

BLOCK = 1 << 16
# A sample is taken from so many places, since a file is often sorted.
_PLACES = 20
_LINES_AT_EACH = 10


class SimpleRecords:
    def __init__(self, lines: SimpleLines) -> None:
        self.lines = lines
        self._syntax = Syntax(lines.delimiter, lines.quote, "")
        self._nulls = frozenset(("", *lines.nulls))

    def blocks(self) -> Iterator[tuple[int, list[str]]]:
        """The number of a line, and its text with those that follow. Placeholders are among them."""
        number = self.lines.first
        with self.lines.path.open(encoding="utf-8", newline="") as stream:
            while block := stream.read(BLOCK):
                block += "" if block.endswith("\n") else stream.readline()
                texts = block.replace("\r", "").split("\n")[:-1]
                yield number, texts
                number += len(texts)

    def __iter__(self) -> Iterator[Record]:
        for first, texts in self.blocks():
            yield from (self.record(line, text) for line, text in enumerate(texts, first) if text[0] != PLACEHOLDER)

    def at(self, wanted: Iterable[int]) -> Iterator[Record]:
        """Those on these lines, which are in order. Any other line is passed over."""
        blocks = self.blocks()
        first = self.lines.first
        texts: list[str] = []
        for line in wanted:
            while line >= first + len(texts):
                if (block := next(blocks, None)) is None:
                    return
                first, texts = block
            if line >= first and texts[line - first][0] != PLACEHOLDER:
                yield self.record(line, texts[line - first])

    def sample(self) -> list[list[Value]]:
        texts = []
        size = self.lines.path.stat().st_size
        with self.lines.path.open("rb") as stream:
            for place in range(_PLACES):
                if (start := size * place // _PLACES) > stream.tell():
                    stream.seek(start)
                    stream.readline()
                texts += [stream.readline().decode().rstrip("\r\n") for _ in range(_LINES_AT_EACH)]
        return [self.record(0, text).values for text in texts if text and text[0] != PLACEHOLDER]

    def record(self, line: int, text: str) -> Record:
        quote = self.lines.quote
        if not (quote and quote in text):
            return Record(line, text, None, self._bare(text.split(self.lines.delimiter)))
        if not self._quoted_null.search(text):  # only there does it matter which fields stand in quotes
            with suppress(csv.Error):
                return Record(line, text, None, self._bare(next(csv.reader([text], delimiter=self.lines.delimiter))))
        fields = zip(self._syntax.fields(text), self.lines.quoted_nulls, strict=True)
        values: list[Value] = [
            None if field in (words if isinstance(field, Quoted) else self._nulls) else str(field)
            for field, words in fields
        ]
        return Record(line, text, None, values)

    def _bare(self, fields: list[str]) -> list[Value]:
        nulls = self._nulls
        return [None if field in nulls else field for field in fields]

    @cached_property
    def _quoted_null(self) -> re.Pattern[str]:
        return re.compile(in_quotes(self._nulls))


def in_quotes(words: Iterable[str]) -> str:
    """A pattern for a field that has one of them so."""
    return '"(?:' + "|".join(re.escape(word.replace('"', '""')) for word in words) + ')"'
