"""Constraints that refuse the same rows as a better one."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.observations import EVERYWHERE, LOW, MEDIUM, Observation, TableConstraint, called
from ruleroute.migrations.plan.existing import existing_constraints, is_scaffold, referable
from ruleroute.model.codes import Code
from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table
from ruleroute.model.steps import Existing
from ruleroute.reasoning.comparer import Verdict
from ruleroute.reasoning.index import MeaningIndex

# By a table and the columns of a key: a foreign key that refers to them, in words.
Resting = Mapping[tuple[TableName, frozenset[str] | None], str]
_DEFERRALS = (None, "immediate", "deferred")


def resting_keys(audited: AuditedSchema, proposed: Iterable[TableConstraint]) -> Resting:
    declared = (TableConstraint(table.name, c) for table in audited.schema.tables.values() for c in table.constraints)
    resting: dict[tuple[TableName, frozenset[str] | None], str] = {}
    for child, constraint in (*declared, *proposed):
        if isinstance(key := constraint.condition, ForeignKey):
            said = f"the foreign key {called(constraint)}" if constraint.name else "a foreign key"
            resting.setdefault((key.parent, frozenset(key.parent_columns)), f"{said} of {child}")
    return resting


def duplicates(
    audited: AuditedSchema, table: Table, resting: Resting, leaving: Collection[TableConstraint]
) -> Iterator[Observation]:
    """Other fixes drop those that are `leaving`."""

    def worth(existing: Existing) -> tuple[object, ...]:
        """The best comes first."""
        constraint = existing.constraint
        key = existing.condition
        is_basic = isinstance(key, NotNull) or (isinstance(key, Unique) and key.primary)
        return (
            not constraint.enforced,
            not is_basic,
            existing.name not in table.pinned,
            _deferral(key),
            isinstance(key, Predicate) and not key.inherit,
            not constraint.validated,
            constraint in own,
            not constraint.storage.clustered,
            not (isinstance(key, Unique) and key.include),
            isinstance(key, Unique) and key.index,
            existing.name,
        )

    own = set(audited.schema.own_constraints(table))
    comparer = replace(audited.comparer(table), session=None)
    staying = (e for e in existing_constraints(table) if TableConstraint(table.name, e.constraint) not in leaving)
    ranked = sorted((e for e in staying if not is_scaffold(e)), key=worth)
    meanings = {e: comparer.meaning(e.condition, e.constraint.where) for e in ranked}
    better = MeaningIndex[Existing]()
    for other, meaning in meanings.items():
        is_open = other.constraint in own and not isinstance(other.condition, NotNull)
        candidates = better.candidates(meaning) if is_open else []
        alike = [e for e in candidates if meanings[e].compare(meaning) is Verdict.SAME]
        if alike:
            kept = next((e for e in alike if not _loss(other, e)), alike[0])
            seen = _duplicate(audited, table, other, kept, resting)
            yield seen
        if not (alike and seen.statements):
            better.add(other, meaning)


def _duplicate(
    audited: AuditedSchema, table: Table, surplus: Existing, kept: Existing, resting: Resting
) -> Observation:
    said = f"{surplus.label} refuses the same rows as {kept.label}"
    rules = (TableConstraint(table.name, kept.constraint),)
    seen = Observation(Code.DUPLICATE, table.name, surplus.constraint, said, rules=rules, statements=[])
    if pinned := table.pinned.get(surplus.name):
        return replace(seen, confidence=LOW, advice=f"It cannot simply be dropped: {pinned}.")
    if loss := _loss(surplus, kept):
        confidence = MEDIUM if isinstance(surplus.condition, ForeignKey) else LOW
        return replace(seen, confidence=confidence, rules=(), advice=f"{loss}. Decide which of the two is meant.")
    if referring := resting.get((table.name, referable(surplus))):
        # The schema does not say on which of two equal keys a reference rests.
        advice = f"Drop it. If {referring} rests on it, drop that first and add it again afterwards. Never use CASCADE."
        return replace(seen, confidence=MEDIUM, advice=advice)
    return replace(seen, statements=audited.repairs.drop(table.name, surplus.constraint), decision=EVERYWHERE)


def _deferral(condition: Condition) -> int:
    """Of two constraints, the one that is checked sooner decides."""
    return _DEFERRALS.index(condition.deferrable) if isinstance(condition, Unique | ForeignKey | Exclusion) else 0


def _loss(surplus: Existing, kept: Existing) -> str | None:
    """What would go with it."""
    one = surplus.condition
    other = kept.condition
    match one, other:
        case ForeignKey(), ForeignKey() if actions_of(one) != actions_of(other):
            return "They act differently when a parent is deleted or its key changes"
        case Predicate(inherit=True), Predicate(inherit=False):
            return "Only this one passes to tables that inherit"
        case Unique(), Unique() if _serves_other_queries(one, other):
            return "Its index has another order or more columns, which queries may need"
    if _deferral(one) < _deferral(other):
        return "Only this one is checked at once"
    if surplus.constraint.validated and not kept.constraint.validated:
        return "Only this one is known to hold for the old rows"
    if surplus.constraint.storage.clustered and not kept.constraint.storage.clustered:
        return "The table is clustered on it"
    return None


def actions_of(key: ForeignKey) -> tuple[object, ...]:
    return *key.actions, frozenset(key.on_delete_columns or key.columns)


def _serves_other_queries(key: Unique, other: Unique) -> bool:
    def order(of: Unique) -> object:
        return [part.column for part in of.keys], [o.lower() for o in of.orderings] if any(of.orderings) else []

    return order(key) != order(other) or not {*key.include} <= {*other.include}
