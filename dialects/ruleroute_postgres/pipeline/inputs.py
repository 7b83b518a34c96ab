"""Knows an input, and each of its rows, again by its content."""

import json
from dataclasses import replace

from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.session import Input
from ruleroute_postgres.pipeline.helper_columns import FILE, IDENTITY, RECORD, ROW
from ruleroute_postgres.pipeline.scope import Relation, Subject
from ruleroute_postgres.store.store import PostgresStore
from ruleroute_postgres.text import literal, quote

# How typed values are written while they are hashed.
HASHING = {"TimeZone": "UTC", "IntervalStyle": "postgres", "bytea_output": "hex"}


def _content(subject: Subject) -> str:
    """Of the source's row `s`. A file's own text stays the same when it is read again with other options."""
    if subject.check.feed:
        return f's.{RECORD} COLLATE "C"'
    values = [f"{literal(f'{name}=')} || quote_literal(s.{quote(name)}::text)" for name in subject.check.content]
    return f"""array_to_string(ARRAY[{", ".join(values)}]::text[], ',') COLLATE "C\""""


def _input_name(subject: Subject) -> str:
    check = subject.check
    if isinstance(check.feed, FileFeed):
        return f"s.{FILE}"
    batches = (f"' batch ' || s.{quote(name)}::text" for name in check.batch_columns)
    return f"""concat({", ".join([literal(str(check.table.source)), *batches])}) COLLATE "C\""""


def identity(subject: Subject) -> str:
    """What the source's row `s` shares with its twins. Without a key, two inputs can each have an equal row."""
    if isinstance(subject.check.feed, ReplayFeed):
        return f"s.{IDENTITY}"
    own = f"encode(sha256(convert_to({_content(subject)}, 'UTF8')), 'base64')"
    if not subject.inputs:
        return own
    digests = {given.name: given.digest for given in subject.inputs if given.name not in subject.appended}
    return f"({literal(json.dumps(digests))}::jsonb ->> ({_input_name(subject)})) || ' ' || {own}"


def note_inputs(store: PostgresStore, subject: Subject, source: str, *, appending: bool) -> None:
    """Sets the subject's inputs. `source` is the FROM of the rows `s`."""
    execute, target = store.connection.execute, subject.check.target
    assert target
    digest = f"count(*) || ':' || sum(hashtextextended({_content(subject)}, 0))"
    rows = execute(f"SELECT {_input_name(subject)}, {digest} {source} GROUP BY 1 ORDER BY 1").fetchall()
    subject.inputs = [Input(*row) for row in rows]
    if target.kind != "view" or target.base:
        subject.was_empty = not execute(f"SELECT FROM {subject.target} AS t LIMIT 1").fetchall()
    if subject.was_empty:
        return
    loaded_by = store.loaded_inputs(subject.check.name)
    if appending:
        subject.appended = {given.name for given in subject.inputs if given.digest in loaded_by}
    else:
        subject.inputs = [replace(given, loaded_by=loaded_by.get(given.digest)) for given in subject.inputs]


def seen_rows(store: PostgresStore, subject: Subject, row_id: str, source: str) -> Relation:
    """The rows of the inputs that were loaded before, but for those that are still in quarantine."""
    names = ", ".join(literal(given.name) for given in subject.inputs if given.loaded_by)
    own = identity(subject)
    rows = f"SELECT {row_id} AS {ROW}, {_input_name(subject)} AS input, {own} AS own {source}"
    waiting = f"SELECT FROM {store.schema}.quarantine WHERE {store.open_rows([subject.check.name])}"
    tests = f"input IN ({names}) AND NOT EXISTS ({waiting} AND identity = own)"
    return Relation(subject["seen"], f"SELECT {ROW} FROM ({rows}) AS r WHERE {tests}", indexes=(ROW,))
