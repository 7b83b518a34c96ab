"""The temporary tables of a run, and how a subquery sees them."""

from ruleroute.model.check_plan import CheckPlan, Sight
from ruleroute.model.row_steps import State
from ruleroute.sql.helper_columns import STATE
from ruleroute.sql.scope import Scope
from ruleroute.sql.snapshots import as_left
from ruleroute.sql.table import is_written_or_there
from ruleroute_sqlserver.checks.helper_columns import REJECTED
from ruleroute_sqlserver.checks.renderer import SqlServerRenderer
from ruleroute_sqlserver.checks.table import PARTS, SqlServerTable
from ruleroute_sqlserver.sql.text import quote_all


class SqlServerScope(Scope[SqlServerTable]):
    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan, SqlServerTable)

    def renderer(self, table: SqlServerTable) -> SqlServerRenderer:
        return SqlServerRenderer(table, self)

    def dropping(self) -> str:
        return ";\n".join(f"DROP TABLE IF EXISTS {table[part]}" for table in self.tables.values() for part in PARTS)

    def stand_in(self, table: SqlServerTable, sight: Sight) -> str | None:
        if table.check.target is None:
            return None
        columns = quote_all(table.check.target.columns)
        taken = is_written_or_there(f"r.{STATE}")
        if sight is Sight.AFTER:
            taken += f" AND r.{REJECTED} = 0"
        is_matched = f"{table.same_row('r', 't')} AND r.{STATE} <> '{State.NEW}' AND {taken}"
        replaced = f"SELECT 1 FROM {table['rows']} AS r WHERE {is_matched}"
        old = f"SELECT {columns} FROM {table.target} AS t WHERE NOT EXISTS ({replaced})"
        return f"({as_left(table, old)}\n    UNION ALL SELECT {columns} FROM {table['rows']} AS r WHERE {taken})"
