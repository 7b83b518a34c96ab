"""A run as PostgreSQL's relations. checks.sql, --no-store and stored runs all have the same ones."""

from collections.abc import Iterator

from ruleroute.checks.plan import without_native_checks
from ruleroute.model.check_plan import CheckPlan
from ruleroute.sql.graph.graph import Graph
from ruleroute.sql.graph.relations import Relation
from ruleroute_postgres.checks.origins import address, copied
from ruleroute_postgres.checks.renderer import PostgresRenderer
from ruleroute_postgres.checks.respelling import respelled
from ruleroute_postgres.checks.rows import PostgresRows
from ruleroute_postgres.checks.table import PostgresTable


class PostgresGraph(Graph[PostgresTable]):
    def __init__(self, plan: CheckPlan, *, labelled: bool, temporary: bool = False, portable: bool = False) -> None:
        super().__init__(plan if temporary else without_native_checks(plan), PostgresTable)
        # Whether findings carry their row's key and values, or are only counted.
        self.labelled = labelled
        # Whether the run may create temporary tables and functions.
        self.temporary = temporary
        self.inlined: dict[str, str] = {}
        self._numbered = {table.plan.number: table for table in self.tables.values()}
        for table in self.tables.values():
            table.inlined = self.inlined
            table.is_portable = portable
            if temporary and table.check.source and address(table.check.source, "s") is None:
                table.is_copied = True

    def owner_of(self, relation: str) -> tuple[PostgresTable, str]:
        """The table, and which of its parts that is."""
        _, number, part = relation.split("_", 2)
        return self._numbered[int(number)], part

    def renderer(self, table: PostgresTable) -> PostgresRenderer:
        return PostgresRenderer(table, self, labelled=self.labelled, may_create=self.temporary)

    def rows_builder(self, table: PostgresTable) -> PostgresRows:
        return PostgresRows(self.renderer(table))

    def scanned(self, table: PostgresTable) -> Iterator[Relation]:
        yield from copied(table)
        yield from respelled(table)
