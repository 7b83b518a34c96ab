"""Tries rules on rows."""

import re
from collections.abc import Sequence
from typing import Any

import duckdb

from ruleroute.model.conditions import Exclusion, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Table
from ruleroute.model.trials import Demand, Moved, Row, RowTest, Tried
from ruleroute.model.value_types import MOMENTS
from ruleroute.sql.emulation.spellings import plain_pattern
from ruleroute.sql.trials import counting_moved, shares_key, tried_in_parts
from ruleroute_duckdb.connection import OF_SQL, OF_VALUES, Connection, describe
from ruleroute_duckdb.sql.casts import Target
from ruleroute_duckdb.sql.syntax import SYNTAX
from ruleroute_duckdb.sql.text import literal, quote


def _is_broken(condition: NotNull | Predicate, where: Expression | None) -> str:
    if isinstance(condition, NotNull):
        test = f"{quote(condition.column)} IS NULL"
    else:
        test = f"({condition.expression.sql}) IS {str(condition.fails_on).upper()}"
    return f"CASE WHEN {where.sql} THEN {test} ELSE false END" if where else test


def _attempt(connection: Connection, sql: str) -> list[Any] | duckdb.Error:
    """Gives the error if a value has caused it."""
    try:
        return connection.rows(sql)
    except OF_SQL as error:
        raise SqlError(describe(error)) from None
    except OF_VALUES as error:
        return error


def _converted(column: Column, text: str, rows: Sequence[Row]) -> str:
    """The SQL that reads any date takes longer to plan than all the rest."""
    target = Target.of(column)
    plain = plain_pattern(target.type.family) if target.type.family in MOMENTS else None
    values = [row[column.name] for row in rows]
    is_plain = plain and all(value is None or re.fullmatch(plain, value) for value in values)
    return f"{target.from_plain(text) if is_plain else target.from_text(text)} AS {quote(column.name)}"


def try_rows(connection: Connection, table: Table, tests: Sequence[RowTest], rows: Sequence[Row]) -> list[Tried]:
    def ask(some: Sequence[RowTest], given: Sequence[Row]) -> list[Any] | None:
        names = list(given[0])
        texts = [f"t{at}" for at in range(len(names))]
        values = (
            ", ".join(
                [str(number), *("NULL::VARCHAR" if (text := row[name]) is None else literal(text) for name in names)]
            )
            for number, row in enumerate(given)
        )
        source = f"(VALUES ({'), ('.join(values)})) AS given ({', '.join(['ruleroute_row', *texts])})"
        converted = (_converted(table.columns[name], text, given) for name, text in zip(names, texts, strict=True))
        outputs = ", ".join([*(f"{quote(name)} IS NULL" for name in names), *(_is_broken(*test) for test in some)])
        answer = _attempt(
            connection,
            f"WITH ruleroute_rows AS MATERIALIZED (SELECT {', '.join(['ruleroute_row', *converted])} FROM {source})\n"
            f"SELECT {outputs} FROM ruleroute_rows AS {quote(table.name.name)} ORDER BY ruleroute_row",
        )
        if not isinstance(answer, list):
            return None
        for row, found in zip(given, answer, strict=True):
            if any(is_null and row[name] is not None for name, is_null in zip(names, found, strict=False)):
                return None
        return [found[len(names) :] for found in answer]

    return tried_in_parts(ask, tests, rows)


def count_moved(connection: Connection, table: TableName, before: Sequence[Demand], after: Sequence[Demand]) -> Moved:
    alias = quote(table.name)

    def broken(demand: Demand) -> str:
        condition, where = demand
        if isinstance(condition, NotNull | Predicate):
            return _is_broken(condition, where)
        if isinstance(condition, Unique):
            return shares_key(condition, [f"({key.sql})" for key in condition.keys], where.sql if where else None)
        if isinstance(condition, Exclusion):
            raise SqlError("DuckDB cannot count the rows that break an exclusion")
        pairs = zip(condition.columns, condition.parent_columns, strict=True)
        joined = " AND ".join(f"ruleroute_parent.{quote(theirs)} = {alias}.{quote(own)}" for own, theirs in pairs)
        missing = f"NOT EXISTS (FROM {SYNTAX.qualified(condition.parent)} AS ruleroute_parent WHERE {joined})"
        return " AND ".join([*([f"({where.sql})"] if where else []), *SYNTAX.refers(condition, alias), missing])

    source = f"{SYNTAX.qualified(table)} AS {alias}"
    answer = _attempt(connection, counting_moved(source, [*map(broken, before)], [*map(broken, after)]))
    if not isinstance(answer, list):
        raise SqlError(f"a rule raises an error on some row: {describe(answer)}")
    return Moved(*answer[0])
