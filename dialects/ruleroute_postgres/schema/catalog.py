"""Reads a schema from a server, in a fixed number of queries and with no special rights."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from psycopg import Connection

from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Table
from ruleroute_postgres.language.library import Library, PostgresSchema
from ruleroute_postgres.schema.constraints import parse_statement, read_constraint, read_index
from ruleroute_postgres.schema.library_reader import read_library_rows, read_type_keys

# What the server prints depends on these.
_SETTINGS = """
SET LOCAL search_path = pg_catalog;
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO, MDY';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL extra_float_digits = 3"""

# A foreign table's rows have no address, and neither then have those of a table above one.
_TABLES = """
WITH RECURSIVE remote (oid) AS (
    SELECT oid FROM pg_class WHERE relkind = 'f'
    UNION SELECT inhparent FROM pg_inherits JOIN remote ON inhrelid = remote.oid
)
SELECT c.oid, n.nspname, c.relname,
       CASE WHEN c.relkind IN ('v', 'm') OR c.oid IN (SELECT oid FROM remote) THEN 'view'
            WHEN c.relkind = 'p' THEN 'partitioned'
            WHEN c.oid IN (SELECT inhparent FROM pg_inherits) THEN 'parent'
            ELSE 'table' END
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
ORDER BY 2, 3"""

# From 18 on, attnotnull is also set by a NOT NULL that is not yet validated.
_COLUMNS = """
SELECT a.attrelid, a.attname, a.atttypid, format_type(a.atttypid, a.atttypmod),
       a.attnotnull AND (a.attrelid, a.attnum) NOT IN (
           SELECT conrelid, conkey[1] FROM pg_constraint
           WHERE contype = 'n' AND NOT convalidated AND conrelid <> 0),
       CASE WHEN a.attcollation NOT IN (0, 100) THEN a.attcollation::regcollation::text END,
       coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)),
       a.attgenerated <> '', a.attidentity <> ''
FROM pg_attribute a
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
WHERE a.attrelid = ANY (%(tables)s::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum"""

_CONSTRAINTS = """
SELECT conrelid, format('ALTER TABLE t ADD CONSTRAINT %%I %%s', conname, pg_get_constraintdef(oid))
FROM pg_constraint
WHERE conrelid = ANY (%(tables)s::oid[]) AND contype IN ('c', 'p', 'u', 'f', 'x')
  AND (contype <> 'f' OR conparentid = 0)
UNION ALL
SELECT indrelid, pg_get_indexdef(indexrelid)
FROM pg_index
WHERE indrelid = ANY (%(tables)s::oid[]) AND indisunique AND indisvalid
  AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
ORDER BY 1, 2"""


def read_catalog(connection: Connection[Any], wanted: Collection[TableName]) -> PostgresSchema:
    """Call it inside a transaction. Only the wanted tables are read in detail."""
    (search_path,) = connection.execute("SELECT pg_catalog.current_schemas(false)::text[]").fetchall()[0]
    connection.execute(_SETTINGS)
    type_keys = read_type_keys(connection)
    library = Library.of(read_library_rows(connection, type_keys))
    library.search_path = tuple(search_path) or library.search_path
    relations = {oid: (TableName(schema, name), kind) for oid, schema, name, kind in connection.execute(_TABLES)}
    chosen = {"tables": [oid for oid, (name, _) in relations.items() if name in wanted]}
    columns: dict[int, dict[str, Column]] = defaultdict(dict)
    for oid, name, type_oid, *row in connection.execute(_COLUMNS, chosen):
        columns[oid][name] = _column(library, name, type_keys[type_oid], *row)
    constraints: dict[int, list[Constraint]] = defaultdict(list)
    for oid, sql in connection.execute(_CONSTRAINTS, chosen):
        constraints[oid] += _constraints(sql)
    tables = (
        Table(relations[oid][0], columns[oid], tuple(constraints[oid]), relations[oid][1]) for oid in chosen["tables"]
    )
    return PostgresSchema(
        {table.name: table for table in tables},
        frozenset(name for name, _ in relations.values()),
        "database",
        library,
        connection.info.server_version // 10000,
    )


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
) -> Column:
    return Column(
        name,
        type_name,
        library.storage(type_name, type_sql),
        not_null,
        collation,
        default=None if generated else expression,
        generated=expression if generated else None,
        sequenced=identity or "nextval(" in (expression or ""),
        composite=library.is_composite(type_name),
    )


def _constraints(sql: str) -> list[Constraint]:
    try:
        statement = parse_statement(sql)
        if sql.startswith("CREATE"):
            return [read_index(statement, sql)]
        found = read_constraint(statement.cmds[0].def_, sql, None, lambda t: TableName(t.schemaname, t.relname))
    except SqlError:
        return []  # nested beyond the limit for rules, so it equals no rule
    return [found] if found else []
