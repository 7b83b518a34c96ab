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
        columns = table.columns if table else ()
        return lambda column: spelled(column, columns, key)

    def rule_of(table: TableName, rule: Rule) -> Rule:
        condition = with_columns(rule.condition, column_of(table))
        if isinstance(condition, ForeignKey):
            parent = table_name(condition.parent)
            columns = tuple(map(column_of(parent), condition.parent_columns))
            condition = replace(condition, parent=parent, parent_columns=columns)
        return replace(rule, condition=condition)

    def table_of(table: TableRules) -> TableRules:
        name = table_name(table.name)
        source = table_name(table.source) if table.source else None
        own = column_of(name)
        of_source = column_of(source or name)
        newer_by = own(table.newer_by) if table.newer_by else None
        batch_column = of_source(table.batch_column) if table.batch_column else None
        corrections = table.corrections
        if corrections:
            corrections = replace(corrections, column=own(corrections.column))
        snapshot = table.snapshot
        if snapshot:
            snapshot = replace(snapshot, marks={own(column): mark for column, mark in snapshot.marks.items()})
        places = {_part(part, own): place for part, place in table.places.items()}
        places.update(table.places)
        return replace(
            table,
            name=name,
            source=source,
            key=tuple(map(of_source, table.key)),
            rules=tuple(rule_of(name, rule) for rule in table.rules),
            batch_rules=tuple(rule_of(name, rule) for rule in table.batch_rules),
            mapping={own(column): expression for column, expression in table.mapping.items()},
            types={own(column): kind for column, kind in table.types.items()},
            classified={own(column): said for column, said in table.classified.items()},
            match=tuple(map(own, table.match)),
            together=tuple(map(own, table.together)),
            snapshot=snapshot,
            newer_by=newer_by,
            corrections=corrections,
            batch_column=batch_column,
            places=places,
        )

    return [table_of(table) for table in tables]


def _part(part: str, spell: Callable[[str], str]) -> str:
    """The key of a place, such as "match id"."""
    role, _, column = part.partition(" ")
    return f"{role} {spell(column)}" if column else part
