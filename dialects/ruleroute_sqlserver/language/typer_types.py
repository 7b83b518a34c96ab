"""Where the exact type of a T-SQL value decides a result, and its family does not tell."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from ruleroute.model.typed import ColumnRef, Constant, Operation, Typed
from ruleroute.model.value_types import NUMBERS, TEXTS, Family, Type
from ruleroute_sqlserver.language.types import MONEY, TYPE_PREFIX, own_type

AS_DECIMAL = "Cast the money to decimal(19, 4) first."


def is_money(kind: Type) -> bool:
    return own_type(kind.name) in MONEY


def with_money(common: Type, values: Sequence[Typed]) -> Type:
    """Money outranks whole numbers, and gives way to decimals and floats."""
    types = [value.type for value in values if not _takes_any_type(value)]
    if any(map(is_money, types)) and all(is_money(kind) or kind.family is Family.INTEGER for kind in types):
        return replace(common, name=f"{TYPE_PREFIX}money")
    return common


def _takes_any_type(value: Typed) -> bool:
    return value.operation is Operation.NULL or (isinstance(value, Constant) and value.quoted)


def declared(value: Typed) -> str:
    """The name of a column's type if it is one of SQL Server's; "" for any other value."""
    column = value.uncast
    return own_type(column.type.name) if isinstance(column, ColumnRef) else ""


def keeps_fallback(first: Typed, second: Typed) -> bool:
    """Whether ISNULL, which casts its second argument to the type of the first, is sure to leave that as it is.

    Only what fits a column of any size counts.
    """
    if Operation.NULL in (first.operation, second.operation) or first.family is Family.UNKNOWN:
        return True
    if first.uncast.family is Family.BOOLEAN:
        return second.uncast.family is Family.BOOLEAN or (second.family is Family.INTEGER and _number(second) in (0, 1))
    if first.family in TEXTS:
        is_short = isinstance(second, Constant) and second.quoted and len(second.text) <= 1 and second.text.isascii()
        is_unlimited = isinstance(first, ColumnRef) and first.type.bare_name in ("text", "ntext")
        return second.family in TEXTS and (is_short or is_unlimited)
    if first.family in NUMBERS:
        return _keeps_number(first, second)
    if declared(first) == "smalldatetime":
        return _is_whole_minute(second) or second.family is Family.DATE or declared(second) == "smalldatetime"
    return second.family is first.family or (first.family, second.family) == (Family.TIMESTAMP, Family.DATE)


def _keeps_number(first: Typed, second: Typed) -> bool:
    if first.family is Family.INTEGER:
        return second.family in (Family.INTEGER, Family.UNKNOWN)
    number = _number(second)
    if second.family is Family.INTEGER or (number is not None and number == int(number)):
        return True
    if first.family is Family.FLOAT:
        return second.family in NUMBERS
    if first.family is Family.REAL:
        return second.family is Family.REAL
    return declared(first) in MONEY and declared(second) in MONEY


def _number(value: Typed) -> Decimal | None:
    if isinstance(value, Constant) and not value.quoted and isinstance(value.value, Decimal):
        return value.value
    return None


def _is_whole_minute(value: Typed) -> bool:
    if not isinstance(value, Constant) or not isinstance(value.value, datetime):
        return False
    return not (value.value.second or value.value.microsecond)
