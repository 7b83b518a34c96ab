"""What the way there and the way back have in common."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ruleroute.engine.rollout import Rollout
from ruleroute.migrations.plan.existing import refers_to
from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique, parent_of
from ruleroute.model.expression import Expression
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.steps import Addition, Existing, Removal, Renaming
from ruleroute.support.grouping import grouped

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


def by_table(additions: Iterable[Addition]) -> Mapping[TableName | None, list[Addition]]:
    return grouped(additions, lambda addition: addition.table)


def resting_on_swaps(references: Iterable[Addition], keys: Iterable[Addition], engine: Rollout) -> Collection[Addition]:
    """Those that refer to a key which does not exist at all until it is swapped in."""
    swapped = by_table(key for key in keys if key.succeeds)
    return dict.fromkeys(
        reference
        for reference in references
        for key in swapped[parent_of(reference.condition)]
        if refers_to(reference.condition, key) and not engine.add(key).referable
    )
