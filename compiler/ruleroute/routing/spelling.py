"""Where an engine ignores case in names, gives the rules the schema's own spelling."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from ruleroute.model.conditions import ForeignKey, with_columns
from ruleroute.model.names import TableName, spelled
from ruleroute.model.rules import Rule, TableRules
from ruleroute.model.schema import Schema


def respelled(tables: Iterable[TableRules], schema: Schema, key: Callable[[str], str]) -> list[TableRules]:
    """The names inside expressions are seen to when those are bound."""
    if key("A") != key("a"):
        return list(tables)

    def table_name(name: TableName) -> TableName:
        return spelled(name, schema.names, key)

    def column_of(name: TableName) -> Callable[[str], str]:
        table = schema.tables.get(name)
        return lambda column: spelled(column, table.columns if table else (), key)

    def rule_of(table: TableName, rule: Rule) -> Rule:
        condition = with_columns(rule.condition, column_of(table))
        if isinstance(condition, ForeignKey):
            parent = table_name(condition.parent)
            columns = tuple(map(column_of(parent), condition.parent_columns))
            condition = replace(condition, parent=parent, parent_columns=columns)
        return replace(rule, condition=condition)

    def table_of(table: TableRules) -> TableRules:
        name, source = table_name(table.name), table.source and table_name(table.source)
        labels = tuple(map(column_of(source or name), table.key))
        return replace(table, name=name, source=source, key=labels, rules=tuple(rule_of(name, r) for r in table.rules))

    return [table_of(table) for table in tables]
