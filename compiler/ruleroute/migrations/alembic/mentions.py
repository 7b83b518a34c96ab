"""Finds the model changes that the rules would not survive."""

import re
from collections.abc import Mapping, Sequence

from ruleroute.migrations.alembic.models import Removed
from ruleroute.migrations.plan.changes import Changes
from ruleroute.model.batch import Query
from ruleroute.model.conditions import Predicate
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Column, Table
from ruleroute.project import Project


def refuse_mentions(project: Project, removed: Sequence[Removed], modelled: Mapping[TableName, Table]) -> None:
    """Routing has found those in rules on rows. The others would only stop a run."""
    for table, column in removed:
        for spec in project.rule_set.tables:
            if _is_mentioned(spec, table, column):
                project.found.error(f"this mentions {column or table}", spec.places.get(f"column {column}", spec.place))
            _judge_queries(project, spec, table, column, {**project.schema.tables, **modelled})
    project.found.raise_errors()


def blamed(error: str, removed: Sequence[Removed]) -> list[str]:
    return [str(one) for one in removed if _has_word(error, one.column or one.table.name)]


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
    engine = project.engine
    schema = project.schema
    for existing, drop in changes.drops.items():
        has_expression = isinstance(existing.condition, Predicate) or existing.constraint.where
        is_replaced = any(addition.table == existing.table for addition in changes.additions)
        if not (has_expression and is_replaced):
            continue
        for name in drop.columns:
            old = retyped.get((existing.table, name))
            new = schema.tables[existing.table].columns.get(name)
            if old and new and _differ(engine.kind_of(old, schema), engine.kind_of(new, schema)):
                message = f"the model gives {name} another kind of type while {existing.label} is there"
                remedy = f"Demote the rule {drop.rule} and upgrade. Then change the type, and promote it."
                project.found.error(f"{existing.table}: {message}", None, remedy)
    project.found.raise_errors()


def _differ(*kinds: ValueKind) -> bool:
    return len({*kinds}) > 1 and {*kinds} != {ValueKind.INTEGER, ValueKind.NUMBER}


def _is_mentioned(spec: TableRules, table: TableName, column: str | None) -> bool:
    if not column:
        return table in (spec.name, spec.source)
    texts = []
    if table == spec.name:
        texts += [*spec.mapping, *spec.classified, *spec.match, *spec.together, *spec.dating_columns]
        texts += spec.snapshot.marks if spec.snapshot else ()
    if table == (spec.source or spec.name):
        texts += [*spec.key, *(value.sql for value in spec.mapping.values())]
        if spec.batch_column:
            texts.append(spec.batch_column)
    return any(_has_word(text, column) for text in texts)


def _has_word(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.I) is not None
