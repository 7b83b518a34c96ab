"""Tests for an orphan that have the parent's keys in them. They are far quicker than a join, and can share a scan."""

from typing import Any

from psycopg import Connection

from ruleroute.model.check_plan import OrphanCheck
from ruleroute.model.schema import Table
from ruleroute_postgres.checks.estimates import estimate
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.sql.conditions import own_rows
from ruleroute_postgres.sql.text import literal, quote

_MOST_LISTED = 20_000
_COMPARED_AS = {"int2": "bigint", "int4": "bigint", "int8": "bigint", "text": "text", "varchar": "text", "uuid": "uuid"}
_BETWEEN_PARTS = r"E'\x01'"


def plain_parent(table: PostgresTable, check: OrphanCheck) -> Table | None:
    """If that is a table which the run leaves as it is, and its keys compare with the row's as they are written."""
    parent = table.schema.tables.get(check.key.parent)
    if parent is None or parent.kind == "view" or check.parent_is_loaded or table.check.target is None:
        return None
    for name, parent_name in zip(check.key.columns, check.key.parent_columns, strict=True):
        own, theirs = table.check.target.columns[name], parent.columns[parent_name]
        if own.collation or theirs.collation or _COMPARED_AS.get(own.type, "") != _COMPARED_AS.get(theirs.type):
            return None
    return parent


def lacks_listed_parent(table: PostgresTable, check: OrphanCheck, connection: Connection[Any]) -> str | None:
    """None where the keys are too many, or may be PII, which must not stand in a query."""
    key = check.key
    parent = plain_parent(table, check)
    if parent is None or key.flags_null or key.match_full or check.rule.where or table.check.masks:
        return None
    kinds = [_COMPARED_AS[parent.columns[name].type] for name in key.parent_columns]
    own, theirs = (_as_one(names, kinds) for names in (key.columns, key.parent_columns))
    keys = f"SELECT {theirs} AS k FROM {own_rows(key.parent, parent)} WHERE {theirs} IS NOT NULL"
    most = min(_MOST_LISTED, max(table.size // 50, 100))
    if kinds == ["bigint"] and most < estimate(connection, keys).rows <= max(table.size // 4, 2 * most):
        return _outside_span(own, keys, most, connection)
    # A part that has the mark in it could pass for two.
    is_clear = f"bool_and(cardinality(string_to_array(k, {_BETWEEN_PARTS})) = {len(kinds)})" if kinds[1:] else "true"
    array = f"SELECT CASE WHEN count(*) <= {most} AND {is_clear} THEN array_agg(k)::text END"
    ((listed,),) = connection.execute(f"{array} FROM ({keys} LIMIT {most + 1}) AS p").fetchall()
    return f"{own} <> ALL ({literal(listed)}::{'text' if kinds[1:] else kinds[0]}[])" if listed else None


def _as_one(columns: tuple[str, ...], kinds: list[str]) -> str:
    if len(columns) == 1:
        return f"{quote(columns[0])}::{kinds[0]}"
    return "(" + f" || {_BETWEEN_PARTS} || ".join(f"{quote(name)}::text" for name in columns) + ")"


def _outside_span(value: str, keys: str, most: int, connection: Connection[Any]) -> str | None:
    """Numbers from a sequence have few gaps, so those are listed instead."""
    ((first, last, count),) = connection.execute(f"SELECT min(k), max(k), count(DISTINCT k) FROM ({keys}) AS p")
    if not count or last - first + 1 - count > most:
        return None
    low, high = (f"'{bound}'::bigint" for bound in (first, last))
    test = f"{value} NOT BETWEEN {low} AND {high}"
    if last - first + 1 > count:
        ((listed,),) = connection.execute(f"SELECT ARRAY(SELECT generate_series({low}, {high}) EXCEPT {keys})::text")
        test += f" OR {value} = ANY ({literal(listed)}::bigint[])"
    return f"({test})"
