"""Keeps the models' changes and the rules' from working against each other in one revision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from alembic.autogenerate.api import AutogenContext
from alembic.operations import ops
from sqlalchemy.schema import CreateTable

from ruleroute.diagnostics import Diagnostics
from ruleroute.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.model.conditions import NotNull
from ruleroute.model.marks import Mark, with_mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing


def _operations(container: ops.OpContainer) -> Iterator[ops.MigrateOperation]:
    for operation in container.ops:
        yield from _operations(operation) if isinstance(operation, ops.OpContainer) else [operation]


def _table_of(operation: ops.MigrateOperation, default_schema: str) -> TableName:
    return TableName(getattr(operation, "schema", None) or default_schema, getattr(operation, "table_name", None) or "")


def with_models(schema: Schema, engine: Dialect, context: AutogenContext, upgrade: ops.UpgradeOps) -> Schema:
    """The schema with the tables and columns that the revision is about to create, which rules may already name."""
    default_schema = context.dialect.default_schema_name or engine.default_schema
    creating = (o for o in _operations(upgrade) if isinstance(o, ops.CreateTableOp | ops.AddColumnOp))
    growing = {_table_of(operation, default_schema) for operation in creating}
    if not growing:
        return schema
    ddl = ";\n".join(str(CreateTable(table).compile(dialect=context.dialect)) for table in context.sorted_tables)
    modelled = engine.read_ddl([TextFile("the models", ddl)], default_schema, Diagnostics()).tables
    tables = dict(schema.tables)
    for name in growing & modelled.keys():
        old = tables.get(name)
        tables[name] = replace(old, columns={**modelled[name].columns, **old.columns}) if old else modelled[name]
    return replace(schema, tables=tables, names=schema.names | tables.keys())


def take_column_drops(upgrade: ops.UpgradeOps) -> list[ops.MigrateOperation]:
    """Removes them from where they are."""
    taken: list[ops.MigrateOperation] = []
    for table in (operation for operation in upgrade.ops if isinstance(operation, ops.ModifyTableOps)):
        if drops := [operation for operation in table.ops if isinstance(operation, ops.DropColumnOp)]:
            table.ops[:] = [operation for operation in table.ops if operation not in drops]
            taken.append(ops.ModifyTableOps(table.table_name, drops, schema=table.schema))
    return taken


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
