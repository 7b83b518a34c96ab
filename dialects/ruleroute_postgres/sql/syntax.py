"""Where PostgreSQL differs from the standard SQL of the shared renderer, or has a quicker form."""

from collections.abc import Callable, Iterable, Sequence

from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.sql.syntax import Syntax
from ruleroute_postgres.language.statements import timestamp
from ruleroute_postgres.sql import conditions, text

_NUMBER = r"^\s*[-+]?[0-9]{1,200}(\.[0-9]{1,200})?\s*$"


class PostgresSyntax(Syntax):
    title = "PostgreSQL"

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def own_rows(self, name: TableName, table: Table | None) -> str:
        return conditions.own_rows(name, table)

    def bracketed(self, query: str) -> str:
        return text.bracketed(query)

    def none_null(self, values: Iterable[str]) -> str:
        """IS NOT NULL would ask that of every field of a composite value."""
        return f"num_nulls({', '.join(values)}) = 0"

    def differ(self, ones: Sequence[str], others: Sequence[str]) -> str:
        return f"ROW({', '.join(ones)}) IS DISTINCT FROM ROW({', '.join(others)})"

    def equal_or_both_null(self, one: str, other: str) -> str:
        """Unlike the standard forms, this can be a hash join."""
        return f"ARRAY[{one}] = ARRAY[{other}] AND num_nulls({one}) = num_nulls({other})"

    def violation(self, condition: NotNull | Predicate, applies: Expression | None, table: Table | None) -> str:
        return conditions.violation(condition, applies, table)

    def joins(self, key: ForeignKey, table: TableName, schema: Schema, child: str, parent: str) -> str:
        return conditions.joins(key, table, schema, child, parent)

    def key_part(self, part: Expression) -> str:
        return f"({part.sql})"

    def comparable(self, value: str, column: Column) -> str:
        return conditions.comparable(value, column)

    def count_where(self, tests: Sequence[str]) -> str:
        return f"count(*) FILTER (WHERE {' AND '.join(tests) or 'true'})"

    def with_tables(self, expression: Expression, stand_in: Callable[[TableName], str | None]) -> Expression:
        def relation(table: TableName, has_alias: bool) -> str:
            name = stand_in(table)
            if name is None:
                return self.qualified(table)
            return name if has_alias else f"{name} AS {self.quote(table.name)}"

        return Expression(conditions.with_tables(expression, relation), expression.tree)

    def of_row(self, sql: str, row: str) -> str:
        return f"({conditions.with_own_columns(sql, lambda name: f'{row}.{self.quote(name)}')})"

    def as_number(self, value: str, /) -> str:
        return f'CASE WHEN {value}::text COLLATE "C" ~ {self.literal(_NUMBER)} THEN {value}::numeric END'

    def age(self, check: TableCheck, column: str, tests: Sequence[str]) -> str:
        clock = _clock(check)
        value = f"{self.quote(column)}::timestamptz"
        latest = f"{clock} + interval '{check.days_ahead} day'"
        counted = " AND ".join([*tests, f"isfinite({value})", f"{value} <= {latest}"])
        return f"floor(extract(epoch FROM {clock} - max({value}) FILTER (WHERE {counted})))::bigint"

    def time_before(self, check: TableCheck, column: str, seconds: int) -> str:
        return f"{_clock(check)} - interval '{seconds} seconds'"

    def json_member(self, document: str, name: str) -> str:
        return f"{document} ->> {self.literal(name)}"


SYNTAX = PostgresSyntax()


def _clock(check: TableCheck) -> str:
    return timestamp(check.clock) if check.clock else "now()"
