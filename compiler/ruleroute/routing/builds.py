"""Which constraints outlast a run of dbt, and which would stop one. docs/dbt.md has the table."""

from collections.abc import Iterable

from ruleroute.engine.capabilities import HoldsConstraints, WritesHooks
from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import Condition, ForeignKey
from ruleroute.model.names import TableName
from ruleroute.model.rules import Rule, TableRules
from ruleroute.model.schema import Schema

_VIEWS = ("view", "materialized_view")


def can_defer(engine: Dialect) -> bool:
    table = TableName("", "")
    key = ForeignKey(("id",), table, ("id",), deferrable="deferred")
    return isinstance(engine, HoldsConstraints) and not engine.obstacle(table, key, None, Schema())


def is_insisted_on(rule: Rule) -> bool:
    return rule.route in ("constraint", "check")


class Builds:
    def __init__(self, tables: Iterable[TableRules], engine: Dialect) -> None:
        self.kinds = {table.name: table.materialized for table in tables}
        self.engine = engine

    def keeps_key(self, table: TableName, rule: Rule) -> bool:
        kind = self.kinds.get(table)
        return kind not in _VIEWS and (kind != "table" or is_insisted_on(rule))

    def impossible(self, table: TableName, condition: Condition) -> str | None:
        """What no `route` can overrule."""
        names = (table, condition.parent) if isinstance(condition, ForeignKey) else (table,)
        for name in names:
            if (kind := self.kinds.get(name)) in _VIEWS:
                lack = "takes no constraints" if name == table else "no foreign key can refer to"
                return f"dbt builds {name} as a {str(kind).replace('_', ' ')}, which {lack}; make it incremental"
        return None

    def unwise(self, table: TableName, condition: Condition) -> str | None:
        """Why dbt's next run would lose the constraint, or fail on it."""
        if isinstance(condition, ForeignKey):
            return self._of_reference(table, condition)
        if self.kinds.get(table) != "table":
            return None
        remedy = "make it incremental, or declare this in its contract"
        if isinstance(self.engine, WritesHooks):
            remedy = "`ruleroute export --to dbt-hook` gives a post-hook that adds them"
        return f"dbt builds {table} anew at each run, without its constraints; {remedy}"

    def _of_reference(self, table: TableName, key: ForeignKey) -> str | None:
        parent = key.parent
        for name in (table, parent):
            if self.kinds.get(name) == "table":
                return f"dbt builds {name} anew at each run, which drops the foreign key; make it incremental"
        if self.kinds.get(parent) == "seed":
            return (
                f"dbt empties the seed {parent} with TRUNCATE, which a foreign key would stop; "
                "refer to an incremental model of it"
            )
        if self.kinds.get(table) == "seed" and self.kinds.get(parent):
            return f"dbt may load the seed {table} before it builds {parent}; refer from an incremental model of it"
        if self.kinds.get(parent) != "incremental" or not key.enforced:
            return None
        harm = f"dbt may delete and insert rows of {parent}, which a foreign key would stop"
        if not can_defer(self.engine):
            remedy = "write `route: constraint` if dbt builds it first, and only appends or merges"
            return f"{harm}, and {self.engine.title} defers none; {remedy}"
        if key.deferrable != "deferred":
            columns = ", ".join(key.parent_columns)
            return f"{harm}; write `deferrable: deferred` if dbt builds it first, and keeps each {columns}"
        if key.actions[0]:
            return f"dbt may delete and insert rows of {parent}, and `on_delete` acts at once; remove that"
        return None

    def caveat(self, table: TableName, condition: Condition) -> str:
        """For the end of a constraint's reason."""
        if unwise := self.unwise(table, condition):
            return f"; made because of its `route`, although {unwise.partition('; ')[0]}"
        kinds = {self.kinds.get(table)}
        deferred = ""
        if isinstance(condition, ForeignKey):
            kinds.add(self.kinds.get(condition.parent))
            if self.kinds.get(condition.parent) == "incremental" and condition.deferrable:
                deferred = "; deferred, so that dbt can delete and insert there"
        return f"{deferred}; lasts until dbt's --full-refresh" if kinds & {"incremental", "seed"} else ""
