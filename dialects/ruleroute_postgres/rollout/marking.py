"""Puts a mark into a comment, or with "" takes it out. The rest is the user's, and is read when the step runs."""

from collections.abc import Sequence

from ruleroute.model.conditions import NotNull
from ruleroute.model.marks import PREFIX, Mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing, Marking, Phase, Step
from ruleroute_postgres.language.library import version_of
from ruleroute_postgres.rollout.calls import helper
from ruleroute_postgres.rollout.lookups import column_row, constraint_row, index_row
from ruleroute_postgres.rollout.writer import SHARE_UPDATE_EXCLUSIVE, is_bare, step
from ruleroute_postgres.text import literal, qualified, quote


def marking_step(markings: Sequence[Marking], purpose: str, schema: Schema) -> Step:
    statements = (_marking(marking.existing, str(marking.mark or ""), schema) for marking in markings)
    first = markings[0].existing
    rule = first.rule if len(markings) == 1 else ""
    return step(first.table, rule, Phase.ADOPT, purpose, None, *statements, lock=SHARE_UPDATE_EXCLUSIVE, neutral=True)


def _marking(existing: Existing, mark: str, schema: Schema) -> str:
    table, condition = existing.table, existing.condition
    if isinstance(condition, NotNull):
        on_constraint = version_of(schema) >= 18 and not is_marked_on_column(schema, table, condition.column)
        return (mark_not_null if on_constraint else mark_column)(table, condition.column, mark)
    return (mark_index if is_bare(condition, existing.constraint.where) else mark_constraint)(
        table, existing.name, mark
    )


def is_marked_on_column(schema: Schema, table: TableName, column: str) -> bool:
    return table in schema.tables and Mark.within(schema.tables[table].columns[column].comment) is not None


def _commenting(target: str, comment: str, mark: str) -> str:
    return (
        f"EXECUTE {target} || ' IS ' || quote_literal(concat_ws(E'\\n', nullif(regexp_replace(\n"
        f"    {comment},\n"
        f"    E'(^|\\n){PREFIX}[^\\n]*', '', 'g'), ''), nullif({literal(mark)}, '')))"
    )


@helper(runs=True)
def mark_constraint(table: TableName, name: str, mark: str) -> str:
    """Sets ruleroute's line in the comment, and keeps the rest."""
    comment = f"(SELECT obj_description(oid, 'pg_constraint') {constraint_row(table, name)})"
    return _commenting(literal(f"COMMENT ON CONSTRAINT {quote(name)} ON {qualified(table)}"), comment, mark)


@helper(runs=True)
def mark_index(table: TableName, name: str, mark: str) -> str:
    """Sets ruleroute's line in the comment, and keeps the rest."""
    row, missing = index_row(table, name), literal(quote(f"the missing index {name}"))
    target = f"'COMMENT ON INDEX ' || coalesce((SELECT indexrelid::regclass::text {row}),\n    {missing})"
    return _commenting(target, f"(SELECT obj_description(indexrelid, 'pg_class') {row})", mark)


@helper(runs=True)
def mark_column(table: TableName, column: str, mark: str) -> str:
    """Sets ruleroute's line in the comment, and keeps the rest. It stands for the column's NOT NULL."""
    comment = f"(SELECT col_description(attrelid, attnum) {column_row(table, column)})"
    return _commenting(literal(f"COMMENT ON COLUMN {qualified(table)}.{quote(column)}"), comment, mark)


@helper(runs=True)
def mark_not_null(table: TableName, column: str, mark: str) -> str:
    """Sets ruleroute's line in the comment on the column's NOT NULL, and keeps the rest."""
    attribute = f"SELECT attrelid, attnum {column_row(table, column)}"
    row = f"FROM pg_constraint WHERE contype = 'n' AND (conrelid, conkey[1]) = (\n    {attribute})"
    name = f"coalesce((SELECT quote_ident(conname) {row}),\n    {literal(quote(f'NOT NULL {column}'))})"
    target = f"'COMMENT ON CONSTRAINT ' || {name} || {literal(f' ON {qualified(table)}')}"
    return _commenting(target, f"(SELECT obj_description(oid, 'pg_constraint') {row})", mark)
