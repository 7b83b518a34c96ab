"""Names the indexes that partitions get for their parent's key, as the server would."""

from functools import cached_property

from ruleroute.model.conditions import Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Schema, Table
from ruleroute.model.steps import Addition
from ruleroute_postgres.language.library import PostgresSchema
from ruleroute_postgres.schema.naming import default_name


class IndexNames:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.chosen: dict[tuple[TableName, str], str] = {}

    @cached_property
    def taken(self) -> set[TableName]:
        taken = set(self.schema.names)
        if isinstance(self.schema, PostgresSchema):
            taken.update(self.schema.taken)
        for table in self.schema.tables.values():
            taken.update(TableName(table.name.schema, c.name) for c in table.constraints if c.name)
        return taken

    def choose(self, partition: Table, key: Constraint, addition: Addition) -> str:
        """The same answer each time that it is asked for one key."""
        asked = partition.name, addition.mark.definition
        if asked not in self.chosen:
            earlier = self._earlier(partition, key) if addition.restores else None
            self.chosen[asked] = earlier or self._free_name(partition, key, addition)
            self.taken.add(TableName(partition.name.schema, self.chosen[asked]))
        return self.chosen[asked]

    def _free_name(self, partition: Table, key: Constraint, addition: Addition) -> str:
        table = partition.name
        taken = {other.name for other in self.taken if other.schema == table.schema}
        if not addition.restores:
            # DDL does not spell out what the parent's other keys are called on a partition.
            inherited = (c for parent in self.schema.ancestors(partition) for c in parent.constraints)
            taken |= {default_name(table.name, c, ()) for c in inherited if isinstance(c.condition, Unique)}
        if addition.displaces:
            taken.add(default_name(table.name, key, ()))
        if addition.succeeds:  # the old primary key has gone by then
            taken.discard(default_name(table.name, key, ()))
        return default_name(table.name, key, taken)

    def _earlier(self, partition: Table, key: Constraint) -> str | None:
        return next(
            (c.name for c in partition.constraints if (c.condition, c.where) == (key.condition, key.where)), None
        )
