"""What a table's columns must obey because of their domains and enums."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.schema import Column, Table, TypeRule
from ruleroute_postgres.language.library import Library
from ruleroute_postgres.schema.constraints import renamed


def with_type_rules(table: Table, library: Library) -> Table:
    return replace(table, type_rules=tuple(rule for c in table.columns.values() for rule in _of(c, c.type, library)))


def _of(column: Column, type_name: str, library: Library) -> Iterator[TypeRule]:
    found = library.types.get(type_name)
    if found and found.kind == "d" and found.inner:
        yield from _of(column, found.inner, library)
    if library.labels.get(type_name):
        yield TypeRule(column.name, type_name, tuple(library.labels[type_name]))
    conditions = [c.condition for c in sorted(library.domains.get(type_name, ()), key=lambda c: c.name or "")]
    if any(isinstance(condition, NotNull) for condition in conditions):
        yield TypeRule(column.name, type_name, NotNull(column.name))
    for condition in conditions:
        if isinstance(condition, Predicate):
            yield TypeRule(
                column.name, type_name, Predicate(renamed(condition.expression, "value", column.name), False)
            )
