"""DuckDB's names, constants and types."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ruleroute.engine.language import Lexicon
from ruleroute.model.expression import SqlError
from ruleroute.model.schema import Column
from ruleroute.model.value_types import Family, Type
from ruleroute.sql.syntax import Syntax

TYPE_PREFIX = "duckdb:"

_PART = r'"(?:[^"]|"")+"|\w+'
_DECIMAL = re.compile(r"DECIMAL\((\d+),(\d+)\)")
_TYPES = {
    "SMALLINT": Type(Family.INTEGER, bits=16),
    "INTEGER": Type(Family.INTEGER, bits=32),
    "BIGINT": Type(Family.INTEGER, bits=64),
    "DOUBLE": Type(Family.FLOAT),
    "BOOLEAN": Type(Family.BOOLEAN),
    "VARCHAR": Type(Family.TEXT),
    "DATE": Type(Family.DATE),
    "TIMESTAMP": Type(Family.TIMESTAMP),
}


class DuckDbSyntax(Syntax):
    title = "DuckDB"


SYNTAX = DuckDbSyntax()


class DuckDbLexicon(Lexicon):
    title = SYNTAX.title
    nulls_sort_low = False

    def parse_name(self, text: str, /) -> tuple[str, ...]:
        if not re.fullmatch(rf"({_PART})(\.({_PART}))*", text):
            raise SqlError(f"{text} is not a name")
        return tuple(map(_unquoted, re.findall(_PART, text)))

    def name_key(self, name: str) -> str:
        return name.lower()

    def quote(self, name: str) -> str:
        return SYNTAX.quote(name)

    def literal(self, text: str, /) -> str:
        return SYNTAX.literal(text)

    def column_type(self, column: Column) -> Type:
        name = column.type.removeprefix(TYPE_PREFIX)
        if sized := _DECIMAL.fullmatch(name):
            return Type(Family.DECIMAL, precision=int(sized[1]), scale=int(sized[2]), name=column.type)
        return replace(_TYPES.get(name, Type(Family.OTHER)), name=column.type)

    def key_caveat(self, types: Sequence[Type], other: str) -> None:
        """Its keys compare exactly."""


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part
