"""Decides which constraints are added, validated and renamed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ruleroute.migrations.plan.adoption import ADOPT, is_adoptable
from ruleroute.migrations.plan.changes import Drop, PlanState
from ruleroute.migrations.plan.existing import (
    behaves_otherwise,
    depends_on_nulls,
    is_failed_build,
    is_primary,
    needs_validation,
    referable,
    refers_to,
    rests_on,
)
from ruleroute.migrations.plan.matching import Matching
from ruleroute.migrations.plan.ordering import by_table
from ruleroute.migrations.plan.wanted import conventional_names, has_options_of
from ruleroute.model.conditions import Exclusion, NotNull, Unique, parent_of
from ruleroute.model.marks import is_retired
from ruleroute.model.names import TableName
from ruleroute.model.steps import Addition, Existing
from ruleroute.reasoning.comparer import Verdict


class _Obstacle(NamedTuple):
    """A constraint that an addition cannot stand beside."""

    existing: Existing
    reason: str
    has_its_name: bool = False


@dataclass(frozen=True)
class Adder:
    state: PlanState

    def propose(self, matching: Matching) -> None:
        changes = self.state.changes
        for claimed in dict.fromkeys([*matching.served.values(), *matching.ours]):
            if not self.state.is_to_come(claimed):
                changes.claimed.append(claimed)
        for addition in matching.wanted:
            if not (existing := matching.served.get(addition)):
                begun = matching.begun(addition)
                self.state.begun.update((part.table, part.name) for part in begun)
                declared = self.state.declared(matching, matching.wanted[addition])
                changes.additions.append(replace(addition, name=self._name(addition, declared), begun=tuple(begun)))
                if declared:
                    changes.modelled.add(changes.additions[-1])
                continue
            self._report_exempt_children(addition, existing)
            if self._is_begun_only_here(addition, existing):
                kept = addition.name if isinstance(existing.condition, NotNull) else existing.name
                changes.additions.append(replace(addition, name=kept, begun=(existing,)))
                continue
            if needs_validation(addition, existing):
                changes.validations.setdefault(existing, addition)
            else:
                changes.already_enforced += 1
            if name := self._new_name(matching, existing, addition):
                changes.renames.setdefault(existing, replace(addition, name=name))

    def _is_begun_only_here(self, addition: Addition, existing: Existing) -> bool:
        """What `apply` has left unproven, the other databases of a revision do not have at all."""
        mark = existing.mark
        is_its_own = mark is not None and mark.definition == addition.mark.definition and not mark.adopted
        return self.state.rollout.portable and is_its_own and needs_validation(addition, existing)

    def _name(self, addition: Addition, declared: Existing | None) -> str:
        """The rule's own choice comes first, then the model's, then the convention's."""
        state = self.state
        if addition.named or (isinstance(addition.condition, NotNull) and addition.where is None):
            return addition.name
        if declared and declared.name:
            return declared.name
        ours = state.matchings[addition.table].ours
        holders = state.by_name[addition.table.schema, state.name_key(addition.name)]
        if any(e.table == addition.table and e not in ours and e not in state.serving for e in holders):
            return addition.name  # the rule names that one, and should not get a second beside it
        names = conventional_names(addition, state.matcher.models, state.matcher.engine)
        name = next((name for name in names if self._is_free(addition, name)), addition.name)
        self.chosen.add((addition.table.schema, state.name_key(name)))
        return name

    def _is_free(self, addition: Addition, name: str) -> bool:
        state = self.state
        ours = state.matchings[addition.table].ours
        key = addition.table.schema, state.name_key(name)
        stays = any(e in state.serving or e not in ours for e in state.by_name[key])
        is_relation = state.matcher.schema.has_name(TableName(addition.table.schema, name))
        return not (stays or key in self.chosen or is_relation)

    @cached_property
    def chosen(self) -> set[tuple[str, str]]:
        """The names that are spoken for, each with its schema."""
        wanted = (a for matching in self.state.matchings.values() for a in matching.wanted if a.named)
        return {(a.table.schema, self.state.name_key(a.name)) for a in wanted}

    def _report_exempt_children(self, addition: Addition, existing: Existing) -> None:
        """A NOT NULL can have been set on a parent alone."""
        state = self.state
        required = existing.condition
        if not (isinstance(required, NotNull) and existing.evidence == "seen" and existing.constraint.validated):
            return
        for child in state.matcher.schema.descendants(existing.table):
            wanted = state.matchings[child.name].wanted if child.name in state.matchings else ()
            if not child.columns[required.column].not_null and all(other.condition != required for other in wanted):
                message = f"{existing.label} does not reach {child.name}, whose rows the rule covers too"
                remedy = "Give that table the same rule."
                state.conflict(existing, addition.mark.rule, message, remedy, addition.place, blocks=True)

    def _new_name(self, matching: Matching, existing: Existing, addition: Addition) -> str | None:
        """Only where the rule or its model has changed its mind: a name that someone else gave stays."""
        if existing not in matching.ours or existing.constraint.name is None:
            return None
        if isinstance(existing.condition, NotNull) and existing.constraint.where is None and not addition.named:
            return None
        declared = self.state.declared(matching, matching.wanted[addition])
        mark = existing.mark
        if declared and not addition.named and existing.in_models in self.state.matcher.models.dropped:
            is_due = has_options_of(declared, addition)
        elif mark and not is_retired(existing.name, matching.table.spec.project):
            is_derived = existing.name == mark.constraint and not (mark.adopted or declared)
            is_due = mark.constraint != addition.name and (addition.named or is_derived)
        else:
            is_due = True
        name = self._name(addition, declared) if is_due else existing.name
        return name if name != existing.name else None

    def withhold(self) -> bool:
        """Takes back the additions that something is in the way of, and says whether there were any."""
        state = self.state
        before = len(state.blocked)
        blocked = by_table(state.blocked)
        kept = []
        for addition in state.changes.additions:
            if self._lacks_key(addition, blocked[parent_of(addition.condition)]) or self._is_blocked(addition):
                state.blocked.append(addition)
                blocked[addition.table].append(addition)
            else:
                kept.append(addition)
        state.changes.additions = kept
        return len(state.blocked) > before

    def _lacks_key(self, reference: Addition, blocked: Sequence[Addition]) -> bool:
        state = self.state
        condition = reference.condition
        withheld = any(refers_to(condition, key) for key in blocked)
        return withheld and not any(
            rests_on(condition, e.table, referable(e)) for e in state.by_table[blocked[0].table]
        )

    def _is_blocked(self, addition: Addition) -> bool:
        state = self.state
        matching = state.matchings[addition.table]
        alike = dict(matching.alike(matching.meaning_of(addition)))
        for obstacle in self._obstacles(addition, alike):
            if obstacle.existing not in state.changes.drops:
                self._report(addition, obstacle)
                return True
        for other, verdict in alike.items():
            if verdict is Verdict.UNKNOWN and other not in matching.ours and other not in state.changes.drops:
                message = f"cannot tell whether {other.label} says the same as this rule, which gets a constraint too"
                remedy = "If it does, write the rule as `ruleroute derive` does."
                if not matching.comparer.session:
                    remedy += " With --db it may be able to ask the server."
                state.found.warn(f"{addition.table}: {message}", addition.place, remedy)
        return False

    def _report(self, addition: Addition, obstacle: _Obstacle) -> None:
        state = self.state
        other = obstacle.existing
        remedies = []
        if other.table in state.matchings and other not in state.serving:
            if is_adoptable(state, other):
                remedies.append(f"{ADOPT} To replace it just this once, add {state.consent.flag(other)}.")
            else:
                remedies.append(f"To replace it, add {state.consent.flag(other)}.")
        if obstacle.has_its_name:
            remedies.append("To have both, give the rule another `constraint`.")
        rule = addition.mark.rule
        message = f"the rule {rule} cannot have its constraint {addition.name}: {other.label} {obstacle.reason}"
        state.conflict(other, rule, message, " ".join(remedies), addition.place, blocks=True)

    def _obstacles(self, addition: Addition, alike: dict[Existing, Verdict]) -> Iterator[_Obstacle]:
        state = self.state
        changes = state.changes
        if addition.is_primary:
            for key in filter(is_primary, state.matchings[addition.table].existing):
                yield _Obstacle(key, "is its primary key now")
        for other in alike:
            if behaves_otherwise(other, addition) and other not in state.serving:
                yield _Obstacle(other, "has other actions or deferral")
        holder = self._holder(addition)
        if holder is None:
            return
        changes.name_holders[addition] = holder
        has_its_definition = holder.mark and holder.mark.definition == addition.mark.definition
        if has_its_definition and depends_on_nulls(addition.condition, state.matcher.engine):
            changes.rebuilt.add(addition)
        verdict = alike.get(holder)
        if verdict is Verdict.SAME and is_failed_build(holder):
            changes.drops.setdefault(holder, Drop(holder, addition.mark.rule, addition.columns, urgent=True))
        if holder in changes.renames:
            return
        if verdict is Verdict.UNKNOWN:
            reason = "has that name, and ruleroute cannot tell whether it says the same; --db can"
        else:
            reason = "has that name, and is something else"
        yield _Obstacle(holder, reason, has_its_name=True)

    def _holder(self, addition: Addition) -> Existing | None:
        """A key's index takes its name from the whole schema."""
        state = self.state
        for existing in state.by_name[addition.table.schema, state.name_key(addition.name)]:
            conditions = existing.condition, addition.condition
            near = existing.table == addition.table and state.rollout.names_clash(*conditions)
            indexed = all(isinstance(condition, Unique | Exclusion) for condition in conditions)
            never_comes = state.matcher.models.is_pending(existing) and any(
                existing.constraint == other.constraint for other in state.changes.taken_over
            )
            if (near or indexed) and existing not in addition.begun and not never_comes:
                return existing
        return None

    def settle_renames(self) -> None:
        """A constraint keeps its old name where the new one stays taken."""
        changes = self.state.changes
        for existing, addition in list(changes.renames.items()):
            holder = self._holder(addition)
            if holder and (holder in changes.drops or holder in changes.renames):
                changes.name_holders[addition] = holder
            elif holder:
                del changes.renames[existing]
