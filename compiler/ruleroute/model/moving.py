"""Moves tables into other schemas, wherever frozen values name them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, TypeVar

from ruleroute.diagnostics import Place
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.renames import Renames
from ruleroute.model.schema import Schema

T = TypeVar("T")


@dataclass
class Mover:
    # The new schemas, by the old ones.
    schemas: Mapping[str, str]
    rewrite: Callable[[Expression], Expression] = lambda expression: expression
    # Each value with its copy, by its identity, since that is all that tells some of them apart.
    _copies: dict[int, tuple[object, Any]] = field(default_factory=dict)

    def moved(self, value: T) -> T:
        if id(value) not in self._copies:
            self._copies[id(value)] = value, self._copy(value)
        copy: T = self._copies[id(value)][1]
        return copy

    def _copy(self, value: Any) -> object:
        match value:
            case TableName(schema, name):
                return TableName(self.schemas.get(schema, schema), name)
            case Expression():
                return self.rewrite(value)
            case Schema():
                return replace(value, **{name: self.moved(part) for name, part in collections_of(value).items()})
            case dict():
                return {self.moved(key): self.moved(item) for key, item in value.items()}
            case tuple() if type(value) is not tuple:
                return type(value)(*map(self.moved, value))
            case tuple() | list() | set() | frozenset():
                return type(value)(map(self.moved, value))
            case _ if is_dataclass(value) and not isinstance(value, Place | type):
                return replace(
                    value, **{own.name: self.moved(getattr(value, own.name)) for own in fields(value) if own.init}
                )
        return value


def collections_of(schema: Schema) -> dict[str, Any]:
    """Its fields that may name tables, a dialect's own among them."""
    parts = {own.name: getattr(schema, own.name) for own in fields(schema) if own.name != "queries"}
    return {name: part for name, part in parts.items() if isinstance(part, dict | set | frozenset | list | tuple)}


def renamed_schemas(schema: Schema, renames: Renames) -> Schema:
    """But for those whose new name it has already, as a dump of that very database does."""
    present = {name.schema for name in schema.names}
    folded = {name.lower() for name in present}
    moves = {old: new for old in present if (new := renames.actual(old)).lower() not in folded}
    return Mover(moves).moved(schema) if moves else schema
