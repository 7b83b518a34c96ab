"""Reads Spark's CREATE TABLE: its columns, with their types and NOT NULL."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.sql.emulation.scripts import statements
from ruleroute_spark.language.types import own_column
from ruleroute_spark.sql.text import QUOTED, quote

_DEFINES = re.compile(r"(\s|--[^\n]*|/\*.*?\*/)*(CREATE|ALTER|DROP|REPLACE)\b(?!\s+(DATABASE|SCHEMA)\b)", re.I | re.S)
_NAMES = {"TIMESTAMP": "TIMESTAMP_LTZ", "DECIMAL": "DECIMAL(10,0)"}
_KNOWN = re.compile(r"(TINY|SMALL|BIG)?INT|FLOAT|DOUBLE|BOOLEAN|STRING|BINARY|DATE|TIMESTAMP_[LN]TZ|VARIANT|.*[()<>].*")


def read_ddl(files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
    tables = {}
    for file in files:
        for sql, offset in statements(file, QUOTED):
            try:
                if _DEFINES.match(sql):
                    table = _table(sqlglot.parse_one(sql, read="spark"), default_schema)
                    tables[table.name] = replace(table, place=file.place(offset))
            except (SqlError, SqlglotError):
                said = "of Spark's DDL, only CREATE TABLE is read, with types, NOT NULL and DEFAULT"
                found.error(said, file.place(offset), "Write constraints as rules.")
    return Schema(tables, frozenset(tables), origin="ddl")


def _table(statement: exp.Expr, default_schema: str) -> Table:
    if not (isinstance(statement, exp.Create) and statement.kind == "TABLE" and isinstance(statement.this, exp.Schema)):
        raise SqlError("")
    name = statement.this.this
    columns = {column.name: column for column in _columns(statement.this.expressions)}
    return Table(TableName(name.db or default_schema, name.name), columns)


def _columns(parts: Sequence[exp.Expr]) -> Iterator[Column]:
    for part in parts:
        if not (isinstance(part, exp.ColumnDef) and part.kind):
            raise SqlError("")
        column = own_column(part.name, _type_name(part.kind))
        for constraint in part.constraints:
            match constraint.kind:
                case exp.NotNullColumnConstraint() as kind:
                    column = replace(column, not_null=not kind.args.get("allow_null"))
                case exp.DefaultColumnConstraint() as kind:
                    column = replace(column, default=kind.this.sql("spark"))
                case exp.CommentColumnConstraint():
                    pass
                case _:
                    raise SqlError("")
        yield column


def _type_name(kind: exp.DataType) -> str:
    """As `columns.type_name` gives it."""
    if kind.is_type("struct"):
        return f"STRUCT<{','.join(f'{quote(f.name)}:{_type_name(f.kind)}' for f in kind.expressions)}>"
    if kind.is_type("array", "map"):
        return f"{kind.this.name}<{','.join(map(_type_name, kind.expressions))}>"
    name = re.sub(r"^(DECIMAL\(\d+)\)", r"\1,0)", kind.sql("spark").upper().replace(", ", ","))
    name = _NAMES.get(name, name)
    if not _KNOWN.fullmatch(name):
        raise SqlError("")
    return name
