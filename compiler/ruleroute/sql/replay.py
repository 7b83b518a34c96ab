"""Chooses the quarantined rows that a replay judges."""

from ruleroute.model.replays import ReplayFeed
from ruleroute.sql.syntax import one_if
from ruleroute.sql.table import RunTable
from ruleroute.store.store import Store


def rows_to_replay(store: Store, table: RunTable, feed: ReplayFeed) -> str:
    """A FROM item `q` with the quarantine's columns and `arrival`, the first run. The rows have `is_stale = 0`.

    The others are closed, or have a later twin, and the table is told their number. Raises InputError if two runs have
    different rows with one key.
    """
    syntax = table.syntax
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
