"""Finds the dates and numbers that a source's text does not write plainly, and has the compiler respell them."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from psycopg import Connection

from ruleroute.checks.refusals import unsortable_text
from ruleroute.checks.respelling import Change, Respeller, Row
from ruleroute.diagnostics import RunError
from ruleroute.model.conventions import Notation, TextColumn
from ruleroute.sql.helper_columns import FILE, LINE, ROW
from ruleroute_postgres.checks.origins import source_rows
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.checks.texts import is_unusual, text_of
from ruleroute_postgres.sql.text import bracketed, literal, quote

# Up to so many respelled values are part of the query. More take a temporary table.
MOST_INLINE = 20_000
_LOT = 5000

_UNPADDED = r"^([0-9]{4}[-/]([0-9][-/]|[0-9]+[-/][0-9]\M)|([-/0-9]+[ T])?[0-9]:[0-9]|[-/0-9 :]+[APap][Mm]$)"
_ZONE = r":[0-9][0-9](?:\.[0-9]+)? ?(Z|[-+][0-9:]+)$"
_LOCAL = r"^\s*([0-9][0-9]?[-./ ]([0-9][0-9]?|[A-Za-z]{3,})[-./ ][0-9][0-9]|-?[0-9.]+,[0-9.,]+\s*$)"


class TooManySpellingsError(RunError):
    """The run needs a temporary table after all."""


def refuse_dates_ordered_as_text(connection: Connection[Any], table: PostgresTable) -> None:
    """A cast in `keep` would follow DateStyle."""
    as_text = table.plan.scan.ordered_texts
    for name in dict.fromkeys([*as_text, *table.plan.scan.cast_texts]):
        text = f's.{quote(name)}::text COLLATE "C"'
        pattern = f"{_LOCAL}|{_UNPADDED}" if name in as_text else _LOCAL
        query = f"(SELECT {text} {source_rows(table, f'{text} ~ {literal(pattern)}')} LIMIT 1)"
        if name in as_text:
            zone = f"substring({text} FROM {literal(_ZONE)})"
            rows = source_rows(table, f"{zone} IS NOT NULL")
            query += f" UNION ALL SELECT min({text}) {rows} HAVING count(DISTINCT {zone}) > 1"
        for (value,) in connection.execute(query):
            remedy = (
                f"Say how to read it, as in `keep: to_timestamp({quote(name)}, 'DD.MM.YYYY HH24:MI')`, or with "
                "::timestamptz if the year comes first; or load it into a column."
            )
            raise unsortable_text(table.check, name, value, remedy)


class Speller:
    """Only distinct values leave the server, a lot at a time."""

    def __init__(self, connection: Connection[Any], table: PostgresTable) -> None:
        self.connection = connection
        self.table = table
        self.columns = table.texts
        currency = ""
        if any(column.notation is Notation.MONEY for column in self.columns):
            (currency,) = connection.execute("SELECT translate(0::money::text, '0., ', '')").fetchall()[0]
        self.respeller = Respeller(table, currency)

    def respell(self, *, temporary: bool) -> None:
        """Sets the table's conventions and respellings. Raises InputError where a value is ambiguous."""
        table = self.table
        refuse_dates_ordered_as_text(self.connection, table)
        if not self.columns:
            return
        unusual = self._through_table() if temporary else self._at_once()
        self.respeller.infer(unusual(), self._with_point)
        changes = self.respeller.changes(unusual())
        first = list(islice(changes, MOST_INLINE + 1))
        is_few = len(first) <= MOST_INLINE
        lookups = self._inlined(first) if is_few else self._stored(chain(first, changes))
        for number, lookup in sorted(lookups.items()):
            column = self.columns[number]
            table.respellings[column] = f"coalesce({lookup}, s.{quote(column.source)}::text)"

    def _unusual(self) -> str:
        """Rows of a column's number, a value, and for each file the first row that has it."""
        tests = list(map(is_unusual, self.columns))
        values = ", ".join(
            f"CASE WHEN {test} THEN {text_of(c)} END" for test, c in zip(tests, self.columns, strict=True)
        )
        row = f"s.{ROW} AS id, s.{FILE} AS file" if self.table.check.feed else "0 AS id, '' AS file"
        rows = f"SELECT {row}, ARRAY[{values}] AS texts\n{source_rows(self.table, ' OR '.join(tests))}"
        return (
            f"SELECT number::int - 1 AS number, written, min(id) AS id FROM {bracketed(rows)} AS r,\n"
            "unnest(texts) WITH ORDINALITY AS v (written, number) WHERE written IS NOT NULL GROUP BY 1, 2, file"
        )

    def _through_table(self) -> Callable[[], Iterator[Row]]:
        unusual = self.table["unusual"]
        query = self._unusual()
        if self.table.check.feed:
            places = f"SELECT {ROW} AS id, {FILE} AS file, {LINE} AS line FROM {self.table['origin']}"
            query = (
                f"SELECT number, written, file, line FROM ({query}) AS u JOIN ({places}) AS p USING (id) ORDER BY id"
            )
        else:
            query = f"SELECT number, written, NULL AS file, NULL AS line FROM ({query}) AS u ORDER BY 1, 2"
        count = self.connection.execute(f"CREATE TEMPORARY TABLE {unusual} AS {query}").rowcount

        def rows() -> Iterator[Row]:
            if count:
                with self.connection.cursor("ruleroute_texts") as cursor:
                    cursor.itersize = _LOT
                    yield from cursor.execute(f"TABLE {unusual}")

        return rows

    def _at_once(self) -> Callable[[], Iterator[Row]]:
        query = (
            f"SELECT number, written, NULL, NULL FROM ({self._unusual()}) AS u ORDER BY 1, 2 LIMIT {MOST_INLINE + 1}"
        )
        rows = self.connection.execute(query).fetchall()
        if len(rows) > MOST_INLINE:
            raise TooManySpellingsError(
                f"{self.table.check.table.source} has over {MOST_INLINE:,} different dates and numbers to respell\n"
                "  That takes a temporary table, which this connection cannot create. Use one that can."
            )
        return lambda: iter(rows)

    def _with_point(self, number: int, column: TextColumn) -> list[Row]:
        file = f"s.{FILE}" if self.table.check.feed else "NULL::text"
        rows = source_rows(self.table, f"strpos({text_of(column)}, '.') > 0 AND NOT {is_unusual(column)}")
        query = f"SELECT {number}, min({text_of(column)}), {file}, 0 {rows} GROUP BY 3"
        return self.connection.execute(query).fetchall()

    def _stored(self, changes: Iterator[Change]) -> dict[int, str]:
        """For each column that has any: the SQL that looks a value up."""
        spellings = self.table["spellings"]
        numbers: set[int] = set()
        while lot := list(islice(changes, _LOT)):
            if not numbers:
                self.connection.execute(f'CREATE TEMPORARY TABLE {spellings} (written text COLLATE "C", plain text)')
            with self.connection.cursor().copy(f"COPY {spellings} FROM STDIN") as copy:
                for number, value, plain in lot:
                    copy.write_row((f"{number} {value}", plain))
                    numbers.add(number)
        if numbers:
            self.connection.execute(f"CREATE INDEX ON {spellings} USING hash (written); ANALYZE {spellings}")
        lookups = {}
        for number in numbers:
            column = self.columns[number]
            lookup = f"SELECT m.plain FROM {spellings} AS m WHERE m.written = '{number} ' || {text_of(column)} LIMIT 1"
            lookups[number] = f"CASE WHEN {is_unusual(column)} THEN ({lookup}) END"
        return lookups

    def _inlined(self, changes: Iterable[Change]) -> dict[int, str]:
        by_column: dict[int, dict[str, str]] = {}
        for number, value, plain in changes:
            by_column.setdefault(number, {})[value] = plain
        return {
            number: f"{literal(json.dumps(plain))}::jsonb ->> s.{quote(self.columns[number].source)}::text"
            for number, plain in by_column.items()
        }
