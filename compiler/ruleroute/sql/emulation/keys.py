"""Which keys and references an engine compares as their own would."""

from collections.abc import Callable

from ruleroute.engine.dialect import KeyPart
from ruleroute.model.expression import SqlError
from ruleroute.model.value_types import MOMENTS, NUMBERS, TEXTS, Family, Type


def require_equality(part: KeyPart, has_equality: Callable[[Type], bool], engine: str) -> None:
    if not has_equality(part.type):
        said = f"a key on {part.name}, which is of type {part.type.bare_name}, has no faithful translation for {engine}"
        raise SqlError(said, remedy="Check it on the server, with --db.")
    if part.parent and not (has_equality(part.parent) and _are_alike(part.type, part.parent)):
        said = f"{part.name} is {part.type.bare_name}, and what it refers to is {part.parent.bare_name}"
        raise SqlError(said, remedy="Give both columns the same `type`.")


def _are_alike(one: Type, other: Type) -> bool:
    families = {one.family, other.family}
    return len(families - {Family.UNKNOWN}) < 2 or any(families <= {*group} for group in (NUMBERS, TEXTS, MOMENTS))
