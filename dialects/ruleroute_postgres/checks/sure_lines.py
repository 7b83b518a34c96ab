"""Sends a file's simple lines to COPY as they are written, where all their values are sure to convert.

The first value of each telling kind is held back with its line. So the conventions are inferred from the same evidence
as if all lines had gone the slow way.
"""

import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from psycopg import Connection

from ruleroute.diagnostics import RunError
from ruleroute.model.feeds import PLACEHOLDER, DataFile
from ruleroute.sources.files.simple_records import SimpleRecords, in_quotes
from ruleroute.sql.helper_columns import LINE, RECORD, ROW
from ruleroute.support.progress import report
from ruleroute_postgres.checks.sure_values import Spelling
from ruleroute_postgres.checks.table import TypedColumn
from ruleroute_postgres.sql.text import literal, quote_all

_ANY_TEXT = Spelling(None)


class SureLines:
    def __init__(self, file: DataFile, typed: Mapping[str, TypedColumn]) -> None:
        assert file.lines
        self.file = file
        self.lines = file.lines
        self.records = SimpleRecords(file.lines)
        self._columns = [typed[name].copied_into if name in typed else name for name in file.columns]
        self._spellings = [typed[name].spelling if name in typed else _ANY_TEXT for name in file.columns]
        self._unseen = [list(spelling.telling) for spelling in self._spellings]
        self._mark = re.escape(file.lines.delimiter)
        # Those that can stand without quotes.
        self._nulls = [re.escape(word) for word in file.lines.nulls if self._is_bare(word)]
        # The numbers of the lines that were not sent.
        self.others = array("q")

    def _is_bare(self, word: str) -> bool:
        return self.lines.delimiter not in word and not (self.lines.quote and self.lines.quote in word)

    @property
    def told(self) -> Iterator[str]:
        """The columns that have had a telling value."""
        columns = zip(self.file.columns, self._spellings, self._unseen, strict=True)
        return (name for name, spelling, unseen in columns if len(unseen) < len(spelling.telling))

    def copy(self, connection: Connection[Any], table: str, before: int, *, keeps_text: bool) -> int:
        """Rows are numbered by their line, after `before`. Gives their count."""
        lines = self.lines
        options = f"FORMAT csv, DELIMITER {literal(lines.delimiter)}, QUOTE {literal(lines.quote or PLACEHOLDER)}"
        if forced := [name for name, words in zip(self._columns, lines.quoted_nulls, strict=True) if "" in words]:
            options += f", FORCE_NULL ({quote_all(forced)})"
        columns = quote_all([ROW, LINE, *[RECORD] * keeps_text, *self._columns])
        cursor = connection.cursor()
        sent = 0
        with cursor.copy(f"COPY {table} ({columns}) FROM STDIN ({options})") as copy:
            for rows in self._rows(before, keeps_text=keeps_text):
                copy.write(self._without_nulls("".join(rows)))
                sent += len(rows)
        if cursor.rowcount != sent:
            raise RunError(f"the server has read {cursor.rowcount:,} records from {sent:,} lines of {self.file.name}")
        return sent

    def _rows(self, before: int, *, keeps_text: bool) -> Iterator[list[str]]:
        mark = self.lines.delimiter
        q = self.lines.quote or PLACEHOLDER
        is_sure = self._pattern().fullmatch
        for first, texts in self.records.blocks():
            report(f"Sending {self.file.name}: line {first:,}")
            matches = list(map(is_sure, texts))
            sure: Iterator[tuple[int, str, object]] = zip(count(first), texts, matches)
            if keeps_text:
                sure = ((line, f"{q}{text.replace(q, q + q)}{q}{mark}{text}", ok) for line, text, ok in sure)
            yield [f"{before + line}{mark}{line}{mark}{text}\n" for line, text, ok in sure if ok]
            if None in matches:
                others = [at for at, ok in enumerate(matches) if not ok and texts[at][0] != PLACEHOLDER]
                self.others.extend(first + at for at in others)
                if self._learn([texts[at] for at in others]):
                    is_sure = self._pattern().fullmatch

    def _learn(self, texts: Sequence[str]) -> bool:
        """Whether a kind of value has come for the first time."""
        if not any(self._unseen):
            return False
        rows = [self.records.record(0, text).values for text in texts]
        is_new = False
        for at, (spelling, unseen) in enumerate(zip(self._spellings, self._unseen, strict=True)):
            values = {value for row in rows if unseen and isinstance(value := row[at], str)}
            for kind in list(unseen):
                if any(map(spelling.fits, filter(re.compile(kind, re.A).match, values))):
                    unseen.remove(kind)
                    is_new = True
        return is_new

    def _pattern(self) -> re.Pattern[str]:
        fields = list(map(self._field, self._spellings, self._unseen))
        start = f"(?!{PLACEHOLDER})"
        if self.lines.quote and self.lines.nulls:  # whether those are NULL depends on the column
            start += f"(?!.*{in_quotes(self.lines.nulls)})"
        return re.compile(start + self._mark.join(fields), re.A | re.S)

    def _field(self, spelling: Spelling, unseen: Sequence[str]) -> str:
        """A simple line has all its delimiters, so a value that takes one in leaves too few for the others."""
        if spelling.pattern is None:
            most = "*+" if spelling.length is None else f"{{0,{spelling.length}}}+"
            bare = f"[^{self._mark}]{most}"
            quoted = '[^"]*+(?:""[^"]*+)*+' if spelling.length is None else f'(?:[^"]|""){most}'
            if self.lines.quote:
                bare = f'(?!"){bare}'
        else:
            bare = quoted = "".join(f"(?!{kind})" for kind in unseen) + f"(?:{spelling.pattern})"
            quoted = f"(?:{quoted})?"
        choices = [bare, *[f'"{quoted}"'] * bool(self.lines.quote)]
        if spelling != _ANY_TEXT:
            choices += [*self._nulls, ""]
        return f"(?:{'|'.join(choices)})"

    def _without_nulls(self, rows: str) -> str:
        """COPY knows just one word for NULL."""
        if not any(word in rows for word in self.lines.nulls if self._nulls):
            return rows
        q = re.escape(self.lines.quote or PLACEHOLDER)
        word = f"(?<={self._mark})(?:{'|'.join(self._nulls)})(?=[{self._mark}\\n])"
        kept = rf"{q}[^{q}]*+{q}|^\d++{self._mark}\d++"
        return "".join(filter(None, re.split(f"({kept})|{word}", rows, flags=re.M)))
