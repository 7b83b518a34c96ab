"""Keeps a correlated subquery from reading a whole table for each row.

A table that has no index for it is copied into one that has. And where many rows ask the same, as for the mean of their
category, the answers are worked out once. If either fails, the rule runs as it is written.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import psycopg

from ruleroute.model.check_plan import Check, RowCheck
from ruleroute.model.conditions import Predicate, all_expressions
from ruleroute.model.expression import Expression, Op
from ruleroute.model.gate_rules import GateRule
from ruleroute.model.names import TableName
from ruleroute.sql.syntax import where
from ruleroute_postgres.checks.estimates import estimate
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.isolation import probe
from ruleroute_postgres.checks.renderer import is_existence_test
from ruleroute_postgres.checks.table import SYSTEM_COLUMNS, PostgresTable
from ruleroute_postgres.language.correlations import is_correlated, scalar_subqueries, sought_by
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.sql.syntax import SYNTAX
from ruleroute_postgres.sql.text import qualified, quote, quote_all
from ruleroute_postgres.states import OF_STATEMENTS

# A copy with its index costs about as much as so many scans. Fewer rows than this need none.
SCANS_PER_COPY = 30
FEWEST_ROWS = 500
ROWS_PER_ANSWER = 10
# A guard in the rule may spare most rows the subquery, so the answers must not cost much more than reading its tables.
_SCANS_FOR_ANSWERS = 300
# Two equal values of these are the same in every way, unlike 1.0 and 1.00.
_EXACT = ("int2", "int4", "int8", "text", "varchar", "uuid", "bool", "date", "timestamp", "timestamptz")


def correlated(table: PostgresTable) -> Iterator[tuple[Check, Expression]]:
    """But for those that PostgreSQL runs as a join on equal values."""
    for check in table.plan.checks if table.size >= FEWEST_ROWS and not table.is_crowded else ():
        if not check.rule.reads.subquery or isinstance(check.rule, GateRule):
            continue
        for expression in filter(is_correlated, all_expressions(check.rule.condition, check.rule.where)):
            is_join = is_existence_test(check) and any(node.name == ("=",) for node in expression.tree.walk())
            if not is_join:
                yield check, expression


class _NoGainError(Exception):
    pass


@dataclass
class Lookups:
    connection: psycopg.Connection[Any]
    graph: PostgresGraph
    table: PostgresTable
    # By the FROM item that it stands for.
    _copies: dict[str, str] = field(default_factory=dict)
    _indexes: set[tuple[str, ...]] = field(default_factory=set)
    _count: int = 0

    def prepare(self) -> None:
        """Once the rows of the table's whole group are there."""
        for check, expression in correlated(self.table):
            copies: dict[TableName, str] = {}
            for name, indexes in sought_by(expression).items():
                with self._trying():
                    copies |= self._index(check, expression, name, indexes, copies)
            if isinstance(check, RowCheck) and not (is_existence_test(check) or check.rule.reads.behaviour.unstable):
                with self._trying():
                    self._answer(check, expression)

    @contextmanager
    def _trying(self) -> Iterator[None]:
        before = dict(self._copies), set(self._indexes), dict(self.table.rewritten)
        try:
            with self.connection.transaction():
                yield
        except (psycopg.Error, _NoGainError) as error:
            if isinstance(error, psycopg.Error) and not (error.sqlstate or "").startswith(OF_STATEMENTS):
                raise
            self._copies, self._indexes, self.table.rewritten = before

    def _new_name(self) -> str:
        self._count += 1
        return self.table[f"lookup_{self._count}"]

    def _seen(self, name: TableName) -> str:
        sight = self.graph.plan.sight(self.table.plan, name)
        return self.graph.stand_in(self.graph.tables[name], sight) if sight else qualified(name)

    def _cost(self, check: Check) -> float:
        query = probe(self.graph.renderer(self.table), check)
        return estimate(self.connection, query).cost if query else 0

    def _scan_cost(self, rows: str) -> float:
        return estimate(self.connection, f"SELECT FROM {rows} AS t").cost

    def _index(
        self,
        check: Check,
        expression: Expression,
        name: TableName,
        indexes: Sequence[tuple[str, ...]],
        earlier: Mapping[TableName, str],
    ) -> dict[TableName, str]:
        """Gives the table's copy, if that makes the rule cheaper. It lacks the table's own indexes."""
        if any(node.op is Op.INNER and node.text in SYSTEM_COLUMNS for node in expression.tree.walk()):
            return {}
        cost = self._cost(check)
        if cost <= self._scan_cost(self._seen(name)) * max(SCANS_PER_COPY, self.table.size / 10):
            return {}
        copy = {name: self._copy(self._seen(name), indexes)}
        self.table.rewritten[expression.sql] = self._with(expression, {**earlier, **copy})
        if self._cost(check) >= cost:
            raise _NoGainError
        return copy

    def _with(self, expression: Expression, copies: Mapping[TableName, str]) -> str:
        def stand_in(name: TableName) -> str | None:
            return copies.get(name) or (self._seen(name) if self.graph.plan.sight(self.table.plan, name) else None)

        return SYNTAX.with_tables(expression, stand_in).sql

    def _copy(self, rows: str, indexes: Sequence[tuple[str, ...]]) -> str:
        execute = self.connection.execute
        if rows not in self._copies:
            self._copies[rows] = self._new_name()
            execute(f"CREATE TEMPORARY TABLE {self._copies[rows]} AS SELECT * FROM {rows} AS t")
        copy = self._copies[rows]
        for keys in (keys for keys in indexes if (copy, *keys) not in self._indexes):
            # A btree refuses long values.
            for index in (f"({', '.join(f'({key})' for key in keys)})", f"USING hash (({keys[0]}))"):
                with self._trying():
                    execute(f"CREATE INDEX ON {copy} {index}")
                    self._indexes.add((copy, *keys))
                    break
        execute(f"ANALYZE {copy}")
        return copy

    def _answer(self, check: RowCheck, expression: Expression) -> None:
        table = self.table
        condition = check.rule.condition
        if not (isinstance(condition, Predicate) and condition.expression is expression):
            return
        renderer = self.graph.renderer(table)
        sql = renderer.seen(expression).sql
        for written, seen in reversed(
            list(zip(scalar_subqueries(expression.sql), scalar_subqueries(sql), strict=True))
        ):
            inside = [node for node in expression.tree.walk() if written.start < node.start < written.end]
            asked = list(dict.fromkeys(node.text for node in inside if node.op is Op.OWN))
            questions = f"SELECT DISTINCT {quote_all(asked)} FROM {renderer.rows}{where(renderer.applies(check))}"
            if not (asked and all(map(self._is_exact, asked))):
                continue
            if estimate(self.connection, questions).rows * ROWS_PER_ANSWER > table.size:
                continue
            query = f"SELECT *, {sql[seen.start : seen.end]} AS ruleroute_answer\nFROM ({questions}) AS {table.alias}"
            read = [table["rows"], *map(self._seen, check.rule.reads.tables)]
            if estimate(self.connection, query).cost > _SCANS_FOR_ANSWERS * sum(map(self._scan_cost, read)):
                continue
            answers = self._new_name()
            index = f"CREATE INDEX ON {answers} ({quote_all(asked)})"
            self.connection.execute(f"CREATE TEMPORARY TABLE {answers} AS {query}; {index}; ANALYZE {answers}")
            sql = sql[: seen.start] + _looked_up(answers, asked, table.alias) + sql[seen.end :]
        table.answered[check.number] = sql

    def _is_exact(self, name: str) -> bool:
        target = self.table.check.target
        column = target.columns.get(name) if target else None
        library = library_of(self.table.schema)
        check = self.table.check
        # A default can be new each time that it is read.
        if column is None or column.collation or (check.staged and name not in check.mapping):
            return False
        return library.base(column.type) in (*_EXACT, *library.labels)


def _looked_up(answers: str, asked: Sequence[str], row: str) -> str:
    """The test that finds NULLs too is the slower one."""
    pairs = [(f"{answers}.{quote(name)}", f"{row}.{quote(name)}") for name in asked]
    equal = " AND ".join(f"{one} = {other}" for one, other in pairs)
    alike = " AND ".join(f"({one} = {other} OR {one} IS NULL AND {other} IS NULL)" for one, other in pairs)
    lookup = f"SELECT ruleroute_answer FROM {answers} WHERE"
    return (
        f"(CASE WHEN num_nulls({quote_all(asked, f'{row}.')}) = 0 THEN ({lookup} {equal}) ELSE ({lookup} {alike}) END)"
    )
