"""Keeps the models' changes and the rules' from working against each other in one revision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from alembic.autogenerate.api import AutogenContext
from alembic.operations import ops
from sqlalchemy.schema import CreateIndex, CreateTable

from ruleroute.diagnostics import Diagnostics
from ruleroute.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.model.conditions import ForeignKey, NotNull, Unique
from ruleroute.model.marks import Mark, with_mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Existing


def _operations(container: ops.OpContainer) -> Iterator[ops.MigrateOperation]:
    for operation in container.ops:
        yield from _operations(operation) if isinstance(operation, ops.OpContainer) else [operation]


def _table_of(operation: ops.MigrateOperation, default_schema: str) -> TableName:
    if isinstance(operation, ops.CreateForeignKeyOp):
        return TableName(operation.kw.get("source_schema") or default_schema, operation.source_table)
    return TableName(getattr(operation, "schema", None) or default_schema, getattr(operation, "table_name", None) or "")


def with_models(schema: Schema, engine: Dialect, context: AutogenContext, upgrade: ops.UpgradeOps) -> Schema:
    """The schema as the models' own changes will leave it, since the rules are written for that."""
    default_schema = context.dialect.default_schema_name or engine.default_schema
    statements: list[CreateTable | CreateIndex] = [CreateTable(table) for table in context.sorted_tables]
    statements += (CreateIndex(index) for table in context.sorted_tables for index in table.indexes)
    ddl = ";\n".join(str(statement.compile(dialect=context.dialect)) for statement in statements)
    modelled = engine.read_ddl([TextFile("the models", ddl)], default_schema, Diagnostics()).tables
    tables = dict(schema.tables)
    for operation in _operations(upgrade):
        name = _table_of(operation, default_schema)
        if name in modelled and (name in tables or isinstance(operation, ops.CreateTableOp)):
            tables[name] = _after(operation, tables.get(name, modelled[name]), modelled[name])
    for name in tables.keys() & modelled.keys():
        required = (
            c
            for c in tables[name].columns.values()
            if c.name in modelled[name].columns and modelled[name].columns[c.name].not_null
        )
        # A NOT NULL that a model asks for is the model's, even if a rule made it.
        if unmarked := {
            c.name: replace(c, comment=None, not_null_comment=None)
            for c in required
            if Mark.within(c.not_null_comment or c.comment)
        }:
            tables[name] = replace(tables[name], columns={**tables[name].columns, **unmarked})
    return schema if tables == schema.tables else replace(schema, tables=tables, names=schema.names | tables.keys())


def _after(operation: ops.MigrateOperation, table: Table, model: Table) -> Table:
    columns = dict(table.columns)
    match operation:
        case ops.AddColumnOp():
            columns = {**model.columns, **columns}
        case ops.DropColumnOp(column_name=name):
            del columns[name]
        case ops.AlterColumnOp(column_name=name):
            wanted, required = model.columns[name], columns[name].not_null or operation.modify_nullable is False
            typed = columns[name] if operation.modify_type is None else wanted
            columns[name] = replace(columns[name], not_null=required, type=typed.type, storage=typed.storage)
        case ops.AddConstraintOp() | ops.CreateIndexOp():
            known = [(c.condition, c.where) for c in table.constraints]
            keys = (c for c in model.constraints if isinstance(c.condition, Unique | ForeignKey))
            return replace(
                table, constraints=(*table.constraints, *(c for c in keys if (c.condition, c.where) not in known))
            )
    return replace(table, columns=columns)


def shaped_tables(upgrade: ops.UpgradeOps, default_schema: str) -> set[TableName]:
    """Those that the models' changes give something which a rule's constraint may need."""
    shaping = ops.CreateTableOp | ops.AddColumnOp | ops.AddConstraintOp | ops.CreateIndexOp
    return {
        _table_of(operation, default_schema)
        for operation in _operations(upgrade)
        if isinstance(operation, shaping)
        or (isinstance(operation, ops.AlterColumnOp) and operation.modify_type is not None)
    }


def take_drops(upgrade: ops.UpgradeOps) -> list[ops.MigrateOperation]:
    """Removes the drops of tables and columns from where they are. A dropped table's indexes go along."""
    gone = {(o.schema, o.table_name) for o in upgrade.ops if isinstance(o, ops.DropTableOp)}
    taken = [
        o
        for o in upgrade.ops
        if isinstance(o, ops.DropTableOp | ops.ModifyTableOps) and (o.schema, o.table_name) in gone
    ]
    upgrade.ops[:] = [operation for operation in upgrade.ops if operation not in taken]
    columns: list[ops.MigrateOperation] = []
    for table in (operation for operation in upgrade.ops if isinstance(operation, ops.ModifyTableOps)):
        if drops := [operation for operation in table.ops if isinstance(operation, ops.DropColumnOp)]:
            table.ops[:] = [operation for operation in table.ops if operation not in drops]
            columns.append(ops.ModifyTableOps(table.table_name, drops, schema=table.schema))
    return [*columns, *taken]


def shield(container: ops.OpContainer, claimed: Sequence[Existing], default_schema: str, store: str) -> None:
    """Take out the operations that would undo the rules' constraints and marks, or drop ruleroute's own tables."""
    names = {(existing.table, existing.name) for existing in claimed if not isinstance(existing.condition, NotNull)}
    mandatory = {(e.table, e.condition.column) for e in claimed if isinstance(e.condition, NotNull)}

    def stays(operation: ops.MigrateOperation) -> bool:
        table = _table_of(operation, default_schema)
        match operation:
            case ops.OpContainer():
                operation.ops[:] = filter(stays, operation.ops)
                return bool(operation.ops)
            case ops.DropTableOp() | ops.DropIndexOp() if table.schema == store:
                return False
            case ops.DropConstraintOp(constraint_name=name) | ops.DropIndexOp(index_name=name):
                return (table, name) not in names or (table, name) in remade
            case ops.AlterColumnOp():
                if operation.modify_nullable and (table, operation.column_name) in mandatory:
                    operation.modify_nullable = None
                mark = Mark.within(operation.existing_comment)
                if mark and operation.modify_comment is not False:
                    comment = with_mark(operation.modify_comment or None, mark)
                    operation.modify_comment = False if comment == operation.existing_comment else comment
                return operation.has_changes()
        return True

    # What is dropped only to be made again belongs to the models too.
    remade = {
        (TableName(source.schema or default_schema, source.name), made.name)
        for operation in _operations(container)
        if isinstance(operation, ops.AddConstraintOp | ops.CreateIndexOp)
        for made in [operation.to_index() if isinstance(operation, ops.CreateIndexOp) else operation.to_constraint()]
        if (source := getattr(made, "table", None)) is not None
    }
    container.ops[:] = filter(stays, container.ops)
