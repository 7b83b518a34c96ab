"""The words of an engine that may check rows for a table which it does not have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from ruleroute.model.conditions import ForeignKey
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.names import TableName, spelled
from ruleroute.model.schema import Schema, Table
from ruleroute.sql.syntax import Syntax


def marker(start: int) -> str:
    """After a column of a translated `from`: where it stood in the user's text, so that it can be respelled."""
    return f"/*{start}*/"


@dataclass(frozen=True)
class EmulatingSyntax(Syntax, ABC):
    dialect: ClassVar[str]
    # The tables that only a schema describes. They exist nowhere, and count as empty.
    described: Mapping[TableName, Table] = field(default_factory=dict)

    def qualified(self, table: TableName) -> str:
        if table not in self.described:
            return super().qualified(table)
        columns = self.described[table].columns
        nulls = ", ".join(f"CAST(NULL AS {self.storage(c)}) AS {self.quote(name)}" for name, c in columns.items())
        return f"(SELECT {nulls} WHERE false)"

    def is_own(self, expression: Expression) -> bool:
        """Whether it is the user's text, as opposed to a translation."""
        return expression.dialect in (None, self.dialect)

    @abstractmethod
    def parsed(self, sql: str) -> Node: ...

    def with_tables(self, expression: Expression, stand_in: Callable[[TableName], str | None]) -> Expression:
        tables = {TableName(*node.name) for node in expression.tree.walk() if node.op is Op.TABLE}
        if not tables:
            return expression
        sql = expression.sql
        # A translation has the tree of the user's text, and so the places in that.
        written = self.parsed(sql).walk()
        for node in sorted((node for node in written if node.op is Op.TABLE), key=lambda node: -node.start):
            named = (table for table in tables if table.name.lower() == node.text.lower())
            table = spelled(TableName(*node.name), tables, str.lower) if len(node.name) > 1 else next(named)
            relation = stand_in(table) or self.qualified(table)
            alias = "" if node.args else f" AS {self.quote(table.name)}"
            sql = sql[: node.start] + relation + alias + sql[node.end :]
        return Expression(sql, expression.tree)

    def joins(self, key: ForeignKey, table: TableName, schema: Schema, child: str, parent: str) -> str:
        """As the parent's columns compare."""
        theirs = schema.tables.get(key.parent)
        tests = []
        for column, parent_column in zip(key.columns, key.parent_columns, strict=True):
            sides = [f"{parent}.{self.quote(parent_column)}", f"{child}.{self.quote(column)}"]
            if theirs:
                sides = [self.comparable(side, theirs.columns[parent_column]) for side in sides]
            tests.append(" = ".join(sides))
        return " AND ".join(tests)
