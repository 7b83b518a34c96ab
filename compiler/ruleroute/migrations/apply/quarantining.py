"""What moving old rows into quarantine has to heed on every engine."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition


class Referrer(NamedTuple):
    child: TableName
    key: ForeignKey


def in_moving_order(additions: Sequence[Addition]) -> list[Addition]:
    """Keys come last, so that the row which is kept is one that breaks no other rule."""
    return sorted(additions, key=lambda addition: isinstance(addition.condition, Unique))


def referrers(parents: Collection[TableName], schema: Schema, planned: Sequence[Addition]) -> Iterator[Referrer]:
    """The foreign keys to those tables. One that the plan is only about to add counts too."""
    conditions = [(table.name, c.condition) for table in schema.tables.values() for c in table.constraints]
    conditions += [(addition.table, addition.condition) for addition in planned]
    for child, key in conditions:
        if isinstance(key, ForeignKey) and key.parent in parents:
            yield Referrer(child, key)
