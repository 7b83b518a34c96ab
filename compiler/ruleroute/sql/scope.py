"""The tables of a run, and what the rules of each see of the others."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

from ruleroute.model.check_plan import CheckPlan, Sight, TablePlan
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.sql.table import RunTable

EngineTable = TypeVar("EngineTable", bound=RunTable)


class Scope(ABC, Generic[EngineTable]):
    def __init__(self, plan: CheckPlan, table_type: Callable[[TablePlan, Schema], EngineTable]) -> None:
        self.plan = plan
        self.tables = {name: table_type(table, plan.schema) for name, table in plan.tables.items()}
        self.groups = [[self.tables[table.check.name] for table in group] for group in plan.groups]

    def stamp(self, run_id: int | None) -> None:
        for table in self.tables.values():
            table.run_id = run_id or 0

    @abstractmethod
    def stand_in(self, table: EngineTable, sight: Sight) -> str | None:
        """A FROM item, without an alias, that shows the table so. None if there is no way to."""

    def seen_by(self, reader: EngineTable, expression: Expression) -> Expression:
        """The expression with its tables qualified, and with the rows that this run brings them."""

        def stand_in(name: TableName) -> str | None:
            sight = self.plan.sight(reader.plan, name)
            return self.stand_in(self.tables[name], sight) if sight else None

        return reader.syntax.with_tables(expression, stand_in)
