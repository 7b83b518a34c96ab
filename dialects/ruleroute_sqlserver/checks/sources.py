"""Fills a table's `origin` from files or from the quarantine."""

import json
from collections.abc import Iterator

from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.schema import Column
from ruleroute.model.value_types import TEXTS, Family
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, MALFORMED, RECORD, ROW
from ruleroute.sql.replay import origin_of, rows_to_replay
from ruleroute_sqlserver.checks.helper_columns import VALUES
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.language.types import family_of
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, TEXT, literal, quote
from ruleroute_sqlserver.sql.values import concatenated, storage
from ruleroute_sqlserver.store.store import SqlServerStore

# In characters. A file goes to the server in parts of about this size.
_PART = 1 << 20
_STYLES = {Family.BINARY: ", 1", Family.TIMESTAMP: ", 121"}


def fill_origin(table: SqlServerTable, store: SqlServerStore) -> None:
    match table.check.feed:
        case FileFeed() as files:
            _from_files(table, store, files)
        case ReplayFeed() as replay:
            _from_quarantine(table, store, replay)


def stored_name(file: str) -> str:
    """A file's name need not be Unicode."""
    return file.encode(errors="replace").decode()


def _from_files(table: SqlServerTable, store: SqlServerStore, feed: FileFeed) -> None:
    """One JSON parameter is quick with either driver, and by position no name of the user's is in the SQL."""
    fields = ["bigint '$[1]'", *(f"{TEXT} '$[{at}]'" for at in range(2, 6))]
    if table.is_packed:
        fields.append(f"{TEXT} '$[6]' AS JSON")
    else:
        fields += (f"{TEXT} '$[6][{at}]'" for at in range(len(feed.columns)))
    named = {f"c{at}": field for at, field in enumerate(fields)}
    declared = ", ".join(f"{name} {field}" for name, field in named.items())
    insert = (
        f"INSERT INTO {table['origin']} SELECT id, {', '.join(named)} FROM OPENJSON(?)\n"
        f"WITH (id bigint '$[0]', {declared})"
    )
    for part in _parts(feed, table.omitted):
        store.connection.execute(insert, part)


def _parts(feed: FileFeed, omissible: list[str]) -> Iterator[str]:
    names = {file.name: stored_name(file.name) for file in feed.files}
    part: list[str] = []
    size = 0
    for row in feed.rows():
        lacking = set(row.absent)
        absent = "".join("1" if name in lacking else "0" for name in omissible)
        fields = [row.row, row.line, names[row.file], row.raw, row.fault, absent, row.values]
        part.append(json.dumps(fields, ensure_ascii=False))
        size += len(part[-1])
        if size >= _PART:
            yield f"[{','.join(part)}]"
            part = []
            size = 0
    yield f"[{','.join(part)}]"


def _from_quarantine(table: SqlServerTable, store: SqlServerStore, feed: ReplayFeed) -> None:
    awaiting = rows_to_replay(store, table, feed)
    fields = ""
    values = {
        ROW: "ROW_NUMBER() OVER (ORDER BY q.run_id, q.row_id)",
        FILE: "q.[file]",
        LINE: "q.line",
        RECORD: "q.record",
        MALFORMED: "q.malformed",
        **origin_of(table),
        ABSENT: concatenated(["N''", *map(_is_absent, table.omitted)]),
    }
    if table.is_packed:
        values[VALUES] = "q.data"
    else:
        values |= {quote(c.name): _typed(f"v.c{at}", c) for at, c in enumerate(feed.columns.values())}
        texts = (
            f"MAX(CASE WHEN j.[key] = {literal(name)} {BY_CODE_POINT} THEN j.value END) AS c{at}"
            for at, name in enumerate(feed.columns)
        )
        fields = f"\nCROSS APPLY (SELECT {', '.join(texts)} FROM OPENJSON(q.data) AS j) AS v"
    store.connection.execute(
        f"INSERT INTO {table['origin']} ({', '.join(values)})\n"
        f"SELECT {', '.join(values.values())}\nFROM {awaiting}{fields}\nWHERE q.is_stale = 0"
    )


def _is_absent(name: str) -> str:
    """One run's source may have had fewer columns than another's."""
    is_named = f"= {literal(name)} {BY_CODE_POINT}"
    noted = f"EXISTS (SELECT 1 FROM OPENJSON(COALESCE(q.absent, N'[]')) AS j WHERE j.value {is_named})"
    stored = f"EXISTS (SELECT 1 FROM OPENJSON(q.data) AS j WHERE j.[key] {is_named})"
    return f"CASE WHEN {noted} OR NOT {stored} THEN N'1' ELSE N'0' END"


def _typed(text: str, column: Column) -> str:
    family = family_of(column.type)
    return text if family in TEXTS else f"CONVERT({storage(column)}, {text}{_STYLES.get(family, '')})"
