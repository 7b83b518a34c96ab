"""What the types of any engine mean for a check here."""

from ruleroute.checks.column_types import NeutralTypes
from ruleroute.model.schema import Column
from ruleroute_duckdb.sql.casts import Target
from ruleroute_duckdb.sql.text import QUOTED


class DuckDbTypes(NeutralTypes):
    quoted = QUOTED

    def takes_all(self, target: Column, given: Column) -> bool:
        return Target.of(target).takes_all(given)

    def is_text(self, column: Column) -> bool:
        return column.storage == "VARCHAR"
