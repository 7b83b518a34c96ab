"""Chooses the quarantined rows that a replay judges."""

import json
from collections.abc import Sequence

from ruleroute.model.replays import ChosenRow, ReplayFeed
from ruleroute.sql.helper_columns import FIRST_ROW, FIRST_RUN, IDENTITY, KEYLESS
from ruleroute.sql.syntax import NEVER, one_if
from ruleroute.sql.table import RunTable
from ruleroute.store.format import OPEN
from ruleroute.store.store import Store


def rows_to_replay(store: Store, table: RunTable, feed: ReplayFeed) -> str:
    """A FROM item `q` with the quarantine's columns and `arrival`, the first run. The rows have `is_stale = 0`.

    The others are closed, or have a later twin, and the table is told their number. Raises InputError if two runs have
    different rows with one key.
    """
    syntax = table.syntax
    if feed.chosen is not None:
        rows = _chosen_rows(store, table, feed.chosen)
        table.closed = len(feed.chosen) - store.scalar(f"SELECT {syntax.count}(*) FROM {rows} WHERE is_stale = 0")
        return rows
    arrival = "COALESCE(first_run, run_id)"
    identity = syntax.quote("identity")
    has_twin = f"{identity} IS NOT NULL AND {arrival} < MAX({arrival}) OVER (PARTITION BY {identity})"
    is_stale = one_if(f"closed_by IS NOT NULL OR {has_twin}")
    awaiting = (
        f"(SELECT *, {arrival} AS arrival, {is_stale} AS is_stale FROM {store.readable('quarantine')} AS q\n"
        f"WHERE {store.awaiting_replay(feed.run_ids, table.check.name)}) AS q"
    )
    if len(feed.run_ids) > 1 and table.check.match and store.execute(_clashes(table, awaiting)):
        raise feed.clash()
    table.closed = store.scalar(f"SELECT {syntax.count}(*) FROM {awaiting} WHERE is_stale = 1")
    return awaiting


def origin_of(table: RunTable) -> dict[str, str]:
    """The helper columns that only a replay has, from the row `q`."""
    identity = f"q.{table.syntax.quote('identity')}"
    return {
        FIRST_RUN: "q.arrival",
        IDENTITY: identity,
        FIRST_ROW: "COALESCE(q.first_row, q.row_id)",
        KEYLESS: one_if(f"q.{table.syntax.quote('key')} IS NULL AND {identity} IS NOT NULL"),
    }


def _chosen_rows(store: Store, table: RunTable, rows: Sequence[ChosenRow]) -> str:
    """With their corrections, which wait in the temporary table `chosen`."""
    syntax = table.syntax
    quarantine = f"{store.schema}.quarantine"
    nulls = ", ".join(f"CASE WHEN {NEVER} THEN {name} END AS new_{name}" for name in ("data", "absent"))
    columns = f"run_id AS chosen_run, row_id AS chosen_row, 0 AS is_spared, {nulls}"
    store.execute(syntax.temporary(table["chosen"], columns, f"FROM {quarantine} WHERE {NEVER}"))
    listed = []
    for run_id, row_id, is_stale, correction in rows:
        changed = (
            (json.dumps(correction.data), store.syntax.text_list(correction.absent)) if correction else (None, None)
        )
        listed.append((run_id, row_id, int(is_stale), *changed))
    store.insert_values(table["chosen"], listed)
    kept = ("run_id", "row_id", "file", "line", "record", "identity", "key", "first_row")
    values = [
        syntax.quote_all(kept),
        "COALESCE(new_data, data) AS data, COALESCE(new_absent, absent) AS absent",
        "CASE WHEN new_data IS NULL THEN malformed END AS malformed, COALESCE(first_run, run_id) AS arrival",
        f"{one_if(f'is_spared = 1 OR NOT ({OPEN})')} AS is_stale",
    ]
    joined = f"{quarantine} JOIN {table['chosen']} ON chosen_run = run_id AND chosen_row = row_id"
    return f"(SELECT {', '.join(values)}\nFROM {joined} WHERE {store.of_table(table.check.name)}) AS q"


def move_replayed(store: Store, table: RunTable, feed: ReplayFeed, run_id: int) -> None:
    """Notes that the run has replayed its rows."""
    if feed.chosen is None:
        replayed = store.awaiting_replay(feed.run_ids, table.check.name)
    else:
        is_chosen = f"EXISTS (SELECT 1 FROM {table['chosen']} WHERE chosen_run = run_id AND chosen_row = row_id)"
        replayed = f"{store.of_table(table.check.name)} AND replayed_by IS NULL AND {is_chosen}"
    store.execute(f"UPDATE {store.schema}.quarantine SET replayed_by = {run_id} WHERE {replayed}")


def _clashes(table: RunTable, awaiting: str) -> str:
    """A query for a key that several runs have. Case does not count, since some types and collations ignore that."""
    syntax = table.syntax
    stored = f"COALESCE({syntax.quote('key')}, data)"
    parts = {f"k{at}": f"LOWER({syntax.json_member(stored, name)})" for at, name in enumerate(table.check.match)}
    named = ", ".join(f"{sql} AS {name}" for name, sql in parts.items())
    keys = f"SELECT run_id, {named} FROM {awaiting} WHERE is_stale = 0"
    has_key = " OR ".join(f"{name} IS NOT NULL" for name in parts)
    shared = f"GROUP BY {', '.join(parts)} HAVING MIN(run_id) < MAX(run_id)"
    return syntax.first_row("MIN(run_id)", f"FROM ({keys}) AS k\nWHERE {has_key}\n{shared}")
