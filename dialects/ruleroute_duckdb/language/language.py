"""DuckDB's SQL as the language of a rule file. Its rules run on DuckDB alone, as they are written."""

from datetime import datetime
from typing import TYPE_CHECKING

from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Column
from ruleroute.model.value_types import Type
from ruleroute.sql.emulation.language import OwnLanguage
from ruleroute_duckdb.language.clock import pin_clock
from ruleroute_duckdb.language.types import type_named
from ruleroute_duckdb.sql import text

if TYPE_CHECKING:
    from ruleroute.sql.emulation.parser import Parser

_PHRASES = {
    "length": "length({0})",
    "not_empty": "{0} <> ''",
    "cardinality": "len({0})",
    "matches": "regexp_matches({0}, {1})",
    "matches_any_case": "regexp_matches({0}, {1}, 'i')",
    "now": "now()",
    "ago": "now() - INTERVAL '{0} {1}'",
    "later": "{0} + INTERVAL '{1} {2}'",
}


class DuckDbLanguage(OwnLanguage):
    name = "duckdb"
    name_quote = '"'
    phrases = _PHRASES
    title = "DuckDB"
    nulls_sort_low = None

    def parser(self) -> "Parser":
        from ruleroute_duckdb.language.parser import DuckDbParser  # sqlglot is slow to import

        return DuckDbParser()

    def reads_clock(self, node: Node) -> bool:
        is_age_today = node.op is Op.CALL and node.name == ("age",) and len(node.args) == 1
        return is_age_today or super().reads_clock(node)

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def column_type(self, column: Column) -> Type:
        return type_named(column.type.partition(":")[2])

    def pin_clock(self, sql: str, moment: datetime, /) -> str:
        return pin_clock(sql, moment)
