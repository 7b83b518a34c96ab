"""Reads a schema as it will be once ruleroute's unfinished rollouts are done."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from ruleroute.migrations.plan.wanted import definition
from ruleroute.model.conditions import Deferrable, NotNull, Predicate, Unique
from ruleroute.model.expression import Op
from ruleroute.model.marks import Mark, is_draft, is_retired
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Schema, Table


def as_finished(schema: Schema) -> Schema:
    """What only leads up to a constraint stands for that constraint, once, and not yet validated."""
    pending: dict[TableName, dict[tuple[str, str], Constraint]] = {}
    for table in schema.tables.values():
        for part in table.constraints:
            if (mark := Mark.within(part.comment)) and mark.part:
                whole = _whole(part, mark)
                pending.setdefault(_owner(table, whole, schema), {})[mark.definition, mark.constraint] = whole
    tables = {
        name: _finished(table, [*pending.get(name, {}).values()], schema) for name, table in schema.tables.items()
    }
    return replace(schema, tables=tables)


def _whole(part: Constraint, mark: Mark) -> Constraint:
    whole = replace(part, name=mark.constraint, validated=False, comment=str(replace(mark, part=False)))
    if isinstance(part.condition, Predicate):
        column = next(node.text for node in part.condition.expression.tree.walk() if node.op is Op.NAME)
        return replace(whole, name=None, condition=NotNull(column))
    if isinstance(index := part.condition, Unique):
        # An index does not tell what kind of key it was built for, but the hash in its mark does.
        kinds = (key for key in _kinds(index) if definition(mark.project, key, part.where) == mark.definition)
        return replace(whole, condition=next(kinds, index))
    return whole


def _kinds(index: Unique) -> Iterator[Unique]:
    for deferrable in (None, *get_args(Deferrable)):
        for primary in (True, False):
            yield replace(index, index=False, primary=primary, deferrable=deferrable)


def _owner(table: Table, whole: Constraint, schema: Schema) -> TableName:
    """A partition's index or foreign key is taken for a part of the top table's."""
    above = [parent.name for parent in schema.ancestors(table) if parent.kind == "partitioned"]
    return above[-1] if above and not isinstance(whole.condition, NotNull) else table.name


def _finished(table: Table, pending: list[Constraint], schema: Schema) -> Table:
    """The NOT NULLs that only a pending primary key asks for are no rules of their own."""
    keys = [c for c in pending if isinstance(c.condition, Unique) and c.condition.primary]
    key_rules = {mark.rule for key in keys if (mark := Mark.within(key.comment))}
    # A child's copy of a CHECK has no mark, and would be left behind as its own.
    present = list(table.constraints)
    if table.parents:
        own = schema.own_constraints(table)
        present = [c for c in present if c in own or not isinstance(c.condition, Predicate | NotNull)]
    kept = []
    for constraint in (*present, *pending):
        mark = Mark.within(constraint.comment)
        if isinstance(required := constraint.condition, NotNull):
            mark = mark or Mark.within(table.columns[required.column].not_null_comment)
            is_scaffold = mark is not None and mark.rule in key_rules
        else:
            is_replaced = bool(keys) and constraint not in keys and getattr(constraint.condition, "primary", False)
            project = mark.project if mark else None
            is_scaffold = is_replaced or is_draft(constraint.name) or is_retired(constraint.name, project)
        if not (is_scaffold or (mark and mark.part)):
            kept.append(constraint)
    return replace(table, constraints=tuple(kept))
