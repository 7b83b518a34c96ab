"""Finds the rows of a table that a new constraint refuses."""

from collections.abc import Sequence

from ruleroute.engine.rollout import Offenders
from ruleroute.migrations.apply.counting import CountError, OffendingRows, Scan, count_in_scans
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import ServerError
from ruleroute_sqlserver.sql.conditions import flag, joins, key_sql
from ruleroute_sqlserver.sql.syntax import SYNTAX
from ruleroute_sqlserver.sql.text import qualified, quote, where

# In seconds. Counting only informs, so it gives way on a table that is too large for it.
COUNT_TIMEOUT = 60
RANK = "ruleroute_rank"

_RULES_PER_SCAN = 1000


def offending(addition: Addition, schema: Schema, window: str = "COUNT_BIG(*)", order: str = "") -> OffendingRows:
    """The source goes by the table's name."""
    condition = addition.condition
    table = qualified(addition.table)
    alias = quote(addition.table.name)
    match condition:
        case NotNull() | Predicate():
            return OffendingRows(f"{table} AS {alias}", f"{flag(condition, addition.where)} = 1")
        case ForeignKey():
            joined = joins(condition, addition.table, schema, alias, "ruleroute_parent")
            missing = f"NOT EXISTS (SELECT 1 FROM {qualified(condition.parent)} AS ruleroute_parent WHERE {joined})"
            return OffendingRows(f"{table} AS {alias}", " AND ".join([*SYNTAX.refers(condition, alias), missing]))
    assert isinstance(condition, Unique)
    parts = [key_sql(key) for key in condition.keys]
    tests = []
    if addition.where:
        tests.append(f"({addition.where.sql})")
    if not condition.nulls_equal:
        tests += (f"{part} IS NOT NULL" for part in parts)
    rank = f"{window} OVER (PARTITION BY {', '.join(parts)}{order}) AS {RANK}"
    return OffendingRows(f"(SELECT *, {rank} FROM {table}{where(tests, ' ')}) AS {alias}", f"{RANK} > 1")


def count_offenders(connection: Connection, additions: Sequence[Addition], schema: Schema) -> dict[Addition, Offenders]:
    def count(scan: Scan) -> Sequence[int]:
        try:
            return list(connection.execute(_counting(scan))[0])
        except ServerError as error:
            if error.number is None:
                raise
            raise CountError(str(error), is_of_values=error.is_of_values) from error

    connection.limit_statements(COUNT_TIMEOUT)
    try:
        return count_in_scans({addition: offending(addition, schema) for addition in additions}, count, _RULES_PER_SCAN)
    finally:
        connection.limit_statements(0)


def _counting(scan: Scan) -> str:
    first, *others = scan.values()
    if not others:
        return f"SELECT COUNT_BIG(*) FROM {first.source} WHERE {first.test}"
    counts = ", ".join(f"COUNT_BIG(CASE WHEN {rows.test} THEN 1 END)" for rows in scan.values())
    return f"SELECT {counts} FROM {first.source}"
