"""Has the server parse a table's rules. That resolves names, types and constants, runs nothing and needs no right."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import psycopg

from ruleroute.diagnostics import Diagnostic
from ruleroute.model.conditions import Exclusion, ForeignKey, Unique, expressions_of
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Schema
from ruleroute_postgres.errors import describe
from ruleroute_postgres.sql.conditions import joins, with_tables
from ruleroute_postgres.sql.text import qualified

_HEAD = "PREPARE ruleroute AS "
_NOT_COMPARABLE = "The values of a key must be comparable with each other. Check the columns' types."


class _Query(NamedTuple):
    sql: str
    # The one that it selects, unless it compares the values of a key.
    expression: Expression | None = None


def verify_rules(
    connection: psycopg.Connection[Any], table: TableName, rules: Sequence[RoutedRule]
) -> list[Diagnostic]:
    """All at once, and only after an error one by one."""
    queries = [query.sql for routed in rules for query in _queries(table, routed)]
    if not queries or _parsed(connection, f"; DEALLOCATE ruleroute; {_HEAD}".join(queries)) is None:
        return []
    return [problem for routed in rules if (problem := _problem(connection, table, routed))]


def _problem(connection: psycopg.Connection[Any], table: TableName, routed: RoutedRule) -> Diagnostic | None:
    for sql, expression in _queries(table, routed):
        error = _parsed(connection, sql)
        # Whatever needs the schema says so, along with the other rights.
        if error is None or error.sqlstate == "42501":
            continue
        if expression is None:
            return Diagnostic(describe(error), routed.rule.place, _NOT_COMPARABLE)
        offset = int(error.diag.statement_position or 0) - len(f"{_HEAD}SELECT (") - 1
        is_as_written = sql.startswith(f"SELECT ({expression.sql})")
        place = expression.place_of(max(offset, 0) if is_as_written else 0) or routed.rule.place
        return Diagnostic(describe(error), place, error.diag.message_hint or "PostgreSQL refuses it as it stands.")
    return None


def _queries(table: TableName, routed: RoutedRule) -> Iterator[_Query]:
    rows = f"FROM {qualified(table)}"
    condition = routed.condition
    expressions = [e for e in (*expressions_of(condition), routed.where) if e]
    texts = [with_tables(expression, lambda name, _: qualified(name)) for expression in expressions]
    for expression, sql in zip(expressions, texts, strict=True):
        if expression.column is None:
            yield _Query(f"SELECT ({sql}) {rows}", expression)
    match condition:
        case Unique(keys):
            yield _Query(f"SELECT {rows} ORDER BY {', '.join(f'({sql})' for sql in texts[: len(keys)])}")
        case Exclusion(_, operators):
            tests = (f"({sql}) {operator} ({sql})" for sql, operator in zip(texts, operators, strict=False))
            yield _Query(f"SELECT {rows} WHERE {' AND '.join(tests)}")
        case ForeignKey(parent=parent):
            joined = joins(condition, table, Schema(), "c", "p")
            yield _Query(f"SELECT {rows} AS c JOIN {qualified(parent)} AS p ON {joined}")


def _parsed(connection: psycopg.Connection[Any], query: str) -> psycopg.Error | None:
    try:
        with connection.transaction():
            connection.execute(f"{_HEAD}{query}; DEALLOCATE ruleroute")
    except psycopg.Error as error:
        if (error.sqlstate or "")[:2] not in ("0A", "22", "3F", "42"):
            raise
        return error
    return None
