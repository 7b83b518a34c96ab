"""What SQL Server's types have in common with each other, and with those of the default dialect."""

import re
from enum import Enum, auto

from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Column

# Keeps the types apart from another dialect's of the same name.
TYPE_PREFIX = "sqlserver:"


class Family(Enum):
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    REAL = auto()
    BOOLEAN = auto()
    TEXT = auto()
    # Text that is filled up with blanks.
    PADDED = auto()
    DATE = auto()
    TIMESTAMP = auto()
    ZONED = auto()
    TIME = auto()
    UUID = auto()
    BINARY = auto()
    OTHER = auto()
    UNKNOWN = auto()


NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.REAL)
TEXTS = (Family.TEXT, Family.PADDED)
MOMENTS = (Family.DATE, Family.TIMESTAMP, Family.ZONED)

# For each family: SQL Server's types, and those of the default dialect.
_TYPES = {
    Family.INTEGER: ("tinyint smallint int integer bigint", "int2 int4 int8"),
    Family.DECIMAL: ("decimal dec numeric money smallmoney", "numeric"),
    Family.FLOAT: ("float double", "float8"),
    Family.REAL: ("real", "float4"),
    Family.BOOLEAN: ("bit", "bool"),
    Family.TEXT: ("varchar nvarchar text ntext sysname", "text varchar"),
    Family.PADDED: ("char nchar character", "bpchar"),
    Family.DATE: ("date", "date"),
    Family.TIMESTAMP: ("datetime datetime2 smalldatetime", "timestamp"),
    Family.ZONED: ("datetimeoffset", "timestamptz"),
    Family.TIME: ("time", "time"),
    Family.UUID: ("uniqueidentifier", "uuid"),
    Family.BINARY: ("binary varbinary image timestamp rowversion", "bytea"),
}
_FAMILIES = {TYPE_PREFIX + name: family for family, (own, _) in _TYPES.items() for name in own.split()}
_FAMILIES |= {name: family for family, (_, default) in _TYPES.items() for name in default.split()}
# The old types for long values, which take no operator and no CHECK, and what has replaced each.
OLD_LONG_TYPES = {"text": "varchar(max)", "ntext": "nvarchar(max)", "image": "varbinary(max)"}
MONEY = ("money", "smallmoney")
# When two meet, the earlier one gives the result its type.
_PRECEDENCE = (Family.OTHER, *reversed(MOMENTS), Family.FLOAT, Family.REAL, Family.DECIMAL, Family.INTEGER)


def family_of(type_name: str | None) -> Family:
    if type_name is None or type_name == TYPE_PREFIX:
        return Family.UNKNOWN
    return _FAMILIES.get(type_name, Family.OTHER)


def common(*families: Family) -> Family:
    """Of values that are compared, or stand in for each other."""
    for family in (*_PRECEDENCE, Family.TEXT, *families):
        if family in families and family is not Family.UNKNOWN:
            return family
    return Family.UNKNOWN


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
