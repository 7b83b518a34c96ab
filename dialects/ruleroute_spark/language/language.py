"""Spark's SQL as the language of a rule file. Its rules run on Spark alone, as they are written."""

from datetime import datetime
from typing import TYPE_CHECKING

from ruleroute.model.schema import Column
from ruleroute.model.value_types import Type
from ruleroute.sql.emulation.language import OwnLanguage
from ruleroute_spark.language.clock import pin_clock
from ruleroute_spark.language.types import TYPE_PREFIX, type_named
from ruleroute_spark.sql import text

if TYPE_CHECKING:
    from ruleroute.sql.emulation.parser import Parser

_PHRASES = {
    "length": "length({0})",
    "not_empty": "{0} <> ''",
    "cardinality": "array_size({0})",
    "matches": "regexp_like({0}, {1})",
    "matches_any_case": "regexp_like({0}, '(?iu)' || {1})",
    "now": "current_timestamp()",
    "ago": "current_timestamp() - INTERVAL '{0} {1}'",
    "later": "{0} + INTERVAL '{1} {2}'",
}


class SparkLanguage(OwnLanguage):
    name = "spark"
    title = "Spark"
    name_quote = "`"
    phrases = _PHRASES
    nulls_sort_low = True

    def parser(self) -> "Parser":
        from ruleroute_spark.language.parser import SparkParser  # sqlglot is slow to import

        return SparkParser()

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def column_type(self, column: Column) -> Type:
        return type_named(column.type.removeprefix(TYPE_PREFIX))

    def pin_clock(self, sql: str, moment: datetime, /) -> str:
        return pin_clock(sql, moment)
