"""Which columns are keys and which are mandatory, going by the schema and by the E rules together."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ruleroute.model.conditions import Condition, NotNull, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.rules import Rule
from ruleroute.model.schema import Schema


def may_be_constraint(rule: Rule) -> bool:
    """Whether the rule's own settings leave the schema open to it."""
    return rule.is_strict and rule.route != "pipeline"


class Keys:
    def __init__(self, schema: Schema) -> None:
        self._keys: dict[TableName, list[Unique]] = defaultdict(list)
        # A rule that says nothing of deferral adopts someone else's deferrable key as it is.
        self._deferred: dict[tuple[TableName, frozenset[str]], Unique] = {}
        self._mandatory: dict[TableName, set[str]] = defaultdict(set)
        for table in schema.tables.values():
            self._mandatory[table.name] = {c.name for c in table.columns.values() if c.not_null}
            for constraint in table.constraints:
                if constraint.validated:
                    self.add(table.name, constraint.condition, constraint.where, from_schema=True)
                if (
                    isinstance(key := constraint.condition, Unique)
                    and key.deferrable
                    and not Mark.within(constraint.comment)
                ):
                    self._deferred[table.name, frozenset(key.columns or ())] = key

    def add(
        self, table: TableName, condition: Condition, where: Expression | None, *, from_schema: bool = False
    ) -> None:
        if where is not None:
            return
        if isinstance(condition, NotNull):
            self._mandatory[table].add(condition.column)
        elif isinstance(condition, Unique) and condition.columns and condition.max_occurrence == 1:
            adopted = self._deferred.get((table, frozenset(condition.columns)))
            if adopted and not from_schema and (adopted.primary or not condition.primary):
                self._keys[table].append(replace(condition, deferrable=adopted.deferrable))
            else:
                self._keys[table].append(condition)
            if condition.primary:
                self._mandatory[table].update(condition.columns)

    def mandatory(self, table: TableName, columns: Iterable[str]) -> bool:
        return self._mandatory[table].issuperset(columns)

    def on(self, table: TableName, columns: Iterable[str]) -> list[Unique]:
        wanted = sorted(columns)
        return [key for key in self._keys[table] if sorted(key.columns or ()) == wanted]

    def primary(self, table: TableName) -> tuple[str, ...]:
        """A rule's outranks the schema's, which it is going to replace."""
        return next((key.columns or () for key in reversed(self._keys[table]) if key.primary), ())
