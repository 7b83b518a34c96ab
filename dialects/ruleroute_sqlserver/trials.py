"""Tries rules and constraints on rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique, with_expressions
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Table
from ruleroute.model.trials import Demand, Moved, Outcome, Row, RowTest, Tried
from ruleroute.sql.trials import counting_moved, shares_key, tried_in_parts
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import REFUSED, ServerError
from ruleroute_sqlserver.migrations.apply.offenders import COUNT_TIMEOUT
from ruleroute_sqlserver.sql.casts import from_text
from ruleroute_sqlserver.sql.conditions import assertion, flag, joins, key_sql, with_tables
from ruleroute_sqlserver.sql.syntax import SYNTAX
from ruleroute_sqlserver.sql.text import TEXT, literal, qualified, quote
from ruleroute_sqlserver.sql.values import definition

_COPY = "#ruleroute_trial"
_NUMBER = "ruleroute_row"


def _attempt(connection: Connection, sql: str) -> list[Any] | ServerError:
    """Gives the error if a value has caused it."""
    try:
        return connection.execute(sql)
    except ServerError as error:
        if error.number is None:
            raise
        if not (error.is_of_values or error.number in REFUSED):
            raise SqlError(str(error)) from None
        return error


@contextmanager
def _copy(connection: Connection, elements: Sequence[str]) -> Iterator[None]:
    _attempt(connection, f"CREATE TABLE {_COPY} ({', '.join([f'{_NUMBER} int NOT NULL', *elements])})")
    try:
        yield
    finally:
        connection.optional(f"DROP TABLE {_COPY}")


def _inserting(table: Table, number: int, row: Row) -> str:
    """A value that does not convert is NULL."""
    texts = [
        f"CAST({'NULL' if text is None else literal(text)} AS {TEXT}) AS t{at}" for at, text in enumerate(row.values())
    ]
    values = [from_text(f"t{at}", table.columns[name]) for at, name in enumerate(row)]
    source = f"(SELECT {', '.join([f'{number} AS n', *texts])}) AS given"
    names = ", ".join([_NUMBER, *map(quote, row)])
    return f"INSERT INTO {_COPY} ({names}) SELECT {', '.join(['n', *values])} FROM {source}"


def _is_broken(condition: NotNull | Predicate, where: Expression | None) -> str:
    in_full = with_expressions(condition, with_tables)
    assert isinstance(in_full, NotNull | Predicate)
    return f"{flag(in_full, where and with_tables(where))} = 1"


def try_rows(connection: Connection, table: Table, tests: Sequence[RowTest], rows: Sequence[Row]) -> list[Tried]:
    def ask(some: Sequence[RowTest], given: Sequence[Row]) -> list[Any] | None:
        names = list(given[0])
        outputs = [*(f"{quote(name)} IS NULL" for name in names), *(_is_broken(*test) for test in some)]
        flags = ", ".join(f"CASE WHEN {output} THEN 1 ELSE 0 END" for output in outputs)
        statements = [f"DELETE FROM {_COPY}", *(_inserting(table, *numbered) for numbered in enumerate(given))]
        query = f"SELECT {flags} FROM {_COPY} AS {quote(table.name.name)} ORDER BY {_NUMBER}"
        answer = _attempt(connection, ";\n".join([*statements, query]))
        if isinstance(answer, ServerError):
            return None
        for row, found in zip(given, answer, strict=True):
            if any(is_null and row[name] is not None for name, is_null in zip(names, found, strict=False)):
                return None
        return [found[len(names) :] for found in answer]

    with _copy(connection, [definition(column) for column in table.columns.values()]):
        return tried_in_parts(ask, tests, rows)


def try_constraint(connection: Connection, table: Table, test: RowTest, rows: Sequence[Row]) -> list[Outcome]:
    elements = {name: definition(column) for name, column in table.columns.items()}
    if isinstance(test.condition, NotNull) and not test.where:
        elements[test.condition.column] = elements[test.condition.column].removesuffix("NULL") + "NOT NULL"
    else:
        elements[""] = f"CHECK ({assertion(*test)})"
    outcomes = []
    with _copy(connection, list(elements.values())):
        for number, row in enumerate(rows):
            answer = _attempt(connection, _inserting(table, number, row))
            is_refused = isinstance(answer, ServerError) and answer.number in REFUSED
            outcomes.append(
                Outcome.PASSES if isinstance(answer, list) else Outcome.FAILS if is_refused else Outcome.RAISES
            )
    return outcomes


def count_moved(
    connection: Connection, table: TableName, before: Sequence[Demand], after: Sequence[Demand], schema: Schema
) -> Moved:
    alias = quote(table.name)

    def broken(demand: Demand) -> str:
        condition, where = demand
        scope = with_tables(where).sql if where else None
        if isinstance(condition, NotNull | Predicate):
            return _is_broken(condition, where)
        if isinstance(condition, Unique):
            return shares_key(condition, [key_sql(with_tables(key)) for key in condition.keys], scope)
        assert isinstance(condition, ForeignKey)
        joined = joins(condition, table, schema, alias, "ruleroute_parent")
        missing = f"NOT EXISTS (SELECT 1 FROM {qualified(condition.parent)} AS ruleroute_parent WHERE {joined})"
        return " AND ".join([*([f"({scope})"] if scope else []), *SYNTAX.refers(condition, alias), missing])

    query = counting_moved(f"{qualified(table)} AS {alias}", [*map(broken, before)], [*map(broken, after)], "COUNT_BIG")
    connection.limit_statements(COUNT_TIMEOUT)
    try:
        answer = _attempt(connection, query)
    finally:
        connection.limit_statements(0)
    if isinstance(answer, ServerError):
        raise SqlError(f"a rule raises an error on some row: {answer}")
    return Moved(*answer[0])
