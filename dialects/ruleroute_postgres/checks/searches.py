"""What a screen has to know beforehand: the hashes that a key's rows share, and the orphans of each reference."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from psycopg import Connection

from ruleroute.model.check_plan import Check, DuplicateCheck, OrphanCheck
from ruleroute.model.schema import Table
from ruleroute.sql.graph.relations import as_one_query
from ruleroute.sql.helper_columns import ROW
from ruleroute_postgres.checks.estimates import estimate
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.jobs import Jobs
from ruleroute_postgres.checks.origins import id_type
from ruleroute_postgres.checks.settings import settings
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.sql.conditions import own_rows
from ruleroute_postgres.sql.syntax import SYNTAX
from ruleroute_postgres.sql.text import bracketed, quote

# With more hashes or orphans than this, a check looks at all rows after all. It bounds the client's memory.
MOST_FOUND = 300_000
# Of a parent's keys.
_MOST_LISTED = 20_000
_MOST_HASHED = 250_000
_COMPARED_AS = {"int2": "bigint", "int4": "bigint", "int8": "bigint", "text": "text", "varchar": "text", "uuid": "uuid"}
# The planner takes sorting a batch by its texts for cheaper than it is.
_SETTINGS = {"enable_mergejoin": "off"}


class Among(NamedTuple):
    """A value of a row, and the elements of an array of that type."""

    value: str
    type: str
    elements: str


class _Search(NamedTuple):
    check: Check
    query: str
    value: str
    type: str
    # Of a reference: whether a row is an orphan.
    test: str = ""


def parent_keys(table: PostgresTable, check: OrphanCheck, connection: Connection[Any]) -> Among | None:
    """Where they are few and plain. A list of them is far quicker than a join, but the query then shows them."""
    key = check.key
    parent = _plain_parent(table, check)
    if parent is None or len(key.columns) > 1 or key.flags_null or check.rule.where or table.check.masks:
        return None
    column = parent.columns[key.parent_columns[0]]
    kind = _COMPARED_AS[column.type]
    most = min(_MOST_LISTED, max(table.size // 50, 100))
    keys = f"SELECT {quote(column.name)} FROM {own_rows(key.parent, parent)} WHERE {quote(column.name)} IS NOT NULL"
    array = f"SELECT CASE WHEN count(*) <= {most} THEN array_agg(k::{kind})::text END"
    ((listed,),) = connection.execute(f"{array} FROM ({keys} LIMIT {most + 1}) AS p (k)").fetchall()
    return Among(f"{table.column(key.columns[0])}::{kind}", kind, listed[1:-1]) if listed else None


def _plain_parent(table: PostgresTable, check: OrphanCheck) -> Table | None:
    """If that is a table which the run leaves as it is, and its keys compare with the row's as they are written."""
    parent = table.schema.tables.get(check.key.parent)
    if parent is None or parent.kind == "view" or check.parent_is_loaded or table.check.target is None:
        return None
    for name, parent_name in zip(check.key.columns, check.key.parent_columns, strict=True):
        own, theirs = table.check.target.columns[name], parent.columns[parent_name]
        if own.collation or theirs.collation or _COMPARED_AS.get(own.type, "") != _COMPARED_AS.get(theirs.type):
            return None
    return parent


def suspected(
    graph: PostgresGraph, table: PostgresTable, checks: Sequence[Check], jobs: Jobs
) -> Iterator[tuple[Check, Among]]:
    """For each of the keys and references, unless too many rows are."""
    searches = list(_searches(graph, table, checks))
    shared = [search for search in searches if table.is_in_place and _is_alike_elsewhere(search.check)]
    own = [[search] for search in searches if search not in shared]
    together = [s for s in shared if len(shared) > jobs.most > 1 and _has_small_parent(table, s.check, jobs.own)]
    lots = [*([together] if together else []), *([search] for search in shared if search not in together)]
    results = jobs.run([_query(graph, table, lot) for lot in lots], _SETTINGS)
    with settings(jobs.own, _SETTINGS):
        results += (jobs.own.execute(_query(graph, table, lot)).fetchall() for lot in own)
    for lot, (arrays,) in zip((*lots, *own), results, strict=True):
        for search, array in zip(lot, arrays, strict=True):
            if array != "":
                yield search.check, Among(search.value, search.type, (array or "")[1:-1])


def _searches(graph: PostgresGraph, table: PostgresTable, checks: Sequence[Check]) -> Iterator[_Search]:
    """The keys first, since they take longest."""
    renderer = graph.renderer(table)
    for check in checks:
        if isinstance(check, DuplicateCheck) and (hashes := renderer.keyed(check).shared_hashes(check)):
            yield _Search(check, hashes.query, hashes.of_row, "bigint")
    for check in checks:
        if isinstance(check, OrphanCheck):
            parents = graph.arriving(table).get(check.key.parent) if check.parent_is_loaded else None
            test = " AND ".join(renderer.orphan_check(check, parents))
            yield _Search(check, f"SELECT {ROW} FROM {renderer.rows} WHERE {test}", ROW, id_type(table), test)


def _is_alike_elsewhere(check: Check) -> bool:
    """Another connection has a clock and a session of its own."""
    behaviour = check.rule.reads.behaviour
    return not (behaviour.clock or behaviour.unstable)


def _has_small_parent(table: PostgresTable, check: Check, connection: Connection[Any]) -> bool:
    """Its keys fit into a hash table, so that one pass can look into several."""
    parent = _plain_parent(table, check) if isinstance(check, OrphanCheck) else None
    return (
        parent is not None and estimate(connection, f"SELECT FROM {own_rows(parent.name, parent)}").rows <= _MOST_HASHED
    )


def _query(graph: PostgresGraph, table: PostgresTable, lot: Sequence[_Search]) -> str:
    """For the text of an array from each. That is NULL where it finds nothing, and empty where it finds too much."""
    found = f"SELECT array_agg(value) AS a0 FROM {bracketed(lot[0].query)} AS search (value)"
    if len(lot) > 1:
        tests = ", ".join(f"{search.test} AS t{at}" for at, search in enumerate(lot))
        tested = bracketed(f"SELECT {ROW}, {tests} FROM {graph.renderer(table).rows} OFFSET 0")
        arrays = (f"array_agg({ROW}) FILTER (WHERE t{at}) AS a{at}" for at in range(len(lot)))
        found = f"SELECT {', '.join(arrays)} FROM {tested} AS tested"
    texts = (f"CASE WHEN cardinality(a{at}) > {MOST_FOUND} THEN '' ELSE a{at}::text END" for at in range(len(lot)))
    query = f"SELECT {', '.join(texts)} FROM {bracketed(found)} AS searched"
    # Another connection does not see the run's views.
    return as_one_query(list(graph.prepared(table)), query, SYNTAX) if table.is_in_place else query
