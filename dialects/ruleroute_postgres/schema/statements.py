"""Applies one DDL statement. One that could change a constraint and is not understood raises SqlError."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pglast import ast
from pglast.enums import TRIGGER_TYPE_BEFORE, AlterTableType, ObjectType, TransactionStmtKind

from ruleroute.model.expression import Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.rules.draft import DraftTable
from ruleroute_postgres.language.parser import parse_expression, parse_name
from ruleroute_postgres.schema import definitions
from ruleroute_postgres.schema.blocks import SHAPES_SCHEMA, block_statements
from ruleroute_postgres.schema.comments import apply_comment
from ruleroute_postgres.schema.constraints import names, parse_statement, read_index, renamed
from ruleroute_postgres.schema.naming import free_name, key_words
from ruleroute_postgres.schema.state import FROM_DATABASE, State
from ruleroute_postgres.schema.storage import alter_index, cluster_on
from ruleroute_postgres.schema.tables import CONSTRAINING, TableStatement
from ruleroute_postgres.sql.text import NAME

_SET_CONFIG = re.compile(r"select\s+(?:pg_catalog\.)?set_config\(\s*'search_path'\s*,\s*'([^']*)'", re.I)
_TYPES = (ObjectType.OBJECT_TYPE, ObjectType.OBJECT_DOMAIN)
_RELATIONS = (
    ObjectType.OBJECT_TABLE,
    ObjectType.OBJECT_VIEW,
    ObjectType.OBJECT_MATVIEW,
    ObjectType.OBJECT_FOREIGN_TABLE,
)


def apply(state: State, node: Any, sql: str) -> None:
    state.watch(node, sql)
    match node:
        case ast.CreateStmt():
            _create_table(state, node, sql)
        case ast.AlterTableStmt(objtype=ObjectType.OBJECT_TABLE):
            _alter_table(state, node, sql)
        case ast.AlterTableStmt(objtype=ObjectType.OBJECT_INDEX):
            alter_index(state, node)
        case ast.ClusterStmt(indexname=str(index)) if table := state.tables.get(state.table_of(node.relation)):
            cluster_on(table, index)
        case ast.VariableSetStmt(name="default_tablespace", args=values):
            state.tablespace = _first_text(values)
        case ast.IndexStmt():
            _create_index(state, node, sql)
        case ast.CreateTrigStmt(row=True, timing=timing) if timing == TRIGGER_TYPE_BEFORE:
            if table := state.tables.get(state.table_of(node.relation)):
                state.triggers.append((table, names(node.funcname)[-1], " ".join(names(node.args))))
        case ast.CommentStmt():
            apply_comment(state, node)
        case ast.RenameStmt():
            _rename(state, node)
        case ast.AlterObjectSchemaStmt(newschema=str(schema)):
            _move(state, node, node.objectType, lambda old: TableName(schema, old.name))
        case ast.DropStmt(removeType=kind, objects=tuple(targets)):
            for target in targets:
                _drop(state, kind, target)
        case (
            ast.ViewStmt(view=other)
            | ast.CreateTableAsStmt(into=ast.IntoClause(rel=other))
            | ast.SelectStmt(intoClause=ast.IntoClause(rel=other))
            | ast.CreateForeignTableStmt(base=ast.CreateStmt(relation=other))
        ) if other:
            name = state.new_name([other.schemaname, other.relname])
            state.others.add(name)
            if getattr(node, "objtype", None) == ObjectType.OBJECT_MATVIEW:
                state.views.add(name)
        case ast.CreateSchemaStmt(schemaname=str(schema), schemaElts=tuple(elements)):
            outer = state.library.search_path
            state.library.search_path = (schema, *outer)
            try:
                for element in elements:
                    apply(state, element, sql)
            finally:
                state.library.search_path = outer
        case ast.TransactionStmt(kind=TransactionStmtKind.TRANS_STMT_COMMIT) if state.outer_path:
            state.library.search_path = state.outer_path
            state.outer_path = None
        case ast.VariableSetStmt(name="search_path", args=values, is_local=local):
            state.outer_path = (state.outer_path or state.library.search_path) if local else None
            state.set_path([getattr(value.val, "sval", "") for value in values or ()])
        case ast.SelectStmt() if path := _SET_CONFIG.match(sql):
            state.set_path([parse_name(name)[0] for name in re.findall(NAME, path[1])])
        case ast.SelectStmt() | ast.CallStmt():
            _refuse_ddl_by_call(state, sql)
        case ast.DoStmt(args=tuple(options)):
            _do(state, next(option.arg.sval for option in options if option.defname == "as"))
        case ast.TransactionStmt(
            kind=TransactionStmtKind.TRANS_STMT_ROLLBACK | TransactionStmtKind.TRANS_STMT_ROLLBACK_TO
        ):
            raise SqlError("what a ROLLBACK undoes is not followed", 0, FROM_DATABASE)
        case _:
            definitions.define(state, node, sql)


def _first_text(values: Any) -> str | None:
    """Of a SET. None for DEFAULT, and for an empty text."""
    if not values:
        return None
    return getattr(values[0].val, "sval", None) or None


def _create_table(state: State, node: Any, sql: str) -> None:
    name = state.new_name([node.relation.schemaname, node.relation.relname])
    if node.relation.relpersistence == "t":
        state.others.add(name)
    elif name not in state.tables:
        state.others.discard(name)
        key = tuple(element.name for element in node.partspec.partParams) if node.partspec else ()
        table = state.tables[name] = DraftTable(name, partition_key=key)
        definitions.define_type(state, [name.schema, name.name], "c")
        TableStatement(sql, table, state).create(node)
    elif not node.if_not_exists:
        remedy = "Give each file once, and either a dump or its migrations."
        raise SqlError(f"the table {name} is created a second time", node.relation.location, remedy)


def _alter_table(state: State, node: Any, sql: str) -> None:
    # Sequences, views and indexes take ALTER TABLE too, though never to gain a constraint.
    constrains = any(command.subtype in CONSTRAINING for command in node.cmds)
    if state.table_of(node.relation) in state.tables or (constrains and not node.missing_ok):
        statement = TableStatement(sql, state.existing(node.relation), state)
        for command in sorted(node.cmds, key=_turn):
            if not _attaches_foreign_table(state, command):
                statement.alter(command, recurse=node.relation.inh)


def _turn(command: Any) -> int:
    """The server does all the drops of a statement first, and the constraints after the columns."""
    kind = command.subtype.name
    if "Drop" in kind:
        return 0
    if "AddConstraint" in kind:
        return 2
    return 3 if "Validate" in kind else 1


def _attaches_foreign_table(state: State, command: Any) -> bool:
    return command.subtype == AlterTableType.AT_AttachPartition and state.table_of(command.def_.name) in state.others


def _create_index(state: State, node: Any, sql: str) -> None:
    name = state.table_of(node.relation)
    if not node.unique:
        words = key_words([element.name for element in (*node.indexParams, *(node.indexIncludingParams or ()))])
        index = node.idxname or free_name(name.name, words, "idx", state.taken(name.schema, relations=True))
        state.indexes[name.schema].add(index)
        if name in state.tables and (first := node.indexParams[0].name):
            state.tables[name].indexes[index] = (first,)
    elif name not in state.views and not (node.if_not_exists and node.idxname in state.indexes[name.schema]):
        state.add_constraint(state.existing(node.relation), read_index(node, sql))


def _rename(state: State, node: Any) -> None:
    relation = node.relation
    new = node.newname
    table = state.tables.get(state.table_of(relation)) if relation else None
    match node.renameType:
        case ObjectType.OBJECT_COLUMN if table:
            state.rename_column(table, node.subname, new)
            for column in [column for column in table.columns.values() if column.generated]:
                generated = renamed(parse_expression(column.generated or ""), node.subname, new).sql
                table.columns[column.name] = replace(column, generated=generated)
        case ObjectType.OBJECT_TABCONSTRAINT if table and (constraint := table.constraint(node.subname)):
            table.swap(constraint, replace(constraint, name=new))
            state.constraint_names.add(new)
        case ObjectType.OBJECT_INDEX | ObjectType.OBJECT_TABLE if not table and (
            index := state.index_named([relation.schemaname, relation.relname])
        ):
            owner, constraint = index
            owner.swap(constraint, replace(constraint, name=new))
            state.constraint_names.add(new)
        case ObjectType.OBJECT_DOMCONSTRAINT:
            constraints = state.library.domains[state.library.type_named(names(node.object))]
            constraints[:] = [replace(c, name=new) if c.name == node.subname else c for c in constraints]
        case ObjectType.OBJECT_SCHEMA:
            for member in [member for member in state.tables.values() if member.name.schema == node.subname]:
                state.rename_table(member, TableName(new, member.name.name))
            for key in [key for key in state.library.types if key.startswith(f"{node.subname}.")]:
                definitions.rename_type(state, key, new + key[len(node.subname) :])
        case _:
            _move(state, node, node.renameType, lambda old: TableName(old.schema, new))


def _move(state: State, node: Any, kind: ObjectType | None, moved: Callable[[TableName], TableName]) -> None:
    """Give a table, a type or a function the name that `moved` makes of its old one."""
    if kind in _TYPES and "." in (key := state.library.type_named(names(node.object))):
        definitions.rename_type(state, key, str(moved(TableName(*key.split(".", 1)))))
        state.refuse_renaming(Op.TYPE, names(node.object)[-1])
    elif kind == ObjectType.OBJECT_FUNCTION:
        for routine in definitions.drop_functions(state, node.object):
            new = moved(TableName(routine.schema, routine.name))
            state.library.functions[new.name].append(routine._replace(schema=new.schema, name=new.name))
        state.refuse_renaming(Op.CALL, names(node.object.objname)[-1])
    elif kind in _RELATIONS and (old := state.table_of(node.relation)) in state.tables:
        state.rename_table(state.tables[old], moved(old))
        definitions.rename_type(state, str(old), str(moved(old)))
    elif kind in _RELATIONS:
        for group in (group for group in (state.others, state.views) if old in group):
            group.remove(old)
            group.add(moved(old))


def _drop(state: State, kind: ObjectType | None, target: Any) -> None:
    if kind in _RELATIONS:
        name = state.lookup(names(target))
        state.others.discard(name)
        state.views.discard(name)
        if name in state.tables:
            state.drop_table(state.tables[name])
    elif kind in _TYPES:
        definitions.drop_type(state, definitions.type_of(state.library, target)[0], with_columns=True)
    elif kind == ObjectType.OBJECT_INDEX:
        name = state.new_name(names(target))
        state.indexes[name.schema].discard(name.name)
        for table in state.tables.values():
            if table.name.schema == name.schema:
                table.indexes.pop(name.name, None)
        if index := state.index_named(names(target)):
            state.drop_constraint(*index)
    elif kind == ObjectType.OBJECT_FUNCTION:
        definitions.drop_functions(state, target)
        if not state.library.visible(state.library.functions, names(target.objname)):
            for table, constraint in state.using(Op.CALL, names(target.objname)[-1]):  # by CASCADE
                table.constraints = [other for other in table.constraints if other is not constraint]
    elif kind == ObjectType.OBJECT_SCHEMA:
        for table in [table for table in state.tables.values() if table.name.schema == target.sval]:
            state.drop_table(table)


def _refuse_ddl_by_call(state: State, sql: str) -> None:
    for name in re.findall(rf"({NAME})\s*\(", sql):
        bodies = (routine.definition or "" for routine in state.library.functions.get(parse_name(name)[0], ()))
        if any(map(SHAPES_SCHEMA.search, bodies)):
            raise SqlError(f"{name}() runs DDL, which is not followed", sql.index(name), FROM_DATABASE)


def _do(state: State, body: str) -> None:
    if not SHAPES_SCHEMA.search(body):
        _refuse_ddl_by_call(state, body)
        return
    for sql in block_statements(body, state):
        try:
            node = parse_statement(sql)
            if not _exists_already(state, node):
                apply(state, node, sql)
        except SqlError as error:
            raise SqlError(error.message, 0, error.remedy) from None


def _exists_already(state: State, node: Any) -> bool:
    """A block that ran without an error has passed over such a statement."""
    match node:
        case ast.CreateStmt(relation=relation):
            return state.table_of(relation) in state.tables
        case ast.CreateEnumStmt(typeName=name) | ast.CreateDomainStmt(domainname=name):
            return str(state.new_name(names(name))) in state.library.types
    return False
