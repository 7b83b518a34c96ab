"""Keeps the models' changes and the rules' from working against each other in one revision."""

from alembic.operations import ops

from ruleroute.migrations.alembic.models import ModelChanges
from ruleroute.migrations.alembic.operations import added_key, added_name, dropped_name, flattened, keep_only, table_of
from ruleroute.migrations.plan.changes import Changes
from ruleroute.migrations.plan.existing import added
from ruleroute.model.conditions import NotNull
from ruleroute.model.marks import Mark, with_mark
from ruleroute.model.names import TableName


def leave_to_rules(models: ModelChanges, changes: Changes, store: str) -> None:
    """Takes out what the rules' steps do, what would undo their constraints and marks, and drops of the store."""
    keys = {e.in_models for e in changes.claimed if not isinstance(e.condition, NotNull)}
    kept = keys - {existing.in_models for existing in (*changes.drops, *changes.renames)}
    required = {e.in_models for e in (*changes.claimed, *changes.taken_over) if isinstance(e.condition, NotNull)}
    taken = {(existing.table, existing.constraint) for existing in changes.taken_over}

    def stays(operation: ops.MigrateOperation) -> bool:
        table = table_of(operation, models.default_schema)
        if isinstance(operation, ops.DropTableOp | ops.DropIndexOp) and table.schema == store:
            return False
        if isinstance(operation, ops.AlterColumnOp):
            if (table, operation.column_name) in required:
                operation.modify_nullable = None
            _keep_mark(operation)
            return operation.has_changes()
        if table in models.tables and (table, added_key(operation, models.tables[table])) in taken:
            return False
        return (table, dropped_name(operation)) not in keys and (table, added_name(operation)) not in kept

    keep_only(models.upgrade, stays)


def _keep_mark(operation: ops.AlterColumnOp) -> None:
    if (mark := Mark.within(operation.existing_comment)) and operation.modify_comment is not False:
        comment = with_mark(operation.modify_comment or None, mark)
        operation.modify_comment = False if comment == operation.existing_comment else comment


def needs_models_first(models: ModelChanges, changes: Changes) -> bool:
    """Whether they give a table what a new constraint may need, or would overwrite a mark that a step has changed."""
    if changes.adoptions:
        return True
    needed = {table for a in changes.additions for table in (a.table, getattr(a.condition, "parent", None))}
    changed = (*map(added, changes.additions), *changes.drops, *changes.releases)
    marked = {existing.in_models for existing in changed if isinstance(existing.condition, NotNull)}
    for operation in flattened(models.upgrade):
        table = table_of(operation, models.default_schema)
        shapes = isinstance(operation, ops.CreateTableOp | ops.AddColumnOp | ops.AddConstraintOp)
        if isinstance(operation, ops.CreateIndexOp):
            shapes = operation.unique
        elif isinstance(operation, ops.AlterColumnOp):
            shapes = operation.modify_type is not None
            if operation.modify_comment is not False and (table, operation.column_name) in marked:
                return True
        if shapes and table in needed:
            return True
    return False


def take_late(models: ModelChanges, changes: Changes) -> list[ops.MigrateOperation]:
    """Takes out what has to wait until the rules' old constraints have gone. A dropped table's indexes go along."""
    freed = {(existing.table, existing.name) for existing in changes.drops}
    gone = {removed.table for removed in models.removed() if removed.column is None}
    late = []

    def stays(operation: ops.MigrateOperation) -> bool:
        table = table_of(operation, models.default_schema)
        if table in gone or isinstance(operation, ops.DropColumnOp) or (table, added_name(operation)) in freed:
            late.append(_at_top_level(operation, table, models.default_schema))
            return False
        return True

    keep_only(models.upgrade, stays)
    return late


def _at_top_level(operation: ops.MigrateOperation, table: TableName, default_schema: str) -> ops.MigrateOperation:
    if isinstance(operation, ops.DropTableOp):
        return operation
    schema = None if table.schema == default_schema else table.schema
    return ops.ModifyTableOps(table.name, [operation], schema=schema)
