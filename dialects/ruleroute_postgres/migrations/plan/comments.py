"""Puts a mark into a comment, or with "" takes it out. The rest is the user's, and is read when the step runs.

A comment that has a mark is changed only if that has `instead_of` in it, so nobody else's is overwritten.
"""

from typing import NamedTuple

from ruleroute.model.marks import PREFIX
from ruleroute.model.names import TableName
from ruleroute_postgres.migrations.plan.calls import helper
from ruleroute_postgres.migrations.plan.lookups import column_row, constraint_row, index_row
from ruleroute_postgres.sql.text import indent, literal, qualified, quote


class _Commented(NamedTuple):
    """SQL for the start of the statement that sets something's comment, and for the comment that it has."""

    target: str
    comment: str


def _commenting(target: str, comment: str, mark: str) -> str:
    return (
        f"EXECUTE {target} || ' IS ' || quote_literal(concat_ws(E'\\n',\n"
        f"    nullif(regexp_replace({comment}, E'(^|\\n){PREFIX}[^\\n]*', '', 'g'), ''),\n"
        f"    nullif({literal(mark)}, '')))"
    )


def _remarking(target: str, comment: str, mark: str, instead_of: str) -> str:
    is_free = f"said !~ '{PREFIX}' OR strpos(said, nullif({literal(instead_of)}, '')) > 0"
    return (
        f"DECLARE said text := coalesce({comment}, '');\n"
        f"BEGIN IF {is_free} THEN\n{indent(_commenting(target, 'said', mark))};\nEND IF; END"
    )


def _on_constraint(table: TableName, name: str) -> _Commented:
    comment = f"(SELECT obj_description(oid, 'pg_constraint')\n    {constraint_row(table, name)})"
    return _Commented(literal(f"COMMENT ON CONSTRAINT {quote(name)} ON {qualified(table)}"), comment)


def _on_index(table: TableName, name: str) -> _Commented:
    row = index_row(table, name)
    missing = literal(quote(f"the missing index {name}"))
    target = f"'COMMENT ON INDEX ' || coalesce((SELECT indexrelid::regclass::text {row}),\n    {missing})"
    return _Commented(target, f"(SELECT obj_description(indexrelid, 'pg_class') {row})")


@helper(runs=True)
def mark_constraint(table: TableName, name: str, mark: str, instead_of: str) -> str:
    """Sets ruleroute's line in the comment, unless it has someone else's, and keeps the rest."""
    return _remarking(*_on_constraint(table, name), mark, instead_of)


@helper(runs=True)
def mark_index(table: TableName, name: str, mark: str, instead_of: str) -> str:
    """Sets ruleroute's line in the comment, unless it has someone else's, and keeps the rest."""
    return _remarking(*_on_index(table, name), mark, instead_of)


@helper(runs=True)
def mark_column(table: TableName, column: str, mark: str, instead_of: str) -> str:
    """Sets ruleroute's line in the comment, and keeps the rest. It stands for the column's NOT NULL."""
    comment = f"(SELECT col_description(attrelid, attnum)\n    {column_row(table, column)})"
    return _remarking(literal(f"COMMENT ON COLUMN {qualified(table)}.{quote(column)}"), comment, mark, instead_of)


@helper(runs=True)
def mark_not_null(table: TableName, column: str, mark: str, instead_of: str) -> str:
    """Sets ruleroute's line in the comment on the column's NOT NULL, unless it has someone else's."""
    attribute = f"SELECT attrelid, attnum {column_row(table, column)}"
    row = f"FROM pg_constraint WHERE contype = 'n' AND (conrelid, conkey[1]) = (\n    {attribute})"
    name = f"coalesce((SELECT quote_ident(conname) {row}),\n    {literal(quote(f'NOT NULL {column}'))})"
    target = f"'COMMENT ON CONSTRAINT ' || {name} || {literal(f' ON {qualified(table)}')}"
    return _remarking(target, f"(SELECT obj_description(oid, 'pg_constraint') {row})", mark, instead_of)


@helper(runs=True)
def mark_as_heir(table: TableName, name: str, earlier: str, mark: str) -> str:
    """Marks a constraint or index, and gives it the comments and storage parameters of the one that it replaces."""
    on_constraint = _on_constraint(table, name).target
    of_constraint = _on_constraint(table, earlier).comment
    is_constraint = f"EXISTS (SELECT {constraint_row(table, name)})"
    target = f"CASE WHEN {is_constraint}\n    THEN {on_constraint} ELSE 'COMMENT ON INDEX ' || heir END"
    statements = (
        "EXECUTE coalesce('ALTER INDEX ' || heir || ' SET (' || options || ')', '')",
        "EXECUTE coalesce('COMMENT ON INDEX ' || heir || ' IS ' || quote_literal(on_index), '')",
        _commenting(target, "said", mark),
    )
    return (
        f"DECLARE heir regclass := (SELECT indexrelid {index_row(table, name)});\n"
        f"old_index regclass := (SELECT indexrelid {index_row(table, earlier)});\n"
        "options text := (SELECT array_to_string(reloptions, ', ') FROM pg_class WHERE oid = old_index\n"
        "    AND relkind = 'i' AND relam = (SELECT relam FROM pg_class WHERE oid = heir));\n"
        "on_index text := (SELECT obj_description(conindid, 'pg_class') FROM pg_constraint\n"
        "    WHERE conindid = old_index AND contype <> 'f');\n"
        f"said text := coalesce({of_constraint},\n"
        "    CASE WHEN on_index IS NULL THEN obj_description(old_index, 'pg_class') END);\n"
        "BEGIN\n" + "".join(f"{indent(statement)};\n" for statement in statements) + "END"
    )
