"""What SQLAlchemy's models say, and the schema that their changes will leave."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import sqlalchemy as sa
from alembic.autogenerate.api import AutogenContext
from alembic.operations import ops
from sqlalchemy.schema import AddConstraint, CreateIndex, CreateTable, ExecutableDDLElement

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.capabilities import ReadsDdl
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.migrations.alembic.convention import convention_of
from ruleroute.migrations.alembic.nullability import declared_nullable
from ruleroute.migrations.alembic.operations import added_key, dropped_name, flattened, table_of
from ruleroute.model.conditions import NotNull
from ruleroute.model.names import TableName
from ruleroute.model.orm import Models
from ruleroute.model.schema import Column, Constraint, Schema, Table


def declared_tables(
    tables: Sequence[sa.Table], sql_dialect: sa.Dialect, engine: Dialect, default_schema: str
) -> dict[TableName, Table]:
    statements: list[ExecutableDDLElement] = [CreateTable(table) for table in tables]
    statements += (CreateIndex(index) for table in tables for index in table.indexes)
    statements += (AddConstraint(key) for table in tables for key in table.foreign_key_constraints if key.use_alter)
    ddl = ";\n".join(str(statement.compile(dialect=sql_dialect)) for statement in statements)
    return dict(ReadsDdl.of(engine).read_ddl([TextFile("the models", ddl)], default_schema, Diagnostics()).tables)


class Removed(NamedTuple):
    """What the models drop: a column, or with None the whole table."""

    table: TableName
    column: str | None

    def __str__(self) -> str:
        return f"{self.table}.{self.column}" if self.column else str(self.table)


@dataclass
class ModelChanges:
    context: AutogenContext
    upgrade: ops.UpgradeOps
    default_schema: str
    tables: dict[TableName, Table] = field(default_factory=dict)
    pending: set[tuple[TableName, Constraint]] = field(default_factory=set)
    # The columns that get another type, as they are now.
    retyped: dict[tuple[TableName, str], Column] = field(default_factory=dict)

    def amend(self, schema: Schema, engine: Dialect) -> Schema:
        """The schema as the models' own changes will leave it, since the rules are written for that."""
        self.tables = declared_tables(self.context.sorted_tables, self.context.dialect, engine, self.default_schema)
        tables = dict(schema.tables)
        names = set(schema.names)
        for operation in flattened(self.upgrade):
            name = table_of(operation, self.default_schema)
            if isinstance(operation, ops.DropTableOp):
                tables.pop(name, None)
                names.discard(name)
            elif isinstance(operation, ops.CreateTableOp) and name in self.tables:
                tables[name] = self.tables[name]
                names.add(name)
            elif name in self.tables and name in schema.tables:
                tables[name] = self._after(operation, tables[name], self.tables[name])
        if tables == schema.tables:
            return schema
        return replace(schema, tables=tables, names=frozenset(names))

    def _after(self, operation: ops.MigrateOperation, table: Table, model: Table) -> Table:
        columns = dict(table.columns)
        match operation:
            case ops.AddColumnOp():
                columns = {**model.columns, **columns}
            case ops.DropColumnOp(column_name=name):
                del columns[name]
            case ops.AlterColumnOp(column_name=name):
                if operation.modify_type is not None:
                    self.retyped[table.name, name] = columns[name]
                    typed = model.columns[name]
                    columns[name] = replace(columns[name], type=typed.type, storage=typed.storage)
                if operation.modify_nullable is False and not columns[name].not_null:
                    columns[name] = replace(columns[name], not_null=True)
                    self.pending.add((table.name, Constraint(None, NotNull(name))))
        if (key := added_key(operation, model)) and key not in table.constraints:
            self.pending.add((table.name, key))
            return replace(table, constraints=(*table.constraints, key))
        return replace(table, columns=columns)

    def models(self) -> Models:
        """Call it after `amend`."""
        nullable = {
            (TableName(column.table.schema or self.default_schema, column.table.name), column.name)
            for column in declared_nullable(self.context.sorted_tables)
        }
        new_tables = []
        new_columns = []
        dropped = set()
        for operation in flattened(self.upgrade):
            table = table_of(operation, self.default_schema)
            if isinstance(operation, ops.CreateTableOp):
                new_tables.append(table)
            elif isinstance(operation, ops.AddColumnOp):
                new_columns.append((table, operation.column.name))
            elif name := dropped_name(operation):
                dropped.add((table, name))
        return Models(
            self.tables,
            are_migrated=True,
            new_tables=new_tables,
            new_columns=new_columns,
            pending=self.pending,
            dropped=dropped,
            nullable=nullable,
            convention=convention_of(self.context.metadata, self.default_schema),
        )

    def removed(self) -> list[Removed]:
        removed = []
        for operation in flattened(self.upgrade):
            table = table_of(operation, self.default_schema)
            if isinstance(operation, ops.DropTableOp):
                removed.append(Removed(table, None))
            elif isinstance(operation, ops.DropColumnOp):
                removed.append(Removed(table, operation.column_name))
        return removed
