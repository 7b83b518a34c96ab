"""Gives the rows of a feed as one relation, with the helper columns of a file's rows."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ruleroute.model.feeds import HOLDS_NUL, DataFile, FileFeed, Form, Record, array_text
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, MALFORMED, RECORD, ROW
from ruleroute.sql.syntax import only_if
from ruleroute.support.progress import report
from ruleroute_duckdb.connection import Connection, doing
from ruleroute_duckdb.sources.scans import path_of
from ruleroute_duckdb.sql.text import literal, literals, select_list

# A row's id is its line, after so many for each earlier file.
_LINES_PER_FILE = 1 << 40
_FIELDS = {"line": "BIGINT", "raw": "VARCHAR", "fault": "VARCHAR", "absent": "VARCHAR[]", "texts": "VARCHAR[]"}
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def copy_in(
    connection: Connection, columns: Mapping[str, str], rows: Iterable[Mapping[str, object]], select: str
) -> str:
    """Makes a table by way of JSON Lines, which is far quicker than INSERT. Gives its name."""
    table = connection.new_name("copied")
    path = connection.folder / table
    longest = 0
    with path.open("wb") as stream:
        for row in rows:
            line = _encode(row).encode(errors="replace") + b"\n"
            longest = max(longest, stream.write(line))
    types = ", ".join(f"{name}: '{storage}'" for name, storage in columns.items())
    options = f"format = 'newline_delimited', columns = {{{types}}}, hive_partitioning = false"
    read = f"read_json({path_of(path)}, {options}, maximum_object_size = {longest + 1})"
    connection.rows(f"CREATE TEMPORARY TABLE {table} AS SELECT {select} FROM {read}")
    path.unlink()
    return table


def place_of_row(feed: object) -> tuple[str, str]:
    """Its file and its line, from its id."""
    if not isinstance(feed, FileFeed) or feed.files[0].form is Form.FRAME:
        return "CAST(NULL AS VARCHAR)", "CAST(NULL AS BIGINT)"
    names = literals(file.name for file in feed.files)
    return f"[{names}][{ROW} // {_LINES_PER_FILE} + 1]", f"{ROW} % {_LINES_PER_FILE}"


def _fault_of(file: DataFile) -> str | None:
    """Of a scanned row. A simple line has none."""
    assert file.scanned
    texts = [f"c{at}" for at, column in enumerate(file.scanned.columns) if column.storage == "VARCHAR"]
    if file.form is Form.DELIMITED or file.allows_nul or not texts:
        return None
    return only_if(" OR ".join(f"contains({text}, chr(0))" for text in texts), literal(HOLDS_NUL))


def _as_objects(file: DataFile, records: Iterable[Record]) -> Iterator[dict[str, object]]:
    for number, (line, raw, fault, values, absent) in enumerate(records, 1):
        if number % 50_000 == 0:
            report(f"Reading {file.name}: line {line:,}")
        if file.form is not Form.DELIMITED:
            values = [array_text(value) if isinstance(value, list) else value for value in values]
        yield {"line": line, "raw": raw, "fault": fault, "absent": absent, "texts": values}


@dataclass
class Origins:
    """Each feed is read once in a session."""

    connection: Connection
    _queries: list[tuple[FileFeed, str]] = field(default_factory=list)

    def query(self, feed: FileFeed) -> str:
        for known, query in self._queries:
            if known is feed:
                return query
        with doing(f"read {feed.name}"):
            parts = [part for number, file in enumerate(feed.files) for part in self._parts(feed, number, file)]
        self._queries.append((feed, "\nUNION ALL ".join(parts)))
        return self.query(feed)

    def _parts(self, feed: FileFeed, number: int, file: DataFile) -> Iterator[str]:
        lacking = feed.lacking_in(file)
        values = {name: f"c{at}" for at, name in enumerate(file.columns)}
        values |= {name: f"CAST(NULL AS {feed.typed[name].storage if feed.typed else 'VARCHAR'})" for name in lacking}
        columns = select_list({name: values[name] for name in feed.columns})
        absent = f"CAST([{literals(lacking)}] AS VARCHAR[])"
        line = "CAST(NULL AS BIGINT)" if file.form is Form.FRAME else "line"
        common = f"SELECT line + {number * _LINES_PER_FILE} AS {ROW}, {line} AS {LINE}, {literal(file.name)} AS {FILE}"
        records = file.records
        if file.scanned and (feed.typed or file.form is Form.DELIMITED):
            nothing = "CAST(NULL AS VARCHAR)"
            helpers = f"{nothing} AS {RECORD}, {_fault_of(file) or nothing} AS {MALFORMED}, {absent} AS {ABSENT}"
            yield f"{common}, {helpers}, {columns} FROM ({file.scanned.query})"
            records = file.unscanned
            if next(records(), None) is None:
                return
        texts = "".join(f", texts[{at + 1}] AS c{at}" for at in range(len(file.columns)))
        table = copy_in(self.connection, _FIELDS, _as_objects(file, records()), f"line, raw, fault, absent{texts}")
        helpers = f"raw AS {RECORD}, fault AS {MALFORMED}, list_concat(absent, {absent}) AS {ABSENT}"
        yield f"{common}, {helpers}, {columns} FROM {table}"
