"""Estimates how large a run's tables are, since large and small ones are best checked in different ways."""

from typing import Any

from psycopg import Connection

from ruleroute.model.feeds import FileFeed
from ruleroute_postgres.checks.estimates import estimate
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.origins import source_rows
from ruleroute_postgres.errors import doing

# So many tables of a run have work tables of their own.
MOST_WITH_OWN = 50


def note_sizes(connection: Connection[Any], graph: PostgresGraph) -> None:
    """It takes the locks on the sources' indexes too, so a run that lacks room for those ends before its work."""
    tables = list(graph.tables.values())
    for table in tables:
        if isinstance(feed := table.check.feed, FileFeed):
            table.size = sum(file.size for file in feed.files)
        elif feed is None:
            with doing(f"read {table.check.table.source}"):
                rows = source_rows(table, "true")
                table.size = estimate(connection, f"SELECT {rows}").rows
                if table.plan.scan.batch and not table.is_large:  # statistics know nothing of a new batch
                    table.size = connection.execute(f"SELECT count(*) {rows}").fetchall()[0][0]
    for table in sorted(tables, key=lambda table: -table.size)[MOST_WITH_OWN:]:
        table.is_crowded = graph.temporary
