"""The referential actions that SQL Server refuses. Some turn on all the other references."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from ruleroute.model.conditions import ForeignKey
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition
from ruleroute_sqlserver.schema.model import Reference

_EVENTS = ("delete", "update")

Path = tuple[Reference, ...]


class _Change(NamedTuple):
    table: TableName
    event: str
    # For an update of only some columns.
    columns: tuple[str, ...] | None = None


def require_possible(addition: Addition, others: Sequence[Reference], schema: Schema) -> None:
    key = addition.condition
    assert isinstance(key, ForeignKey)
    for event, action in zip(_EVENTS, key.actions, strict=True):
        if reason := next(_objections(addition, key, event, action, schema), None):
            remedy = f"Leave out `on_{event}`, or give it another action."
            raise SqlError(f"SQL Server refuses `on_{event}: {action}`, since {reason}", remedy=remedy)
    new = Reference(addition.table, addition.name, key)
    if new.acts:
        _require_single_paths(new, others)


def _require_single_paths(new: Reference, others: Sequence[Reference]) -> None:
    acting: dict[TableName, list[Reference]] = {reference.key.parent: [] for reference in (*others, new)}
    for reference in (*others, new):
        if reference.acts:
            acting[reference.key.parent].append(reference)
    for root, event in product(acting, _EVENTS):
        for table, path in _meetings(root, event, acting):
            if not any(reference is new for reference in path):
                continue
            names = ", ".join(dict.fromkeys(r.name or f"a reference of {r.table}" for r in path if r is not new))
            change = "a delete from" if event == "delete" else "an update of"
            raise SqlError(
                f"SQL Server lets an action reach a table only once, and with {names or 'this'} "
                f"{change} {root} would reach {table} twice",
                remedy="Leave out the action on one of them. If the other is on its way out, roll that out first.",
            )


def _objections(addition: Addition, key: ForeignKey, event: str, action: str | None, schema: Schema) -> Iterator[str]:
    if action in (None, "restrict") or (event, action) == ("delete", "cascade"):
        return
    table = schema.tables.get(addition.table)
    for name in key.columns:
        column = table.columns.get(name) if table else None
        required = name in addition.mandatory or bool(column and column.not_null)
        if column and (column.generated or (column.sequenced and not column.default)):
            yield f"the server gives {name} its values"
        elif required and action == "set null":
            yield f"{name} cannot be NULL"
        elif required and action == "set default" and column and not column.default:
            yield f"{name} cannot be NULL and has no default"


def _meetings(
    root: TableName, event: str, acting: dict[TableName, list[Reference]]
) -> Iterator[tuple[TableName, Path]]:
    """The tables that are reached a second time, each with the references on both ways to it."""
    reached: dict[TableName, Path] = {root: ()}
    pending = [_Change(root, event)]
    while pending:
        parent, event, changed = pending.pop()
        for reference in acting.get(parent, ()):
            key = reference.key
            path = (*reached[parent], reference)
            action = key.actions[_EVENTS.index(event)]
            if action in (None, "restrict") or (changed and not {*changed} & {*key.parent_columns}):
                continue
            if reference.table in reached:
                yield reference.table, (*reached[reference.table], *path)
                continue
            reached[reference.table] = path
            if action == "cascade":
                pending.append(_Change(reference.table, event))
            else:  # setting columns is an update of just those
                pending.append(_Change(reference.table, "update", key.columns))
