"""Which keys and references DuckDB compares as their own engine would."""

from collections.abc import Sequence

from ruleroute.engine.dialect import KeyPart
from ruleroute.model.conditions import Condition, Exclusion
from ruleroute.model.expression import SqlError
from ruleroute.model.value_types import MOMENTS, NUMBERS, TEXTS, Container, Family, Type
from ruleroute_duckdb.language.types import TYPE_PREFIX, held_as

_NO_TRANSLATION = "has no faithful translation for DuckDB"


def require_key(condition: Condition, parts: Sequence[KeyPart]) -> None:
    operators = condition.operators if isinstance(condition, Exclusion) else ["="] * len(parts)
    for part, operator in zip(parts, operators, strict=True):
        _require_operator(part, operator)
        if part.parent and not (_has_equality(part.parent) and _are_alike(part.type, part.parent)):
            said = f"{part.name} is {part.type.bare_name}, and what it refers to is {part.parent.bare_name}"
            raise SqlError(said, remedy="Give both columns the same `type`.")


def _require_operator(part: KeyPart, operator: str) -> None:
    if operator == "&&" and part.type.container is Container.RANGE:
        return
    if operator not in ("=", "<>"):
        remedy = "DuckDB takes = and <>, and && on a range of integers, dates or timestamps in the dialect postgres."
        raise SqlError(f"the operator {operator} on {part.name} {_NO_TRANSLATION}", remedy=remedy)
    if not _has_equality(part.type):
        said = f"a key on {part.name}, which is of type {part.type.bare_name}, {_NO_TRANSLATION}"
        raise SqlError(said, remedy="Check it on the server, with --db.")


def _has_equality(kind: Type) -> bool:
    if kind.family is Family.UNKNOWN or kind.name.startswith(TYPE_PREFIX):
        return True
    return held_as(kind) is not None and kind.container is not Container.JSON


def _are_alike(one: Type, other: Type) -> bool:
    families = {one.family, other.family}
    return len(families - {Family.UNKNOWN}) < 2 or any(families <= {*group} for group in (NUMBERS, TEXTS, MOMENTS))
