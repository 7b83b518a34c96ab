"""DDL for a person to read and run. It bears no mark, and is not resumable."""

from dataclasses import dataclass, replace

from ruleroute.model.conditions import ForeignKey, NotNull, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Schema
from ruleroute.model.steps import Addition, Existing
from ruleroute_sqlserver.audits.retyping import SqlServerRetyping
from ruleroute_sqlserver.migrations.plan import keys
from ruleroute_sqlserver.migrations.plan.marks import Part
from ruleroute_sqlserver.migrations.plan.nullability import Nullability
from ruleroute_sqlserver.migrations.plan.steps import dropping, untrusted
from ruleroute_sqlserver.sql.text import literal, qualified, quote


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

    def add_once(self, addition: Addition) -> list[str]:
        """No foreign key can rest on the filtered index that keeps NULLs distinct."""
        key = addition.condition
        assert isinstance(key, Unique)
        (creation,) = self.add(replace(addition, condition=replace(key, nulls_equal=True)))
        owner = f"OBJECT_ID({literal(qualified(addition.table))})"
        return [f"IF INDEXPROPERTY({owner}, {literal(addition.name)}, 'IndexID') IS NULL\n    {creation}"]

    def remake(self, addition: Addition, old: Constraint) -> list[str]:
        return [*self.drop(addition.table, old), *self.add(addition)] if old.name else []

    def beside(self, key: ForeignKey) -> ForeignKey | None:
        """An action may reach a table only once. The other key's is carried out before this one is checked."""
        return replace(key, on_delete=None, on_update=None, on_delete_columns=())

    @property
    def types(self) -> SqlServerRetyping:
        return SqlServerRetyping(self.schema)


def _trusting(table: TableName, name: str | None) -> str:
    constraint = quote(name) if name else "ALL"
    return f"ALTER TABLE {qualified(table)} WITH CHECK CHECK CONSTRAINT {constraint}"
