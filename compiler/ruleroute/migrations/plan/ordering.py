"""What the way there and the way back have in common."""

from collections.abc import Iterable
from dataclasses import replace

from ruleroute.engine.rollout import Rollout
from ruleroute.migrations.plan.existing import refers_to
from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.marks import Mark
from ruleroute.model.steps import Addition, Existing, Removal, Renaming

# A key needs its NOT NULLs, and a reference needs its key, in whichever table that is.
_ORDER = (NotNull, Predicate, Unique, Exclusion, ForeignKey)


def rank(condition: Condition, where: Expression | None) -> int:
    if isinstance(condition, NotNull) and where:
        return _ORDER.index(Predicate)
    return _ORDER.index(type(condition))


def in_adding_order(additions: Iterable[Addition]) -> list[Addition]:
    return sorted(additions, key=lambda addition: rank(addition.condition, addition.where))


def in_removing_order(removals: Iterable[Removal]) -> list[Removal]:
    return sorted(removals, key=lambda r: -rank(r.existing.condition, r.existing.constraint.where))


def renamed(renaming: Renaming) -> Existing:
    existing = renaming.existing
    constraint = replace(
        existing.constraint, name=renaming.name, comment=renaming.comment or existing.constraint.comment
    )
    return replace(existing, constraint=constraint, mark=Mark.within(renaming.comment) or existing.mark)


def rests_on_swap(reference: Condition, additions: Iterable[Addition], engine: Rollout) -> bool:
    """Whether it refers to a key that does not exist at all until that is swapped in."""
    keys = (key for key in additions if key.succeeds and refers_to(reference, key))
    return any(not engine.add(key).referable for key in keys)
