"""Fills a table's `origin` from files or from the quarantine."""

import json
from collections.abc import Iterator, Sequence

from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.schema import Column
from ruleroute_sqlserver.pipeline.helper_columns import (
    ABSENT,
    FILE,
    FIRST_RUN,
    IDENTITY,
    LINE,
    MALFORMED,
    RECORD,
    ROW,
    VALUES,
    omitted,
)
from ruleroute_sqlserver.pipeline.scope import Subject
from ruleroute_sqlserver.store.store import SqlServerStore
from ruleroute_sqlserver.text import BY_CODE_POINT, TEXT, literal, quote
from ruleroute_sqlserver.types import TEXTS, Family, family_of
from ruleroute_sqlserver.values import concatenated, json_path, storage

# In characters. A file goes to the server in parts of about this size.
_PART = 1 << 20
_STYLES = {Family.BINARY: ", 1", Family.TIMESTAMP: ", 121"}


def fill_origin(subject: Subject, store: SqlServerStore) -> None:
    match subject.check.feed:
        case FileFeed() as files:
            _from_files(subject, store, files)
        case ReplayFeed() as replay:
            _from_quarantine(subject, store, replay)


def stored_name(file: str) -> str:
    """A file's name need not be Unicode."""
    return file.encode(errors="replace").decode()


def _from_files(subject: Subject, store: SqlServerStore, feed: FileFeed) -> None:
    """One JSON parameter is quick with either driver, and by position no name of the user's is in the SQL."""
    fields = ["bigint '$[1]'", *(f"{TEXT} '$[{at}]'" for at in range(2, 6))]
    if subject.is_packed:
        fields.append(f"{TEXT} '$[6]' AS JSON")
    else:
        fields += (f"{TEXT} '$[6][{at}]'" for at in range(len(feed.columns)))
    named = {f"c{at}": field for at, field in enumerate(fields)}
    insert = (
        f"INSERT INTO {subject['origin']} SELECT id, NULL, NULL, {', '.join(named)} FROM OPENJSON(?)\n"
        f"WITH (id bigint '$[0]', {', '.join(f'{name} {field}' for name, field in named.items())})"
    )
    for part in _parts(feed, omitted(subject.check)):
        store.connection.execute(insert, part)


def _parts(feed: FileFeed, omissible: list[str]) -> Iterator[str]:
    part, size, names = list[str](), 0, {file.name: stored_name(file.name) for file in feed.files}
    for row in feed.rows():
        lacking = set(row.absent)
        absent = "".join("1" if name in lacking else "0" for name in omissible)
        fields = [row.row, row.line, names[row.file], row.raw, row.fault, absent, row.values]
        part.append(json.dumps(fields, ensure_ascii=False))
        if (size := size + len(part[-1])) >= _PART:
            yield f"[{','.join(part)}]"
            part, size = [], 0
    yield f"[{','.join(part)}]"


def _awaiting(subject: Subject, store: SqlServerStore, feed: ReplayFeed) -> str:
    """Each with whether it is closed, or has a later twin among the others."""
    arrival = "COALESCE(first_run, run_id)"
    has_twin = f"[identity] IS NOT NULL AND {arrival} < MAX({arrival}) OVER (PARTITION BY [identity])"
    is_stale = f"CASE WHEN closed_by IS NOT NULL OR {has_twin} THEN 1 ELSE 0 END"
    return (
        f"(SELECT *, {arrival} AS arrival, {is_stale} AS is_stale FROM {store.readable('quarantine')} AS q\n"
        f"WHERE {store.awaiting_replay(feed.run_ids, subject.check.name)}) AS q"
    )


def _clashes(awaiting: str, match: Sequence[str]) -> str:
    """A query for a key that several runs have. Its case does not count, since many collations ignore that."""
    parts = {f"k{at}": f"LOWER(JSON_VALUE(COALESCE([key], data), {json_path(name)}))" for at, name in enumerate(match)}
    named = ", ".join(f"{sql} AS {name}" for name, sql in parts.items())
    keys = f"SELECT run_id, {named} FROM {awaiting} WHERE is_stale = 0"
    return (
        f"SELECT TOP (1) MIN(run_id) FROM ({keys}) AS k\nWHERE {' OR '.join(f'{name} IS NOT NULL' for name in parts)}\n"
        f"GROUP BY {', '.join(parts)} HAVING MIN(run_id) < MAX(run_id)"
    )


def _from_quarantine(subject: Subject, store: SqlServerStore, feed: ReplayFeed) -> None:
    awaiting, fields = _awaiting(subject, store, feed), ""
    if len(feed.run_ids) > 1 and (match := subject.check.match) and store.connection.execute(_clashes(awaiting, match)):
        raise feed.clash()
    subject.closed = store.connection.scalar(f"SELECT COUNT_BIG(*) FROM {awaiting} WHERE is_stale = 1")
    values = {
        ROW: "ROW_NUMBER() OVER (ORDER BY q.run_id, q.row_id)",
        **{FILE: "q.[file]", LINE: "q.line", RECORD: "q.record", MALFORMED: "q.malformed"},
        **{FIRST_RUN: "q.arrival", IDENTITY: "q.[identity]"},
        ABSENT: concatenated(["N''", *map(_is_absent, omitted(subject.check))]),
    }
    if subject.is_packed:
        values[VALUES] = "q.data"
    else:
        values |= {quote(c.name): _typed(f"v.c{at}", c) for at, c in enumerate(feed.columns.values())}
        texts = (
            f"MAX(CASE WHEN j.[key] = {literal(name)} {BY_CODE_POINT} THEN j.value END) AS c{at}"
            for at, name in enumerate(feed.columns)
        )
        fields = f"\nCROSS APPLY (SELECT {', '.join(texts)} FROM OPENJSON(q.data) AS j) AS v"
    store.connection.execute(
        f"INSERT INTO {subject['origin']} ({', '.join(values)})\n"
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
