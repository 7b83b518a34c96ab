"""Pieces of SQL text that know their type and how tightly they bind."""

import re
from dataclasses import dataclass
from enum import IntEnum, auto

from ruleroute_postgres.language.literals import number_type
from ruleroute_postgres.language.overloads import UNKNOWN
from ruleroute_postgres.sql.text import literal, quote


class Level(IntEnum):
    """PostgreSQL's precedences, loosest first."""

    OR = auto()
    AND = auto()
    NOT = auto()
    IS = auto()
    COMPARISON = auto()
    PATTERN = auto()  # BETWEEN, IN, LIKE
    OTHER = auto()
    SUM = auto()
    PRODUCT = auto()
    POWER = auto()
    ZONE = auto()
    COLLATE = auto()
    SIGN = auto()
    CAST = auto()
    ATOM = auto()


_SPELLINGS = {
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "float4": "real",
    "float8": "double precision",
    "bool": "boolean",
    **{name: name for name in ("numeric", "varchar", "time", "timestamp", "interval")},
}
# These keep their type's name, so that the rule can be routed without the column's type.
_DATED = frozenset({"date", "time", "timetz", "timestamp", "timestamptz", "interval"})


@dataclass(frozen=True, slots=True)
class Piece:
    sql: str
    level: Level
    # None where it is not known, or not one of those that PostgreSQL itself defines.
    type: str | None
    # For a cast that could have been an implicit one: what is cast.
    inner: "Piece | None" = None
    # The text of a string constant.
    text: str | None = None
    # The elements of an ARRAY[], the operands of AND and OR, or the two sides of a comparison.
    parts: tuple["Piece", ...] = ()
    symbol: str = ""
    reads_row: bool = False

    def at(self, level: int) -> str:
        """The text, in brackets if it binds less tightly than `level`."""
        return self.sql if self.level >= level else f"({self.sql})"


def string(text: str) -> Piece:
    plain = "'" + text.replace("'", "''") + "'"
    sql = plain if text.isprintable() else literal(text)
    return Piece(sql, Level.ATOM, UNKNOWN, text=text)


def number(text: str) -> Piece:
    return Piece(text, Level.SIGN if text.startswith("-") else Level.ATOM, number_type(text))


def type_sql(key: str) -> str:
    name = key.removesuffix("[]")
    return (_SPELLINGS.get(name) or ".".join(map(quote, name.split(".", 1)))) + key[len(name) :]


def cast(piece: Piece, target: str) -> Piece:
    """The piece as a value of the target type. Constants are spelled one way, however they came."""
    if piece.type == target:
        return piece
    if (text := piece.text) is not None:
        if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", text) and number_type(text) == target:
            return number(text)
        if target == "bool" and text.lower() in ("t", "f", "true", "false"):
            return Piece("true" if text[0] in "tT" else "false", Level.ATOM, target)
        if target in _DATED:
            short = re.sub(r"(?<=\d\d:\d\d):00$", "", text) if target != "interval" else text
            short = short.removesuffix(" 00:00") if target == "timestamp" else short
            return Piece(f"{target.upper()} {string(short).sql}", Level.CAST, target)
    sql = f"{piece.at(Level.CAST)}::{type_sql(target)}"
    return Piece(sql, Level.CAST, target, inner=piece, reads_row=piece.reads_row)
