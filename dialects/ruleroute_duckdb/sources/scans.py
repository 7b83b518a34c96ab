"""Has DuckDB read a file or a frame itself. Each gives rows of `line`, `c0`, `c1` and so on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from ruleroute.diagnostics import Place, refusal
from ruleroute.model.feeds import PLACEHOLDER, ArrowStream, Scanned, SimpleLines
from ruleroute.sql.emulation.digits import MAX_DIGITS
from ruleroute_duckdb.connection import Connection, describe
from ruleroute_duckdb.language.types import own_column
from ruleroute_duckdb.sql.casts import as_text
from ruleroute_duckdb.sql.text import literal, literals, quote

# In bytes. A simple line fits into the least.
_LEAST_BUFFER = 4 << 20
_MOST_BUFFER = 64 << 20
_ROW_GROUP = 125_000
# Then the exact reader takes the file. A very wide one needs more memory than there is beside a server.
_UNREAD = (
    duckdb.InvalidInputException,
    duckdb.BinderException,
    duckdb.NotImplementedException,
    duckdb.OutOfMemoryException,
)
ARROW_SCHEMA = "ARROW:schema"


def path_of(file: Path) -> str:
    """A reader takes a path for a pattern."""
    return literal(re.sub(r"[*?[]", r"[\g<0>]", str(file)))


def _without(value: str, words: Sequence[str]) -> str:
    return f"CASE WHEN {value} NOT IN ({literals(words)}) THEN {value} END" if words else value


def _buffer_size(connection: Connection, lines: SimpleLines) -> int:
    """What is less than a row group is copied once more. The reader keeps a few buffers for each thread."""
    wanted = lines.path.stat().st_size // max(lines.count, _ROW_GROUP) * _ROW_GROUP
    share = "SELECT parse_formatted_bytes(current_setting('memory_limit')) // current_setting('threads') // 16"
    return max(_LEAST_BUFFER, min(wanted, _MOST_BUFFER, int(connection.scalar(share))))


def scan_lines(connection: Connection, lines: SimpleLines) -> Scanned | None:
    names = [f"c{at}" for at in range(len(lines.quoted_nulls))]
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    options = (
        f"auto_detect = false, header = false, delim = {literal(lines.delimiter)}, quote = {literal(lines.quote)}, "
        f"escape = {literal(lines.quote)}, strict_mode = true, nullstr = [{literals(['', *lines.nulls])}], "
        f"allow_quoted_nulls = false, compression = 'none', hive_partitioning = false, columns = {{{columns}}}, "
        f"buffer_size = {_buffer_size(connection, lines)}"
    )
    values = [
        f"{_without(name, words if lines.quote else ())} AS {name}"
        for name, words in zip(names, lines.quoted_nulls, strict=True)
    ]
    table = connection.new_name("lines")
    try:
        read = f"SELECT {', '.join(values)} FROM read_csv({path_of(lines.path)}, {options})"
        count = connection.scalar(f"CREATE TEMPORARY TABLE {table} AS {read}")
    except _UNREAD:
        return None
    if count != lines.count:  # a stray quote has taken lines along
        connection.rows(f"DROP TABLE {table}")
        return None
    query = f"SELECT rowid + {lines.first} AS line, * FROM {table} WHERE c0 IS DISTINCT FROM {literal(PLACEHOLDER)}"
    return Scanned(query, tuple(own_column(name, "VARCHAR") for name in names))


def _typed(rows: str, columns: Sequence[tuple[str, str]], position: str, nulls: Sequence[str]) -> Scanned:
    """A category is text, and so is a column of nothing but NULLs."""
    values = [f"CAST({position} AS BIGINT) + 1 AS line"]
    scanned = []
    for at, (name, storage) in enumerate(columns):
        value = f"ruleroute_{at}"
        if storage in ('"NULL"', "NULL") or (storage.startswith("ENUM(") and storage.endswith(")")):
            value = f"CAST({value} AS VARCHAR)"
            storage = "VARCHAR"
        if storage == "VARCHAR":
            value = _without(value, nulls)
        values.append(f"{value} AS c{at}")
        scanned.append(own_column(name, storage))
    names = ", ".join(f"ruleroute_{at}" for at in range(len(columns)))
    return Scanned(f"SELECT {', '.join(values)} FROM {rows} AS scanned ({names})", tuple(scanned))


def scan_parquet(connection: Connection, copy: Path, name: str, nulls: Sequence[str]) -> Scanned:
    rows = f"read_parquet({path_of(copy)}, hive_partitioning = false)"
    try:
        columns = connection.columns(f"SELECT * FROM {rows}")
        too_wide = connection.rows(f"SELECT name FROM parquet_schema({path_of(copy)}) WHERE precision > {MAX_DIGITS}")
        notes = connection.rows(f"SELECT value FROM parquet_kv_metadata({path_of(copy)}) WHERE key = '{ARROW_SCHEMA}'")
    except duckdb.Error as error:
        said = describe(error).replace(str(copy), name)
        raise refusal(f"the Parquet file is damaged or cut off: {said}", Place(name), "Get it again.") from None
    for (column,) in too_wide:  # it would be read as a float
        said = f"the decimals of {column} have more than the {MAX_DIGITS} digits that can be read exactly"
        raise refusal(said, Place(name), "Write that column with fewer digits, or as text.")
    position = "file_row_number"
    if any(column.lower() == position for column, _ in columns):
        position = "row_number() OVER () - 1"
    scanned = _typed(f"(SELECT *, {position} AS ruleroute_at FROM {rows})", columns, "ruleroute_at", nulls)
    return replace(scanned, arrow_schema=notes[0][0].decode(errors="replace") if notes else None)


class _Stream:
    """Shows only Arrow's interface, or DuckDB would go through pyarrow for a library that it knows."""

    def __init__(self, frame: ArrowStream) -> None:
        self.frame = frame

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.frame.__arrow_c_stream__()


def scan_frame(connection: Connection, frame: ArrowStream) -> Scanned:
    name = connection.new_name("frame")
    # DuckDB takes a frame for a single row, and would build its hash tables from that. We write the small side last.
    connection.rows("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    try:
        connection.raw.register(name, _Stream(frame))
        *columns, (position, _) = connection.columns(f"SELECT * FROM {name}")
    except duckdb.Error as error:
        remedy = "Convert that column to text, or leave it out."
        raise refusal(f"DuckDB cannot read a column of the frame: {describe(error)}", remedy=remedy) from None
    return _typed(name, columns, quote(position), ())


def values(connection: Connection, scanned: Scanned) -> Iterator[Sequence[Any]]:
    texts = [as_text(f"c{at}", column.storage) for at, column in enumerate(scanned.columns)]
    return connection.stream(f"SELECT line, {', '.join(texts)} FROM ({scanned.query})")
