"""Asks for all the rights that a plan needs, before it takes a lock."""

from collections.abc import Iterator, Sequence
from typing import Any

from psycopg import Connection

from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique, expressions_of
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Action, Addition
from ruleroute_postgres.rollout.writer import is_partitioned
from ruleroute_postgres.text import literal

# What a person would ask for, and an SQL condition that is false where the role lacks it.
Need = tuple[str, str]

_TAKES_WRITES = "current_setting('default_transaction_read_only') = 'off' AND NOT pg_is_in_recovery()"


def missing_rights(
    connection: Connection[Any], actions: Sequence[Action], schema: Schema, store: str | None
) -> list[str]:
    needs = {"a server that takes writes": _TAKES_WRITES}
    for action in (action for action in actions if action.steps):
        subject = action.proves or action.removes
        for step in action.steps:
            tables = _reached(step.table, subject.condition, schema) if subject else [step.table]
            needs.update((f"ownership of {t}", _of_table(t, "pg_has_role(relowner, 'USAGE')")) for t in tables)
            needs.update([_on_schema("USAGE", step.table.schema)])
            if any(statement.startswith("ALTER INDEX") for statement in step.statements):
                needs.update([_on_schema("CREATE", step.table.schema)])
        # What replaces a key is built where that is.
        if action.removes and action.needs and (space := action.removes.constraint.storage.tablespace):
            needs[f"CREATE on the tablespace {space}"] = f"has_tablespace_privilege({literal(space)}, 'CREATE')"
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


def _reached(table: TableName, condition: Condition, schema: Schema) -> list[TableName]:
    """Every constraint passes to partitions, but no key or reference to the tables that inherit."""
    passes_down = is_partitioned(schema, table) or isinstance(condition, NotNull | Predicate)
    return [table, *(child.name for child in schema.descendants(table) if passes_down)]


def _adding(addition: Addition, schema: Schema) -> Iterator[Need]:
    condition = addition.condition
    if isinstance(condition, Unique | Exclusion):
        yield from (_on_schema("CREATE", member.schema) for member in _reached(addition.table, condition, schema))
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
