"""Reads a schema from a server, in a fixed number of queries and with no special rights."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from psycopg import Connection

from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Schema, Storage, Table, Trigger, WideIndex
from ruleroute_postgres.language.library import Library, PostgresSchema
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.schema.constraints import is_chosen_name, parse_statement, read_constraint, read_index
from ruleroute_postgres.schema.library_reader import read_library, read_type_keys
from ruleroute_postgres.schema.type_rules import with_type_rules
from ruleroute_postgres.schema.views import PLAIN_VIEWS, PlainView

# What the server prints depends on these.
_SETTINGS = """
SET LOCAL search_path = pg_catalog;
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO, MDY';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL extra_float_digits = 3;
SET LOCAL quote_all_identifiers = off;
SET LOCAL jit = off"""

_TABLES = """
WITH RECURSIVE remote (oid) AS (
    SELECT oid FROM pg_class WHERE relkind = 'f'
    UNION SELECT inhparent FROM pg_inherits JOIN remote ON inhrelid = remote.oid
)
SELECT c.oid, n.nspname, c.relname,
       CASE WHEN c.relkind IN ('v', 'm', 'f') THEN 'view'
            WHEN c.relkind = 'p' THEN 'partitioned'
            WHEN c.oid IN (SELECT inhparent FROM pg_inherits) THEN 'parent'
            ELSE 'table' END,
       c.oid IN (SELECT oid FROM remote),
       ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),
       n.nspname IN ('pg_catalog', 'information_schema')
           OR c.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'),
       ARRAY(SELECT attname::text FROM pg_partitioned_table
             CROSS JOIN unnest(partattrs::int2[]) WITH ORDINALITY AS k (a, n)
             LEFT JOIN pg_attribute ON (attrelid, attnum) = (partrelid, a) WHERE partrelid = c.oid ORDER BY k.n)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
ORDER BY 2, 3"""

# From 18 on, attnotnull is also set by a NOT NULL that is not yet validated.
_COLUMNS = """
SELECT a.attrelid, a.attname, a.atttypid, format_type(a.atttypid, a.atttypmod),
       a.attnotnull AND n.convalidated IS NOT FALSE,
       CASE WHEN a.attcollation NOT IN (0, 100) THEN a.attcollation::regcollation::text END,
       coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)),
       a.attgenerated <> '', a.attidentity <> '', said.description, n.conname, noted.description
