"""Tries rules and constraints on rows. Each function is called inside a transaction that is not committed."""

from collections.abc import Sequence
from typing import Any

import psycopg

from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique, with_expressions
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.steps import Addition
from ruleroute.model.trials import Demand, Moved, Outcome, Row, RowTest, Tried
from ruleroute.sql.trials import counting_moved, shares_key, tried_in_parts
from ruleroute_postgres.checks.conversions import collated
from ruleroute_postgres.errors import describe
from ruleroute_postgres.migrations.apply.offenders import COUNT_TIMEOUT, offending
from ruleroute_postgres.sql.conditions import assertion, violation, with_tables
from ruleroute_postgres.sql.text import literal, qualified, quote
from ruleroute_postgres.states import OF_VALUES

Connection = psycopg.Connection[Any]

# To cast NaN to an integer counts as not supported.
_OF_VALUES = (*OF_VALUES, "0A")


def _attempt(connection: Connection, sql: str) -> list[Any] | psycopg.Error:
    """Gives the error if a value has caused it."""
    try:
        with connection.transaction():
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []
    except psycopg.Error as error:
        if connection.broken:
            raise
        if not (error.sqlstate or "").startswith(_OF_VALUES):
            raise SqlError(describe(error)) from None
        return error


def _value(text: str | None, column: Column) -> str:
    return collated(f"CAST({'NULL' if text is None else literal(text)} AS {column.storage})", column)


def _in_full(expression: Expression) -> Expression:
    return Expression(with_tables(expression, lambda name, _: qualified(name)), expression.tree)


def _violation(condition: NotNull | Predicate, where: Expression | None, table: Table | None) -> str:
    qualified_condition = with_expressions(condition, _in_full)
    assert isinstance(qualified_condition, NotNull | Predicate)
    return violation(qualified_condition, where and _in_full(where), table)


def try_rows(connection: Connection, table: Table, tests: Sequence[RowTest], rows: Sequence[Row]) -> list[Tried]:
    def ask(some: Sequence[RowTest], given: Sequence[Row]) -> list[Any] | None:
        names = ["ruleroute_row", *map(quote, given[0])]
        values = (
            ", ".join([str(number), *(_value(row[name], table.columns[name]) for name in given[0])])
            for number, row in enumerate(given)
        )
        # OFFSET keeps the values from being folded in as constants, which would raise other errors than a scan does.
        source = f"(VALUES ({'), ('.join(values)}) OFFSET 0) AS {quote(table.name.name)} ({', '.join(names)})"
        outputs = ", ".join(_violation(*test, table) for test in some)
        answer = _attempt(connection, f"SELECT {outputs} FROM {source} ORDER BY ruleroute_row")
        return answer if isinstance(answer, list) else None

    return tried_in_parts(ask, tests, rows)


def try_constraint(connection: Connection, table: Table, test: RowTest, rows: Sequence[Row]) -> list[Outcome]:
    copy = f"pg_temp.{quote(table.name.name)}"
    columns = [
        f"{quote(c.name)} {c.storage}{f' COLLATE {c.collation}' if c.collation else ''}" for c in table.columns.values()
    ]
    change = f"ADD CHECK ({assertion(*test, table)})"
    if isinstance(test.condition, NotNull) and not test.where:
        change = f"ALTER {quote(test.condition.column)} SET NOT NULL"
    connection.execute(f"CREATE TABLE {copy} ({', '.join(columns)})")
    made = _attempt(connection, f"ALTER TABLE {copy} {change}")
    if isinstance(made, psycopg.Error):
        raise SqlError(describe(made))
    outcomes = []
    for row in rows:
        values = ", ".join("NULL" if (text := row[name]) is None else literal(text) for name in table.columns)
        answer = _attempt(connection, f"INSERT INTO {copy} SELECT {values}")
        refusal = Outcome.FAILS if isinstance(answer, psycopg.IntegrityError) else Outcome.RAISES
        outcomes.append(Outcome.PASSES if isinstance(answer, list) else refusal)
    return outcomes


def count_moved(
    connection: Connection, table: TableName, before: Sequence[Demand], after: Sequence[Demand], schema: Schema
) -> Moved:
    def broken(demand: Demand) -> str:
        condition, where = demand
        if isinstance(condition, NotNull | Predicate):
            return _violation(condition, where, schema.tables.get(table))
        if isinstance(condition, Unique):
            return shares_key(
                condition, [f"({_in_full(key).sql})" for key in condition.keys], _in_full(where).sql if where else None
            )
        test = offending(Addition(table, "", condition, where, Mark("", "", None, "", "")), schema)
        return f"({_in_full(where).sql}) AND {test}" if where and isinstance(condition, ForeignKey) else test

    # Hidden rows would go uncounted; this makes them an error instead.
    connection.execute(
        f"SET LOCAL row_security = off; SET LOCAL statement_timeout = '{COUNT_TIMEOUT}'; SET LOCAL jit = off"
    )
    answer = _attempt(connection, counting_moved(qualified(table), [*map(broken, before)], [*map(broken, after)]))
    if isinstance(answer, psycopg.Error):
        raise SqlError(f"a rule raises an error on some row: {describe(answer)}")
    return Moved(*answer[0])
