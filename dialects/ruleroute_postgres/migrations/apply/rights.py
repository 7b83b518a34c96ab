"""Asks for all the rights that a plan needs, before it takes a lock."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from psycopg import Connection

from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique, expressions_of
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Action, Addition
from ruleroute_postgres.migrations.plan.writer import is_partitioned
from ruleroute_postgres.sql.text import literal

_TAKES_WRITES = "current_setting('default_transaction_read_only') = 'off' AND NOT pg_is_in_recovery()"
# The server holds a plan for each test until the query ends. Thousands would take gigabytes.
_PER_QUERY = 100


class Need(NamedTuple):
    # What a person would ask for.
    right: str
    # An SQL condition that is false where the role lacks it.
    test: str


def missing_rights(
    connection: Connection[Any], actions: Sequence[Action], schema: Schema, store: str | None
) -> list[str]:
    needs = {"a server that takes writes": _TAKES_WRITES}
    for action in actions:
        if action.steps:
            needs.update(_needs(action, schema, store))
    connection.execute("SET LOCAL jit = off")
    listed = list(needs.items())
    lacking: list[str] = []
    for start in range(0, len(listed), _PER_QUERY):
        some = listed[start : start + _PER_QUERY]
        (answers,) = connection.execute(f"SELECT {', '.join(test for _, test in some)}")
        lacking += (right for (right, _), is_held in zip(some, answers, strict=True) if is_held is False)
    return lacking


def _needs(action: Action, schema: Schema, store: str | None) -> Iterator[Need]:
    constraint = action.proves or action.removes
    for step in action.steps:
        tables = _reached(step.table, constraint.condition, schema) if constraint else [step.table]
        for table in tables:
            yield Need(f"ownership of {table}", _of_table(table, "pg_has_role(relowner, 'USAGE')"))
        yield _on_schema("USAGE", step.table.schema)
        if any(str(statement).startswith("ALTER INDEX") for statement in step.statements):
            yield _on_schema("CREATE", step.table.schema)
    # What replaces a key is built where that is.
    if action.removes and action.needs and (space := action.removes.constraint.storage.tablespace):
        yield Need(f"CREATE on the tablespace {space}", f"has_tablespace_privilege({literal(space)}, 'CREATE')")
    if action.proves:
        yield from _adding(action.proves, schema)
    if action.proves and store:
        yield from _moving(action.proves, schema, store)


def _of_table(table: TableName, value: str) -> str:
    """A cast to regclass would fail for want of USAGE on the schema."""
    return (
        f"(SELECT {value} FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace\n"
        f"WHERE nspname = {literal(table.schema)} AND relname = {literal(table.name)})"
    )


def _on_schema(right: str, name: str) -> Need:
    test = f"(SELECT has_schema_privilege(oid, '{right}') FROM pg_namespace WHERE nspname = {literal(name)})"
    return Need(f"{right} on the schema {name}", test)


def _on_table(right: str, table: TableName) -> Need:
    return Need(f"{right} on {table}", _of_table(table, f"has_table_privilege(c.oid, '{right}')"))


def _on_function(name: Sequence[str]) -> Need:
    visible = "pg_function_is_visible(oid)"
    if len(name) > 1:
        visible = f"pronamespace::regnamespace::text = quote_ident({literal(name[-2])})"
    overloads = f"FROM pg_proc WHERE proname = {literal(name[-1])} AND {visible}"
    test = f"(SELECT bool_or(has_function_privilege(oid, 'EXECUTE')) {overloads})"
    return Need(f"EXECUTE on the function {'.'.join(name)}", test)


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
            yield Need(f"REFERENCES on {condition.parent} ({column})", test)
    for expression in (*expressions_of(condition), addition.where):
        if expression:
            yield from (_on_function(node.name) for node in expression.tree.walk() if node.op is Op.CALL)


def _moving(addition: Addition, schema: Schema, store: str) -> Iterator[Need]:
    """For `--quarantine`."""
    yield from (_on_table(right, addition.table) for right in ("SELECT", "UPDATE", "DELETE"))
    yield from (_on_table("SELECT", table) for table in schema.referring.get(addition.table, ()))
    yield Need("TEMPORARY on the database", "has_database_privilege(current_database(), 'TEMPORARY')")
    has_store = f"EXISTS (SELECT FROM pg_namespace WHERE nspname = {literal(store)})"
    yield Need(
        f"CREATE on the database, for the schema {store}",
        f"{has_store} OR has_database_privilege(current_database(), 'CREATE')",
    )
    yield _on_schema("USAGE", store)
    yield from (_on_table("INSERT", TableName(store, name)) for name in ("run_log", "quarantine"))