FROM pg_attribute a
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
LEFT JOIN pg_constraint n ON n.contype = 'n' AND (n.conrelid, n.conkey[1]) = (a.attrelid, a.attnum)
LEFT JOIN pg_description said
    ON (said.classoid, said.objoid, said.objsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
LEFT JOIN pg_description noted ON (noted.classoid, noted.objoid) = ('pg_constraint'::regclass, n.oid)
WHERE a.attrelid = ANY (%(tables)s::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum"""

# A foreign key with a parent row is the server's own copy, for a partition on either side.
_CONSTRAINTS = """
SELECT conrelid, conname, pg_get_constraintdef(oid), true, obj_description(oid, 'pg_constraint')
FROM pg_constraint
WHERE conrelid = ANY (%(tables)s::oid[]) AND contype <> 't' AND (contype <> 'f' OR conparentid = 0)
  AND (contype <> 'n' OR connoinherit OR NOT convalidated OR conname !~ '_not_null[0-9]*$')
UNION ALL
SELECT indrelid, relname, pg_get_indexdef(indexrelid), indisvalid, obj_description(indexrelid, 'pg_class')
FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid = ANY (%(tables)s::oid[]) AND indisunique
  AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
ORDER BY 1, 2"""

_STORAGE = """
SELECT indrelid, relname, coalesce(reloptions, '{}'), spcname, indisclustered, description
FROM pg_index JOIN pg_class c ON c.oid = indexrelid LEFT JOIN pg_tablespace t ON t.oid = reltablespace
LEFT JOIN pg_description ON (classoid, objoid) = ('pg_class'::regclass, indexrelid)
    AND indexrelid IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
WHERE indrelid = ANY (%(tables)s::oid[]) AND (indisunique OR indisexclusion)
  AND (indisclustered OR num_nonnulls(reloptions, spcname, description) > 0)"""

_RELATED = """
WITH RECURSIVE family (oid) AS (
    SELECT unnest(%(tables)s::oid[]) UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
)
SELECT oid FROM family UNION SELECT conrelid FROM pg_constraint
    WHERE confrelid IN (SELECT oid FROM family UNION SELECT relid FROM family, pg_partition_ancestors(oid))
UNION SELECT confrelid FROM pg_constraint WHERE conrelid IN (SELECT oid FROM family)
EXCEPT SELECT unnest(%(tables)s::oid[])"""

_BOUNDS = """
SELECT oid, pg_get_partition_constraintdef(oid) FROM pg_class WHERE oid = ANY (%(tables)s::oid[]) AND relispartition"""

# 4 is INSERT and 16 is UPDATE; with 1 and 2 it runs before each row.
_TRIGGERS = """
SELECT tgrelid, 'trigger ' || tgname, tgtype & 4 <> 0, tgtype & 16 <> 0,
       CASE WHEN tgtype & 7 = 7 THEN prosrc || ' ' || encode(tgargs, 'escape') END
FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
WHERE tgrelid = ANY (%(tables)s::oid[]) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
  AND (tgparentid = 0 OR tgtype & 7 = 7)
UNION ALL
SELECT ev_class, 'rewrite rule ' || rulename, ev_type = '3', ev_type = '2', NULL FROM pg_rewrite
WHERE ev_class = ANY (%(tables)s::oid[]) AND ev_enabled IN ('O', 'A')
ORDER BY 1, 2"""
# Code that builds the whole new row can set a column without naming it.
_SETS_THE_ROW = re.compile(r"\bnew\s*:?=|\binto\s+new\b(?!\s*\.)|\breturn\s+(?!new\b|old\b|null\b)\w", re.I)

# The columns of an expression are known only through pg_depend. A character has four bytes at most.
_WIDE_INDEXES = """
SELECT indrelid, relname, substring(pg_get_indexdef(indexrelid) FROM ' (USING \\w+ \\(.*)'),
       array_agg(attname::text ORDER BY attnum)
FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
JOIN pg_attribute ON attrelid = indrelid AND attlen = -1 AND (attnum = ANY (indkey) OR attnum IN (
    SELECT refobjsubid FROM pg_depend WHERE (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, indrelid)))
WHERE indrelid = ANY (%(tables)s::oid[]) AND amname IN ('btree', 'gin', 'gist') AND NOT relispartition
GROUP BY indrelid, relname, indexrelid
HAVING sum(CASE WHEN atttypid IN (1042, 1043, 1700) AND atttypmod > 0
                THEN 4 * (atttypmod %% 65536) ELSE 9999 END) > 2000
ORDER BY 1, 2"""

_COMPUTING_INDEXES = """
SELECT indrelid, relname, coalesce(pg_get_expr(indexprs, indrelid), 'NULL'),
       coalesce(pg_get_expr(indpred, indrelid), 'true')
FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid = ANY (%(tables)s::oid[]) AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
  AND NOT (indisunique OR indisexclusion OR relispartition)
ORDER BY 1, 2"""

_PINNED = """
SELECT indrelid, relname, 'it is the table''s replica identity' FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid = ANY (%(tables)s::oid[]) AND indisreplident
UNION ALL
SELECT conrelid, conname, 'the view ' || ev_class::regclass || ' groups by it' FROM pg_constraint c
JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_constraint'::regclass, c.oid, 'pg_rewrite'::regclass)
JOIN pg_rewrite r ON r.oid = objid
WHERE conrelid = ANY (%(tables)s::oid[])"""

_LEADING = """
SELECT indrelid, array_agg(attname::text) FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
WHERE indrelid = ANY (%(tables)s::oid[]) AND NOT indisunique GROUP BY 1"""

# A partition's triggers belong to its copy of the foreign key. One for replicas only is off in an ordinary session.
_BYPASSED = """
WITH RECURSIVE off (constraint_oid, table_oid) AS (
    SELECT tgconstraint, tgrelid FROM pg_trigger WHERE tgconstraint <> 0 AND tgenabled IN ('D', 'R')
    UNION SELECT conparentid, table_oid FROM off JOIN pg_constraint ON oid = constraint_oid
)
SELECT conrelid, conname, nspname, relname FROM off JOIN pg_constraint k ON k.oid = constraint_oid
JOIN pg_class c ON c.oid = table_oid JOIN pg_namespace n ON n.oid = relnamespace
WHERE conrelid = ANY (%(tables)s::oid[]) AND contype = 'f' AND conparentid = 0 ORDER BY 3, 4"""

_INDEXES = """
SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('i', 'I', 'S') AND nspname NOT IN ('pg_catalog', 'pg_toast')
UNION ALL
SELECT nspname, conname FROM pg_constraint JOIN pg_namespace n ON n.oid = connamespace WHERE conparentid <> 0"""

_DOMAINS = """
SELECT contypid, conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid >= 16384 AND contype = 'c'
UNION ALL
SELECT oid, NULL, 'NOT NULL value' FROM pg_type WHERE typtype = 'd' AND typnotnull"""

# One of PostgreSQL's own hides any other of its name.
_COLLATIONS = """
SELECT collname, array_agg(nspname::text) FROM pg_collation JOIN pg_namespace n ON n.oid = collnamespace
WHERE nspname <> 'pg_catalog' AND NOT EXISTS (SELECT FROM pg_collation own
    WHERE own.collname = pg_collation.collname AND own.collnamespace = 'pg_catalog'::regnamespace) GROUP BY 1"""

_LABELS = "SELECT enumtypid, array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_enum GROUP BY 1"


def read_catalog(connection: Connection[Any], wanted: Callable[[TableName], bool], *, related: bool) -> PostgresSchema:
    """Call it inside a transaction."""
    (search_path,) = connection.execute("SELECT pg_catalog.current_schemas(false)::text[]").fetchall()[0]
    connection.execute(_SETTINGS)
    keys = read_type_keys(connection)
    library = read_library(connection, keys)
    library.search_path = tuple(search_path) or library.search_path
    library.collations = dict(connection.execute(_COLLATIONS).fetchall())
    library.labels = {keys[oid]: labels for oid, labels in connection.execute(_LABELS)}
    for oid, name, definition in connection.execute(_DOMAINS).fetchall():
        if isinstance(constraint := _constraint(name, definition), Constraint):
            library.domains[keys[oid]].append(constraint)

    rows = {row[0]: row for row in connection.execute(_TABLES).fetchall()}
    names = {oid: TableName(*row[1:3]) for oid, row in rows.items()}
    chosen = [oid for oid, row in rows.items() if wanted(names[oid]) and not row[6]]
    views = _plain_views(connection, [oid for oid in chosen if related and rows[oid][3] == "view"])
    below = {view.reads for view in views.values()}
    chosen = list(dict.fromkeys([*chosen, *views, *(oid for oid in rows if names[oid] in below)]))
    chosen += _related(connection, chosen, rows) if related else []
    for oid in chosen:  # grows as it goes
        chosen += (parent for parent in rows[oid][5] if parent not in chosen)
    columns: dict[int, dict[str, Column]] = defaultdict(dict)
    for oid, name, type_oid, *row in connection.execute(_COLUMNS, {"tables": chosen}).fetchall():
        columns[oid][name] = _column(library, name, keys[type_oid], *row)
    read: dict[int, list[Constraint | str]] = defaultdict(list)
    stored = {
        (oid, name): Storage(tuple(option.partition("=")[::2] for option in options), *others)
        for oid, name, options, *others in (connection.execute(_STORAGE, {"tables": chosen}) if related else ())
    }
    for oid, name, definition, valid, comment in connection.execute(_CONSTRAINTS, {"tables": chosen}).fetchall():
        found = _constraint(name, definition, comment, valid=valid)
        if (oid, name) in stored and isinstance(found, Constraint):
            found = replace(found, storage=stored[oid, name])
        read[oid].append(found)

    tables = {}
    for oid in chosen:
        kind, remote, parents = rows[oid][3:6]
        table = Table(
            names[oid],
            columns[oid],
            tuple(item for item in read[oid] if isinstance(item, Constraint)),
            kind,
            tuple(names[parent] for parent in parents),
            remote=remote,
            partition_key=tuple(rows[oid][7]),
            unread=tuple(item for item in read[oid] if isinstance(item, str)),
        )
        tables[table.name] = with_type_rules(table, library)
    for oid, details in _details(connection, chosen, columns).items() if related else ():
        tables[names[oid]] = replace(tables[names[oid]], **details)
    family = Schema(tables)
    for table in [table for table in tables.values() if table.kind == "partitioned"]:
        setting = (t for child in family.descendants(table.name) for t in child.triggers if t.sets)
        tables[table.name] = replace(table, triggers=tuple(dict.fromkeys([*table.triggers, *setting])))
    plain_views = {names[oid]: view for oid, view in views.items()}
    for name in plain_views:
        _add_base(name, tables, plain_views)
    indexes = frozenset(TableName(*row) for row in connection.execute(_INDEXES)) if related else frozenset()
    system = frozenset(names[oid] for oid, row in rows.items() if row[6])
    version = connection.info.server_version // 10000
    return PostgresSchema(tables, frozenset(names.values()), "database", library, version, indexes, system=system)


def _details(
    connection: Connection[Any], chosen: list[int], columns_of: Mapping[int, Iterable[str]]
) -> dict[int, dict[str, Any]]:
    details: dict[int, dict[str, Any]] = defaultdict(lambda: defaultdict(tuple))
    for oid, bound in connection.execute(_BOUNDS, {"tables": chosen}):
        with suppress(SqlError):
            details[oid]["bound"] = bound and parse_expression(bound)
    for oid, name, on_insert, on_update, code in connection.execute(_TRIGGERS, {"tables": chosen}):
        sets = frozenset(column for column in columns_of[oid] if code and _may_set(code, column))
        details[oid]["triggers"] += (Trigger(name, on_insert, on_update, sets=sets),)
    for oid, name, definition, columns in connection.execute(_WIDE_INDEXES, {"tables": chosen}):
        details[oid]["indexes"] += (WideIndex(name, definition, tuple(columns)),)
    for oid, name, values, test in connection.execute(_COMPUTING_INDEXES, {"tables": chosen}):
        with suppress(SqlError):
            computes = Predicate(parse_expression(f"CASE WHEN {test} THEN num_nulls({values}) >= 0 END"), False)
            details[oid]["computations"] += (Constraint(name, computes),)
    for oid, name, reason in connection.execute(_PINNED, {"tables": chosen}):
        details[oid]["pinned"] = {**dict(details[oid]["pinned"]), name: reason}
    for oid, columns in connection.execute(_LEADING, {"tables": chosen}):
        details[oid]["indexed"] = frozenset(columns)
    for oid, name, *table in connection.execute(_BYPASSED, {"tables": chosen}):
        bypassed = details[oid].setdefault("bypassed", {})
        bypassed[name] = (*bypassed.get(name, ()), TableName(*table))
    return details


def _may_set(code: str, column: str) -> bool:
    return bool(_SETS_THE_ROW.search(code) or re.search(rf"(?<![^\W\d]){re.escape(column)}(?!\w)", code, re.I))


def _plain_views(connection: Connection[Any], views: list[int]) -> dict[int, PlainView]:
    rows = connection.execute(PLAIN_VIEWS, {"tables": views}).fetchall() if views else []
    return {oid: PlainView(definition, has_check_option) for oid, definition, has_check_option in rows}


def _add_base(name: TableName, tables: dict[TableName, Table], views: Mapping[TableName, PlainView]) -> None:
    if (view := views.get(name)) and view.reads in tables and tables[name].base is None:
        _add_base(view.reads, tables, views)
        with suppress(SqlError):
            tables[name] = replace(tables[name], base=view.base(tables[name], tables[view.reads]))


def _related(connection: Connection[Any], chosen: list[int], known: Container[int]) -> list[int]:
    return [oid for (oid,) in connection.execute(_RELATED, {"tables": chosen}) if oid in known]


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
    return Column(
        name,
        type_name,
        library.storage(type_name, type_sql),
        not_null,
        collation,
        default=None if generated else expression,
        generated=expression if generated else None,
        sequenced=identity or _draws(expression or "", library),
        composite=library.is_composite(type_name),
        comment=comment,
        not_null_name=not_null_name,
        not_null_comment=not_null_comment,
    )


def _draws(default: str, library: Library) -> bool:
    """Whether it calls nextval, itself or in a function of the user's."""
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
