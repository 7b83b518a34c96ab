"""Fills a table's `origin` from files."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from psycopg import Connection

from ruleroute.model.feeds import DataFile, FileFeed, Form, Record, array_text
from ruleroute.model.stamps import RUN
from ruleroute.sources.files.simple_records import SimpleRecords
from ruleroute.sql.graph.relations import Relation, union, view
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, MALFORMED, RECORD, ROW
from ruleroute_postgres.checks.settings import settings
from ruleroute_postgres.checks.sure_lines import SureLines
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.checks.work_tables import PACK, WorkTables, in_parts
from ruleroute_postgres.sql.text import literal, quote, quote_all

_OWN = f"{ROW} bigint, {LINE} bigint, {RECORD} text, {MALFORMED} text, {FILE} text, {ABSENT} text[]"


def copy_files(work: WorkTables, table: PostgresTable, feed: FileFeed) -> set[str]:
    """Gives the typed columns that have had a telling value."""
    connection = work.connection
    texts = [f"{quote(column)} text" for column in feed.columns]
    typed = [column.definitions for column in table.typed.values()]
    run = [f"{RUN} bigint DEFAULT {table.run_id}"] if table.check.stamps else []
    sure_part = "typed" if table.has_typed_rows else "origin"
    if table.has_typed_rows:
        others = [f"{quote(column)} text" for column in feed.columns if column not in table.typed]
        connection.execute(f"{work.creating(table, 'typed')} ({', '.join([_OWN, *typed, *others])})")
        typed = []
    connection.execute(f"{work.creating(table, 'origin')} ({', '.join([_OWN, *typed, *texts, *run])})")
    order = next((column.spelling.date_order for column in table.typed.values() if column.spelling.date_order), "mdy")
    told: set[str] = set()
    table.starts = []
    before = table.size = 0
    for file in feed.files:
        table.starts.append(before)
        lacking = feed.lacking_in(file)
        records = file.records()
        last = 0
        if file.lines and table.lacks_texts:
            absent = literal(array_text(list(lacking))) if lacking else "NULL"
            defaults = f"ALTER {FILE} SET DEFAULT {literal(file.name)}, ALTER {ABSENT} SET DEFAULT {absent}"
            connection.execute(f"ALTER TABLE {table[sure_part]} {defaults}")
            sure = SureLines(file, table.typed)
            with settings(connection, {"DateStyle": f"ISO, {order.upper()}"}):
                keeps_text = table.plan.scan.recognise is not None
                table.size += sure.copy(connection, table[sure_part], before, keeps_text=keeps_text)
            told.update(sure.told)
            records = chain(file.unscanned(), sure.records.at(sure.others))
            last = file.lines.first + file.lines.count
        count, last_copied = _copy_records(connection, table["origin"], file, records, before, lacking)
        table.size += count
        before += max(last, last_copied)
    connection.execute(f"ANALYZE {table['origin']} ({ROW})")
    if table.has_typed_rows:
        both = union(f"SELECT {ROW}, {LINE}, {FILE}, {RECORD} FROM {table[part]}" for part in ("typed", "origin"))
        connection.execute(f"ANALYZE {table['typed']}")
        work.create(view(table["received"], both))
    return told


def copy_rejected(work: WorkTables, table: PostgresTable) -> None:
    """Reads them once more, for the quarantine."""
    feed = table.check.feed
    assert isinstance(feed, FileFeed)
    connection = work.connection
    texts = "".join(f", {quote(column)} text" for column in feed.columns)
    connection.execute(f"{work.creating(table, 'texts')} ({_OWN}{texts})")
    lines = [array("q") for _ in feed.files]
    with connection.cursor().copy(f"COPY (SELECT {ROW} FROM {table['rejected']} ORDER BY 1) TO STDOUT") as ids:
        for row in map(int, ids):
            number = bisect_left(table.starts, row) - 1
            lines[number].append(row - table.starts[number])
    for file, before, wanted in zip(feed.files, table.starts, lines, strict=True):
        if not wanted:
            continue
        others = file.unscanned() if file.lines else file.records()
        records = (record for record in others if _is_among(record.line, wanted))
        simple = SimpleRecords(file.lines).at(wanted) if file.lines else ()
        _copy_records(connection, table["texts"], file, chain(records, simple), before, feed.lacking_in(file))
    connection.execute(f"ANALYZE {table['texts']} ({ROW})")


def _is_among(line: int, ordered: Sequence[int]) -> bool:
    at = bisect_left(ordered, line)
    return at < len(ordered) and ordered[at] == line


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
    connection: Connection[Any],
    name: str,
    file: DataFile,
    records: Iterable[Record],
    before: int,
    lacking: Sequence[str],
) -> tuple[int, int]:
    """Rows are numbered by their line, after `before`. Gives their count, and the last line."""
    columns = quote_all([ROW, LINE, FILE, RECORD, MALFORMED, ABSENT, *file.columns])
    count = last = 0
    has_lists = file.form is not Form.DELIMITED
    with connection.cursor().copy(f"COPY {name} ({columns}) FROM STDIN") as copy:
        for line, raw, fault, values, keyless in records:
            count += 1
            last = max(last, line)
            absent = array_text([*keyless, *lacking]) if keyless or lacking else None
            copy.write_row(
                (before + line, line, file.name, raw, fault, absent, *(_texts(values) if has_lists else values))
            )
    return count, last


def _texts(values: Iterable[object]) -> list[object]:
    return [array_text(value) if type(value) is list else value for value in values]
