"""Reads tables, types and functions from DDL files, applying their statements in order."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pglast import ast
from pglast.enums import ObjectType

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute_postgres.language.library import PostgresSchema, new_library
from ruleroute_postgres.language.parser import parse_name
from ruleroute_postgres.schema import definitions
from ruleroute_postgres.schema.constraints import names, parse_statement, read_index
from ruleroute_postgres.schema.draft import Draft, DraftTable
from ruleroute_postgres.schema.script import statements
from ruleroute_postgres.schema.tables import TableStatement
from ruleroute_postgres.text import NAME

# Statements that change no definition, and can be long.
_DATA = re.compile(r"\\|(insert|copy|update|delete|grant|revoke|comment)\b", re.I)
_SET_CONFIG = re.compile(r"select\s+(?:pg_catalog\.)?set_config\(\s*'search_path'\s*,\s*'([^']*)'", re.I)


def read_ddl(files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> PostgresSchema:
    reader = _Reader(default_schema)
    for file in files:
        reader.set_path(())  # each file is run by a session of its own
        for statement in statements(file.text):
            try:
                if not _DATA.match(statement.sql):
                    reader.apply(parse_statement(statement.sql), statement.sql)
            except SqlError as error:
                remedy = error.remedy or "Correct the statement. DDL is read as PostgreSQL 18 reads it."
                found.error(error.message, file.place(statement.offset + error.offset), remedy)
    reader.set_path(())
    tables = {name: table.finished() for name, table in reader.draft.tables.items()}
    return PostgresSchema(tables, frozenset({*tables, *reader.draft.others}), "ddl", reader.library)


class _Reader:
    def __init__(self, default_schema: str) -> None:
        self.default_schema = default_schema
        self.draft = Draft()
        self.library = new_library()

    def set_path(self, schemas: Sequence[str]) -> None:
        usable = tuple(schema for schema in schemas if schema not in ("", "$user", "pg_catalog", "pg_temp"))
        self.library.search_path = usable or (self.default_schema,)

    def new_name(self, parts: Sequence[str | None]) -> TableName:
        schema = parts[-2] if len(parts) > 1 else None
        return TableName(schema or self.library.search_path[0], parts[-1] or "")

    def lookup(self, parts: Sequence[str | None]) -> TableName:
        schemas = [parts[-2]] if len(parts) > 1 and parts[-2] else self.library.search_path
        candidates = (TableName(schema, parts[-1] or "") for schema in schemas)
        return next((n for n in candidates if n in self.draft.tables or n in self.draft.others), self.new_name(parts))

    def table_of(self, relation: Any) -> TableName:
        return self.lookup([relation.schemaname, relation.relname])

    def statement_on(self, table: DraftTable, sql: str) -> TableStatement:
        return TableStatement(sql, table, self.draft, self.library, self.table_of)

    def apply(self, node: Any, sql: str) -> None:
        relation = getattr(node, "relation", None)
        table = self.draft.tables.get(self.table_of(relation)) if isinstance(relation, ast.RangeVar) else None
        match node:
            case ast.CreateStmt():
                self.create_table(node, sql)
            case ast.AlterTableStmt() if table:
                self.alter_table(node, table, sql)
            case ast.IndexStmt(unique=True) if table:
                self.create_index(node, table, sql)
            case ast.RenameStmt() if table:
                self.rename(node, table)
            case ast.AlterObjectSchemaStmt(newschema=str(schema)) if table:
                self.draft.rename_table(table, TableName(schema, table.name.name))
            case ast.DropStmt():
                self.drop(node)
            case ast.ViewStmt(view=other) | ast.CreateTableAsStmt(into=ast.IntoClause(rel=other)) if other:
                self.draft.others.add(self.new_name([other.schemaname, other.relname]))
            case ast.CreateSchemaStmt(schemaname=str(schema), schemaElts=tuple(elements)):
                outer, self.library.search_path = (self.library.search_path, (schema, *self.library.search_path))
                for element in elements:
                    self.apply(element, sql)
                self.library.search_path = outer
            case ast.VariableSetStmt(name="search_path", args=values):
                self.set_path([getattr(value.val, "sval", "") for value in values or ()])
            case ast.SelectStmt() if path := _SET_CONFIG.match(sql):
                self.set_path([parse_name(name)[0] for name in re.findall(NAME, path[1])])
            case _:
                self.define(node, sql)

    def create_table(self, node: Any, sql: str) -> None:
        name = self.new_name([node.relation.schemaname, node.relation.relname])
        if node.relation.relpersistence == "t" or (node.if_not_exists and name in self.draft.tables):
            return
        table = self.draft.tables[name] = DraftTable(name, partitioned=node.partspec is not None)
        definitions.define_type(self.library, str(name), "c")
        self.statement_on(table, sql).create(node)

    def alter_table(self, node: Any, table: DraftTable, sql: str) -> None:
        for command in node.cmds:
            self.statement_on(table, sql).alter(command, recurse=node.relation.inh)

    def create_index(self, node: Any, table: DraftTable, sql: str) -> None:
        if not (node.if_not_exists and table.constraint(node.idxname)):
            self.draft.add_constraint(table, read_index(node, sql))

    def rename(self, node: Any, table: DraftTable) -> None:
        if node.renameType == ObjectType.OBJECT_TABLE:
            self.draft.rename_table(table, TableName(table.name.schema, node.newname))
        elif node.renameType == ObjectType.OBJECT_COLUMN:
            self.draft.rename_column(table, node.subname, node.newname)
        elif node.renameType == ObjectType.OBJECT_TABCONSTRAINT and (constraint := table.constraint(node.subname)):
            table.swap(constraint, replace(constraint, name=node.newname))

    def drop(self, node: Any) -> None:
        for target in node.objects:
            match node.removeType:
                case ObjectType.OBJECT_TABLE | ObjectType.OBJECT_VIEW | ObjectType.OBJECT_MATVIEW:
                    name = self.lookup(names(target))
                    self.draft.others.discard(name)
                    if name in self.draft.tables:
                        self.draft.drop_table(self.draft.tables[name])
                case ObjectType.OBJECT_INDEX:
                    index = self.new_name(names(target))
                    for table in self.draft.tables.values():
                        if table.name.schema == index.schema:
                            table.constraints = [c for c in table.constraints if c.name != index.name]
                case ObjectType.OBJECT_FUNCTION:
                    self.take_functions(target)
                case ObjectType.OBJECT_SCHEMA:
                    for table in [t for t in self.draft.tables.values() if t.name.schema == target.sval]:
                        self.draft.drop_table(table)

    def take_functions(self, target: Any) -> list[Any]:
        name = self.new_name(names(target.objname))
        args = [definitions.type_of(self.library, arg)[0] for arg in target.objargs or ()]
        return definitions.drop_function(
            self.library, name.schema, name.name, None if target.args_unspecified else args
        )

    def define(self, node: Any, sql: str) -> None:
        library = self.library
        match node:
            case ast.CreateDomainStmt():
                definitions.define_type(library, str(self.new_name(names(node.domainname))), "d", node.typeName)
            case ast.CreateEnumStmt():
                definitions.define_type(library, str(self.new_name(names(node.typeName))), "e")
            case ast.CompositeTypeStmt(typevar=ast.RangeVar(schemaname=schema, relname=name)):
                definitions.define_type(library, str(self.new_name([schema, name])), "c")
            case ast.CreateRangeStmt(params=tuple(options)):
                subtype = next((option.arg for option in options if option.defname == "subtype"), None)
                definitions.define_type(library, str(self.new_name(names(node.typeName))), "r", subtype)
            case ast.CreateFunctionStmt(is_procedure=False):
                definitions.define_function(library, self.new_name(names(node.funcname)).schema, node, sql)
            case ast.AlterFunctionStmt() if volatility := definitions.volatility(node.actions):
                for routine in self.take_functions(node.func):
                    library.functions[routine.name].append(routine._replace(volatility=volatility))
