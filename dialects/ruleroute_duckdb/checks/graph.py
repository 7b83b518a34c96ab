"""A run as relations. All but the reading of the source is the shared standard SQL."""

from collections.abc import Iterator

from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.row_steps import Convert, Scan
from ruleroute.model.schema import Column
from ruleroute.sql.graph.findings import GraphRenderer
from ruleroute.sql.graph.graph import Graph
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.graph.rows import RowsBuilder
from ruleroute.sql.helper_columns import ROW
from ruleroute.sql.table import RunTable
from ruleroute_duckdb.language.lexicon import SYNTAX


class DuckDbTable(RunTable):
    syntax = SYNTAX


class DuckDbRows(RowsBuilder[DuckDbTable]):
    def scan(self, node: Scan) -> None:
        self.query = f"SELECT row_number() OVER () AS {ROW}, * FROM {SYNTAX.qualified(node.source)}"
        if node.batch:
            self.query += f" WHERE {SYNTAX.quote(node.batch.column)} = {SYNTAX.literal(node.batch.value)}"

    def convert(self, node: Convert) -> Iterator[Relation]:
        check = self.table.check
        assert check.target
        if node.fallible:
            raise SYNTAX.unsupported(f"the conversion of {node.fallible[0]}")
        values = [f"{self._value(column)} AS {SYNTAX.quote(name)}" for name, column in check.target.columns.items()]
        values += map(SYNTAX.quote, check.carried)
        self.query = f"SELECT {ROW}, {', '.join(values)} FROM ({self.query}) AS s"
        return iter(())

    def _value(self, column: Column) -> str:
        if given := self.table.check.mapping.get(column.name):
            return given.sql
        if column.default:
            raise SYNTAX.unsupported(f"the default of {column.name}")
        return f"CAST(NULL AS {column.storage})"


class DuckDbGraph(Graph[DuckDbTable]):
    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan, DuckDbTable)

    def renderer(self, table: DuckDbTable) -> GraphRenderer[DuckDbTable]:
        return GraphRenderer(table, self)

    def rows_builder(self, table: DuckDbTable) -> DuckDbRows:
        return DuckDbRows(self.renderer(table))
