"""Finds the rows of a table that a new constraint refuses."""

from collections.abc import Sequence
from typing import Any

import psycopg

from ruleroute.engine.rollout import Offenders
from ruleroute.migrations.apply.counting import CountError, OffendingRows, Scan, count_in_scans
from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition
from ruleroute_postgres.errors import describe
from ruleroute_postgres.sql.conditions import joins, own_rows, violation
from ruleroute_postgres.sql.text import qualified, quote

# Counting only informs, so it gives way on a table that is too large for it.
COUNT_TIMEOUT = "60s"
# A select list has room for 1,664 entries.
_RULES_PER_SCAN = 1000


def covered_rows(addition: Addition, schema: Schema) -> str:
    condition = addition.condition
    if isinstance(condition, NotNull) or (isinstance(condition, Predicate) and condition.inherit):
        return qualified(addition.table)
    return own_rows(addition.table, schema.tables.get(addition.table))


def offending(addition: Addition, schema: Schema) -> str:
    """A condition on the table's rows."""
    condition = addition.condition
    rows = covered_rows(addition, schema)
    scope = _scope(addition)
    match condition:
        case NotNull() | Predicate():
            return violation(condition, addition.where, schema.tables.get(addition.table))
        case Unique() if not condition.nulls_equal:
            parts = _parts(condition)
            return " AND ".join([*scope, f"({parts}) IN ({_shared_keys(addition, schema, parts)})"])
        case Unique():
            return ranked_above_one(addition, schema, "count(*)")
        case Exclusion(keys, operators):
            values = ", ".join(f"({key.sql}) AS k{n}" for n, key in enumerate(keys))
            side = f"(SELECT tableoid, ctid, {values} FROM {rows}{_where(scope)})"
            clash = " AND ".join(f"a.k{n} {operator} b.k{n}" for n, operator in enumerate(operators))
            pairs = f"{side} AS a JOIN {side} AS b ON {clash} AND (a.tableoid, a.ctid) <> (b.tableoid, b.ctid)"
            return f"(tableoid, ctid) IN (SELECT a.tableoid, a.ctid FROM {pairs})"
        case ForeignKey():
            present = [f"{quote(column)} IS NOT NULL" for column in condition.columns]
            alias = "parent" if addition.table.name != "parent" else "referenced"
            joined = joins(condition, addition.table, schema, quote(addition.table.name), alias)
            parent = own_rows(condition.parent, schema.tables.get(condition.parent))
            tested = f"({' OR '.join(present)})" if condition.match_full else " AND ".join(present)
            return f"{tested} AND NOT EXISTS (SELECT FROM {parent} AS {alias} WHERE {joined})"


def _scope(addition: Addition) -> list[str]:
    """The test of its `where`, if it has one."""
    return [f"({addition.where.sql}) IS TRUE"] if addition.where else []


def _parts(key: Unique) -> str:
    return ", ".join(part.sql if part.column else f"({part.sql})" for part in key.keys)


def _shared_keys(addition: Addition, schema: Schema, outputs: str, *tests: str) -> str:
    assert isinstance(addition.condition, Unique)
    where = _where([*_scope(addition), *tests])
    rows = covered_rows(addition, schema)
    return f"SELECT {outputs} FROM {rows}{where} GROUP BY {_parts(addition.condition)} HAVING count(*) > 1"


def ranked_above_one(addition: Addition, schema: Schema, function: str, order: str = "", *among: str) -> str:
    """The rows for which a window function over their key gives more than 1."""
    key = addition.condition
    assert isinstance(key, Unique)
    parts = ", ".join(f"({part.sql})" for part in key.keys)
    tests = [*among, *_scope(addition)]
    if not key.nulls_equal:
        tests.append(f"num_nulls({parts}) = 0")
    window = f"{function} OVER (PARTITION BY {parts}{order})"
    ranked = f"SELECT tableoid, ctid, {window} AS n FROM {covered_rows(addition, schema)}{_where(tests)}"
    return f"(tableoid, ctid) IN (SELECT tableoid, ctid FROM ({ranked}) AS ranked WHERE n > 1)"


def _where(tests: list[str]) -> str:
    return f" WHERE {' AND '.join(tests)}" if tests else ""


def count_offenders(
    connection: psycopg.Connection[Any], additions: Sequence[Addition], schema: Schema
) -> dict[Addition, Offenders]:
    """Call it inside a transaction."""
    # Hidden rows would go uncounted; this makes them an error instead.
    connection.execute(
        f"SET LOCAL row_security = off; SET LOCAL statement_timeout = '{COUNT_TIMEOUT}'; SET LOCAL jit = off"
    )

    def count(scan: Scan) -> Sequence[int]:
        try:
            with connection.transaction():
                counts: Sequence[int] = connection.execute(_counting(scan, schema)).fetchall()[0]
        except psycopg.Error as error:
            if connection.broken:
                raise
            is_of_values = isinstance(error, psycopg.DataError | psycopg.errors.RaiseException)
            raise CountError(describe(error), is_of_values=is_of_values) from error
        return counts

    rows = {a: OffendingRows(covered_rows(a, schema), offending(a, schema)) for a in additions}
    return count_in_scans(rows, count, _RULES_PER_SCAN)


def _counting(scan: Scan, schema: Schema) -> str:
    addition, first = next(iter(scan.items()))
    if len(scan) > 1:
        counts = ", ".join(f"count(*) FILTER (WHERE {rows.test})" for rows in scan.values())
        return f"SELECT {counts} FROM {first.source}"
    if isinstance(key := addition.condition, Unique):  # one pass, where finding the rows takes two
        complete = [] if key.nulls_equal else [f"num_nulls({_parts(key)}) = 0"]
        shared = _shared_keys(addition, schema, "count(*) AS n", *complete)
        return f"SELECT coalesce(sum(n), 0)::bigint FROM ({shared}) AS shared"
    return f"SELECT count(*) FROM {first.source} WHERE {first.test}"
