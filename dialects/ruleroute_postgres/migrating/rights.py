"""Asks for all the rights that a plan needs, before it takes a lock."""

from collections.abc import Iterator, Sequence
from typing import Any

from psycopg import Connection

from ruleroute.model.conditions import Exclusion, ForeignKey, Unique, expressions_of
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Action, Addition, Phase
from ruleroute_postgres.text import literal

# What a person would ask for, and an SQL condition that is false where the role lacks it.
Need = tuple[str, str]

_TAKES_WRITES = "current_setting('default_transaction_read_only') = 'off' AND NOT pg_is_in_recovery()"


def missing_rights(
    connection: Connection[Any], actions: Sequence[Action], schema: Schema, store: str | None
) -> list[str]:
    needs = {"a server that takes writes": _TAKES_WRITES}
    for action in (action for action in actions if action.steps):
        needs.update(need for step in action.steps for need in _altering(step.table, schema, step.phase))
        if action.proves:
            needs.update(_adding(action.proves, schema))
            needs.update(_moving(action.proves, schema, store) if store else ())
    rows = ",\n".join(f"({number}, {test})" for number, test in enumerate(needs.values()))
    lacking = connection.execute(
        f"SELECT number FROM (VALUES {rows}) AS needs (number, held) WHERE NOT held ORDER BY 1"
    )
    names = [*needs]
    return [names[number] for (number,) in lacking]


def _of_table(table: TableName, value: str) -> str:
    """A cast to regclass would fail for want of USAGE on the schema."""
    return (
        f"(SELECT {value} FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace\n"
        f"WHERE nspname = {literal(table.schema)} AND relname = {literal(table.name)})"
    )


def _on_schema(right: str, name: str) -> Need:
    test = f"(SELECT has_schema_privilege(oid, '{right}') FROM pg_namespace WHERE nspname = {literal(name)})"
    return f"{right} on the schema {name}", test


def _on_table(right: str, table: TableName) -> Need:
    return f"{right} on {table}", _of_table(table, f"has_table_privilege(c.oid, '{right}')")


def _family(table: TableName, schema: Schema) -> list[TableName]:
    return [table, *(child.name for child in schema.descendants(table))]


def _altering(table: TableName, schema: Schema, phase: Phase) -> Iterator[Need]:
    for member in [table] if phase is Phase.ADOPT else _family(table, schema):
        yield f"ownership of {member}", _of_table(member, "pg_has_role(relowner, 'USAGE')")
        yield _on_schema("USAGE", member.schema)


def _adding(addition: Addition, schema: Schema) -> Iterator[Need]:
    condition = addition.condition
    if isinstance(condition, Unique | Exclusion):
        yield from (_on_schema("CREATE", member.schema) for member in _family(addition.table, schema))
    if isinstance(condition, ForeignKey):
        yield _on_schema("USAGE", condition.parent.schema)
        for column in condition.parent_columns:
            test = _of_table(condition.parent, f"has_column_privilege(c.oid, {literal(column)}, 'REFERENCES')")
            yield f"REFERENCES on {condition.parent} ({column})", test
    trees = (expression.tree for expression in filter(None, [*expressions_of(condition), addition.where]))
    for name in (node.name for tree in trees for node in tree.walk() if node.op is Op.CALL):
        visible = (
            f"pronamespace::regnamespace::text = quote_ident({literal(name[-2])})"
            if name[1:]
            else "pg_function_is_visible(oid)"
        )
        overloads = f"FROM pg_proc WHERE proname = {literal(name[-1])} AND {visible}"
        yield (
            f"EXECUTE on the function {'.'.join(name)}",
            f"(SELECT bool_or(has_function_privilege(oid, 'EXECUTE')) {overloads})",
        )


def _moving(addition: Addition, schema: Schema, store: str) -> Iterator[Need]:
    """For `--quarantine`."""
    yield from (_on_table(right, addition.table) for right in ("SELECT", "UPDATE", "DELETE"))
    for table in schema.tables.values():
        if any(isinstance(c.condition, ForeignKey) and c.condition.parent == addition.table for c in table.constraints):
            yield _on_table("SELECT", table.name)
    yield "TEMPORARY on the database", "has_database_privilege(current_database(), 'TEMPORARY')"
    has_store = f"EXISTS (SELECT FROM pg_namespace WHERE nspname = {literal(store)})"
    yield (
        f"CREATE on the database, for the schema {store}",
        f"{has_store} OR has_database_privilege(current_database(), 'CREATE')",
    )
    yield _on_schema("USAGE", store)
    yield from (_on_table("INSERT", TableName(store, name)) for name in ("run_log", "quarantine"))
