"""The statements that write one table's findings and rejected rows into the store."""

import json

from ruleroute.model.replays import ReplayFeed
from ruleroute.sql.bonds import stored_bonds
from ruleroute.sql.closing import closed_at_once
from ruleroute.sql.helper_columns import ABSENT, CAUSE, FILE, FIRST_ROW, FIRST_RUN, LINE, MALFORMED, RECORD, ROW, RULE
from ruleroute_postgres.checks.inputs import identity
from ruleroute_postgres.checks.labels import KEY, VALUE
from ruleroute_postgres.checks.origins import Origin, origin, with_places
from ruleroute_postgres.checks.renderer import PostgresRenderer
from ruleroute_postgres.checks.table import STALE_COUNTERS, PostgresTable
from ruleroute_postgres.sql.json_values import as_json
from ruleroute_postgres.sql.text import bracketed, literal
from ruleroute_postgres.store.store import PostgresStore


def storing_findings(store: PostgresStore, run_id: int, table: PostgresTable, rules: str) -> str:
    check = table.check
    found = with_places(table, table["found"])
    values = [
        f"{run_id}, {literal(str(check.name))}, d.name, d.fingerprint, d.severity",
        f"CASE WHEN {ROW} IS NOT NULL THEN dense_rank() OVER (ORDER BY {ROW}) END",
        f"{KEY}, {VALUE} - '{CAUSE}', concat_ws(': ', d.message, {VALUE} ->> '{CAUSE}')",
        LINE if check.feed else "NULL",
    ]
    if check.has_several_files and store.is_extended():
        values.append(FILE)
    listed = ",\n    ".join(values)
    return f"INSERT INTO {store.schema}.finding\nSELECT {listed}\nFROM {found}\nJOIN {rules} ON d.number = {RULE}"


def storing_rejects(store: PostgresStore, run_id: int, renderer: PostgresRenderer, *, is_held: bool) -> str:
    table = renderer.table
    check = table.check
    names = ", ".join(literal(routed.rule.name) for routed in check.rules)
    # Numbered as the findings are.
    numbered = f"""SELECT {ROW}, row_number() OVER (ORDER BY {ROW}) AS row_id,
        array_agg((ARRAY[{names}])[{RULE}] ORDER BY {RULE}) AS rules
        FROM {table["found"]} WHERE {RULE} <> {STALE_COUNTERS} AND {ROW} IS NOT NULL GROUP BY {ROW}"""
    given = _of_source(run_id, table)
    source = Origin(f"s.{ROW}", table["texts"]) if table.lacks_texts else origin(table)
    listed = ", ".join(f"{value} AS {name}" for name, value in given.items())
    rows = f"SELECT {source.row_id} AS {ROW}, {listed}\n{source.rows}"
    is_outranked = []
    joins = ""
    if table.plan.close.outranking_in(is_held=is_held):
        is_outranked.append(f"outranked.{ROW} IS NOT NULL")
        joins = f"\nLEFT JOIN {bracketed(_outranked(renderer))} AS outranked ON outranked.{ROW} = r.{ROW}"
    closed_as = closed_at_once(renderer.is_seen() if table.repeats_input else None, is_outranked)
    values = {
        "run_id": str(run_id),
        "table_name": literal(str(check.name)),
        "row_id": "n.row_id",
        "rules": "n.rules",
        **{name: f"s.{name}" for name in given},
        "masked": literal(json.dumps(check.masked_in_quarantine)),
        "key": f"CASE WHEN {table.has_key('r')} THEN {as_json(table.plan.close.key, 'r')} END",
        "closed_as": closed_as,
        "closed_by": f"CASE WHEN {closed_as} IS NOT NULL THEN {run_id} END",
    }
    if bonds := stored_bonds(table):
        values["bonds"] = "b.bonds"
        joins += f"\nLEFT JOIN {bracketed(bonds)} AS b ON b.{ROW} = r.{ROW}"
    return (
        f"INSERT INTO {store.schema}.quarantine ({', '.join(values)})\nSELECT {', '.join(values.values())}\n"
        f"FROM {table['rejected']} JOIN {bracketed(numbered)} AS n USING ({ROW})\n"
        f"JOIN {bracketed(rows)} AS s USING ({ROW}) JOIN {table['rows']} AS r USING ({ROW}){joins}"
    )


def _of_source(run_id: int, table: PostgresTable) -> dict[str, str]:
    """By the quarantine's column, what the source's row `s` gives it."""
    check = table.check
    given = {
        "data": as_json([column.name for column in check.source_columns], "s"),
        "identity": identity(table),
        "first_run": f"s.{FIRST_RUN}" if isinstance(check.feed, ReplayFeed) else f"{run_id}::bigint",
    }
    if isinstance(check.feed, ReplayFeed):
        given["first_row"] = f"s.{FIRST_ROW}"
    if check.feed:
        filed = {"record": RECORD, "file": FILE, "line": LINE, "malformed": MALFORMED, "absent": ABSENT}
        given |= {name: f"s.{column}" for name, column in filed.items()}
    return given


def _outranked(renderer: PostgresRenderer) -> str:
    """As a join, since `found` has no index."""
    table = renderer.table
    only = " OR ".join(f"bool_and({RULE} = {number})" for number in table.plan.close.outranking)
    alone = f"SELECT {ROW} {renderer.rejecting(table.plan.reject, table['found'])} GROUP BY 1 HAVING {only}"
    chosen = f"SELECT FROM {table['passing']} AS t WHERE {table.same_row('t', 'r')}"
    return f"SELECT {ROW} FROM {table['rows']} AS r WHERE {ROW} IN ({alone}) AND EXISTS ({chosen})"
