"""Puts a load's rejected rows into quarantine."""

import json

from ruleroute.model.conditions import Unique
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.results import TableResult
from ruleroute.store.format import LOADED, SUPERSEDED
from ruleroute_postgres.pipeline.closing import Closing, key_columns
from ruleroute_postgres.pipeline.findings import STALE_COUNTERS
from ruleroute_postgres.pipeline.helper_columns import (
    ABSENT,
    FILE,
    FIRST_RUN,
    LINE,
    MALFORMED,
    RECORD,
    ROW,
    RULE,
    as_json,
)
from ruleroute_postgres.pipeline.inputs import HASHING, identity
from ruleroute_postgres.pipeline.matching import has_key, is_seen, same_row
from ruleroute_postgres.pipeline.origins import origin
from ruleroute_postgres.pipeline.scope import Scope, Subject
from ruleroute_postgres.pipeline.settings import settings
from ruleroute_postgres.pipeline.verdicts import rejects
from ruleroute_postgres.store.store import PostgresStore
from ruleroute_postgres.text import bracketed, literal


def record_rejects(store: PostgresStore, run_id: int, subject: Subject, scope: Scope, result: TableResult) -> None:
    """A replay moves the rows that are rejected again on to its own run. A held one leaves them where they are."""
    check, execute = subject.check, store.connection.execute
    if isinstance(check.feed, ReplayFeed):
        if result.blocked:
            return
        store.move_replayed(check.feed.run_ids, check.name, run_id)
    with settings(store.connection, HASHING):
        if not result.blocked:
            Closing(store, run_id, subject, scope).close()
            if subject.was_empty:
                store.forget_inputs(check.name, run_id)
        if result.rows.rejected:
            execute(_rejects(store, run_id, subject, scope, is_held=result.blocked))


def _rejects(store: PostgresStore, run_id: int, subject: Subject, scope: Scope, *, is_held: bool) -> str:
    check = subject.check
    names = ", ".join(literal(routed.rule.name) for routed in check.rules)
    # Numbered as the findings are.
    numbered = f"""SELECT {ROW}, row_number() OVER (ORDER BY {ROW}) AS row_id,
        array_agg((ARRAY[{names}])[{RULE}] ORDER BY {RULE}) AS rules
        FROM {subject["found"]} WHERE {RULE} <> {STALE_COUNTERS} AND {ROW} IS NOT NULL GROUP BY {ROW}"""
    given = {
        "data": as_json([column.name for column in check.source_columns], "s"),
        "identity": identity(subject),
        "first_run": f"s.{FIRST_RUN}" if isinstance(check.feed, ReplayFeed) else f"{run_id}::bigint",
    }
    if check.feed:
        filed = {"record": RECORD, "file": FILE, "line": LINE, "malformed": MALFORMED, "absent": ABSENT}
        given |= {name: f"s.{column}" for name, column in filed.items()}
    row_id, source = origin(subject, scope)
    rows = f"SELECT {row_id} AS {ROW}, {', '.join(f'{value} AS {name}' for name, value in given.items())}\n{source}"
    outranked = None if is_held else _outranked(subject)
    reasons = [f"WHEN {is_seen(subject)} THEN '{LOADED}'"] if subject.repeats_input else []
    if outranked:
        reasons.append(f"WHEN outranked.{ROW} IS NOT NULL THEN '{SUPERSEDED}'")
    closed_as = f"CASE {' '.join(reasons)} END" if reasons else "NULL"
    outranking = f"\nLEFT JOIN {bracketed(outranked)} AS outranked ON outranked.{ROW} = r.{ROW}" if outranked else ""
    values = {
        **{"run_id": str(run_id), "table_name": literal(str(check.name)), "row_id": "n.row_id", "rules": "n.rules"},
        **{name: f"s.{name}" for name in given},
        "masked": literal(json.dumps(check.masked_in_quarantine)),
        "key": f"CASE WHEN {has_key(check, 'r')} THEN {as_json(key_columns(subject), 'r')} END",
        "closed_as": closed_as,
        "closed_by": f"CASE WHEN {closed_as} IS NOT NULL THEN {run_id} END",
    }
    return (
        f"INSERT INTO {store.schema}.quarantine ({', '.join(values)})\nSELECT {', '.join(values.values())}\n"
        f"FROM {subject['rejected']} JOIN {bracketed(numbered)} AS n USING ({ROW})\n"
        f"JOIN {bracketed(rows)} AS s USING ({ROW}) JOIN {subject['rows']} AS r USING ({ROW}){outranking}"
    )


def _outranked(subject: Subject) -> str | None:
    """The rows of an upsert that break nothing but a key on `match`, of which `keep` has chosen one that passes."""
    check, found = subject.check, subject["found"]
    for number, routed in subject.rules if check.table.spec.upsert else ():
        key = routed.condition
        if isinstance(key, Unique) and key.keep and {*(key.columns or ())} == {*check.match}:
            alone = f"SELECT {ROW} FROM {found} WHERE {rejects(subject, found)} GROUP BY 1"
            alone += f" HAVING bool_and({RULE} = {number})"
            chosen = f"SELECT FROM {subject['passing']} AS t WHERE {same_row(check, 't', 'r')}"
            return f"SELECT {ROW} FROM {subject['rows']} AS r WHERE {ROW} IN ({alone}) AND EXISTS ({chosen})"
    return None
