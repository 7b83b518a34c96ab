"""Reads the tables of a DuckDB database, with their keys and references."""

from collections.abc import Callable

from duckdb import DuckDBPyConnection

from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Schema, Table
from ruleroute_duckdb.language.lexicon import SYNTAX, TYPE_PREFIX

_NAMES = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = current_database()"
_OF_TABLE = "database_name = current_database() AND schema_name = ? AND table_name = ?"
_COLUMNS = f"""
SELECT column_name, data_type, is_nullable, column_default FROM duckdb_columns()
WHERE {_OF_TABLE} ORDER BY column_index"""
_CONSTRAINTS = f"""
SELECT constraint_name, constraint_type, constraint_column_names, referenced_table, referenced_column_names
FROM duckdb_constraints() WHERE {_OF_TABLE} AND constraint_type <> 'NOT NULL' ORDER BY constraint_index"""
_INDEXES = f"SELECT index_name FROM duckdb_indexes() WHERE {_OF_TABLE} AND is_unique"


def read_catalog(connection: DuckDBPyConnection, wanted: Callable[[TableName], bool]) -> Schema:
    names = frozenset(TableName(*row) for row in connection.execute(_NAMES).fetchall())
    tables = {name: _table(connection, name) for name in sorted(names) if wanted(name)}
    return Schema(tables, names, origin="database")


def _table(connection: DuckDBPyConnection, table: TableName) -> Table:
    which = [table.schema, table.name]
    columns = {}
    for name, storage, is_nullable, default in connection.execute(_COLUMNS, which).fetchall():
        columns[name] = Column(name, TYPE_PREFIX + storage, storage, not_null=not is_nullable, default=default)
    constraints = []
    unread = [name for (name,) in connection.execute(_INDEXES, which).fetchall()]
    for name, kind, own, parent, theirs in connection.execute(_CONSTRAINTS, which).fetchall():
        if kind == "FOREIGN KEY":
            constraints.append(Constraint(name, ForeignKey(tuple(own), TableName(table.schema, parent), tuple(theirs))))
        elif kind in ("PRIMARY KEY", "UNIQUE"):
            keys = tuple(Expression(SYNTAX.quote(column), Node(Op.NAME, (column,))) for column in own)
            constraints.append(Constraint(name, Unique(keys, primary=kind == "PRIMARY KEY")))
        else:
            unread.append(name)
    return Table(table, columns, tuple(constraints), unread=tuple(unread))
