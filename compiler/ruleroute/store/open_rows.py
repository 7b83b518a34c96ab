"""Reads the quarantine's open rows, across runs."""

import json
from collections.abc import Collection
from typing import NamedTuple

from ruleroute.model.entries import Entry
from ruleroute.model.history import Span
from ruleroute.store.format import AWAITS_SNAPSHOT, OPEN
from ruleroute.store.store import Store


class OpenCount(NamedTuple):
    table: str
    run_id: int
    rules: tuple[str, ...]
    # The first run that had one of these rows, or a twin.
    since: int
    rows: int


def read_entries(store: Store, condition: str) -> list[Entry]:
    syntax = store.syntax
    query = (
        "SELECT table_name, run_id, row_id, COALESCE(first_run, run_id), COALESCE(first_row, row_id), "
        f"{syntax.sql.quote('identity')}, {syntax.as_json(syntax.sql.quote('key'))}, {syntax.as_json('rules')}, bonds\n"
        f"FROM {store.readable('quarantine')} AS q WHERE {condition} ORDER BY run_id, table_name, row_id"
    )
    names: dict[str, tuple[str, ...]] = {}
    entries = []
    for table, run_id, row_id, first_run, first_row, identity, key, rules, bonds in store.stream(query):
        listed = names.get(rules) or names.setdefault(rules, tuple(json.loads(rules)))
        numbers = (bonds or "").split()
        sets = tuple(number for number in numbers if number != str(AWAITS_SNAPSHOT))
        entries.append(
            Entry(table, run_id, row_id, first_run, first_row, identity, key, listed, sets, len(sets) < len(numbers))
        )
    return entries


def held_runs(store: Store) -> set[int]:
    """Those that have open rows."""
    runs = f"SELECT run_id FROM {store.readable('quarantine')} AS q WHERE {OPEN}"
    query = f"SELECT run_id FROM {store.schema}.run_log WHERE status = 'held' AND run_id IN ({runs})"
    return {run_id for (run_id,) in store.execute(query)}


def is_shown(store: Store, held: Collection[int]) -> str:
    """Whether the row `q` is open, and the latest of its twins. One that can be replayed goes before a held one."""

    def rank(row: str) -> str:
        is_held = f"{row}.run_id IN ({store.syntax.constants(sorted(held)) or 0})"
        return f"COALESCE({row}.first_run, {row}.run_id) - CASE WHEN {is_held} THEN {2**62} ELSE 0 END"

    identity = store.syntax.sql.quote("identity")
    is_later = f"w.table_name = q.table_name AND w.{identity} = q.{identity} AND {rank('w')} > {rank('q')}"
    return f"{OPEN} AND NOT EXISTS (SELECT 1 FROM {store.readable('quarantine')} AS w WHERE {OPEN} AND {is_later})"


def count_open(store: Store) -> list[OpenCount]:
    syntax = store.syntax
    identity = syntax.sql.quote("identity")
    rows = store.readable("quarantine")
    arrival = "COALESCE(first_run, run_id)"
    twins = f"SELECT table_name AS twin_table, {identity} AS twin, MIN({arrival}) AS earliest FROM {rows} AS e"
    twins += f" GROUP BY table_name, {identity}"
    shown = (
        f"SELECT table_name, run_id, {syntax.as_json('rules')} AS listed, COALESCE(earliest, {arrival}) AS since\n"
        f"FROM {rows} AS q LEFT JOIN ({twins}) AS e ON twin_table = table_name AND twin = {identity}\n"
        f"WHERE {is_shown(store, held_runs(store))}"
    )
    groups = "table_name, run_id, listed, since"
    counts = list(store.stream(f"SELECT {groups}, {syntax.sql.count}(*) FROM ({shown}) AS r GROUP BY {groups}"))
    return [OpenCount(table, run_id, tuple(json.loads(rules)), since, n) for table, run_id, rules, since, n in counts]


def total_open(store: Store, span: Span) -> dict[str, int]:
    """By table, of the runs up to the span's end. Twins count once."""
    rows = f"{store.readable('quarantine')} AS q WHERE {is_shown(store, held_runs(store))}"
    if span.until:
        until = store.syntax.timestamp(span.until)
        rows += (
            f" AND COALESCE(first_run, run_id) NOT IN (SELECT run_id FROM {store.schema}.run_log WHERE as_of > {until})"
        )
    if span.up_to_run:
        rows += f" AND COALESCE(first_run, run_id) <= {span.up_to_run}"
    query = f"SELECT table_name, {store.syntax.sql.count}(*) FROM {rows} GROUP BY table_name"
    return dict(store.stream(query))
