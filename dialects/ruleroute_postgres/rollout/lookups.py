"""SQL conditions on the catalog, by which a step knows whether it is still to be done."""

import re
from collections.abc import Callable, Iterable

from ruleroute.model.marks import ANY_ROLLOUT, PREFIX
from ruleroute.model.names import TableName
from ruleroute.model.steps import Existing
from ruleroute_postgres.text import literal, qualified

# From the SQL for an object's comment to a condition on it.
CommentTest = Callable[[str], str]


def regclass(table: TableName) -> str:
    return f"{literal(qualified(table))}::regclass"


def marked(pattern: str) -> CommentTest:
    return lambda comment: f"{comment} ~ '{pattern}'"


def identifies(existing: Existing) -> CommentTest:
    """What tells the constraint from another of its name, such as its replacement.

    The definition in a mark that has not been seen is no guide: the rule may have been reworded since it was made.
    """
    mark = existing.mark

    def test(comment: str) -> str:
        if mark is None:
            return f"coalesce({comment}, '') !~ '{PREFIX}'"
        if existing.evidence == "seen":
            return marked(mark.any_rollout)(comment)
        rivals = f"(?!{'|'.join(existing.rivals)})" if existing.rivals else ""
        if existing.evidence == "added":
            return marked(f"{PREFIX}({mark.definition} {mark.rollout}|{rivals}[0-9a-f]+ {ANY_ROLLOUT}) ")(comment)
        ours = f"{rivals}[0-9a-f]+ [a-z0-9]+" + re.escape(mark.owner).replace("\\ ", " ").replace("\\{", "[{]")
        if existing.evidence == "implied":
            return f"{comment} ~ {literal(PREFIX + ours)}"
        return f"coalesce({comment}, '') !~ {literal(f'{PREFIX}(?!{ours})')}"

    return test


def constraint_row(table: TableName, name: str) -> str:
    return f"FROM pg_constraint WHERE conrelid = {regclass(table)}\n    AND conname = {literal(name)}"


def has_constraint(table: TableName, name: str, test: CommentTest | None = None, *others: str) -> str:
    tests = [test("obj_description(oid, 'pg_constraint')")] if test else []
    return _exists(constraint_row(table, name), [*tests, *others])


def has_index(table: TableName, name: str, test: CommentTest | None = None, *others: str) -> str:
    index = literal(qualified(TableName(table.schema, name)))
    tests = [test("obj_description(indexrelid, 'pg_class')")] if test else []
    row = f"FROM pg_index WHERE indrelid = {regclass(table)}\n    AND indexrelid = to_regclass({index})"
    return _exists(row, [*tests, *others])


def has_primary_key(table: TableName, columns: Iterable[str]) -> str:
    listed = ", ".join(literal(column) for column in sorted(columns, key=str.encode))
    return (
        f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = {regclass(table)} AND contype = 'p'\n"
        f"    AND ARRAY[{listed}]::name[] = ARRAY(SELECT attname FROM pg_attribute\n"
        "        WHERE attrelid = conrelid AND attnum = ANY (conkey) ORDER BY 1))"
    )


def _exists(row: str, tests: list[str]) -> str:
    return f"EXISTS (SELECT {row}" + "".join(f"\n    AND {test}" for test in tests) + ")"
