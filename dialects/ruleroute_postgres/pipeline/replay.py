"""Fills a table's `origin` from the quarantine."""

from ruleroute.model.replays import ReplayFeed
from ruleroute_postgres.pipeline.helper_columns import ABSENT, FILE, FIRST_RUN, IDENTITY, LINE, MALFORMED, RECORD, ROW
from ruleroute_postgres.pipeline.scope import Relation, Subject
from ruleroute_postgres.store.store import PostgresStore
from ruleroute_postgres.text import literal, quote


def _awaiting(store: PostgresStore, subject: Subject, feed: ReplayFeed) -> str:
    """Each with whether it is closed, or has a later twin among the others."""
    arrival = "coalesce(first_run, run_id)"
    has_twin = f"identity IS NOT NULL AND {arrival} < max({arrival}) OVER (PARTITION BY identity)"
    is_stale = f"closed_by IS NOT NULL OR {has_twin}"
    return (
        f"(SELECT *, {arrival} AS arrival, {is_stale} AS is_stale FROM {store.readable('quarantine')} AS q\n"
        f"WHERE {store.awaiting_replay(feed.run_ids, subject.check.name)}) AS q"
    )


def refuse_clashes(store: PostgresStore, subject: Subject, feed: ReplayFeed) -> None:
    """Keys are compared without their case, since some types and collations ignore it."""
    if len(feed.run_ids) > 1 and subject.check.match:
        key = ", ".join(f"lower(coalesce(key, data) ->> {literal(name)})" for name in subject.check.match)
        rows = f"{_awaiting(store, subject, feed)} WHERE NOT is_stale AND num_nonnulls({key}) > 0"
        query = f"SELECT FROM {rows} GROUP BY {key} HAVING min(run_id) < max(run_id) LIMIT 1"
        if store.connection.execute(query).fetchall():
            raise feed.clash()


def count_closed(store: PostgresStore, subject: Subject, feed: ReplayFeed) -> int:
    query = f"SELECT count(*) FROM {_awaiting(store, subject, feed)} WHERE is_stale"
    return int(store.connection.execute(query).fetchall()[0][0])


def rejected_rows(store: PostgresStore, subject: Subject, feed: ReplayFeed) -> Relation:
    check = subject.check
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
        f"arrival AS {FIRST_RUN}, identity AS {IDENTITY}",
        *(f"(data ->> {literal(name)})::{kind} AS {quote(name)}" for name, kind in types.items()),
    ]
    query = f"SELECT {', '.join(items)} FROM {_awaiting(store, subject, feed)} WHERE NOT is_stale"
    return Relation(subject["origin"], query)
