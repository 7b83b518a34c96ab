"""Where Spark differs from the standard SQL of the shared renderer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ruleroute.engine import registry
from ruleroute.model.checks import TableCheck
from ruleroute.model.expression import Node, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column
from ruleroute.model.value_types import Family
from ruleroute.sql.emulation.syntax import EmulatingSyntax
from ruleroute.sql.syntax import only_if
from ruleroute_spark.language.clock import timestamp
from ruleroute_spark.language.types import storage_of
from ruleroute_spark.sql import text
from ruleroute_spark.sql.casts import trimmed


@dataclass(frozen=True)
class SparkSyntax(EmulatingSyntax):
    title = "Spark"
    dialect = "spark"
    # What Spark calls each table of its catalog.
    catalog: Mapping[TableName, str] = field(default_factory=dict)

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def outer(self, alias: str) -> str:
        """In a subquery Spark takes a.b for a field of its own column a, before it looks outside."""
        return f"ruleroute_{alias}"

    def qualified(self, table: TableName) -> str:
        return self.catalog.get(table) or super().qualified(table)

    def parsed(self, sql: str) -> Node:
        return registry.named(self.dialect).language.parse(sql).tree

    def matches(self, value: str, pattern: str) -> str:
        return text.matches(value, pattern)

    def storage(self, column: Column) -> str:
        return storage_of(column)

    def as_text(self, value: str, /) -> str:
        return f"TRY_CAST({value} AS STRING)"

    def equal_or_both_null(self, one: str, other: str) -> str:
        """Unlike the standard form, this can be a hash join."""
        return f"({one} <=> {other})"

    same_key_part = equal_or_both_null

    def comparable(self, value: str, column: Column) -> str:
        kind = registry.type_of(column)
        if kind.family is Family.PADDED or kind.ignores_case is not None:
            value = f"rtrim({value})"
        return text.lowered(value) if kind.ignores_case else value

    def of_row(self, sql: str, row: str) -> str:
        _, sql = text.unguarded(sql)
        starts = {node.start for node in self.parsed(sql).walk() if node.op is Op.NAME}
        for start in sorted(starts, reverse=True):
            sql = f"{sql[:start]}{row}.{sql[start:]}"
        return f"({sql})"

    def as_number(self, value: str, /) -> str:
        number = trimmed(value)
        return only_if(text.matches(number, r"[-+]?[0-9]+(\.[0-9]+)?"), f"TRY_CAST({number} AS DECIMAL(38,12))")

    def age(self, check: TableCheck, column: str, tests: Sequence[str]) -> str:
        assert check.clock
        clock = f"unix_micros({timestamp(check.clock)})"
        value = f"unix_micros(TRY_CAST({self.quote(column)} AS TIMESTAMP_LTZ))"
        counted = " AND ".join([*tests, f"{value} <= {clock} + {check.days_ahead * 86_400 * 10**6}"])
        return f"CAST(floor(({clock} - max({only_if(counted, value)})) / 1000000.0) AS BIGINT)"

    def time_before(self, check: TableCheck, column: str, seconds: int) -> str:
        assert check.clock
        return f"timestamp_micros(unix_micros({timestamp(check.clock)}) - {seconds * 10**6})"
