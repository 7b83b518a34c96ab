"""Where DuckDB differs from the standard SQL of the shared renderer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ruleroute.engine import registry
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName, spelled
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.value_types import Family
from ruleroute.sql.syntax import Syntax
from ruleroute_duckdb.language.clock import timestamp
from ruleroute_duckdb.language.types import storage_of
from ruleroute_duckdb.sql import numbers, text


@dataclass(frozen=True)
class DuckDbSyntax(Syntax):
    title = "DuckDB"
    # The tables that only a schema describes. They exist nowhere, and count as empty.
    described: Mapping[TableName, Table] = field(default_factory=dict)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def qualified(self, table: TableName) -> str:
        if table not in self.described:
            return super().qualified(table)
        nulls = {name: f"CAST(NULL AS {storage_of(c)})" for name, c in self.described[table].columns.items()}
        return f"(SELECT {text.select_list(nulls)} WHERE false)"

    def storage(self, column: Column) -> str:
        return storage_of(column)

    def with_tables(self, expression: Expression, stand_in: Callable[[TableName], str | None]) -> Expression:
        tables = {TableName(*node.name) for node in expression.tree.walk() if node.op is Op.TABLE}
        if not tables:
            return expression
        sql = expression.sql
        # A translation has the tree of the user's text, and so the places in that.
        written = registry.embedded().language.parse(sql).tree.walk()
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

    def comparable(self, value: str, column: Column) -> str:
        kind = registry.type_of(column)
        if kind.family is Family.PADDED or kind.ignores_case is not None:
            value = f"rtrim({value}, ' ')"
        return f"lower({value})" if kind.ignores_case else value

    def of_row(self, sql: str, row: str) -> str:
        return f"(SELECT {sql} FROM (SELECT {row}.*) AS ruleroute_own)"

    def as_number(self, value: str, /) -> str:
        number = numbers.trimmed(value)
        return text.only_if(text.matches(number, r"[-+]?[0-9]+(\.[0-9]+)?"), f"TRY_CAST({number} AS DECIMAL(38,12))")

    def age(self, check: TableCheck, column: str, tests: Sequence[str]) -> str:
        assert check.clock
        clock = timestamp(check.clock)
        value = f"CAST({self.quote(column)} AS TIMESTAMPTZ)"
        latest = f"{clock} + INTERVAL '{check.days_ahead} day'"
        counted = " AND ".join([*tests, f"isfinite({value})", f"{value} <= {latest}"])
        return f"CAST(floor((epoch_us({clock}) - epoch_us(max({value}) FILTER ({counted}))) / 1e6) AS BIGINT)"

    def time_before(self, check: TableCheck, column: str, seconds: int) -> str:
        assert check.clock
        return f"{timestamp(check.clock)} - to_seconds({seconds})"

    def json_member(self, document: str, name: str) -> str:
        pointer = "/" + name.replace("~", "~0").replace("/", "~1")
        return f"json_extract_string({document}, {self.literal(pointer)})"


SYNTAX = DuckDbSyntax()
