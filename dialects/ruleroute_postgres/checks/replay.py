"""Fills a table's `origin` from the quarantine."""

from ruleroute.model.replays import ReplayFeed
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, MALFORMED, RECORD, ROW
from ruleroute.sql.replay import origin_of, rows_to_replay
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.sql.text import literal, quote
from ruleroute_postgres.store.store import PostgresStore


def rejected_rows(store: PostgresStore, table: PostgresTable, feed: ReplayFeed) -> Relation:
    check = table.check
    # A column that nothing reads stays text, since its type may have gone with the staging table.
    read = {*check.carried, *check.read_columns}
    types = {name: column.storage if name in read else "text" for name, column in feed.columns.items()}
    absent = "absent"
    if feed.omitted:  # one run's source may have had fewer columns than another's
        omitted = f"unnest(ARRAY[{', '.join(map(literal, sorted(feed.omitted)))}]) AS name"
        absent = f"ARRAY(SELECT name FROM {omitted} WHERE name = ANY (absent) OR NOT data ? name)"
    items = [
        f"row_number() OVER (ORDER BY run_id, row_id) AS {ROW}",
        f"file AS {FILE}, line AS {LINE}, record AS {RECORD}, malformed AS {MALFORMED}, {absent} AS {ABSENT}",
        *(f"{value} AS {name}" for name, value in origin_of(table).items()),
        *(f"(data ->> {literal(name)})::{kind} AS {quote(name)}" for name, kind in types.items()),
    ]
    query = (
        f"SELECT {', '.join(items)}{table.added_stamps} FROM {rows_to_replay(store, table, feed)} WHERE is_stale = 0"
    )
    return Relation(table["origin"], query)
