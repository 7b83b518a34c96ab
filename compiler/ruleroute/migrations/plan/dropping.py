"""Decides which constraints go. docs/migrations.md states the policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ruleroute.migrations.plan.changes import Drop, PlanState, follows, is_compared, replaces
from ruleroute.migrations.plan.existing import is_primary, is_scaffold, key_columns, referable, rests_on
from ruleroute.migrations.plan.matching import Matching
from ruleroute.migrations.plan.ordering import by_table
from ruleroute.model.conditions import NotNull, parent_of
from ruleroute.model.marks import is_retired
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.steps import Addition, Existing
from ruleroute.support.grouping import grouped


class _Objection(Exception):
    """Why a constraint cannot go, and what to do. Without texts where another conflict says it all."""

    def __init__(self, reason: str = "", remedy: str = "") -> None:
        self.reason = reason
        self.remedy = remedy


def _is_only_rerouted(routed: RoutedRule) -> bool:
    """Nobody has asked for its constraint to go, and that does no harm."""
    return routed.rule.is_strict and routed.rule.route != "pipeline" and not routed.must_go


@dataclass(frozen=True)
class Dropper:
    state: PlanState

    def propose(self, matching: Matching) -> None:
        for existing in matching.existing:
            pipeline_rule = matching.pipeline_rules.get(existing)
            if addition := self.state.serving.get(existing):
                self._explain_staying(existing, addition, pipeline_rule)
            elif (existing.table, existing.name) not in self.state.begun:
                self._propose_one(matching, existing, pipeline_rule)

    def _explain_staying(self, existing: Existing, served: Addition, pipeline_rule: RoutedRule | None) -> None:
        if self.state.consent.covers(existing):
            self.state.warn(existing, f"stays, because the rule {served.mark.rule} calls for it", served.place)
        elif pipeline_rule and not pipeline_rule.rule.is_strict and served.implied:
            message = (
                f"stays for the primary key, and refuses rows that the rule {pipeline_rule.rule.name} lets through"
            )
            self.state.warn(existing, message, pipeline_rule.rule.place)

    def _propose_one(self, matching: Matching, existing: Existing, pipeline_rule: RoutedRule | None) -> None:
        state = self.state
        ours = existing in matching.ours
        allowed = state.consent.covers(existing)
        if not (ours or allowed):
            return
        demoted = pipeline_rule is not None
        urgent = demoted or (ours and allowed and not self._needs_consent(existing))
        rule = pipeline_rule.rule.name if pipeline_rule else existing.rule
        drop = Drop(existing, rule, matching.existing[existing].columns, urgent, demoted, allowed)
        if not allowed and pipeline_rule and _is_only_rerouted(pipeline_rule):
            if not (existing.mark and existing.mark.adopted):
                message = f"stays, though its rule would not be made a constraint now: {pipeline_rule.reason}"
                remedy = "Add `route: constraint` to keep it, or `route: pipeline` to drop it."
                state.warn(existing, message, pipeline_rule.rule.place, remedy)
        elif not allowed and self._is_kept_by_model(matching, existing):
            self._leave_to_model(drop, pipeline_rule)
        else:
            if pipeline_rule is None:
                self._warn_of_rerouting(matching, existing)
            state.changes.drops[existing] = drop

    def _is_kept_by_model(self, matching: Matching, existing: Existing) -> bool:
        models = self.state.matcher.models
        if not models.are_migrated or is_scaffold(existing) or existing.in_models in models.dropped:
            return False
        return is_compared(existing.condition) and bool(self.state.declared(matching, matching.existing[existing]))

    def _leave_to_model(self, drop: Drop, pipeline_rule: RoutedRule | None) -> None:
        """Once dropped, it would come back with the next revision."""
        state = self.state
        existing = drop.existing
        if successor := next((a for a in state.changes.additions if follows(a, drop)), None):
            message = f"the rule {successor.mark.rule} has changed, and the model still has {existing.label} as it was"
            state.conflict(existing, successor.mark.rule, message, "Change the model too.", successor.place)
        elif pipeline_rule is None or pipeline_rule.rule.is_strict:
            state.changes.releases.append(existing)
            state.warn(existing, "has no rule any more, and stays for the model", None, "To drop it, change the model.")

    def _warn_of_rerouting(self, matching: Matching, existing: Existing) -> None:
        """An edit can take a rule out of the schema without its author having meant that."""
        for routed in matching.table.rules:
            rule = routed.rule
            if rule.name == existing.rule and routed.route is Route.PIPELINE and rule.is_strict and not rule.route:
                self.state.warn(existing, f"goes, and its rule gets no other: {routed.reason}", rule.place)

    def _needs_consent(self, existing: Existing) -> bool:
        return is_primary(existing) or bool(self._resting_on(existing))

    def _resting_on(self, key: Existing) -> list[Existing]:
        return [e for e in self.state.by_parent[key.table] if rests_on(e.condition, key.table, referable(key))]

    def withhold(self) -> bool:
        """Takes back the drops that cannot be made, and says whether there were any."""
        drops = self.state.changes.drops
        withheld = False
        additions = self.state.changes.additions
        own, referring = by_table(additions), grouped(additions, lambda addition: parent_of(addition.condition))
        blocked = by_table(self.state.blocked)
        for drop in list(drops.values()):
            try:
                self._require_unneeded(drop, blocked[drop.existing.table])
                self._require_consent(drop.existing)
                self._find_dependents(drop, own[drop.existing.table], referring[drop.existing.table])
            except _Objection as objection:
                withheld = True
                del drops[drop.existing]
                if objection.reason:
                    message = f"{drop.existing.label} is no longer called for, but {objection.reason}"
                    self.state.conflict(drop.existing, drop.rule, message, objection.remedy, None)
        return withheld

    def _require_unneeded(self, drop: Drop, blocked: Sequence[Addition]) -> None:
        state = self.state
        existing = drop.existing
        if not drop.urgent and any(replaces(addition, drop) for addition in blocked):
            raise _Objection
        if isinstance(existing.condition, NotNull) and (matching := state.matchings.get(existing.table)):
            for key, meaning in matching.existing.items():
                if is_primary(key) and key not in state.changes.drops and drop.columns <= meaning.columns:
                    reason = "" if key in matching.ours else f"{key.name} needs it"
                    raise _Objection(reason, "Write that key as a rule, or drop it too.")
        if obstacle := state.rollout.cannot_remove(existing):
            raise _Objection(obstacle, "See to that first, or drop it by hand.")

    def _require_consent(self, existing: Existing) -> None:
        state = self.state
        matching = state.matchings.get(existing.table)
        # A constraint is set aside only once its drop has been agreed to.
        retired = matching and is_retired(existing.name, matching.table.spec.project)
        consents = retired or is_scaffold(existing) or state.consent.covers(existing)
        if served := next(self._served_by_copies(existing), None):
            needed = f"its copy on {served.table} serves the rule {served.mark.rule}"
            if not consents:
                raise _Objection(needed, f"Add {state.consent.flag(existing)}, and plan once more afterwards.")
            state.warn(existing, f"goes, though {needed}", served.place, "Plan once more afterwards.")
        if self._needs_consent(existing) and not consents:
            kind = "it is a primary key" if is_primary(existing) else "a foreign key refers to it"
            raise _Objection(kind, f"To drop it, add {state.consent.flag(existing)}.")

    def _served_by_copies(self, original: Existing) -> Iterator[Addition]:
        """The rules of child tables that count on what they inherit."""
        state = self.state
        children = (state.matchings.get(child.name) for child in state.matcher.schema.descendants(original.table))
        for matching in filter(None, children):
            for addition, copy in matching.served.items():
                is_copy = (copy.condition, copy.constraint.where) == (original.condition, original.constraint.where)
                if is_copy and not copy.mark and state.rollout.cannot_remove(copy):
                    yield addition

    def _find_dependents(self, drop: Drop, own: Sequence[Addition], referring: Sequence[Addition]) -> None:
        """`own` are the additions to its table, and `referring` those that refer to that."""
        state = self.state
        drops = state.changes.drops
        key = drop.existing
        if not (columns := referable(key)):
            return
        keys = [referable(e) for e in state.by_table[key.table] if e not in drops]
        keys += (key_columns(a.condition, a.where) for a in own)
        has_other_key = columns in keys
        drop.dependents = []
        for reference in (e for e in self._resting_on(key) if e not in drops):
            table = state.matcher.schema.tables.get(reference.table)
            rests = f"{reference.name} on {reference.table} rests on it"
            if has_other_key and not (table and table.kind == "partitioned"):
                drop.dependents.append(reference)
            elif served := state.serving.get(reference):
                raise _Objection(rests, f"Remove the rule {served.mark.rule}, or give it `route: pipeline`.")
            elif state.consent.covers(reference):
                drops[reference] = Drop(reference, drop.rule, frozenset(), urgent=True, allowed=True)
            else:
                raise _Objection(rests, f"To drop that too, add {state.consent.flag(reference)}.")
        for addition in (a for a in referring if rests_on(a.condition, key.table, columns)):
            if not has_other_key:
                refers = f"the rule {addition.mark.rule} of {addition.table} refers to it"
                raise _Objection(refers, "Keep a key on those columns.")
            drop.dependents.append(addition)
