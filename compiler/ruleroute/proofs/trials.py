"""Puts rows to an engine: the database if there is one, and else the embedded engine."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from ruleroute.checks.serverless.inference import digits_for
from ruleroute.engine import registry
from ruleroute.engine.capabilities import Embedded, TriesRows
from ruleroute.engine.language import Context
from ruleroute.engine.session import Session
from ruleroute.model.conditions import NotNull, Predicate, all_expressions
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.schema import Column, Table
from ruleroute.model.trials import Row, RowTest, Tried
from ruleroute.model.typed import Operation, Untranslatable
from ruleroute.model.value_types import FLOAT, Family
from ruleroute.proofs.tables import RowRule, RowTable

_NO_DECIMALS = ("nan", "infinity", "-infinity")
_ODD = (Operation.NOT_A_NUMBER, Operation.INFINITY, Operation.NEGATIVE_INFINITY)


class Trials(Protocol):
    @property
    def title(self) -> str: ...

    def run(self, table: RowTable, rules: Sequence[RowRule], rows: Sequence[Row]) -> Sequence[Tried]:
        """All rows have the same columns. Raises SqlError if the engine cannot run one of the rules."""


class ServerTrials:
    def __init__(self, session: Session) -> None:
        self.title = session.title
        self.session = TriesRows.of(session)

    def run(self, table: RowTable, rules: Sequence[RowRule], rows: Sequence[Row]) -> Sequence[Tried]:
        return self.session.try_rows(with_columns_of(table, rows[0]), [rule.test for rule in rules], rows)


def with_columns_of(table: RowTable, row: Row) -> Table:
    assert table.target
    return Table(table.name, {name: table.target.columns[name] for name in row})


class EmbeddedTrials:
    def __init__(self, connect: Callable[[], Session]) -> None:
        self._connect = connect

    @property
    def title(self) -> str:
        return registry.embedded().title

    @cached_property
    def _session(self) -> TriesRows:
        return TriesRows.of(self._connect())

    def run(self, table: RowTable, rules: Sequence[RowRule], rows: Sequence[Row]) -> Sequence[Tried]:
        if len({name.lower() for name in rows[0]}) < len(rows[0]):
            raise SqlError(f"{self.title} cannot tell apart names that differ only in case")
        decimals = [name for name in rows[0] if registry.type_of(table.columns[name]).family is Family.DECIMAL]
        # Only a float holds NaN and infinity here, so that stands in for a decimal which meets them.
        always = {name for rule in rules if _has_odd_decimal(rule, table) for name in rule.columns}
        lots: dict[frozenset[str], list[int]] = defaultdict(list)
        for at, row in enumerate(rows):
            odd = (name for name in decimals if name in always or (row[name] or "").lower() in _NO_DECIMALS)
            lots[frozenset(name for name in odd if table.domain(name).limits.has_infinity)].append(at)
        tried: dict[int, Tried] = {}
        for floats, positions in lots.items():
            lot = [rows[at] for at in positions]
            columns = {name: _held(table.columns[name], lot, as_float=name in floats) for name in rows[0]}
            tests = [_translated(rule.test, table, columns) for rule in rules]
            tried.update(zip(positions, self._session.try_rows(Table(table.name, columns), tests, lot), strict=True))
        return [tried[at] for at in range(len(rows))]


def _has_odd_decimal(rule: RowRule, table: RowTable) -> bool:
    nodes = (node for expression in all_expressions(*rule.test) for node in table.typed(expression).walk())
    return any(node.family is Family.DECIMAL and node.operation in _ODD for node in nodes)


def _held(column: Column, rows: Sequence[Row], *, as_float: bool) -> Column:
    if as_float:
        return Embedded.of(registry.embedded()).column_for(column.name, FLOAT)
    kind = registry.type_of(column)
    if kind.family is not Family.DECIMAL or kind.precision is not None:
        return column
    return replace(column, digits=digits_for({row[column.name] or "": 1 for row in rows}))


def _translated(test: RowTest, table: RowTable, columns: Mapping[str, Column]) -> RowTest:
    engine = registry.embedded()
    context = Context(table.name.name, is_condition=True, is_filter=False, version=engine.version)
    is_as_declared = all(column is table.columns[name] for name, column in columns.items())

    def translated(expression: Expression) -> Expression:
        if table.dialect_of(expression).name == engine.name:
            return expression
        try:
            typed = table.typed(expression, None if is_as_declared else columns)
            return replace(expression, sql=engine.printed(typed, context).sql)
        except Untranslatable as error:
            raise SqlError(f"{error.what} runs only on a server", remedy="Name one with --db.") from None

    condition = test.condition
    if isinstance(condition, Predicate):
        condition = replace(condition, expression=translated(condition.expression))
    else:
        condition = NotNull(table.column(condition.column))
    return RowTest(condition, test.where and translated(test.where))
