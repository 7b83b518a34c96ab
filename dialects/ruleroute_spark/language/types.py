"""Spark's types as the neutral ones, and the type in which Spark holds any engine's values."""

import re
from dataclasses import replace

from ruleroute.engine import registry
from ruleroute.model.schema import Column
from ruleroute.model.value_types import TEXTS, Container, Family, Type, holding
from ruleroute.sql.emulation.digits import sized_name

TYPE_PREFIX = "spark:"

_INTEGERS: dict[int | None, str] = {16: "SMALLINT", 32: "INT", 64: "BIGINT"}
_NAMES = {
    Family.FLOAT: "DOUBLE",
    Family.REAL: "FLOAT",
    Family.BOOLEAN: "BOOLEAN",
    Family.TEXT: "STRING",
    Family.DATE: "DATE",
    # What a bare TIMESTAMP means is a setting.
    Family.TIMESTAMP: "TIMESTAMP_NTZ",
    Family.ZONED: "TIMESTAMP_LTZ",
}
_TYPES = {
    **{name: Type(family) for family, name in _NAMES.items()},
    **{name: Type(Family.INTEGER, bits=bits) for bits, name in _INTEGERS.items()},
    "TINYINT": Type(Family.INTEGER, bits=16),
    "VOID": Type(Family.INTEGER, bits=32),
    "BINARY": Type(Family.BINARY),
    # Only a column of text has these, which the rules take for such values.
    "DECIMAL": Type(Family.DECIMAL),
    "UUID": Type(Family.UUID),
}
# No column of a frame has one of these.
_HELD_OTHERWISE = re.compile(r"DECIMAL|UUID|(VAR)?CHAR\(\d+\)")


def type_named(name: str) -> Type:
    if name.startswith("ARRAY<"):
        kind = holding(Container.ARRAY, type_named(name.removeprefix("ARRAY<").removesuffix(">")))
    elif sized := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", name):
        kind = Type(Family.DECIMAL, precision=int(sized[1]), scale=int(sized[2]))
    elif limited := re.fullmatch(r"(VAR)?CHAR\((\d+)\)", name):
        kind = Type(Family.TEXT if limited[1] else Family.PADDED, length=int(limited[2]))
    elif name.startswith("STRING COLLATE "):
        kind = Type(Family.TEXT, collation=name.removeprefix("STRING COLLATE "))
    elif name.startswith("STRUCT<"):
        kind = Type(Family.OTHER, container=Container.ROW)
    else:
        kind = _TYPES.get(name, Type(Family.OTHER))
    return replace(kind, name=TYPE_PREFIX + name)


def own_column(name: str, storage: str) -> Column:
    return Column(name, TYPE_PREFIX + storage, storage)


def is_own(column: Column) -> bool:
    return column.type.startswith(TYPE_PREFIX) and not _HELD_OTHERWISE.fullmatch(column.storage)


def held_as(kind: Type) -> str | None:
    """None for a type whose values Spark cannot judge. Padded text is held without its padding, a UUID as text."""
    if kind.family is Family.INTEGER:
        return _INTEGERS.get(kind.bits, "BIGINT")
    if kind.family is Family.DECIMAL:
        return sized_name(kind)
    if kind.family in (*TEXTS, Family.UUID):
        return "STRING"
    if kind.container is Container.ARRAY and kind.element and not kind.element.container:
        element = held_as(kind.element)
        return f"ARRAY<{element}>" if element else None
    return _NAMES.get(kind.family)


def storage_of(column: Column) -> str:
    """What it cannot judge, it holds as text."""
    if is_own(column):
        return column.storage
    return held_as(registry.type_of(column)) or "STRING"


def has_order(storage: str) -> bool:
    """Whether its values can be sorted and compared."""
    return not re.search(r"(^|[<:,])(MAP<|VARIANT|INTERVAL([>,]|$)|GEO)", storage)
