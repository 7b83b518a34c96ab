"""Which keys, references and exclusions DuckDB takes."""

from collections.abc import Sequence

from ruleroute.engine.dialect import KeyPart
from ruleroute.model.conditions import Condition, Exclusion
from ruleroute.model.expression import SqlError
from ruleroute.model.value_types import Container, Family, Type
from ruleroute.sql.emulation.keys import require_equality
from ruleroute_duckdb.language.types import TYPE_PREFIX, held_as

_TAKEN = "DuckDB takes = and <>, and && on a range of integers, dates or timestamps in the dialect postgres."


def require_key(condition: Condition, parts: Sequence[KeyPart]) -> None:
    operators = condition.operators if isinstance(condition, Exclusion) else ["="] * len(parts)
    for part, operator in zip(parts, operators, strict=True):
        if operator in ("=", "<>"):
            require_equality(part, _has_equality, "DuckDB")
        elif not (operator == "&&" and part.type.container is Container.RANGE):
            remedy = (
                "DuckDB takes = and <>, and && on a range of integers, dates or timestamps in the dialect postgres."
            )
            raise SqlError(
                f"the operator {operator} on {part.name} has no faithful translation for DuckDB", remedy=remedy
            )


def _has_equality(kind: Type) -> bool:
    if kind.family is Family.UNKNOWN or kind.name.startswith(TYPE_PREFIX):
        return True
    return held_as(kind) is not None and kind.container is not Container.JSON
