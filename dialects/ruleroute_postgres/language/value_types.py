"""PostgreSQL's types as the neutral ones of a typed tree, and its overloads in those terms."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.model.expression import Node
from ruleroute.model.schema import Column, Schema
from ruleroute.model.typed import Constant, Operation, Typed
from ruleroute.model.value_types import JSON, TEXTS, Container, Family, Type, holding
from ruleroute.sql.expressions.nodes import refused
from ruleroute_postgres.language.calls import outcomes
from ruleroute_postgres.language.library import CATALOG, library_of
from ruleroute_postgres.language.overloads import UNKNOWN, common_type

_TYPES = {
    "int2": Type(Family.INTEGER, bits=16),
    "int4": Type(Family.INTEGER, bits=32),
    "int8": Type(Family.INTEGER, bits=64),
    "numeric": Type(Family.DECIMAL),
    "float8": Type(Family.FLOAT),
    "float4": Type(Family.REAL),
    "bool": Type(Family.BOOLEAN),
    "text": Type(Family.TEXT),
    "bpchar": Type(Family.PADDED),
    "date": Type(Family.DATE),
    "timestamp": Type(Family.TIMESTAMP),
    "timestamptz": Type(Family.ZONED),
    "time": Type(Family.TIME),
    "uuid": Type(Family.UUID),
    "bytea": Type(Family.BINARY),
}
_RANGES = {"int4range": "int4", "int8range": "int8", "daterange": "date", "tsrange": "timestamp"}
_RANGES["tstzrange"] = "timestamptz"
_NAMES = {kind: name for name, kind in _TYPES.items()}


class Signature(NamedTuple):
    args: list[Type]
    result: Type


def type_named(name: str) -> Type:
    kind = _TYPES.get("text" if name == "varchar" else name, Type(Family.OTHER))
    if name == "jsonb":
        kind = JSON
    elif name in _RANGES:
        kind = holding(Container.RANGE, type_named(_RANGES[name]))
    elif name.endswith("[]"):
        kind = holding(Container.ARRAY, type_named(name.removesuffix("[]")))
    return replace(kind, name=name)


def column_type(column: Column) -> Type:
    kind = replace(type_named(column.type), collation=column.collation)
    if column.composite:
        return replace(kind, container=Container.ROW)
    if kind.container is Container.ARRAY and kind.element:
        return replace(kind, element=_sized(kind.element, column.storage))
    return _sized(kind, column.storage)


def _sized(kind: Type, storage: str) -> Type:
    sizes = re.search(r"\((\d+)(?:, *(-?\d+))?\)", storage)
    if sizes and kind.family is Family.DECIMAL:
        return replace(kind, precision=int(sizes[1]), scale=int(sizes[2] or 0))
    if sizes and kind.family in TEXTS:
        return replace(kind, length=int(sizes[1]))
    return replace(kind, length=1) if storage.removesuffix("[]") in ("char", "character") else kind


def _names_of(values: Sequence[Typed]) -> list[str] | None:
    """The types by which PostgreSQL resolves a call; None if one is not known."""
    names = []
    for value in values:
        is_string = isinstance(value, Constant) and value.quoted and value.family in TEXTS
        if is_string or value.operation is Operation.NULL:
            names.append(UNKNOWN)
        elif value.type.name == "varchar":
            names.append("varchar")
        elif name := _NAMES.get(Type(value.family, bits=value.type.bits)):
            names.append(name)
        else:
            return None
    return names


def common_text(values: Sequence[Typed], schema: Schema) -> Type | None:
    """The type of a CASE or COALESCE over text. Whether that is padded turns on which comes first."""
    names = _names_of(values)
    if names is None:
        return None
    common = common_type(library_of(schema), names)
    return type_named(common) if common and common != UNKNOWN else None


def signature(node: Node, name: str, values: Sequence[Typed], schema: Schema, *, operator: bool) -> Signature | None:
    """Of the overload that PostgreSQL calls. None if it has none, or the types are not known."""
    names = _names_of(values)
    if names is None:
        return None
    found = outcomes(library_of(schema), (name,), tuple(frozenset({one}) for one in names), operator=operator)
    if not found:
        return None
    match = found[0].match
    if match.routine.schema != CATALOG:
        raise refused(node)  # it is the user's own, whatever its name
    return Signature([type_named(arg) for arg in match.args], type_named(match.result))
