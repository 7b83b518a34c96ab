"""The step that changes only marks, as adopting does."""

from collections.abc import Sequence

from ruleroute.model.conditions import NotNull
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing, Marking, Phase, Sql, Step
from ruleroute_postgres.language.library import version_of
from ruleroute_postgres.migrations.plan.comments import mark_column, mark_constraint, mark_index, mark_not_null
from ruleroute_postgres.migrations.plan.lookups import has_constraint
from ruleroute_postgres.migrations.plan.writer import SHARE_UPDATE_EXCLUSIVE, is_bare, step


def marking_step(markings: Sequence[Marking], purpose: str, schema: Schema) -> Step:
    statements = (_marking(marking.existing, str(marking.mark or ""), schema) for marking in markings)
    first = markings[0].existing
    rule = first.rule if len(markings) == 1 else ""
    when = (has_constraint(first.table, first.name),) if markings[0].if_there else ()
    return step(first.table, rule, Phase.ADOPT, purpose, when, *statements, lock=SHARE_UPDATE_EXCLUSIVE, neutral=True)


def _marking(existing: Existing, mark: str, schema: Schema) -> Sql:
    table = existing.table
    condition = existing.condition
    old = existing.mark.any_rollout if existing.mark else ""
    if isinstance(condition, NotNull):
        if version_of(schema) >= 18 and not is_marked_on_column(schema, table, condition.column):
            return mark_not_null(table, condition.column, mark, old)
        return mark_column(table, condition.column, mark, old)
    if is_bare(condition, existing.constraint.where):
        return mark_index(table, existing.name, mark, old)
    return mark_constraint(table, existing.name, mark, old)


def is_marked_on_column(schema: Schema, table: TableName, column: str) -> bool:
    return table in schema.tables and Mark.within(schema.tables[table].columns[column].comment) is not None
