"""Reads the operations that Alembic's autogenerate has found."""

from collections.abc import Callable, Iterator

from alembic.operations import ops

from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Table


def flattened(container: ops.OpContainer) -> Iterator[ops.MigrateOperation]:
    for operation in container.ops:
        yield from flattened(operation) if isinstance(operation, ops.OpContainer) else [operation]


def keep_only(container: ops.OpContainer, stays: Callable[[ops.MigrateOperation], bool]) -> None:
    kept = []
    for operation in container.ops:
        if isinstance(operation, ops.OpContainer):
            keep_only(operation, stays)
        if bool(operation.ops) if isinstance(operation, ops.OpContainer) else stays(operation):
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
    """The model's key or reference that it adds. Without a name, or under one that is cut short, by its columns."""
    shape: tuple[type, tuple[str, ...], bool]
    match operation:
        case ops.CreateForeignKeyOp():
            name, shape = operation.constraint_name, (ForeignKey, tuple(operation.local_cols), False)
        case ops.CreateUniqueConstraintOp():
            name, shape = operation.constraint_name, (Unique, tuple(operation.columns), False)
        case ops.CreateIndexOp(unique=True):
            name, shape = operation.index_name, (Unique, tuple(c.name for c in operation.to_index().columns), True)
        case _:
            return None
    keys = [c for c in model.constraints if isinstance(c.condition, shape[0])]
    alike = (
        c
        for c in keys
        if (getattr(c.condition, "columns", None), getattr(c.condition, "index", False)) == shape[1:]
        and not getattr(c.condition, "primary", False)
    )
    return next((c for c in keys if c.name == name), None) or next(alike, None)
