"""Reads the tables and views of a DuckDB database, with their constraints."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

from ruleroute.model.conditions import ForeignKey, Predicate, Unique
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.names import TableName, spelled
from ruleroute.model.schema import Column, Constraint, Schema, Table
from ruleroute_duckdb.connection import Connection
from ruleroute_duckdb.language.types import own_column
from ruleroute_duckdb.sql.text import literal, quote

_OWN = "database_name = current_database()"
_TABLES = f"SELECT schema_name, table_name, sql FROM duckdb_tables() WHERE {_OWN}"
_VIEWS = f"SELECT schema_name, view_name, sql FROM duckdb_views() WHERE {_OWN} AND NOT internal"
_COLUMNS = "SELECT column_name, data_type, is_nullable, column_default FROM duckdb_columns() {} ORDER BY column_index"
_CONSTRAINTS = """
SELECT constraint_name, constraint_type, constraint_column_names, referenced_table, referenced_column_names, expression
FROM duckdb_constraints() {} AND constraint_type <> 'NOT NULL' ORDER BY constraint_index"""
_REFERENCES = f"""
SELECT schema_name, table_name, referenced_table FROM duckdb_constraints()
WHERE {_OWN} AND referenced_table IS NOT NULL"""
_INDEXES = "SELECT index_name, sql FROM duckdb_indexes() {} AND is_unique"


def read_views(connection: Connection, among: Collection[TableName] | None = None) -> dict[TableName, str]:
    views = {TableName(schema, name): sql for schema, name, sql in connection.rows(_VIEWS)}
    return {name: sql for name, sql in views.items() if among is None or name in among}


def read_catalog(connection: Connection, wanted: Callable[[TableName], bool], *, related: bool = False) -> Schema:
    views = read_views(connection)
    definitions = {TableName(schema, name): sql for schema, name, sql in connection.rows(_TABLES)} | views
    tables = {name: _table(connection, name, sql) for name, sql in sorted(definitions.items()) if wanted(name)}
    if related:
        for schema, child, parent in connection.rows(_REFERENCES):
            pair = [TableName(schema, child), spelled(TableName(schema, parent), definitions, str.lower)]
            if any(map(wanted, pair)):
                tables |= {name: _table(connection, name, definitions[name]) for name in pair if name not in tables}
    tables |= {name: replace(tables[name], kind="view") for name in views.keys() & tables.keys()}
    return Schema(tables, frozenset(definitions), origin="database")


def _table(connection: Connection, table: TableName, definition: str) -> Table:
    which = f"WHERE {_OWN} AND schema_name = {literal(table.schema)} AND table_name = {literal(table.name)}"
    columns = {row[0]: _column(definition, *row) for row in connection.rows(_COLUMNS.format(which))}
    constraints = []
    unread = []
    for name, kind, own, parent, theirs, check in connection.rows(_CONSTRAINTS.format(which)):
        try:
            if kind == "FOREIGN KEY":
                constraints.append(
                    Constraint(name, ForeignKey(tuple(own), TableName(table.schema, parent), tuple(theirs)))
                )
            elif kind == "CHECK":
                constraints.append(Constraint(name, Predicate(_parsed(check), fails_on=False)))
            else:
                keys = tuple(Expression(quote(column), Node(Op.NAME, (column,))) for column in own)
                constraints.append(Constraint(name, Unique(keys, primary=kind == "PRIMARY KEY")))
        except SqlError:
            unread.append(name)
    for name, sql in connection.rows(_INDEXES.format(which)):
        listed = re.search(r"\(([\w\", ]+)\);?$", sql or "")
        if listed and sql.count("(") == 1:
            constraints.append(Constraint(name, Unique(tuple(map(_parsed, listed[1].split(", "))), index=True)))
        else:
            unread.append(name)
    return Table(table, columns, tuple(constraints), unread=tuple(unread))


def _column(definition: str, name: str, storage: str, is_nullable: bool, default: str | None) -> Column:
    """The catalog gives a generated column as one with a default, and a collation only in the table's definition."""
    column = replace(own_column(name, storage), not_null=not is_nullable)
    start = rf"[(\s]({re.escape(name)}|{re.escape(quote(name))}) {re.escape(storage)}"
    if collation := re.search(rf"{start}[^,]* COLLATE ([\w.]+)", definition):
        column = replace(column, collation=collation[2])
    if default and re.search(rf"{start} GENERATED ALWAYS", definition):
        return replace(column, generated=default)
    return replace(column, default=default, sequenced="nextval(" in (default or ""))


def _parsed(sql: str) -> Expression:
    from ruleroute_duckdb.language.parser import DuckDbParser  # sqlglot is slow to import

    return DuckDbParser().read_expression(sql)
