"""Where SQL Server writes a plan's nodes in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruleroute.model.check_plan import Check
from ruleroute.model.gate_rules import IsTooWide, IsUnconverted
from ruleroute.sql.renderer import Renderer
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql.conditions import flag


@dataclass(frozen=True)
class SqlServerRenderer(Renderer[SqlServerTable]):
    @property
    def input_count(self) -> str:
        rows = self.table["origin"] if self.table.has_origin else self.table["rows"]
        return f"SELECT COUNT_BIG(*) FROM {rows}"

    def row_check(self, check: Check, chosen: Sequence[str] = ()) -> str:
        """A WHERE may be evaluated after the rule, so the CASE spares the rows that are not chosen too."""
        spared = [*(f"NOT ({test})" for test in chosen), *self.table.lacks_values(check.needs)]
        return flag(self.condition(check), self.where_of(check), spared)

    def is_too_wide(self, test: IsTooWide) -> str:
        return test.index.definition

    def is_unconverted(self, test: IsUnconverted) -> str:
        """A column is only computed in the rows that have its inputs."""
        return self.table.has_fault(test.column)
