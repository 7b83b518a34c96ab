"""Plans the steps from a schema, or from older rules, to the constraints that the rules call for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse, groupby

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.engine.rollout import Rollout
from ruleroute.migrations.plan.adding import Adder
from ruleroute.migrations.plan.adoption import (
    adopt_from_models,
    claim,
    moved_files,
    obstacle,
    others,
    owner_of,
    report_drift,
)
from ruleroute.migrations.plan.changes import Changes, PlanState
from ruleroute.migrations.plan.consent import Consent
from ruleroute.migrations.plan.disagreements import report_disagreements
from ruleroute.migrations.plan.dropping import Dropper
from ruleroute.migrations.plan.existing import existing_constraints, is_scaffold
from ruleroute.migrations.plan.matching import Matcher, Matching
from ruleroute.migrations.plan.sequence import Half, Sequenced, sequence
from ruleroute.migrations.plan.tenants import Generalised, for_any_tenant
from ruleroute.migrations.plan.turns import in_turns
from ruleroute.migrations.tenant_code import Loops
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.expression import SqlError
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName, digest
from ruleroute.model.routes import Route, RoutedTable
from ruleroute.model.rules import RuleSet
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Action, Addition, Code, Existing, Marking, Step
from ruleroute.support.grouping import grouped


@dataclass(frozen=True)
class Migration:
    changes: Changes
    order: Sequenced
    engine: Rollout
    # The schema of each table that is a tenant's, or a partition of one.
    tenants: Mapping[TableName, str]

    # By table

    @cached_property
    def actions(self) -> dict[TableName, list[Action]]:
        return grouped((action for action in self.order.actions if action.steps), lambda action: action.steps[0].table)

    @cached_property
    def added(self) -> dict[TableName, list[Addition]]:
        return grouped(self.changes.additions, lambda addition: addition.table)

    @cached_property
    def dropped(self) -> dict[TableName, list[Existing]]:
        return grouped(self.changes.drops, lambda existing: existing.table)

    @cached_property
    def claimed(self) -> dict[TableName, list[Existing]]:
        return grouped(self.changes.claimed, lambda existing: existing.table)

    def warn_of_hazards(self, found: Diagnostics) -> None:
        """For the commands that do not list the steps."""
        for action in self.order.actions:
            place = action.proves.place if action.proves else None
            for step in action.steps:
                for hazard in step.hazards:
                    found.warn(hazard, place)


@dataclass(frozen=True, slots=True)
class Coder:
    """Writes steps as the Python of a revision."""

    engine: Rollout
    loops: Loops = field(default_factory=Loops)

    def code(self, steps: Sequence[Step], undo: Sequence[Step]) -> Code:
        return self.loops.finished(self.engine.code(steps, undo, self.loops.around))


@dataclass(frozen=True, slots=True)
class Takeover:
    """What adopting changes."""

    rollout: str
    markings: Sequence[Marking]
    already_ours: int
    work: Half


@dataclass(frozen=True)
class Planner:
    tables: Sequence[RoutedTable]
    older: Sequence[RoutedTable]
    matcher: Matcher
    rollout_for: Callable[[Schema], Rollout]
    # With the scopes of the older rules too.
    rule_set: RuleSet
    found: Diagnostics

    @cached_property
    def engine(self) -> Rollout:
        return self.rollout_for(self.matcher.schema)

    def migration(self, allow_drop: Sequence[str]) -> Migration:
        changes = _decide(self._state(allow_drop))
        order = self._sequence(changes, {table.name: table.spec.project for table in self.tables}, self.engine)
        tenants = {}
        for table in (table for table in self.tables if table.spec.tenancy):
            for name in (table.name, *(child.name for child in self.matcher.schema.descendants(table.name))):
                tenants[name] = table.name.schema
        if tenants:
            order = replace(order, actions=in_turns(order.actions, tenants))
        return Migration(changes, order, self.engine, tenants)

    def for_revision(self, migration: Migration, allow_drop: Sequence[str]) -> tuple[Sequenced, Coder]:
        """With steps for any tenant in place of those at hand."""
        if not migration.tenants:
            return migration.order, Coder(self.engine)
        for name in allow_drop:
            if name.count(".") > 1 and name.partition(".")[0] in migration.tenants.values():
                said = f"--allow-drop {name} names one tenant, and a revision does the same in all"
                raise refusal(said, remedy="Leave out the schema, or use `ruleroute apply`.")
        general = self._generalised(migration.changes)
        engine = self.rollout_for(general.schema)
        order = self._sequence(general.changes, general.projects, engine)
        self.found.raise_errors()
        return order, Coder(engine, general.loops)

    def _generalised(self, changes: Changes) -> Generalised:
        specs = [table.spec for table in self.tables]
        return for_any_tenant(changes, specs, self.rule_set, self.matcher.schema, self.matcher.engine.language)

    def _sequence(self, changes: Changes, projects: dict[TableName, str | None], engine: Rollout) -> Sequenced:
        try:
            return sequence(changes, projects, engine, self.matcher.engine.language, self.found)
        except SqlError as error:  # what cannot be added is reported with its rule, so this is from the way back
            self.found.raise_errors()
            raise refusal(f"no rollback can be written for this plan: {error.message}", remedy=error.remedy) from None

    def adoption(self) -> Takeover:
        state = self._state(())
        ours = sum(m.owner.owns(e.mark) for m in state.matchings.values() for e in set(m.served.values()))
        return _takeover(_marks_to_adopt(state), ours, self.engine)

    def adoption_for_revision(self, takeover: Takeover) -> tuple[Takeover, Coder]:
        general = self._generalised(Changes(adoptions={m.existing: m.mark for m in takeover.markings if m.mark}))
        if not general.loops.tables:
            return takeover, Coder(self.engine)
        engine = self.rollout_for(general.schema)
        marks = {existing: replace(mark, rollout="") for existing, mark in general.changes.adoptions.items()}
        return _takeover(marks, takeover.already_ours, engine), Coder(engine, general.loops)

    def _state(self, allow_drop: Sequence[str]) -> PlanState:
        matcher = self.matcher
        names = {table.name for table in self.tables}
        matchings = self._match(matcher)
        if moved := moved_files(matchings):
            matcher = replace(matcher, owners=replace(matcher.owners, moved=moved))
            matchings = self._match(matcher)
        for table in self.older:
            if table.name not in names and any(rule.route is not Route.PIPELINE for rule in table.rules):
                message = f"{table.name} is only in the older rules, so its constraints stay"
                self.found.warn(message, table.spec.place, "To drop them, list the table with `rules: []`.")
        droppable = [existing for matching in matchings for existing in matching.existing]
        for name, neighbour in matcher.schema.tables.items():
            if name not in names:
                droppable += (e for e in existing_constraints(neighbour) if isinstance(e.condition, ForeignKey))
        # An engine may refuse a reference because of others, so it hears of those that are only presumed.
        for reference in (a for m in matchings for a in m.unseen if isinstance(a.condition, ForeignKey)):
            with suppress(SqlError):
                self.engine.add(reference)
        by_table = {matching.table.name: matching for matching in matchings}
        tenancies = {table.name: table.spec.tenancy for table in self.tables if table.spec.tenancy}
        consent = Consent(allow_drop, droppable, matcher.models.are_migrated, tenancies)
        return PlanState(by_table, matcher, self.engine, consent, self.found)

    def _match(self, matcher: Matcher) -> list[Matching]:
        before = {table.name: table for table in self.older}
        return [matcher.match(t, before.get(t.name)) for t in sorted(self.tables, key=lambda table: table.name)]


def _takeover(marks: Mapping[Existing, Mark], already_ours: int, engine: Rollout) -> Takeover:
    rollout = digest("\0".join(f"{e.table} {e.name} {mark}" for e, mark in marks.items()), 8)
    markings = [Marking(existing, replace(mark, rollout=rollout)) for existing, mark in marks.items()]
    by_table = [list(group) for _, group in groupby(markings, key=lambda marking: marking.existing.table)]
    steps = tuple(engine.mark(group, "adopt what the rules call for") for group in by_table)
    undo = tuple(engine.mark([m.reversed() for m in group], "give it up again") for group in by_table)
    return Takeover(rollout, markings, already_ours, Half((Action(steps),), undo))


def _marks_to_adopt(state: PlanState) -> dict[Existing, Mark]:
    marks = {}
    for matching in state.matchings.values():
        # These count as ours only for as long as --from is given.
        lent = (e for e in matching.ours if e.evidence == "seen" and e.mark and not matching.owner.owns(e.mark))
        for existing in (*others(matching), *filterfalse(is_scaffold, lent)):
            if not (mark := claim(state, existing)):
                continue
            if reason := obstacle(state, existing):
                state.warn(existing, f"is not adopted for the rule {mark.rule}: {reason}", None)
                continue
            if existing.mark and existing not in matching.ours:
                state.warn(existing, f"is taken over from {owner_of(existing.mark)}", None)
            marks[existing] = replace(mark, adopted=not existing.mark or existing.mark.adopted)
    return marks


def _decide(state: PlanState) -> Changes:
    adder = Adder(state)
    dropper = Dropper(state)
    for matching in state.matchings.values():
        adder.propose(matching)
    for matching in state.matchings.values():
        dropper.propose(matching)
        report_disagreements(state, matching)
    # A drop that is withheld can block an addition, which in turn withholds the drop of what it replaces.
    while True:
        drops_withheld = dropper.withhold()
        additions_withheld = adder.withhold()
        if not (drops_withheld or additions_withheld):
            break
    adder.settle_renames()
    adopt_from_models(state)
    report_drift(state)
    _warn_of_unseen(state)
    state.consent.report_unused(state.found)
    return state.changes


def _warn_of_unseen(state: PlanState) -> None:
    """A name that the user gave may well be that of a constraint which was there first."""
    for existing, drop in state.changes.drops.items():
        if existing.evidence == "presumed" and existing.named and not drop.allowed:
            remedy = f"If it has not been, see `ruleroute adopt`, or add {state.consent.flag(existing)}."
            state.warn(existing, "goes only where ruleroute has made or adopted it", None, remedy)
