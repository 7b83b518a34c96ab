"""Knows an input, and each of its rows, again by its content."""

import json
from collections.abc import Iterator

from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.row_steps import Recognise
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import FILE, IDENTITY, RECORD, ROW
from ruleroute.sql.inputs import is_waiting, recognise
from ruleroute_postgres.checks.origins import received
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.sql.text import literal, quote
from ruleroute_postgres.store.store import PostgresStore

# How typed values are written while they are hashed.
HASHING = {"TimeZone": "UTC", "IntervalStyle": "postgres", "bytea_output": "hex"}


def _content(table: PostgresTable) -> str:
    """Of the source's row `s`. A file's own text stays the same when it is read again with other options."""
    if table.check.feed:
        return f's.{RECORD} COLLATE "C"'
    values = [f"{literal(f'{name}=')} || quote_literal(s.{quote(name)}::text)" for name in table.check.content]
    return f"""array_to_string(ARRAY[{", ".join(values)}]::text[], ',') COLLATE "C\""""


def _input_name(table: PostgresTable) -> str:
    check = table.check
    if isinstance(check.feed, FileFeed):
        return f"s.{FILE}"
    batches = (f"' batch ' || s.{quote(name)}::text" for name in check.batch_columns)
    return f"""concat({", ".join([literal(str(check.table.source)), *batches])}) COLLATE "C\""""


def identity(table: PostgresTable) -> str:
    """What the source's row `s` shares with its twins. Without a key, two inputs can each have an equal row."""
    if isinstance(table.check.feed, ReplayFeed):
        return f"s.{IDENTITY}"
    own = f"encode(sha256(convert_to({_content(table)}, 'UTF8')), 'base64')"
    if not table.inputs.all:
        return own
    digests = {given.name: given.digest for given in table.inputs.with_twins}
    return f"({literal(json.dumps(digests))}::jsonb ->> ({_input_name(table)})) || ' ' || {own}"


def note_inputs(store: PostgresStore, table: PostgresTable, node: Recognise, *, append: bool) -> Iterator[Relation]:
    """Sets the table's inputs, and gives `seen`: the rows that have been loaded with one of them before."""
    source = received(table)
    digest = f"count(*) || ':' || sum(hashtextextended({_content(table)}, 0))"
    digests = dict(store.execute(f"SELECT {_input_name(table)}, {digest} {source.rows} GROUP BY 1 ORDER BY 1"))
    table.inputs = recognise(store, table, node, digests, append=append)
    if not table.repeats_input:
        return
    names = ", ".join(literal(given.name) for given in table.inputs.repeated)
    rows = f"SELECT {source.row_id} AS {ROW}, {_input_name(table)} AS input, {identity(table)} AS own {source.rows}"
    tests = f"input IN ({names}) AND NOT {is_waiting(store, table, 'own')}"
    yield Relation(table["seen"], f"SELECT {ROW} FROM ({rows}) AS r WHERE {tests}", indexes=(ROW,))
