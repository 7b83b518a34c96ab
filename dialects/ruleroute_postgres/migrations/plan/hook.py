"""Constraints for a table that has just been built. Nobody else sees it yet, so nothing is done online."""

from collections.abc import Sequence

from ruleroute.model.conditions import Exclusion, NotNull, Predicate, Unique
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition, Sql
from ruleroute_postgres.migrations.plan import indexes
from ruleroute_postgres.migrations.plan.checks import require_immutable
from ruleroute_postgres.migrations.plan.lookups import has_constraint, has_primary_key, is_built, is_not_null
from ruleroute_postgres.migrations.plan.script import as_block
from ruleroute_postgres.migrations.plan.writer import DEFERRABLE, adding, beside, is_bare
from ruleroute_postgres.sql.conditions import assertion
from ruleroute_postgres.sql.text import literal, qualified, quote


def hook(additions: Sequence[Addition], schema: Schema, backup_suffix: str, *, discreet: bool) -> list[str]:
    blocks = []
    for addition in additions:
        is_there, statements = _adding(addition, schema, backup_suffix)
        masked = f"{addition.table} breaks the rule {addition.mark.rule}; the server's words may quote PII"
        blocks.append(as_block(f"NOT {is_there}", statements, masked if discreet else None))
    return blocks


def _adding(addition: Addition, schema: Schema, backup_suffix: str) -> tuple[Sql, list[Sql]]:
    """The test for its being there, as when a contract has made it, and the statements that add it."""
    table = addition.table
    name = addition.name
    where = addition.where
    condition = addition.condition
    if isinstance(condition, NotNull) and where is None:
        required = f"ALTER TABLE {qualified(table)} ALTER {quote(condition.column)} SET NOT NULL"
        return is_not_null(table, condition.column), [required]
    is_there = has_constraint(table, name)
    if isinstance(condition, NotNull | Predicate):
        test = assertion(condition, where, schema.tables.get(table))
        proof = [require_immutable(table, table.name, addition.mark.rule, test)] if addition.assumed else []
        return is_there, [*proof, adding(table, name, f"CHECK ({test})")]
    if isinstance(condition, Exclusion):
        statement = adding(table, name, indexes.exclusion_definition(condition, where))
    else:
        assert isinstance(condition, Unique)
        statement = _key(addition, condition)
        is_there = has_primary_key(table, condition.columns or ()) if condition.primary else is_built(table, name)
    return is_there, [_freeing(addition, backup_suffix), statement]


def _key(addition: Addition, key: Unique) -> str:
    table = addition.table
    listed = indexes.index_definition(key, addition.where)
    if is_bare(key, addition.where):
        return f"CREATE UNIQUE INDEX {quote(addition.name)}\n    ON {qualified(table)} {listed}"
    kind = "PRIMARY KEY" if key.primary else "UNIQUE"
    if key.nulls_equal and not key.primary:
        kind += " NULLS NOT DISTINCT"
    listed = listed.removesuffix(" NULLS NOT DISTINCT")
    return adding(table, addition.name, f"{kind} {listed}{DEFERRABLE[key.deferrable]}")


def _freeing(addition: Addition, backup_suffix: str) -> str:
    """An index's name is the whole schema's, and the table that is being replaced still has it."""
    index = beside(addition.table, addition.name)
    return (
        f"EXECUTE coalesce((SELECT 'ALTER INDEX ' || indexrelid::regclass || ' RENAME TO ruleroute_' || indexrelid\n"
        "    FROM pg_index JOIN pg_class ON pg_class.oid = indrelid\n"
        f"    WHERE indexrelid = to_regclass({literal(index)})\n"
        f"    AND right(relname, {len(backup_suffix)}) = {literal(backup_suffix)}), '')"
    )
