"""Tables as they stand part-way through DDL. Each dialect's reader changes them as its server would."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal

from ruleroute.diagnostics import Place
from ruleroute.model.conditions import (
    Exclusion,
    ForeignKey,
    NotNull,
    Unique,
    all_expressions,
    with_columns,
    with_expressions,
)
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Table


@dataclass(eq=False)
class DraftTable:
    name: TableName
    columns: dict[str, Column] = field(default_factory=dict)
    constraints: list[Constraint] = field(default_factory=list)
    partition_key: tuple[str | None, ...] = ()
    children: list["DraftTable"] = field(default_factory=list)
    # By the name of an index that is not unique: its columns, or the first of them.
    indexes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The foreign keys, of any table, whose triggers on this one are switched off.
    bypassed_keys: set[tuple["DraftTable", str | None]] = field(default_factory=set)
    place: Place | None = None
    # As in Table.
    rewritten: set[str] = field(default_factory=set)

    @property
    def partitioned(self) -> bool:
        return bool(self.partition_key)

    @property
    def kind(self) -> Literal["table", "partitioned", "parent"]:
        if self.partitioned:
            return "partitioned"
        return "parent" if self.children else "table"

    def family(self) -> Iterator["DraftTable"]:
        """The table and all that inherit from it or are its partitions."""
        yield self
        for child in self.children:
            yield from child.family()

    def constraint(self, name: str | None) -> Constraint | None:
        return next((c for c in self.constraints if name is not None and c.name == name), None)

    def swap(self, old: Constraint, new: Constraint) -> None:
        self.constraints[self.constraints.index(old)] = new

    def require(self, column: str) -> None:
        for member in self.family():
            member.columns[column] = replace(member.columns[column], not_null=True)

    @property
    def primary_key(self) -> tuple[str, ...]:
        return Table(self.name, self.columns, tuple(self.constraints)).primary_key


class Draft:
    def __init__(self, renamed: Callable[[Expression, str, str], Expression]) -> None:
        """`renamed` gives an expression with one column's name changed."""
        self.renamed = renamed
        self.tables: dict[TableName, DraftTable] = {}
        # Views and the like, of which DDL does not spell out the columns.
        self.others: set[TableName] = set()

    def finished(self) -> dict[TableName, Table]:
        parents: dict[TableName, tuple[TableName, ...]] = {}
        for table in self.tables.values():
            for child in table.children:
                parents[child.name] = (*parents.get(child.name, ()), table.name)
        bypassed: dict[tuple[DraftTable, str | None], tuple[TableName, ...]] = {}
        for table in self.tables.values():
            for key in table.bypassed_keys:
                bypassed[key] = (*bypassed.get(key, ()), table.name)
        return {
            name: Table(
                name,
                table.columns,
                tuple(table.constraints),
                table.kind,
                parents.get(name, ()),
                partition_key=table.partition_key,
                indexed=frozenset(table.columns.keys() & {columns[0] for columns in table.indexes.values()}),
                bypassed={c.name: on for c in table.constraints if c.name and (on := bypassed.get((table, c.name)))},
                place=table.place,
                rewritten=frozenset(table.rewritten),
            )
            for name, table in self.tables.items()
        }

    def locate(self, place: Callable[[], Place]) -> None:
        """Gives the tables that the last statement has created their place."""
        for table in takewhile(lambda table: table.place is None, reversed(self.tables.values())):
            table.place = place()

    def change_references(self, parent: TableName, change: Callable[[ForeignKey], ForeignKey | None]) -> None:
        """Change the foreign keys that point at a table, or drop those for which None is given."""
        for table in self.tables.values():
            for constraint in list(table.constraints):
                if isinstance(key := constraint.condition, ForeignKey) and key.parent == parent:
                    if changed := change(key):
                        table.swap(constraint, replace(constraint, condition=changed))
                    else:
                        table.constraints.remove(constraint)

    def drop_table(self, table: DraftTable) -> None:
        for member in list(table.family()):
            self.tables.pop(member.name, None)
            self.change_references(member.name, lambda key: None)
        for other in self.tables.values():
            other.children = [child for child in other.children if child.name in self.tables]

    def drop_column(self, table: DraftTable, column: str) -> None:
        for member in table.family():
            member.columns.pop(column, None)
            member.constraints = [c for c in member.constraints if column not in columns_of(c)]
        self.change_references(table.name, lambda key: None if column in key.parent_columns else key)

    def rename_table(self, table: DraftTable, new: TableName) -> None:
        old = table.name
        table.name = new
        self.tables = {other.name: other for other in self.tables.values()}
        self.change_references(old, lambda key: replace(key, parent=new))

    def rename_column(self, table: DraftTable, old: str, new: str) -> None:
        def column(name: str) -> str:
            return new if name == old else name

        def constraint(written: Constraint) -> Constraint:
            condition = with_expressions(with_columns(written.condition, column), expression)
            where = expression(written.where) if written.where else None
            return replace(written, condition=condition, where=where)

        def expression(written: Expression) -> Expression:
            return self.renamed(written, old, new)

        for member in table.family():
            member.columns = {column(name): replace(c, name=column(name)) for name, c in member.columns.items()}
            member.indexes = {index: tuple(map(column, names)) for index, names in member.indexes.items()}
            member.partition_key = tuple(None if name is None else column(name) for name in member.partition_key)
            member.constraints = [constraint(one) for one in member.constraints]
        self.change_references(
            table.name, lambda key: replace(key, parent_columns=tuple(map(column, key.parent_columns)))
        )


def columns_of(constraint: Constraint) -> set[str]:
    expressions = all_expressions(constraint.condition, constraint.where)
    columns = {node.text for expression in expressions for node in expression.tree.walk() if node.op is Op.NAME}
    match constraint.condition:
        case NotNull(column):
            columns.add(column)
        case ForeignKey(own):
            columns.update(own)
        case Unique(include=included) | Exclusion(include=included):
            columns.update(included)
    return columns
