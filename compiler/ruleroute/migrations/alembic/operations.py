"""Reads the operations that Alembic's autogenerate has found."""

from collections.abc import Callable, Iterator, Sequence

from alembic.operations import ops

from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Table


def flattened(container: ops.OpContainer) -> Iterator[ops.MigrateOperation]:
    for operation in container.ops:
        if isinstance(operation, ops.OpContainer):
            yield from flattened(operation)
        else:
            yield operation


def keep_only(container: ops.OpContainer, stays: Callable[[ops.MigrateOperation], bool]) -> None:
    kept: list[ops.MigrateOperation] = []
    for operation in container.ops:
        if isinstance(operation, ops.OpContainer):
            keep_only(operation, stays)
            if operation.ops:
                kept.append(operation)
        elif stays(operation):
            kept.append(operation)
    container.ops[:] = kept


def table_of(operation: ops.MigrateOperation, default_schema: str) -> TableName:
    if isinstance(operation, ops.CreateForeignKeyOp):
        return TableName(operation.kw.get("source_schema") or default_schema, operation.source_table)
    return TableName(getattr(operation, "schema", None) or default_schema, getattr(operation, "table_name", None) or "")


def dropped_name(operation: ops.MigrateOperation) -> str | None:
    """Of the constraint or index that it drops; for a NOT NULL, of its column."""
    match operation:
        case ops.DropConstraintOp(constraint_name=str(name)) | ops.DropIndexOp(index_name=str(name)):
            return name
        case ops.AlterColumnOp(modify_nullable=True):
            return operation.column_name
    return None


def added_name(operation: ops.MigrateOperation) -> str | None:
    """Of the constraint or index that it adds."""
    adds = isinstance(operation, ops.AddConstraintOp | ops.CreateIndexOp)
    name = getattr(operation, "constraint_name", None) or getattr(operation, "index_name", None)
    return name if adds and isinstance(name, str) else None


def added_key(operation: ops.MigrateOperation, model: Table) -> Constraint | None:
    """The model's key or reference that it adds."""
    match operation:
        case ops.CreateForeignKeyOp():
            return _find(model, ForeignKey, added_name(operation), operation.local_cols)
        case ops.CreateUniqueConstraintOp():
            return _find(model, Unique, added_name(operation), operation.columns)
        case ops.CreateIndexOp(unique=True):
            columns = [column.name for column in operation.to_index().columns]
            return _find(model, Unique, added_name(operation), columns, is_index=True)
    return None


def _find(
    model: Table, kind: type[Unique | ForeignKey], name: str | None, columns: Sequence[str], *, is_index: bool = False
) -> Constraint | None:
    """Without a name, or under one that is cut short, by its columns."""
    for constraint in model.constraints:
        if isinstance(constraint.condition, kind) and name and constraint.name == name:
            return constraint
    for constraint in model.constraints:
        key = constraint.condition
        if not isinstance(key, kind) or key.columns != tuple(columns):
            continue
        if isinstance(key, ForeignKey) or (key.index == is_index and not key.primary):
            return constraint
    return None
