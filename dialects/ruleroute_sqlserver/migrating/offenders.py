"""Finds the rows of a table that a new constraint refuses."""

from collections import defaultdict
from collections.abc import Sequence

from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition
from ruleroute.session import Offenders
from ruleroute_sqlserver.conditions import flag, joins, key_sql
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import ServerError
from ruleroute_sqlserver.pipeline.syntax import SYNTAX
from ruleroute_sqlserver.text import qualified, quote, where

# In seconds. Counting only informs, so it gives way on a table that is too large for it.
COUNT_TIMEOUT = 60
RANK = "ruleroute_rank"

_RULES_PER_SCAN = 1000


def offending(addition: Addition, schema: Schema, window: str = "COUNT_BIG(*)", order: str = "") -> tuple[str, str]:
    """A FROM item that goes by the table's name, and a condition on its rows."""
    condition, table, alias = addition.condition, qualified(addition.table), quote(addition.table.name)
    match condition:
        case NotNull() | Predicate():
            return f"{table} AS {alias}", f"{flag(condition, addition.where)} = 1"
        case ForeignKey():
            joined = joins(condition, addition.table, schema, alias, "ruleroute_parent")
            missing = f"NOT EXISTS (SELECT 1 FROM {qualified(condition.parent)} AS ruleroute_parent WHERE {joined})"
            return f"{table} AS {alias}", " AND ".join([*SYNTAX.refers(condition, alias), missing])
    assert isinstance(condition, Unique)
    parts = [key_sql(key) for key in condition.keys]
    tests = [f"({addition.where.sql})"] if addition.where else []
    tests += [] if condition.nulls_equal else [f"{part} IS NOT NULL" for part in parts]
    ranked = (
        f"SELECT *, {window} OVER (PARTITION BY {', '.join(parts)}{order}) AS {RANK} FROM {table}{where(tests, ' ')}"
    )
    return f"({ranked}) AS {alias}", f"{RANK} > 1"


def count_offenders(connection: Connection, additions: Sequence[Addition], schema: Schema) -> dict[Addition, Offenders]:
    """The rules on single rows of a table share a scan."""
    found: dict[Addition, Offenders] = {}

    def count(group: list[Addition]) -> None:
        sources, tests = zip(*(offending(addition, schema) for addition in group), strict=True)
        query = f"SELECT COUNT_BIG(*) FROM {sources[0]} WHERE {tests[0]}"
        if len(group) > 1:
            query = f"SELECT {', '.join(f'COUNT_BIG(CASE WHEN {test} THEN 1 END)' for test in tests)} FROM {sources[0]}"
        try:
            counts, trouble = connection.execute(query)[0], ""
        except ServerError as error:
            if error.number is None:
                raise
            if len(group) > 1 and error.is_of_values:
                for addition in group:
                    count([addition])
                return
            counts, trouble = [None] * len(group), str(error)
        for addition, test, number in zip(group, tests, counts, strict=True):
            found[addition] = Offenders(number, f"SELECT * FROM {sources[0]} WHERE {test};", trouble)

    scans: dict[object, list[Addition]] = defaultdict(list)
    for addition in additions:
        scans[addition.table if isinstance(addition.condition, NotNull | Predicate) else addition].append(addition)
    connection.limit_statements(COUNT_TIMEOUT)
    try:
        for listed in scans.values():
            for start in range(0, len(listed), _RULES_PER_SCAN):
                count(listed[start : start + _RULES_PER_SCAN])
    finally:
        connection.limit_statements(0)
    return found
