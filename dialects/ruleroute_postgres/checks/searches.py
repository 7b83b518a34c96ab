"""Finds the rows that may break a key or a reference of a large table, by queries that any connection can run."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, NamedTuple

from psycopg import Connection

from ruleroute.model.check_plan import Check, DuplicateCheck, OrphanCheck
from ruleroute.sql.helper_columns import ROW
from ruleroute_postgres.checks.estimates import estimate
from ruleroute_postgres.checks.jobs import Jobs
from ruleroute_postgres.checks.origins import id_type
from ruleroute_postgres.checks.parents import plain_parent
from ruleroute_postgres.checks.renderer import PostgresRenderer
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.checks.work_tables import in_parts
from ruleroute_postgres.sql.conditions import own_rows
from ruleroute_postgres.sql.text import bracketed

# With more such rows than this, a check looks at all rows after all. It bounds the client's memory.
MOST_FOUND = 300_000
# Up to so many rows, the hashes of several keys are kept in arrays. That spares scans, at 30 bytes a row and key.
MOST_IN_ARRAYS = 2_000_000
_KEYS_AT_ONCE = 4
# Of a parent's keys.
_MOST_HASHED = 250_000


class Search(NamedTuple):
    """Its one row has the table's number of rows or NULL, and then for each check the text of an array of ids.

    That is NULL where it finds none, and empty where it finds too many.
    """

    checks: Sequence[Check]
    query: str


def searches(renderer: PostgresRenderer, checks: Sequence[Check], jobs: Jobs, *, is_busy: bool) -> Iterator[Search]:
    """The keys first, since they take longest. They share a scan where there are not connections for all.

    The run's own is not among those if it `is_busy`.
    """
    table = renderer.table
    keys = [c for c in checks if isinstance(c, DuplicateCheck) and renderer.keyed(c).hash_of_row(c)]
    references = [check for check in checks if isinstance(check, OrphanCheck)]
    together = [check for check in references if _has_small_parent(table, check, jobs.own)]
    together = together if len(together) > 1 else []
    if table.size <= MOST_IN_ARRAYS and id_type(table) == "tid":
        free = jobs.most - is_busy
        yield from (_of_keys(renderer, lot) for lot in in_parts(keys, min(ceil(len(keys) / free), _KEYS_AT_ONCE) or 1))
    else:
        yield from (_of_one(key, renderer.keyed(key).suspects(key, {})) for key in keys)
    if together:
        yield _of_references(renderer, together)
    for check in (check for check in references if check not in together):
        yield _of_one(check, f"SELECT {ROW} AS id FROM {renderer.rows} WHERE {_is_orphan(renderer, check)}")


def _search(checks: Sequence[Check], arrays: Sequence[str], rows: str, count: str = "NULL") -> Search:
    named = ", ".join(f"{array} AS a{at}" for at, array in enumerate(arrays))
    texts = (f"CASE WHEN cardinality(a{at}) > {MOST_FOUND} THEN '' ELSE a{at}::text END" for at in range(len(arrays)))
    found = bracketed(f"SELECT {count} AS n, {named}\nFROM {bracketed(rows)} AS search OFFSET 0")
    return Search(checks, f"SELECT n, {', '.join(texts)} FROM {found} AS searched")


def _of_one(check: Check, ids: str) -> Search:
    return _search([check], ["array_agg(id)"], ids)


def _of_keys(renderer: PostgresRenderer, keys: Sequence[DuplicateCheck]) -> Search:
    """Half of each hash is sorted with its row's place beside it, so that the neighbours that agree name their rows."""
    hashes = (f"array_agg({renderer.keyed(key).hash_of_row(key)}) AS h{at}" for at, key in enumerate(keys))
    arrays = []
    for at in range(len(keys)):
        ordered = f"ARRAY(SELECT (unnest(h{at}) << 32) | generate_series(1, cardinality(ids)) ORDER BY 1)"
        pairs = f"SELECT unnest(s) AS one, unnest(s[2:]) AS next FROM (SELECT {ordered} AS s OFFSET 0) AS ordered"
        places = f"FROM ({pairs}) AS pairs, LATERAL (VALUES (one), (next)) AS v (place) WHERE one >> 32 = next >> 32"
        arrays.append(f"(SELECT array_agg(DISTINCT ids[(place & {2**31 - 1})::int]) {places})")
    rows = f"SELECT array_agg({ROW}) AS ids, {', '.join(hashes)} FROM {renderer.rows}"
    return _search(keys, arrays, rows, "coalesce(cardinality(ids), 0)")


def _of_references(renderer: PostgresRenderer, references: Sequence[OrphanCheck]) -> Search:
    tests = ", ".join(f"{_is_orphan(renderer, check)} AS t{at}" for at, check in enumerate(references))
    arrays = [f"array_agg({ROW}) FILTER (WHERE t{at})" for at in range(len(references))]
    return _search(references, arrays, f"SELECT {ROW}, {tests} FROM {renderer.rows} OFFSET 0")


def _is_orphan(renderer: PostgresRenderer, check: OrphanCheck) -> str:
    return " AND ".join(renderer.orphan_check(check, None))


def _has_small_parent(table: PostgresTable, check: OrphanCheck, connection: Connection[Any]) -> bool:
    """Its keys fit into a hash table, so that one pass can look into several."""
    parent = plain_parent(table, check)
    return bool(parent and estimate(connection, f"SELECT FROM {own_rows(parent.name, parent)}").rows <= _MOST_HASHED)
