"""Where T-SQL differs from the standard SQL of the shared renderer. Above all, it has no truth values."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.value_types import Family
from ruleroute.sql.syntax import SortKey, Syntax, one_if
from ruleroute_sqlserver.language.types import TYPE_PREFIX, family_of
from ruleroute_sqlserver.sql import casts, conditions, shapes, text, values

_ANY_NUMBER = Column("", f"{TYPE_PREFIX}decimal", "decimal(38, 10)")


class _Clock(NamedTuple):
    sql: str
    type: str


class SqlServerSyntax(Syntax):
    title = "SQL Server"
    count = "COUNT_BIG"

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def comment(self, words: str, /) -> str:
        return text.comment(words)

    def storage(self, column: Column) -> str:
        return values.storage(column)

    def first_row(self, columns: str, rest: str) -> str:
        return f"SELECT TOP (1) {columns} {rest}"

    def temporary(self, name: str, columns: str, rest: str) -> str:
        return f"SELECT {columns} INTO {name} {rest}"

    def change(self, table: str, settings: str, test: str) -> str:
        start = f"UPDATE t SET {settings}" if settings else "DELETE t"
        return f"{start} FROM {table} AS t WHERE {test}"

    def ordering(self, keys: Iterable[SortKey]) -> str:
        return conditions.ordering(keys)

    def is_true(self, test: str) -> str:
        return f"({test})"

    def is_surely_true(self, test: str) -> str:
        return f"{one_if(test)} = 1"

    def as_flag(self, test: str) -> str:
        return f"CASE WHEN {test} THEN 1 END"

    def is_flagged(self, column: str) -> str:
        return f"{column} = 1"

    def differ(self, ones: Sequence[str], others: Sequence[str]) -> str:
        """Before 2022 there is no IS DISTINCT FROM. This takes two NULLs for different too."""
        same = " AND ".join(f"{one} = {other}" for one, other in zip(ones, others, strict=True))
        return f"CASE WHEN {same} THEN 0 ELSE 1 END = 1"

    def violation(self, condition: NotNull | Predicate, applies: Expression | None, table: Table | None) -> str:
        return f"{conditions.flag(condition, applies)} = 1" if applies else conditions.broken(condition)

    def joins(self, key: ForeignKey, table: TableName, schema: Schema, child: str, parent: str) -> str:
        return conditions.joins(key, table, schema, child, parent)

    def with_tables(self, expression: Expression, stand_in: Callable[[TableName], str | None]) -> Expression:
        return conditions.with_tables(expression, stand_in)

    def of_row(self, sql: str, row: str) -> str:
        return f"({conditions.with_own_columns(sql, lambda name: f'{row}.{self.quote(name)}')})"

    def as_number(self, value: str, /) -> str:
        return casts.from_text(shapes.trimmed(value), _ANY_NUMBER)

    def age(self, check: TableCheck, column: str, tests: Sequence[str]) -> str:
        clock = _clock_like(check, column)
        value = f"CAST({self.quote(column)} AS {clock.type})"
        counted = " AND ".join([*tests, f"{value} <= DATEADD(day, {check.days_ahead}, {clock.sql})"])
        return f"DATEDIFF_BIG(second, MAX(CASE WHEN {counted} THEN {value} END), {clock.sql})"

    def time_before(self, check: TableCheck, column: str, seconds: int) -> str:
        return f"DATEADD(minute, -{seconds // 60}, {_clock_like(check, column).sql})"

    def json_member(self, document: str, name: str) -> str:
        return f"JSON_VALUE({document}, {values.json_path(name)})"


SYNTAX = SqlServerSyntax()


def _clock_like(check: TableCheck, column: str) -> _Clock:
    """The run's clock in the type that suits the column."""
    if check.target is not None and family_of(check.target.columns[column].type) is Family.ZONED:
        clock = _Clock("SYSDATETIMEOFFSET()", "datetimeoffset")
    else:
        clock = _Clock("SYSDATETIME()", "datetime2")
    if check.clock:
        return _Clock(values.moment_sql(check.clock, clock.type), clock.type)
    return clock
