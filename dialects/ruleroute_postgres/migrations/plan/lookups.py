"""SQL conditions on the catalog, by which a step knows whether it is still to be done."""

import re
from collections.abc import Iterable

from ruleroute.model.marks import ANY_ROLLOUT, PREFIX
from ruleroute.model.names import TableName
from ruleroute.model.steps import Existing, Sql
from ruleroute_postgres.migrations.plan.calls import helper
from ruleroute_postgres.sql.text import literal, qualified


def regclass(table: TableName) -> str:
    return f"{literal(qualified(table))}::regclass"


def identifies(existing: Existing) -> str:
    """A pattern for the comment that tells the constraint from another of its name, such as its replacement.

    The definition in a mark that has not been seen is no guide: the rule may have been reworded since it was made.
    """
    mark = existing.mark
    if mark is None:
        return f"^(?!.*{PREFIX})"
    if existing.evidence == "seen":
        return mark.any_rollout
    no_namesake = f"(?!{'|'.join(existing.namesakes)})" if existing.namesakes else ""
    if existing.evidence == "added":
        return f"{PREFIX}({mark.definition} {mark.rollout}|{no_namesake}[0-9a-f]+ {ANY_ROLLOUT}) "
    ours = f"{no_namesake}[0-9a-f]+ [a-z0-9]+" + re.escape(mark.owner).replace("\\ ", " ").replace("\\{", "[{]")
    if existing.evidence == "presumed":
        return PREFIX + ours
    return f"^(?!.*{PREFIX}(?!{ours}))"


def constraint_row(table: TableName, name: str) -> str:
    return f"FROM pg_constraint WHERE conrelid = {regclass(table)} AND conname = {literal(name)}"


def column_row(table: TableName, column: str) -> str:
    return f"FROM pg_attribute WHERE attrelid = {regclass(table)} AND attname = {literal(column)}"


def index_row(table: TableName, name: str) -> str:
    return (
        "FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid\n"
        f"    WHERE indrelid = {regclass(table)} AND relname = {literal(name)}"
    )


@helper(runs=False)
def has_constraint(table: TableName, name: str) -> str:
    return f"EXISTS (SELECT {constraint_row(table, name)})"


@helper(runs=False)
def has_marked(table: TableName, name: str, mark: str) -> str:
    return (
        f"EXISTS (SELECT {constraint_row(table, name)}\n"
        f"    AND coalesce(obj_description(oid, 'pg_constraint'), '') ~ {literal(mark)})"
    )


@helper(runs=False)
def has_index(table: TableName, name: str, mark: str) -> str:
    return (
        f"EXISTS (SELECT {index_row(table, name)}\n"
        f"    AND coalesce(obj_description(indexrelid, 'pg_class'), '') ~ {literal(mark)}\n"
        "    AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype <> 'f'))"
    )


@helper(runs=False)
def is_built(table: TableName, name: str) -> str:
    return f"EXISTS (SELECT {index_row(table, name)} AND indisvalid)"


@helper(runs=False)
def is_not_null(table: TableName, column: str) -> str:
    return f"(SELECT attnotnull {column_row(table, column)})"


@helper(runs=False)
def has_marked_not_null(table: TableName, column: str, mark: str) -> str:
    return (
        f"EXISTS (SELECT {column_row(table, column)}\n"
        "    AND attnotnull AND concat(col_description(attrelid, attnum), (\n"
        "        SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint\n"
        f"        WHERE conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum)) ~ {literal(mark)})"
    )


@helper(runs=False)
def is_in_primary_key(table: TableName, column: str) -> str:
    return (
        f"EXISTS (SELECT {column_row(table, column)}\n"
        "    AND attnum IN (SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p'))"
    )


def has_primary_key(table: TableName, columns: Iterable[str]) -> Sql:
    return has_primary_key_on(table, ", ".join(sorted(columns, key=str.encode)))


@helper(runs=False)
def has_primary_key_on(table: TableName, columns: str) -> str:
    return (
        f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = {regclass(table)} AND contype = 'p'\n"
        f"    AND {literal(columns)} = (SELECT string_agg(attname, ', ' ORDER BY attname) FROM pg_attribute\n"
        "        WHERE attrelid = conrelid AND attnum = ANY (conkey)))"
    )
