"""Finds the dates and numbers that a source's text does not write plainly, and has the compiler respell them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ruleroute.checks.refusals import unsortable_text
from ruleroute.checks.respelling import Change, Respeller, Row
from ruleroute.model.conventions import Notation, TextColumn
from ruleroute.sql.helper_columns import FILE, LINE, ROW
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.sql.shapes import (
    LONGEST_VALUE,
    is_local,
    is_unpadded,
    is_unusual,
    offset_of,
    starts_locally,
    trimmed,
)
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, literal, quote

_LOT = 5000
_COLUMNS_PER_SCAN = 100
# A database has no currency of its own. This one is that of T-SQL's constants.
_CURRENCY = "$"
_SHORT = f"nvarchar({LONGEST_VALUE}) {BY_CODE_POINT} NOT NULL"


def refusing_local_spellings(table: SqlServerTable) -> Iterator[str]:
    """For a script, which would otherwise count as findings what `check` reads."""
    for column in table.texts:
        texts = f"SELECT {trimmed(quote(column.source))} AS written FROM {table.origin} AS s"
        said = (
            f"{column.source} of {table.check.table.source} has dates or numbers that are not written plainly, "
            "which this script cannot read. Run ruleroute check instead."
        )
        yield (
            f"IF EXISTS (SELECT 1 FROM ({texts}) AS v\n    WHERE {is_local('written', column.notation)})\n"
            f"BEGIN\n    DECLARE @said nvarchar(2048) = {literal(said.replace('%', '%%'))};\n"
            "    THROW 50000, @said, 1;\nEND"
        )


def refuse_dates_ordered_as_text(connection: Connection, table: SqlServerTable) -> None:
    """A cast in `keep` would follow DATEFORMAT."""
    as_text = table.plan.scan.ordered_texts
    for name in dict.fromkeys([*as_text, *table.plan.scan.cast_texts]):
        texts = f"FROM (SELECT {trimmed(quote(name))} AS written FROM {table.origin} AS s) AS v"
        query = f"SELECT MIN(written) {texts} WHERE {starts_locally('written')}"
        if name in as_text:
            query += f" OR {is_unpadded('written')}\nUNION ALL SELECT MIN(written) {texts} "
            query += f"HAVING COUNT(DISTINCT {offset_of('written')}) > 1"
        for (value,) in connection.execute(query):
            if value is not None:
                remedy = f"Say how to read it, in T-SQL as CONVERT(date, {quote(name)}, 104), or load it into a column."
                raise unsortable_text(table.check, name, value, remedy)


@dataclass(frozen=True)
class Speller:
    """Only distinct values leave the server, a lot at a time."""

    connection: Connection
    table: SqlServerTable

    @property
    def columns(self) -> Sequence[TextColumn]:
        return self.table.texts

    def respell(self) -> None:
        """Sets the table's conventions and respellings. Raises InputError where a value is ambiguous."""
        table = self.table
        if not self.columns or not self._collect():
            return
        respeller = Respeller(table, _CURRENCY)
        respeller.infer(chain.from_iterable(self._unusual()), self._with_point)
        self.connection.execute(
            f"CREATE TABLE {table['spellings']} "
            f"(number int NOT NULL, written {_SHORT}, plain {_SHORT}, PRIMARY KEY (number, written))"
        )
        for lot in self._unusual():
            self._store(respeller.changes(lot))

    def _collect(self) -> int:
        """Each unusual value with the first row that has it in each file, numbered in that order."""
        unusual = self.table["unusual"]
        count = 0
        self.connection.execute(
            f"CREATE TABLE {unusual} "
            f"(place bigint PRIMARY KEY, number int NOT NULL, written {_SHORT}, id bigint NOT NULL)"
        )
        numbered = list(enumerate(self.columns))
        for start in range(0, len(numbered), _COLUMNS_PER_SCAN):
            chosen = numbered[start : start + _COLUMNS_PER_SCAN]
            texts = ",\n    ".join(f"({number}, {trimmed(f's.{quote(column.source)}')})" for number, column in chosen)
            tests = "\n    OR ".join(_unusual_tests(chosen))
            short = f"CAST(v.written AS nvarchar({LONGEST_VALUE}))"
            count += self.connection.write(
                f"INSERT INTO {unusual}\n"
                f"SELECT {count} + ROW_NUMBER() OVER (ORDER BY MIN(id), number), number, written, MIN(id) FROM (\n"
                f"SELECT v.number, {short} AS written, s.{ROW} AS id, {self._file} AS [file]\n"
                f"FROM {self.table.origin} AS s\n"
                f"CROSS APPLY (VALUES\n    {texts}\n) AS v (number, written)\n"
                f"WHERE LEN(v.written) <= {LONGEST_VALUE} AND ({tests})\n) AS u GROUP BY number, written, [file]"
            )
        return count

    @property
    def _file(self) -> str:
        return f"CAST(s.{FILE} AS nvarchar(4000)) {BY_CODE_POINT}" if self.table.check.feed else "N''"

    @property
    def _place(self) -> str:
        return f"s.{FILE}, s.{LINE}" if self.table.check.feed else "NULL, NULL"

    def _unusual(self) -> Iterator[list[Any]]:
        """Fetched in lots, since a connection that is still reading cannot write."""
        done = 0
        while lot := self.connection.execute(
            f"SELECT u.number, u.written, {self._place} FROM {self.table['unusual']} AS u\n"
            f"JOIN {self.table['origin']} AS s ON s.{ROW} = u.id\n"
            f"WHERE u.place BETWEEN {done + 1} AND {done + _LOT} ORDER BY u.place"
        ):
            yield lot
            done += _LOT

    def _with_point(self, number: int, column: TextColumn) -> list[Row]:
        texts = f"SELECT {trimmed(f's.{quote(column.source)}')} AS written, {self._file} AS [file]"
        rows = self.connection.execute(
            f"SELECT MIN(written), [file], NULL FROM ({texts} FROM {self.table.origin} AS s) AS v\n"
            f"WHERE written LIKE N'%.[0-9]%' AND NOT {is_unusual('written', column.notation)} GROUP BY [file]"
        )
        return [(number, *row) for row in rows]

    def _store(self, lot: Iterable[Change]) -> None:
        table = self.table
        changes = [change for change in dict.fromkeys(lot) if len(change.plain) <= LONGEST_VALUE]
        if not changes:
            return
        if not table.respellings:
            self.connection.require_openjson("reading dates and numbers that are not written plainly")
        table.respellings.update((self.columns[change.number], change.number) for change in changes)
        short = f"nvarchar({LONGEST_VALUE})"
        known = f"SELECT 1 FROM {table['spellings']} AS m WHERE m.number = j.number"  # from another file
        fields = f"n int '$[0]', w {short} '$[1]', p {short} '$[2]'"
        given = f"SELECT n AS number, w AS written, p AS plain FROM OPENJSON(?) WITH ({fields})"
        self.connection.execute(
            f"INSERT INTO {table['spellings']} SELECT * FROM ({given}) AS j\n"
            f"WHERE NOT EXISTS ({known} AND m.written = j.written {BY_CODE_POINT})",
            json.dumps(changes, ensure_ascii=False),
        )


def _unusual_tests(numbered: Sequence[tuple[int, TextColumn]]) -> Iterator[str]:
    """One for all columns of a notation."""
    numbers: dict[Notation, list[str]] = {}
    for number, column in numbered:
        numbers.setdefault(column.notation, []).append(str(number))
    for notation, listed in numbers.items():
        yield f"v.number IN ({', '.join(listed)}) AND {is_unusual('v.written', notation)}"
