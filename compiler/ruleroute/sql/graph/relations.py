"""A named query, and ways to put such queries together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ruleroute.sql.helper_columns import ROW
from ruleroute.sql.syntax import Syntax


@dataclass(frozen=True)
class Relation:
    """A part of one WITH, or else a temporary table or view."""

    name: str
    sql: str
    # Whether it is worth computing only once.
    materialized: bool = True
    # Columns that are looked up once for each row of something else.
    indexes: tuple[str, ...] = ()
    # Statements that create what it calls.
    setup: tuple[str, ...] = ()


def view(name: str, sql: str) -> Relation:
    return Relation(name, sql, materialized=False)


def union(queries: Iterable[str]) -> str:
    return "\nUNION ALL\n".join(queries)


def without(rows: str, ids: str, *tests: str) -> str:
    """The rows `r` for which `ids` has no row `x` that passes the tests. More conditions may follow."""
    listed = " AND ".join([f"x.{ROW} = r.{ROW}", *tests])
    return f"SELECT * FROM {rows} AS r\nWHERE NOT EXISTS (SELECT 1 FROM {ids} AS x WHERE {listed})"


def as_one_query(parts: Sequence[Relation], query: str, syntax: Syntax) -> str:
    definitions = (syntax.definition(part.name, part.sql, materialized=part.materialized) for part in parts)
    return "WITH\n" + ",\n".join(definitions) + "\n" + query
