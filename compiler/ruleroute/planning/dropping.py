"""Decides which constraints go. docs/migrations.md states the policy."""

from collections.abc import Iterator
from dataclasses import dataclass

from ruleroute.model.conditions import NotNull
from ruleroute.model.marks import is_retired
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.steps import Addition, Existing
from ruleroute.planning.changes import Deliberation, Drop, follows, is_compared, replaces
from ruleroute.planning.existing import is_primary, is_scaffold, key_columns, referable, rests_on
from ruleroute.planning.matching import Matching


class _Objection(Exception):
    """Why a constraint cannot go, and what to do. Without texts where another conflict says it all."""

    def __init__(self, reason: str = "", remedy: str = "") -> None:
        self.reason, self.remedy = reason, remedy


@dataclass(frozen=True)
class Dropper:
    state: Deliberation

    def propose(self, matching: Matching) -> None:
        twins = matching.twins
        for existing in matching.existing:
            if addition := self.state.serving.get(existing):
                self._explain_staying(existing, addition, twins.get(existing))
            elif (existing.table, existing.name) not in self.state.begun:
                self._propose_one(matching, existing, twins.get(existing))

    def _explain_staying(self, existing: Existing, served: Addition, twin: RoutedRule | None) -> None:
        if self.state.consent.covers(existing):
            self.state.warn(existing, f"stays, because the rule {served.mark.rule} calls for it", served.place)
        elif twin and not twin.rule.is_strict and served.implied:
            said = f"stays for the primary key, and refuses rows that the rule {twin.rule.name} lets through"
            self.state.warn(existing, said, twin.rule.place)

    def _propose_one(self, matching: Matching, existing: Existing, twin: RoutedRule | None) -> None:
        state, meaning = self.state, matching.existing[existing]
        ours, allowed = existing in matching.ours, state.consent.covers(existing)
        if not (ours or allowed):
            return
        hurried = ours and allowed and not self._is_guarded(existing)
        rule = twin.rule.name if twin else existing.rule
        drop = Drop(existing, rule, meaning.columns, hurried or bool(twin), demoted=bool(twin), allowed=allowed)
        if not allowed and twin and twin.rule.is_strict and twin.rule.route != "pipeline":
            if not (existing.mark and existing.mark.adopted):
                said = f"stays, though its rule would not be made a constraint now: {twin.reason}"
                remedy = "Add `route: constraint` to keep it, or `route: pipeline` to drop it."
                state.warn(existing, said, twin.rule.place, remedy)
        elif not allowed and self._is_kept_by_model(matching, existing):
            self._leave_to_model(drop, twin)
        else:
            if twin is None:
                self._warn_of_rerouting(matching, existing)
            state.changes.drops[existing] = drop

    def _is_kept_by_model(self, matching: Matching, existing: Existing) -> bool:
        models = self.state.matcher.models
        if not models.are_migrated or is_scaffold(existing) or existing.in_models in models.dropped:
            return False
        return is_compared(existing.condition) and bool(self.state.declared(matching, matching.existing[existing]))

    def _leave_to_model(self, drop: Drop, twin: RoutedRule | None) -> None:
        """Once dropped, it would come back with the next revision."""
        state, existing = self.state, drop.existing
        if heir := next((a for a in state.changes.additions if follows(a, drop)), None):
            said = f"the rule {heir.mark.rule} has changed, and the model still has {existing.label} as it was"
            state.conflict(existing, heir.mark.rule, said, "Change the model too.", heir.place)
        elif twin is None or twin.rule.is_strict:
            state.changes.releases.append(existing)
            state.warn(existing, "has no rule any more, and stays for the model", None, "To drop it, change the model.")

    def _warn_of_rerouting(self, matching: Matching, existing: Existing) -> None:
        """An edit can take a rule out of the schema without its author having meant that."""
        for routed in matching.table.rules:
            rule = routed.rule
            if rule.name == existing.rule and routed.route is Route.PIPELINE and rule.is_strict and not rule.route:
                self.state.warn(existing, f"goes, and its rule gets no other: {routed.reason}", rule.place)

    def _is_guarded(self, existing: Existing) -> bool:
        return is_primary(existing) or bool(self._resting_on(existing))

    def _resting_on(self, key: Existing) -> list[Existing]:
        return [e for e in self.state.references if rests_on(e.condition, key.table, referable(key))]

    def withhold(self) -> bool:
        """Takes back the drops that cannot be made, and says whether there were any."""
        drops = self.state.changes.drops
        withheld = False
        for drop in list(drops.values()):
            try:
                self._require_unneeded(drop)
                self._require_consent(drop.existing)
                self._find_dependents(drop)
            except _Objection as objection:
                withheld = True
                del drops[drop.existing]
                if objection.reason:
                    said = f"{drop.existing.label} is no longer called for, but {objection.reason}"
                    self.state.conflict(drop.existing, drop.rule, said, objection.remedy, None)
        return withheld

    def _require_unneeded(self, drop: Drop) -> None:
        state, existing = self.state, drop.existing
        if not drop.urgent and any(replaces(addition, drop) for addition in state.blocked):
            raise _Objection
        if isinstance(existing.condition, NotNull) and (matching := state.matchings.get(existing.table)):
            for key, meaning in matching.existing.items():
                if is_primary(key) and key not in state.changes.drops and drop.columns <= meaning.columns:
                    reason = "" if key in matching.ours else f"{key.name} needs it"
                    raise _Objection(reason, "Write that key as a rule, or drop it too.")
        if obstacle := state.rollout.cannot_remove(existing):
            raise _Objection(obstacle, "See to that first, or drop it by hand.")

    def _require_consent(self, existing: Existing) -> None:
        state, matching = self.state, self.state.matchings.get(existing.table)
        # A constraint is set aside only once its drop has been agreed to.
        retired = matching and is_retired(existing.name, matching.table.spec.project)
        consents = retired or is_scaffold(existing) or state.consent.covers(existing)
        if heir := next(self._served_by_copies(existing), None):
            needed = f"its copy on {heir.table} serves the rule {heir.mark.rule}"
            if not consents:
                raise _Objection(needed, f"Add {state.consent.flag(existing)}, and plan once more afterwards.")
            state.warn(existing, f"goes, though {needed}", heir.place, "Plan once more afterwards.")
        if self._is_guarded(existing) and not consents:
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

    def _find_dependents(self, drop: Drop) -> None:
        state, key, drops = self.state, drop.existing, self.state.changes.drops
        if not (columns := referable(key)):
            return
        keys = [referable(e) for e in state.everything if e.table == key.table and e not in drops]
        keys += (key_columns(a.condition, a.where) for a in state.changes.additions if a.table == key.table)
        has_heir, drop.dependents = columns in keys, []
        for reference in (e for e in self._resting_on(key) if e not in drops):
            table = state.matcher.schema.tables.get(reference.table)
            rests = f"{reference.name} on {reference.table} rests on it"
            if has_heir and not (table and table.kind == "partitioned"):
                drop.dependents.append(reference)
            elif served := state.serving.get(reference):
                raise _Objection(rests, f"Remove the rule {served.mark.rule}, or give it `route: pipeline`.")
            elif state.consent.covers(reference):
                drops[reference] = Drop(reference, drop.rule, frozenset(), urgent=True, allowed=True)
            else:
                raise _Objection(rests, f"To drop that too, add {state.consent.flag(reference)}.")
        for addition in (a for a in state.changes.additions if rests_on(a.condition, key.table, columns)):
            if not has_heir:
                refers = f"the rule {addition.mark.rule} of {addition.table} refers to it"
                raise _Objection(refers, "Keep a key on those columns.")
            drop.dependents.append(addition)
