"""Constraints that refuse the same rows as a better one."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, TableConstraint, called
from ruleroute.migrations.plan.existing import existing_constraints, is_scaffold
from ruleroute.migrations.plan.wanted import options
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey, NotNull, Unique
from ruleroute.model.schema import Table
from ruleroute.model.steps import Existing
from ruleroute.reasoning.comparer import Verdict
from ruleroute.reasoning.index import MeaningIndex


def duplicates(audited: AuditedSchema, table: Table) -> Iterator[Observation]:
    def worth(existing: Existing) -> tuple[object, ...]:
        """The best comes first."""
        constraint = existing.constraint
        key = existing.condition
        is_basic = isinstance(key, NotNull) or (isinstance(key, Unique) and key.primary)
        is_bare = isinstance(key, Unique) and key.index
        return (
            not constraint.enforced,
            not is_basic,
            existing.name not in table.pinned,
            not constraint.validated,
            constraint in own,
            is_bare,
            existing.name,
        )

    own = set(audited.schema.own_constraints(table))
    comparer = replace(audited.comparer(table), session=None)
    ranked = sorted((e for e in existing_constraints(table) if not is_scaffold(e)), key=worth)
    meanings = {e: comparer.meaning(e.condition, e.constraint.where) for e in ranked}
    better = MeaningIndex[Existing]()
    for other, meaning in meanings.items():
        is_open = other.constraint in own and not isinstance(other.condition, NotNull)
        candidates = better.candidates(meaning) if is_open else []
        kept = next((e for e in candidates if meanings[e].compare(meaning) is Verdict.SAME), None)
        better.add(other, meaning)
        if kept:
            yield _duplicate(audited, table, other, kept)


def _duplicate(audited: AuditedSchema, table: Table, surplus: Existing, kept: Existing) -> Observation:
    condition = surplus.condition
    said = f"{surplus.label} refuses the same rows as {kept.label}"
    confidence = HIGH
    advice = ""
    if isinstance(condition, ForeignKey) and options(kept.condition, None) != options(condition, None):
        said += ", with other actions or deferral"
        confidence = MEDIUM
    if pinned := table.pinned.get(surplus.name):
        advice = f"It cannot simply be dropped: {pinned}."
        confidence = LOW
    elif isinstance(condition, Unique) and (referring := _referring(audited, table, condition)):
        advice = f"If {referring} rests on it, drop that first and add it again afterwards. Never use CASCADE."
        confidence = MEDIUM
    if isinstance(condition, Unique) and (condition.include or any(condition.orderings)):
        confidence = LOW
    statements = [] if pinned else audited.repairs.drop(table.name, surplus.constraint)
    rules = (TableConstraint(table.name, kept.constraint),)
    return Observation(
        Code.DUPLICATE,
        table.name,
        surplus.constraint,
        said,
        confidence=confidence,
        rules=rules,
        statements=statements,
        advice=advice,
    )


def _referring(audited: AuditedSchema, table: Table, key: Unique) -> str | None:
    for child in audited.schema.tables.values():
        for constraint in child.constraints:
            match constraint.condition:
                case ForeignKey(_, table.name, columns) if {*columns} == {*(key.columns or ())}:
                    return f"the foreign key {called(constraint)} of {child.name}"
    return None
