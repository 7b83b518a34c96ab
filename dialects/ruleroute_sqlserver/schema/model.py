"""What is known of a SQL Server schema besides its tables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ruleroute.model.conditions import ForeignKey, Unique
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Schema

ColumnName = tuple[TableName, str]


class Reference(NamedTuple):
    table: TableName
    name: str | None
    key: ForeignKey

    @property
    def acts(self) -> bool:
        return bool({*self.key.actions} - {None, "restrict"})


@dataclass(frozen=True)
class SqlServerSchema(Schema):
    # The alias type of a column, as SQL. The column itself has the base type.
    aliases: Mapping[ColumnName, str] = field(default_factory=dict)
    # What keeps ALTER COLUMN from making a column NOT NULL, and from changing it at all. DDL tells only of indexes.
    indexed: Mapping[ColumnName, Collection[str]] = field(default_factory=dict)
    bound: Mapping[ColumnName, Collection[str]] = field(default_factory=dict)
    # The names of the indexes whose filter only leaves out NULLs, and that are therefore shown without it.
    filtered: Collection[ColumnName] = frozenset()
    # The computed columns that are not PERSISTED.
    virtual: Collection[ColumnName] = frozenset()
    # Those of the tables that were not read in detail.
    other_references: Collection[Reference] = ()


def details(schema: Schema) -> SqlServerSchema:
    return schema if isinstance(schema, SqlServerSchema) else SqlServerSchema()


def references(schema: Schema) -> list[Reference]:
    constraints = ((table.name, c) for table in schema.tables.values() for c in table.constraints)
    own = (Reference(name, c.name, c.condition) for name, c in constraints if isinstance(c.condition, ForeignKey))
    return [*own, *details(schema).other_references]


def with_nulls(constraint: Constraint, columns: Mapping[str, Column]) -> Constraint:
    """SQL Server takes NULLs for equal. A filter that only leaves them out makes them distinct."""
    key = constraint.condition
    assert isinstance(key, Unique)
    members = [columns[name] for name in key.columns or ()]
    tested = _tested_for_null(constraint.where)
    if tested and {c.name.lower() for c in members if not c.not_null} <= tested <= {c.name.lower() for c in members}:
        return replace(constraint, where=None)
    # A NOT NULL of ruleroute's may go with its rule.
    nullable = any(not column.not_null or Mark.within(column.comment) for column in members)
    return replace(constraint, condition=replace(key, nulls_equal=nullable and not key.primary))


def _tested_for_null(where: Expression | None) -> set[str]:
    """The columns of a filter that says nothing but `a IS NOT NULL AND b IS NOT NULL`."""
    columns = set()
    pending = [where.tree] if where else []
    while pending:
        match pending.pop():
            case Node(Op.AND, _, args):
                pending += args
            case Node(Op.NOT, _, (Node(Op.IS_NULL, _, (Node(Op.NAME) as column,)),)):
                columns.add(column.text.lower())
            case _:
                return set()
    return columns
