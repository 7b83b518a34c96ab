"""DDL for a person to read and run. It bears no mark, and is not resumable."""

from dataclasses import dataclass, replace

from ruleroute.model.conditions import NotNull, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Schema
from ruleroute.model.steps import Addition, Existing
from ruleroute_sqlserver.migrations.plan import keys
from ruleroute_sqlserver.migrations.plan.marks import Part
from ruleroute_sqlserver.migrations.plan.nullability import Nullability
from ruleroute_sqlserver.migrations.plan.steps import dropping, untrusted
from ruleroute_sqlserver.sql.text import qualified, quote


@dataclass(frozen=True)
class SqlServerRepairs:
    schema: Schema

    def add(self, addition: Addition) -> list[str]:
        table = addition.table
        condition = addition.condition
        if isinstance(condition, Unique):
            known = self.schema.tables[table]
            lax = [name for name in condition.columns or () if condition.primary and not known.columns[name].not_null]
            columns = filter(None, (Nullability.of(self.schema, table, name) for name in lax))
            creation = keys.creation(addition, known, online=False).sql
            return [*(column.alteration("NOT NULL") for column in columns), creation]
        if isinstance(condition, NotNull) and addition.where is None:
            column = Nullability.of(self.schema, table, condition.column)
            if column and not column.obstacle(tightening=True):
                return [column.alteration("NOT NULL")]
        part = Part(table, "CONSTRAINT", addition.name)
        return [untrusted(part, condition, addition.where), _trusting(table, addition.name)]

    def drop(self, table: TableName, constraint: Constraint) -> list[str]:
        if isinstance(constraint.condition, NotNull):
            column = Nullability.of(self.schema, table, constraint.condition.column)
            return [column.alteration("NULL")] if column and not column.obstacle(tightening=False) else []
        return [dropping(keys.part_of(Existing(table, constraint, "", None)))] if constraint.name else []

    def enforce(self, table: TableName, constraint: Constraint) -> list[str]:
        """One that the DDL leaves unnamed is reached through all of its table's."""
        if isinstance(constraint.condition, Unique):
            index = quote(constraint.name) if constraint.name else "ALL"
            return [f"ALTER INDEX {index} ON {qualified(table)} REBUILD"]
        return [_trusting(table, constraint.name)]

    def enable_triggers(self, table: TableName) -> list[str]:
        """No foreign key rests on triggers here."""
        return []

    def retype(self, table: TableName, column: Column, like: Column) -> list[str]:
        retyped = replace(column, type=like.type, storage=like.storage, collation=like.collation)
        altered = Nullability(Schema(), self.schema.tables[table], retyped)
        return [altered.alteration("NOT NULL" if column.not_null else "NULL")]


def _trusting(table: TableName, name: str | None) -> str:
    constraint = quote(name) if name else "ALL"
    return f"ALTER TABLE {qualified(table)} WITH CHECK CHECK CONSTRAINT {constraint}"
