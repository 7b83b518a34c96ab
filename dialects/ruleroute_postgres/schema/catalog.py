"""Reads a schema from a server, in a fixed number of queries and with no special rights."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from psycopg import Connection

from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Schema, Storage, Table, Trigger, WideIndex
from ruleroute_postgres.language.library import Library, PostgresSchema
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.schema import catalog_queries as queries
from ruleroute_postgres.schema.constraints import is_chosen_name, parse_statement, read_constraint, read_index
from ruleroute_postgres.schema.library_reader import read_library, read_type_keys
from ruleroute_postgres.schema.triggers import may_set
from ruleroute_postgres.schema.type_rules import with_type_rules
from ruleroute_postgres.schema.views import PLAIN_VIEWS, PlainView


class _Relation(NamedTuple):
    name: TableName
    kind: Literal["table", "partitioned", "parent", "view"]
    remote: bool
    parents: list[int]
    # PostgreSQL's own, or an extension's.
    is_system: bool
    partition_key: list[str | None]


def read_catalog(connection: Connection[Any], wanted: Callable[[TableName], bool], *, related: bool) -> PostgresSchema:
    """Call it inside a transaction."""
    (search_path,) = connection.execute("SELECT pg_catalog.current_schemas(false)::text[]").fetchall()[0]
    connection.execute(queries.SETTINGS)
    type_keys = read_type_keys(connection)
    library = _library(connection, type_keys, search_path)
    relations = {
        oid: _Relation(TableName(schema, name), *facts)
        for oid, schema, name, *facts in connection.execute(queries.TABLES).fetchall()
    }

    chosen = [oid for oid, relation in relations.items() if wanted(relation.name) and not relation.is_system]
    views = {}
    if related:
        views = _plain_views(connection, [oid for oid in chosen if relations[oid].kind == "view"])
        behind_views = {view.reads for view in views.values()}
        below = [oid for oid, relation in relations.items() if relation.name in behind_views]
        chosen = list(dict.fromkeys([*chosen, *views, *below]))
        chosen += [oid for (oid,) in connection.execute(queries.RELATED, {"tables": chosen}) if oid in relations]
    for oid in chosen:  # grows as it goes
        chosen += (parent for parent in relations[oid].parents if parent not in chosen)

    columns: dict[int, dict[str, Column]] = defaultdict(dict)
    for oid, name, type_oid, *facts in connection.execute(queries.COLUMNS, {"tables": chosen}).fetchall():
        columns[oid][name] = _column(library, name, type_keys[type_oid], *facts)
    constraints = _constraints(connection, chosen, with_storage=related)
    details = _details(connection, chosen, columns) if related else {}
    tables = {}
    for oid in chosen:
        relation = relations[oid]
        table = Table(
            relation.name,
            columns[oid],
            tuple(item for item in constraints[oid] if isinstance(item, Constraint)),
            relation.kind,
            tuple(relations[parent].name for parent in relation.parents),
            remote=relation.remote,
            partition_key=tuple(relation.partition_key),
            unread=tuple(item for item in constraints[oid] if isinstance(item, str)),
            **details.get(oid, {}),
        )
        tables[table.name] = with_type_rules(table, library)
    _add_triggers_of_partitions(tables)
    plain_views = {relations[oid].name: view for oid, view in views.items()}
    for name in plain_views:
        _add_base(name, tables, plain_views)

    indexes = connection.execute(queries.INDEXES).fetchall() if related else []
    return PostgresSchema(
        tables,
        frozenset(relation.name for relation in relations.values()),
        "database",
        library=library,
        version=connection.info.server_version // 10000,
        taken=frozenset(TableName(schema, name) for schema, name in indexes),
        system=frozenset(relation.name for relation in relations.values() if relation.is_system),
    )


def _library(connection: Connection[Any], type_keys: dict[int, str], search_path: list[str]) -> Library:
    library = read_library(connection, type_keys)
    library.search_path = tuple(search_path) or library.search_path
    library.collations = dict(connection.execute(queries.COLLATIONS).fetchall())
    library.labels = {type_keys[oid]: labels for oid, labels in connection.execute(queries.LABELS)}
    for oid, name, definition in connection.execute(queries.DOMAINS).fetchall():
        if isinstance(constraint := _constraint(name, definition), Constraint):
            library.domains[type_keys[oid]].append(constraint)
    return library


def _constraints(
    connection: Connection[Any], chosen: list[int], *, with_storage: bool
) -> dict[int, list[Constraint | str]]:
    """By table: each constraint, or why it cannot be read."""
    storage = {}
    if with_storage:
        for oid, name, settings, *others in connection.execute(queries.STORAGE, {"tables": chosen}):
            parts = (setting.partition("=") for setting in settings)
            storage[oid, name] = Storage(tuple((option, value) for option, _, value in parts), *others)
    constraints: dict[int, list[Constraint | str]] = defaultdict(list)
    for oid, name, definition, valid, comment in connection.execute(queries.CONSTRAINTS, {"tables": chosen}):
        found = _constraint(name, definition, comment, valid=valid)
        if (oid, name) in storage and isinstance(found, Constraint):
            found = replace(found, storage=storage[oid, name])
        constraints[oid].append(found)
    return constraints


def _add_triggers_of_partitions(tables: dict[TableName, Table]) -> None:
    """Those that may set a column, since they do so for a row that is written to the partitioned table."""
    family = Schema(tables)
    for table in [table for table in tables.values() if table.kind == "partitioned"]:
        triggers = list(table.triggers)
        for partition in family.descendants(table.name):
            triggers += (trigger for trigger in partition.triggers if trigger.sets)
        tables[table.name] = replace(table, triggers=tuple(dict.fromkeys(triggers)))


def _details(
    connection: Connection[Any], chosen: list[int], columns_of: Mapping[int, Iterable[str]]
) -> dict[int, dict[str, Any]]:
    """By table, further fields of its Table."""
    details: dict[int, dict[str, Any]] = defaultdict(lambda: defaultdict(tuple))
    for oid, bound in connection.execute(queries.BOUNDS, {"tables": chosen}):
        with suppress(SqlError):
            details[oid]["bound"] = parse_expression(bound) if bound else None
    for oid, name, on_insert, on_update, on_delete, code in connection.execute(queries.TRIGGERS, {"tables": chosen}):
        sets = frozenset(column for column in columns_of[oid] if code and may_set(code, column))
        details[oid]["triggers"] += (
            Trigger(name, on_insert, on_update, on_delete, sets if on_insert else frozenset()),
        )
        details[oid]["rewritten"] = sets.union(details[oid]["rewritten"])
    for oid, name, definition, columns in connection.execute(queries.WIDE_INDEXES, {"tables": chosen}):
        details[oid]["indexes"] += (WideIndex(name, definition, tuple(columns)),)
    for oid, name, values, test in connection.execute(queries.COMPUTING_INDEXES, {"tables": chosen}):
        with suppress(SqlError):
            computes = Predicate(parse_expression(f"CASE WHEN {test} THEN num_nulls({values}) >= 0 END"), False)
            details[oid]["computations"] += (Constraint(name, computes),)
    for oid, name, reason in connection.execute(queries.PINNED, {"tables": chosen}):
        details[oid].setdefault("pinned", {})[name] = reason
    for oid, name, is_in_policy, reader in connection.execute(queries.READERS, {"tables": chosen}):
        details[oid].setdefault("readers", {})[name] = reader
        if is_in_policy:
            details[oid]["in_policies"] = frozenset([name, *details[oid]["in_policies"]])
    for oid, columns in connection.execute(queries.LEADING, {"tables": chosen}):
        details[oid]["indexed"] = frozenset(columns)
    for oid, name, *table in connection.execute(queries.BYPASSED, {"tables": chosen}):
        bypassed = details[oid].setdefault("bypassed", {})
        bypassed[name] = (*bypassed.get(name, ()), TableName(*table))
    return details


def _plain_views(connection: Connection[Any], views: list[int]) -> dict[int, PlainView]:
    rows = connection.execute(PLAIN_VIEWS, {"tables": views}).fetchall() if views else []
    return {oid: PlainView(definition, has_check_option) for oid, definition, has_check_option in rows}


def _add_base(name: TableName, tables: dict[TableName, Table], views: Mapping[TableName, PlainView]) -> None:
    if (view := views.get(name)) and view.reads in tables and tables[name].base is None:
        _add_base(view.reads, tables, views)
        with suppress(SqlError):
            tables[name] = replace(tables[name], base=view.base(tables[name], tables[view.reads]))


def _column(
    library: Library,
    name: str,
    type_name: str,
    type_sql: str,
    not_null: bool,
    collation: str | None,
    expression: str | None,
    generated: bool,
    identity: bool,
    comment: str | None,
    not_null_name: str | None,
    not_null_comment: str | None,
) -> Column:
    default = None if generated else expression
    formula = expression if generated else None
    return Column(
        name,
        type_name,
        library.storage(type_name, type_sql),
        not_null,
        collation,
        default=default,
        generated=formula,
        sequenced=identity or _calls_nextval(expression or "", library),
        composite=library.is_composite(type_name),
        comment=comment,
        not_null_name=not_null_name,
        not_null_comment=not_null_comment,
    )


def _calls_nextval(default: str, library: Library) -> bool:
    """Itself or in a function of the user's."""
    bodies = (
        routine.definition or ""
        for name in re.findall(r'\."?(\w+)"?\(', default)
        for routine in library.functions.get(name, ())
    )
    return "nextval(" in default or any("nextval" in body.lower() for body in bodies)


def _constraint(
    name: str | None, definition: str, comment: str | None = None, *, valid: bool = True
) -> Constraint | str:
    """The constraint, or why it cannot be read."""
    try:
        found = _parsed(definition)
    except SqlError as error:
        return f"{name}: {error.message}"
    if not valid:
        return replace(found, validated=False, enforced=False, comment=comment)
    if isinstance(found.condition, NotNull):
        return replace(found, name=name) if is_chosen_name(name) else found
    return replace(found, name=name, comment=comment)


@lru_cache(maxsize=1024)  # most tables say PRIMARY KEY (id)
def _parsed(definition: str) -> Constraint:
    if definition.startswith("CREATE"):
        return read_index(parse_statement(definition), definition)
    sql = f"ALTER TABLE t ADD {definition}"
    node = parse_statement(sql).cmds[0].def_
    return read_constraint(node, sql, None, lambda table: TableName(table.schemaname, table.relname))
