"""Knows an input, and each of its rows, again by its content."""

from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.row_steps import Recognise
from ruleroute.sql.helper_columns import FILE, IDENTITY, RECORD, ROW
from ruleroute.sql.inputs import is_waiting, recognise
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, literal, quote
from ruleroute_sqlserver.sql.values import as_text, concatenated, hashed, json_string
from ruleroute_sqlserver.store.store import SqlServerStore


def _content_hash(table: SqlServerTable) -> str:
    """Of the source's row `s`. A file's own text stays the same when it is read again with other options."""
    check = table.check
    if check.feed:
        return hashed(f"s.{RECORD}")
    assert check.source
    parts = ["N''"]
    for name in check.content:  # one that is NULL or missing leaves no trace
        text = as_text(f"s.{quote(name)}", check.source.columns[name])
        parts.append(f"{literal(name + '=')} + {json_string(text)}")
    return hashed(concatenated(parts))


def _input_name(table: SqlServerTable) -> str:
    check = table.check
    name = f"s.{FILE}"
    if check.source and not isinstance(check.feed, FileFeed):
        batches = (as_text(f"s.{quote(column)}", check.source.columns[column]) for column in check.batch_columns)
        name = concatenated([literal(str(check.table.source)), *(f"N' batch ' + {batch}" for batch in batches)])
    return f"CAST({name} AS nvarchar(4000)) {BY_CODE_POINT}"


def identity(table: SqlServerTable) -> str:
    """What the source's row `s` shares with its twins. Without a key, two inputs can each have an equal row."""
    if isinstance(table.check.feed, ReplayFeed):
        return f"s.{IDENTITY} {BY_CODE_POINT}"
    own = f"CAST(CAST(CAST({_content_hash(table)} AS binary(16)) AS uniqueidentifier) AS varchar(36))"
    if table.inputs.with_twins:
        digests = " ".join(f"WHEN {literal(given.name)} THEN '{given.digest} '" for given in table.inputs.with_twins)
        own = f"CASE {_input_name(table)} {digests} END + {own}"
    elif table.inputs.all:
        own = "CAST(NULL AS varchar(1))"
    return f"({own}) {BY_CODE_POINT}"


def note_inputs(store: SqlServerStore, table: SqlServerTable, node: Recognise, *, append: bool) -> None:
    """Sets the table's inputs, and fills `seen` with the rows that have been loaded with one of them before."""
    execute = store.connection.execute
    number = f"CAST(CAST(CAST({_content_hash(table)} AS binary(8)) AS bigint) AS decimal(38, 0))"
    rows = f"SELECT {_input_name(table)} AS name, {number} AS number FROM {table.origin} AS s"
    sums = execute(f"SELECT name, COUNT_BIG(*), SUM(number) FROM ({rows}) AS r GROUP BY name ORDER BY name")
    digests = {name: f"{count}:{int(total)}" for name, count, total in sums}
    table.inputs = recognise(store, table, node, digests, append=append)
    if not table.repeats_input:
        return
    names = ", ".join(literal(given.name) for given in table.inputs.repeated)
    own = f"SELECT s.{ROW}, {identity(table)} AS own FROM {table.origin} AS s"
    execute(f"CREATE TABLE {table['seen']} ({ROW} bigint NOT NULL PRIMARY KEY)")
    execute(
        f"INSERT INTO {table['seen']} SELECT {ROW}\n"
        f"FROM ({own} WHERE {_input_name(table)} IN ({names})) AS r\nWHERE NOT {is_waiting(store, table, 'r.own')}"
    )
