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
        schema = self.schema
        taken = {*schema.names, *(schema.taken if isinstance(schema, PostgresSchema) else ())}
        return taken | {
            TableName(t.name.schema, c.name) for t in schema.tables.values() for c in t.constraints if c.name
        }

    def choose(self, partition: Table, key: Constraint, addition: Addition) -> str:
        """The same answer each time that it is asked for one key."""
        table = partition.name
        if (table, addition.mark.definition) not in self.chosen:
            name = self._earlier(partition, key) if addition.restores else None
            taken = {other.name for other in self.taken if other.schema == table.schema}
            # DDL does not spell out what the parent's other keys are called on a partition.
            inherited = (c for parent in self.schema.ancestors(partition) for c in parent.constraints)
            if not addition.restores:
                taken |= {default_name(table.name, c, ()) for c in inherited if isinstance(c.condition, Unique)}
            if addition.displaces:
                taken.add(default_name(table.name, key, ()))
            if addition.succeeds:  # the old primary key has gone by then
                taken -= {default_name(table.name, key, ())}
            self.chosen[table, addition.mark.definition] = name = name or default_name(table.name, key, taken)
            self.taken.add(TableName(table.schema, name))
        return self.chosen[table, addition.mark.definition]

    def _earlier(self, partition: Table, key: Constraint) -> str | None:
        return next(
            (c.name for c in partition.constraints if (c.condition, c.where) == (key.condition, key.where)), None
        )
