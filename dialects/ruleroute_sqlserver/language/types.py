"""SQL Server's types, and what each is in neutral terms."""

import re
from dataclasses import replace
from functools import cache

from ruleroute.engine import registry
from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Column
from ruleroute.model.value_types import TEXTS, Family, Type

# Keeps the types apart from another dialect's of the same name.
TYPE_PREFIX = "sqlserver:"

_NAMES = {
    Type(Family.INTEGER, bits=16): "tinyint smallint",
    Type(Family.INTEGER, bits=32): "int integer",
    Type(Family.INTEGER, bits=64): "bigint",
    Type(Family.DECIMAL): "decimal dec numeric",
    Type(Family.DECIMAL, precision=19, scale=4): "money",
    Type(Family.DECIMAL, precision=10, scale=4): "smallmoney",
    Type(Family.FLOAT): "float double",
    Type(Family.REAL): "real",
    Type(Family.BOOLEAN): "bit",
    Type(Family.TEXT): "varchar nvarchar text ntext sysname",
    Type(Family.PADDED): "char nchar character",
    Type(Family.DATE): "date",
    Type(Family.TIMESTAMP): "datetime datetime2 smalldatetime",
    Type(Family.ZONED): "datetimeoffset",
    Type(Family.TIME): "time",
    Type(Family.UUID): "uniqueidentifier",
    Type(Family.BINARY): "binary varbinary image timestamp rowversion",
}
_TYPES = {TYPE_PREFIX + name: kind for kind, names in _NAMES.items() for name in names.split()}
# That of a computed column, which DDL does not state.
_TYPES[TYPE_PREFIX] = Type(Family.UNKNOWN)
# The old types for long values, which take no operator and no CHECK, and what has replaced each.
OLD_LONG_TYPES = {"text": "varchar(max)", "ntext": "nvarchar(max)", "image": "varbinary(max)"}
MONEY = ("money", "smallmoney")


def type_named(name: str) -> Type:
    """Of one of SQL Server's own, with its prefix."""
    return replace(_TYPES.get(name, Type(Family.OTHER)), name=name)


def column_type(column: Column) -> Type:
    kind = replace(type_named(column.type), collation=column.collation)
    sizes = [int(size) for size in modifiers(column.storage) if size.isdecimal()]
    if sizes and kind.family is Family.DECIMAL:
        return replace(kind, precision=sizes[0], scale=sizes[1] if len(sizes) > 1 else 0)
    if sizes and kind.family in TEXTS:
        return replace(kind, length=sizes[0])
    return kind


@cache
def family_of(type_name: str | None) -> Family:
    """The type may be another dialect's, where the schema was read from that one's DDL."""
    if type_name is None:
        return Family.UNKNOWN
    return registry.type_of(Column("", type_name, "")).family


def base_name(column: Column) -> str:
    return column.type.removeprefix(TYPE_PREFIX)


def own_type(type_name: str | None) -> str:
    """Its name if it is one of SQL Server's, and otherwise "". Both engines have a `text`."""
    return type_name.removeprefix(TYPE_PREFIX) if type_name and type_name.startswith(TYPE_PREFIX) else ""


def modifiers(storage: str) -> list[str]:
    """Of nvarchar(max) or decimal(8, 2)."""
    return re.findall(r"\w+", storage.lower().partition("(")[2])


def cast_family(cast: Node) -> Family:
    """Of a CAST in a T-SQL tree."""
    assert cast.op is Op.CAST
    return family_of(TYPE_PREFIX + cast.args[1].text)
