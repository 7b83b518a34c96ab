"""What a table's columns must obey because of their domains and enums."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.schema import Column, Table, TypeRule
from ruleroute_postgres.language.library import Library
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.language.pieces import type_sql
from ruleroute_postgres.schema.constraints import substituted
from ruleroute_postgres.sql.text import literal, quote


def with_type_rules(table: Table, library: Library) -> Table:
    return replace(table, type_rules=tuple(rule for c in table.columns.values() for rule in _of(c, c.type, library)))


def _of(column: Column, type_name: str, library: Library) -> Iterator[TypeRule]:
    found = library.types.get(type_name)
    if found and found.kind == "d" and found.inner:
        yield from _of(column, found.inner, library)
    base = library.base(column.type)
    # An enum's operators do not take a domain over it.
    needs_cast = base != column.type and base in library.labels
    value = f"{quote(column.name)}::{type_sql(base)}" if needs_cast else quote(column.name)
    if labels := library.labels.get(type_name):
        if needs_cast:
            listed = parse_expression(f"{value} IN ({', '.join(map(literal, labels))})")
            yield TypeRule(column.name, type_name, Predicate(listed, False))
        else:
            yield TypeRule(column.name, type_name, tuple(labels))
    conditions = [c.condition for c in sorted(library.domains.get(type_name, ()), key=lambda c: c.name or "")]
    if any(isinstance(condition, NotNull) for condition in conditions):
        yield TypeRule(column.name, type_name, NotNull(column.name))
    for condition in conditions:
        if isinstance(condition, Predicate):
            yield TypeRule(column.name, type_name, Predicate(substituted(condition.expression, "value", value), False))
