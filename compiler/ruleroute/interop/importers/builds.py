"""How dbt builds a table, and what a rule needs so that its constraint stops no run on sound data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ruleroute.engine.dialect import Dialect
from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.routing.builds import can_defer
from ruleroute.rules.derive.entries import Setting

_INSERTING = ("default", "append", "delete+insert")
_MERGING = ("merge", "microbatch")
_GROWING = ("incremental", "snapshot")


@dataclass
class Build:
    # None where the rule file has no word for it.
    materialized: str | None
    # The input does not say how it is built.
    is_assumed: bool = False
    strategy: str = "default"
    # None if it is not known.
    unique_key: frozenset[str] | None = frozenset()
    # Whether a hook may change rows or tables.
    has_hooks: bool = False
    # The nodes that dbt builds just before it.
    after: set[TableName] = field(default_factory=set)

    def keeps(self, columns: Collection[str]) -> bool:
        """Whether each value of these columns is still there after a run."""
        if self.materialized == "snapshot" or self.strategy == "append":
            return True
        if self.strategy not in (*_INSERTING, *_MERGING) or self.unique_key is None:
            return False
        return not self.unique_key or self.unique_key.issuperset(columns)

    def may_swap(self, columns: Collection[str]) -> bool:
        """Whether one statement may hand a value of these columns from one row to another."""
        if self.materialized != "incremental" or self.strategy in _INSERTING:
            return False
        return self.unique_key is None or not self.unique_key.issubset(columns)


class Advice(NamedTuple):
    settings: Mapping[str, Setting] = {}
    note: str | None = None


@dataclass(frozen=True)
class Adviser:
    builds: Mapping[TableName, Build]
    dialect: Dialect

    def advice(self, table: TableName, rule: Mapping[str, Setting], routed: RoutedRule) -> Advice:
        """What `materialized` alone does not tell the router."""
        condition = routed.condition
        if isinstance(condition, Unique) and routed.route is not Route.PIPELINE:
            return self._on_key(table, rule, routed, condition)
        if isinstance(condition, ForeignKey):
            return self._on_reference(table, condition.parent, condition.parent_columns, "foreign_key" in rule)
        # With a schema at hand the router may find a foreign key in it.
        return next(filter(any, (self._on_reference(table, t, (), False) for t in routed.reads.tables)), Advice())

    def _on_key(self, table: TableName, rule: Mapping[str, Setting], routed: RoutedRule, key: Unique) -> Advice:
        """An engine without deferral checks every key at the end of the statement."""
        build = self.builds.get(table)
        if not (build and build.may_swap(key.columns or ()) and can_defer(self.dialect)):
            return Advice()
        if key.columns and not routed.where and {"unique", "primary_key"} & rule.keys():
            return Advice({"deferrable": "immediate"})
        return Advice({"route": "pipeline"}, "no constraint: dbt's MERGE may pass a value from one row to another")

    def _on_reference(self, table: TableName, parent: TableName, columns: Collection[str], is_plain: bool) -> Advice:
        own = self.builds.get(table)
        theirs = self.builds.get(parent)
        if not theirs or theirs.materialized not in _GROWING or (own and own.materialized not in _GROWING):
            return Advice()
        is_snapshot = theirs.materialized == "snapshot"
        if not is_snapshot and not (is_plain and can_defer(self.dialect)):
            return Advice()
        if danger := self._danger(table, parent, columns):
            # The router itself keeps a key out that refers to an incremental model, unless it is deferred.
            return Advice({"route": "pipeline"} if is_snapshot else {}, f"no foreign key: {danger}")
        return Advice({} if is_snapshot else {"deferrable": "deferred"})

    def _danger(self, table: TableName, parent: TableName, columns: Collection[str]) -> str | None:
        own = self.builds.get(table)
        if not self.builds[parent].keeps(columns):
            return f"dbt may take values of {', '.join(columns)} out of {parent}, whose unique_key does not hold that"
        if own and table == parent and own.strategy == "microbatch":
            return "dbt may write a row in an earlier batch than its parent"
        if own and table != parent and parent not in self._before(table):
            return f"dbt may build {table} before {parent}; give it a `-- depends_on:` line that names the parent"
        for name in (table, parent):
            if name in self.builds and self.builds[name].has_hooks:
                return f"a hook of {name} may delete rows, or alter the table while checks are deferred"
        return None

    def _before(self, table: TableName) -> set[TableName]:
        found: set[TableName] = set()
        pending = [table]
        while pending:
            build = self.builds.get(pending.pop())
            earlier = build.after - found if build else set()
            found |= earlier
            pending += earlier
        return found
