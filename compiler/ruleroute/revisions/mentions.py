"""Finds the model changes that the rules would not survive."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ruleroute.diagnostics import Place
from ruleroute.model.batch import Query
from ruleroute.model.conditions import Predicate
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Column, Table
from ruleroute.planning.changes import Changes
from ruleroute.project import Project

# A table, with a column of it or None for the whole.
Removed = Sequence[tuple[TableName, str | None]]


def refuse_mentions(project: Project, removed: Removed, modelled: Mapping[TableName, Table]) -> None:
    """Routing has found those in rules on rows. The others would only stop a run."""
    for table, column in removed:
        for spec in project.rule_set.tables:
            for place in _places(spec, table, column):
                project.found.error(f"this mentions {column or table}", place)
            _judge_queries(project, spec, table, column, {**project.schema.tables, **modelled})
    project.found.raise_errors()


def blamed(error: str, removed: Removed) -> list[str]:
    meant = ((table, column) for table, column in removed if _has_word(error, column or table.name))
    return [f"{table}.{column}" if column else str(table) for table, column in meant]


def _judge_queries(
    project: Project, spec: TableRules, table: TableName, column: str | None, known: Mapping[TableName, Table]
) -> None:
    """Only the server resolves a query's columns."""
    for rule in spec.batch_rules:
        if not isinstance(query := rule.batch, Query) or not _has_word(query.sql, column or table.name):
            continue
        read = {*query.tables, spec.name}
        others = (known.get(name) for name in read - {table})
        if table in read and any(other and column in other.columns for other in others):
            project.found.warn(f"the models drop {table}.{column}; this query must mean another {column}", rule.place)
        elif table in read:
            project.found.error(f"this mentions {column or table}", rule.place)


def refuse_retyping(project: Project, retyped: Mapping[tuple[TableName, str], Column], changes: Changes) -> None:
    """A changed rule's old constraint goes only after the models' changes, and would not take the new type."""
    engine, schema = project.engine, project.schema
    for existing, drop in changes.drops.items():
        for name in drop.columns if isinstance(existing.condition, Predicate) or existing.constraint.where else ():
            old = retyped.get((existing.table, name))
            new = schema.tables[existing.table].columns.get(name)
            is_replaced = any(addition.table == existing.table for addition in changes.additions)
            if old and new and is_replaced and _differ(engine.kind_of(old, schema), engine.kind_of(new, schema)):
                said = f"{existing.table}: the model gives {name} another kind of type while {existing.label} is there"
                project.found.error(
                    said, None, f"Demote the rule {drop.rule} and upgrade. Then change the type, and promote it."
                )
    project.found.raise_errors()


def _differ(*kinds: ValueKind) -> bool:
    return len({*kinds}) > 1 and {*kinds} != {ValueKind.INTEGER, ValueKind.NUMBER}


def _places(spec: TableRules, table: TableName, column: str | None) -> Iterator[Place]:
    names = []
    if table == spec.name:
        names += [*spec.mapping, *spec.classified, *spec.match, *spec.dating_columns]
    if table == (spec.source or spec.name):
        names += [*spec.key, *filter(None, [spec.batch_column]), *(value.sql for value in spec.mapping.values())]
    if any(_has_word(name, column) for name in names) if column else table in (spec.name, spec.source):
        yield spec.places.get(f"column {column}", spec.place)


def _has_word(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.I) is not None
