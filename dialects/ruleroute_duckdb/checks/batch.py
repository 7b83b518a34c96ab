"""An evaluated run, which only counts."""

from collections.abc import Mapping

from duckdb import DuckDBPyConnection

from ruleroute.engine.session import Batch
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.names import TableName
from ruleroute.model.results import Example
from ruleroute.model.routes import RoutedRule
from ruleroute.model.tally import Tally
from ruleroute.sql.graph.counts import counts_query, tallies
from ruleroute.sql.graph.relations import as_one_query
from ruleroute_duckdb.checks.graph import DuckDbGraph
from ruleroute_duckdb.language.lexicon import SYNTAX


class DuckDbBatch(Batch):
    def __init__(self, connection: DuckDBPyConnection, plan: CheckPlan) -> None:
        graph = DuckDbGraph(plan)
        query = as_one_query(list(graph.relations()), counts_query(graph, loading=False), SYNTAX)
        self.tallies = tallies(graph, connection.execute(query).fetchall())

    def tally(self, table: TableName) -> Tally:
        return self.tallies[table]

    def run_query(self, table: TableName, rule: RoutedRule, /) -> int:
        raise SYNTAX.unsupported("a query rule")

    def add_finding(self, table: TableName, rule: RoutedRule, cause: str, /) -> None:
        """No finding is kept."""

    def examples(self, table: TableName, /) -> Mapping[str, tuple[Example, ...]]:
        return {}
