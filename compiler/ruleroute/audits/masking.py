"""A column that an audit takes for a reference to a masked one holds the same values, and is masked too."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.observations import Observation
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.masks import masked
from ruleroute.model.names import TableName


def with_masks(audited: AuditedSchema, observations: Sequence[Observation]) -> Iterator[Observation]:
    hidden = _found_to_be_hidden(audited, observations)
    for seen in observations:
        names = hidden[seen.table]
        if not names:
            yield seen
        elif not names.intersection(seen.lists):
            yield replace(seen, examples=[masked(row, names.__contains__) for row in seen.examples])


def _found_to_be_hidden(audited: AuditedSchema, observations: Sequence[Observation]) -> dict[TableName, set[str]]:
    children: dict[tuple[TableName, str], list[tuple[TableName, str]]] = defaultdict(list)
    keys = [(seen.table, seen.constraint.condition) for seen in observations]
    keys += ((table.name, key) for table in audited.tables for key in audited.referring(table))
    for table, key in keys:
        if isinstance(key, ForeignKey):
            for own, theirs in zip(key.columns, key.parent_columns, strict=False):
                children[key.parent, theirs].append((table, own))
    hidden: dict[TableName, set[str]] = defaultdict(set)
    waiting = [(table, column) for table, column in children if audited.masks.of(table).hides(column)]
    while waiting:
        for table, column in children.pop(waiting.pop(), ()):
            hidden[table].add(column)
            waiting.append((table, column))
    return hidden
