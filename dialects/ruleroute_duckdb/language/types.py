"""DuckDB's types as the neutral ones, and the type in which DuckDB holds any engine's values."""

import re
from dataclasses import replace

from ruleroute.engine import registry
from ruleroute.model.schema import Column
from ruleroute.model.value_types import JSON, Container, Family, Type, holding
from ruleroute.sql.emulation.digits import MAX_DIGITS, sized_name

TYPE_PREFIX = "duckdb:"
# A range is counted in its smallest steps, from its first value to the one after its last.
RANGE_TYPE = "STRUCT(lo HUGEINT, hi HUGEINT)"

_INTEGERS: dict[int | None, str] = {16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}
_NAMES = {
    Family.FLOAT: "DOUBLE",
    Family.REAL: "FLOAT",
    Family.BOOLEAN: "BOOLEAN",
    Family.TEXT: "VARCHAR",
    Family.DATE: "DATE",
    Family.TIMESTAMP: "TIMESTAMP",
    Family.ZONED: "TIMESTAMP WITH TIME ZONE",
    Family.TIME: "TIME",
    Family.UUID: "UUID",
}
_TYPES = {
    **{name: Type(family) for family, name in _NAMES.items()},
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT"), Type(Family.INTEGER, bits=16)),
    **dict.fromkeys(("USMALLINT", "INTEGER", '"NULL"', "NULL"), Type(Family.INTEGER, bits=32)),
    **dict.fromkeys(("UINTEGER", "BIGINT"), Type(Family.INTEGER, bits=64)),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), Type(Family.TIMESTAMP)),
    "TIMESTAMPTZ_NS": Type(Family.ZONED),
    "TIME_NS": Type(Family.TIME),
    "UBIGINT": Type(Family.DECIMAL, precision=20, scale=0),
    "HUGEINT": Type(Family.DECIMAL, precision=MAX_DIGITS, scale=0),
    # The catalog always gives sizes. Without them it is a file's column of numbers, which holds them as they are.
    "DECIMAL": Type(Family.DECIMAL),
    "BLOB": Type(Family.BINARY),
    "JSON": JSON,
}


def type_named(name: str) -> Type:
    if name.endswith("[]"):
        kind = holding(Container.ARRAY, type_named(name.removesuffix("[]")))
    elif sized := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", name):
        kind = Type(Family.DECIMAL, precision=int(sized[1]), scale=int(sized[2]))
    elif name.startswith("ENUM("):
        kind = Type(Family.TEXT)
    else:
        kind = _TYPES.get(name, Type(Family.OTHER))
    return replace(kind, name=TYPE_PREFIX + name)


def own_column(name: str, storage: str) -> Column:
    return Column(name, TYPE_PREFIX + storage, storage)


def is_own(column: Column) -> bool:
    return column.type.startswith(TYPE_PREFIX) and column.storage != "DECIMAL"


def held_as(kind: Type) -> str | None:
    """None for a type whose values DuckDB cannot judge. Padded text is held without its padding."""
    if kind.family is Family.INTEGER:
        return _INTEGERS.get(kind.bits, "BIGINT")
    if kind.family is Family.DECIMAL:
        return sized_name(kind)
    if kind.family is Family.PADDED or kind.container is Container.JSON:
        return "VARCHAR"
    if kind.container is Container.RANGE:
        return RANGE_TYPE
    if kind.container is Container.ARRAY and kind.element and not kind.element.container:
        element = held_as(kind.element)
        return f"{element}[]" if element else None
    return _NAMES.get(kind.family)


def storage_of(column: Column) -> str:
    """What it cannot judge, it holds as text."""
    if is_own(column):
        return column.storage
    return held_as(registry.type_of(column)) or "VARCHAR"
