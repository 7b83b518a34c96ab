"""Fills a table's `origin` from files."""

from collections.abc import Iterable
from typing import Any

from psycopg import Connection

from ruleroute.model.feeds import DataFile, FileFeed, Form, array_text
from ruleroute.model.stamps import RUN
from ruleroute.sql.graph.relations import Relation, view
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, MALFORMED, RECORD, ROW
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.checks.work_tables import PACK, in_parts
from ruleroute_postgres.sql.text import literal, quote, quote_all

_OWN = f"{ROW} bigint, {LINE} bigint, {RECORD} text, {MALFORMED} text, {FILE} text, {ABSENT} text[]"


def copy_files(connection: Connection[Any], origin: str, feed: FileFeed, run_id: int | None = None) -> None:
    """With `run_id`, each row has that too."""
    texts = "".join(f", {quote(column)} text" for column in feed.columns)
    run = f", {RUN} bigint DEFAULT {run_id}" if run_id is not None else ""
    connection.execute(f"CREATE TEMPORARY TABLE {origin} ({_OWN}{texts}{run})")
    last_row = 0
    for file in feed.files:
        lacking = feed.lacking_in(file)
        absent = literal(array_text(list(lacking))) if lacking else "NULL"
        connection.execute(
            f"ALTER TABLE {origin} ALTER {FILE} SET DEFAULT {literal(file.name)}, ALTER {ABSENT} SET DEFAULT {absent}"
        )
        last_row = _copy_records(connection, origin, file, last_row, lacking)
    connection.execute(f"ANALYZE {origin} ({quote_all([ROW])})")


def copy_packed(connection: Connection[Any], table: PostgresTable, feed: FileFeed) -> Relation:
    """For columns that a table could not have as they are. Gives the view that unpacks them."""
    origin = table["origin"]
    packs = in_parts(feed.columns, PACK)
    arrays = "".join(f", pack_{number} text[]" for number in range(len(packs)))
    connection.execute(f"CREATE TEMPORARY TABLE {origin}_packed ({_OWN}{arrays})")
    with connection.cursor().copy(f"COPY {origin}_packed FROM STDIN") as copy:
        for row in feed.rows():
            texts = _texts(row.values)
            absent = array_text(list(row.absent)) if row.absent else None
            copy.write_row(
                (row.row, row.line, row.raw, row.fault, row.file, absent, *map(array_text, in_parts(texts, PACK)))
            )
    connection.execute(f"ANALYZE {origin}_packed ({ROW})")
    columns = [ROW, LINE, RECORD, MALFORMED, FILE, ABSENT]
    for number, pack in enumerate(packs):
        columns += (f"pack_{number}[{at}] AS {quote(name)}" for at, name in enumerate(pack, 1))
    return view(origin, f"SELECT {', '.join(columns)}{table.added_stamps} FROM {origin}_packed")


def _copy_records(
    connection: Connection[Any], origin: str, file: DataFile, before: int, lacking: tuple[str, ...]
) -> int:
    """Rows are numbered by their line, after `before`. Returns the last number."""
    columns = quote_all([ROW, LINE, RECORD, MALFORMED, ABSENT, *file.columns])
    row = before
    has_lists = file.form is not Form.DELIMITED
    with connection.cursor().copy(f"COPY {origin} ({columns}) FROM STDIN") as copy:
        for line, raw, fault, values, keyless in file.records():
            row = before + line
            absent = array_text([*keyless, *lacking]) if keyless or lacking else None
            copy.write_row((row, line, raw, fault, absent, *(_texts(values) if has_lists else values)))
    return row


def _texts(values: Iterable[object]) -> list[object]:
    return [array_text(value) if type(value) is list else value for value in values]
