"""Where DuckDB differs from the standard SQL of the shared renderer."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruleroute.engine import registry
from ruleroute.model.checks import TableCheck
from ruleroute.model.expression import Node
from ruleroute.model.schema import Column
from ruleroute.model.value_types import Family
from ruleroute.sql.emulation.syntax import EmulatingSyntax
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.language.clock import timestamp
from ruleroute_duckdb.language.types import storage_of
from ruleroute_duckdb.sql import numbers, text


@dataclass(frozen=True)
class DuckDbSyntax(EmulatingSyntax):
    title = "DuckDB"
    dialect = "duckdb"

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def parsed(self, sql: str) -> Node:
        return registry.embedded().language.parse(sql).tree

    def matches(self, value: str, pattern: str) -> str:
        return text.matches(value, pattern)

    def storage(self, column: Column) -> str:
        return storage_of(column)

    def comparable(self, value: str, column: Column) -> str:
        kind = registry.type_of(column)
        if kind.family is Family.PADDED or kind.ignores_case is not None:
            value = f"rtrim({value}, ' ')"
        return f"lower({value})" if kind.ignores_case else value

    def of_row(self, sql: str, row: str) -> str:
        return f"(SELECT {sql} FROM (SELECT {row}.*) AS ruleroute_own)"

    def as_number(self, value: str, /) -> str:
        number = numbers.trimmed(value)
        return only_if(text.matches(number, r"[-+]?[0-9]+(\.[0-9]+)?"), f"TRY_CAST({number} AS DECIMAL(38,12))")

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
