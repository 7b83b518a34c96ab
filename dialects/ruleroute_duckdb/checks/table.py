"""One table of a run. For the key of check number k, its relation `shared_k` has the hashes that several rows have."""

from ruleroute.model.check_plan import TablePlan
from ruleroute.model.schema import Schema
from ruleroute.sql.emulation.graph import EmulatingTable
from ruleroute.sql.helper_columns import ABSENT
from ruleroute_duckdb.sql.syntax import SYNTAX, DuckDbSyntax
from ruleroute_duckdb.sql.text import literals


class DuckDbTable(EmulatingTable):
    def __init__(self, plan: TablePlan, schema: Schema) -> None:
        super().__init__(plan, schema)
        self.syntax = SYNTAX if schema.origin == "database" else DuckDbSyntax(schema.tables)

    def is_absent(self, column: str, row: str = "") -> str:
        return f"list_has_all({self.column(ABSENT, row)}, [{literals(self.check.omissible[column])}])"
