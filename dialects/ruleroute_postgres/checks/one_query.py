"""Counts a run's findings without creating anything: by one query for each lot of tables that read each other."""

from typing import Any

from ruleroute.sql.graph.counts import counts_query
from ruleroute.sql.graph.relations import as_one_query
from ruleroute_postgres.checks.exclusions import needs_index
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.jobs import Jobs
from ruleroute_postgres.checks.lookups import correlated
from ruleroute_postgres.checks.screening import screen
from ruleroute_postgres.checks.spelling import Speller
from ruleroute_postgres.sql.syntax import SYNTAX

# The server needs about 3 MB to plan each table of one query.
_MOST_TABLES = 30


def is_slow_as_one_query(graph: PostgresGraph) -> bool:
    """Work tables can have indexes."""
    if any(sum(map(len, part)) > _MOST_TABLES for part in graph.parts):
        return True
    tables = graph.tables.values()
    return any(any(correlated(table)) or any(needs_index(table, c) for c in table.plan.checks) for table in tables)


def count_without_tables(graph: PostgresGraph, jobs: Jobs, *, loading: bool) -> list[Any]:
    connection = jobs.own
    for table in graph.tables.values():
        Speller(connection, table).respell(temporary=False)
        if order := table.conventions.stated.date_order:
            connection.execute(f"SET LOCAL DateStyle = {order}")
    counts = []
    for part in graph.parts:
        tables = [table for group in part for table in group]
        for table in tables:
            screen(graph, table, jobs, None)
        query = counts_query(graph, tables, loading=loading)
        counts += connection.execute(as_one_query(list(graph.relations(part)), query, SYNTAX)).fetchall()
    return counts
