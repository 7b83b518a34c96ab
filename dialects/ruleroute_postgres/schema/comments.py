"""Applies COMMENT ON, since comments hold the marks."""

from dataclasses import replace
from typing import Any

from pglast.enums import ObjectType

from ruleroute.model.conditions import NotNull, Unique
from ruleroute_postgres.schema.constraints import names
from ruleroute_postgres.schema.naming import not_null_named
from ruleroute_postgres.schema.state import State
from ruleroute_postgres.schema.storage import change_storage


def apply_comment(state: State, node: Any) -> None:
    if node.objtype not in (ObjectType.OBJECT_INDEX, ObjectType.OBJECT_COLUMN, ObjectType.OBJECT_TABCONSTRAINT):
        return
    parts = names(node.object)
    *owner, name = parts
    if node.objtype == ObjectType.OBJECT_INDEX:
        _comment_on_index(state, parts, node.comment)
    elif not owner or not (table := state.tables.get(state.lookup(owner))):
        return
    elif node.objtype == ObjectType.OBJECT_COLUMN:
        if name in table.columns:
            table.columns[name] = replace(table.columns[name], comment=node.comment)
    elif (constraint := table.constraint(name)) and not isinstance(constraint.condition, NotNull):
        table.swap(constraint, replace(constraint, comment=node.comment))
    elif column := not_null_named(table, name):
        table.columns[column] = replace(table.columns[column], not_null_name=name, not_null_comment=node.comment)


def _comment_on_index(state: State, parts: tuple[str, ...], comment: str | None) -> None:
    if not (found := state.index_named(parts)):
        return
    table, key = found
    if isinstance(key.condition, Unique) and key.condition.index:
        table.swap(key, replace(key, comment=comment))
    else:  # it is the index of a constraint, which has a comment of its own
        change_storage(table, key, comment=comment)
