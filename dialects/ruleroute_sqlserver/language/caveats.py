"""Where SQL Server may differ from another engine, whichever of them the rule is written for."""

from collections.abc import Sequence

from ruleroute.model.typed import Typed
from ruleroute.model.value_types import TEXTS, Family, Type

ORDERED = "text is ordered by its collation, which differs between the engines"
QUOTIENTS = "SQL Server rounds quotients and averages of decimals sooner, at worst to six places"
MATCHED = "SQL Server matches text in subqueries and groups by its collation, and ignores trailing blanks"


def may_be_text(values: Sequence[Typed]) -> bool:
    return all(value.uncast.family in (*TEXTS, Family.UNKNOWN) for value in values)


def key_caveat(types: Sequence[Type], other: str) -> str | None:
    texts = [kind for kind in types if kind.family in (*TEXTS, Family.UNKNOWN) and kind.ignores_case is None]
    if not texts:
        return None
    collations = [(kind.collation or "").lower() for kind in texts]
    ignored = "trailing blanks"
    if not all("_bin" in collation or "_cs_" in collation for collation in collations):
        ignored += ", and as a rule case too"
    return f"in a key on text, SQL Server ignores {ignored}; {other} does not"
