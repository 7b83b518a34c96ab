"""Pairs one table's rules with the constraints that it has, and works out whose those are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ruleroute.engine.dialect import Dialect
from ruleroute.engine.session import Session
from ruleroute.migrations.plan.existing import existing_constraints, is_built_otherwise, is_scaffold, presumed, suffices
from ruleroute.migrations.plan.owners import Owner, Owners
from ruleroute.migrations.plan.wanted import conventional_names, has_options_of, mandatory_columns, wanted_constraints
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.marks import Mark, draft_name, is_draft, is_retired
from ruleroute.model.orm import Models
from ruleroute.model.routes import Route, RoutedRule, RoutedTable
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition, Existing
from ruleroute.reasoning.comparer import Comparer, Meaning, Verdict
from ruleroute.reasoning.index import MeaningIndex


@dataclass
class Matching:
    table: RoutedTable
    owner: Owner
    comparer: Comparer
    wanted: dict[Addition, Meaning]
    existing: dict[Existing, Meaning] = field(default_factory=dict)
    # This project's constraints, each with the definition of the rule that it was made for.
    ours: dict[Existing, str] = field(default_factory=dict)
    # The constraints without a mark that did the job of an older rule.
    former: dict[Existing, Addition] = field(default_factory=dict)
    served: dict[Addition, Existing] = field(default_factory=dict)
    # What older rules call for and the schema does not show.
    unseen: list[Addition] = field(default_factory=list)
    # What the models are about to add; and what they would add, if a rule did not.
    pending: list[Existing] = field(default_factory=list)
    taken_over: list[Existing] = field(default_factory=list)
    _index: MeaningIndex[Existing] = field(default_factory=MeaningIndex)

    def note(self, existing: Existing, meaning: Meaning | None = None) -> None:
        self.existing[existing] = meaning or self.comparer.meaning(existing.condition, existing.constraint.where)
        self._index.add(existing, self.existing[existing])

    def alike(self, meaning: Meaning) -> Iterator[tuple[Existing, Verdict]]:
        """The table's finished constraints that refuse the same rows, or may."""
        for existing in self._index.candidates(meaning):
            if is_scaffold(existing):
                continue
            verdict = meaning.compare(self.existing[existing])
            if verdict is not Verdict.DIFFERENT:
                yield existing, verdict

    def serving(self, addition: Addition, meaning: Meaning) -> list[Existing]:
        """Best first. Of our own constraints more is asked: they follow their rule in every option."""
        found = []
        for existing, verdict in self.alike(meaning):
            made_for_it = self.ours.get(existing) == addition.mark.definition
            fits = has_options_of(existing, addition) or self.is_shared(existing)
            if made_for_it:
                serves = suffices(existing, addition) or _stands_in(existing, addition)
            else:
                serves = verdict is Verdict.SAME and fits and suffices(existing, addition)
            if serves:
                found.append(existing)
        return sorted(
            found,
            key=lambda e: (e in self.pending, e.name != addition.name, e not in self.ours, not e.constraint.validated),
        )

    def is_shared(self, existing: Existing) -> bool:
        """Whether it may serve any number of rules, as it did before it was adopted for one of them."""
        mark = existing.mark
        return existing not in self.ours or bool(mark and mark.adopted and mark.definition in self.definitions)

    @cached_property
    def definitions(self) -> set[str]:
        return {addition.mark.definition for addition in self.wanted}

    @cached_property
    def serves(self) -> dict[Existing, list[Addition]]:
        """`served` the other way round."""
        serves: dict[Existing, list[Addition]] = {}
        for addition, existing in self.served.items():
            serves.setdefault(existing, []).append(addition)
        return serves

    @cached_property
    def rules_by_constraint(self) -> dict[str, RoutedRule]:
        names = ((routed.rule.constraint or routed.constraint_name, routed) for routed in self.table.rules)
        return {self.comparer.language.name_key(name): routed for name, routed in names if name}

    @cached_property
    def pipeline_rules(self) -> dict[Existing, RoutedRule]:
        """For each constraint a rule outside the schema that says the same; for choice one that lets rows pass."""
        pipeline_rules: dict[Existing, RoutedRule] = {}
        outside = [routed for routed in self.table.rules if routed.route is Route.PIPELINE and self.existing]
        for routed in sorted(outside, key=lambda routed: routed.rule.is_strict):
            for existing in self._saying_the_same(routed):
                if existing.constraint.enforced or existing in self.ours:
                    pipeline_rules.setdefault(existing, routed)
        return pipeline_rules

    def _saying_the_same(self, routed: RoutedRule) -> list[Existing]:
        reads = routed.reads
        its_own = [existing for existing in self.ours if existing.rule == routed.rule.name]
        if reads.subquery or reads.window or reads.behaviour.aggregate:
            # Whether such a predicate is taken for a reference turns on what is known of the schema.
            return [e for e in its_own if isinstance(e.condition, ForeignKey) and e.condition.parent in reads.tables]
        meaning = self.comparer.meaning(routed.condition, routed.where)
        return [e for e, verdict in self.alike(meaning) if verdict is Verdict.SAME or e in its_own]

    def meaning_of(self, addition: Addition) -> Meaning:
        """Of one that is wanted, or of a copy of it."""
        return self._by_mark[addition.mark]

    @cached_property
    def _by_mark(self) -> dict[Mark, Meaning]:
        return {addition.mark: meaning for addition, meaning in self.wanted.items()}

    def begun(self, addition: Addition) -> list[Existing]:
        definition = addition.mark.definition
        return [
            existing
            for existing in self.ours
            if is_scaffold(existing)
            and (self.ours[existing] == definition or existing.name == draft_name(existing.table, definition))
        ]


def _stands_in(existing: Existing, addition: Addition) -> bool:
    """An engine may hold a NOT NULL as a CHECK for good."""
    kinds = isinstance(addition.condition, NotNull) and isinstance(existing.condition, Predicate)
    return kinds and existing.constraint.enforced


@dataclass(frozen=True)
class Matcher:
    schema: Schema
    engine: Dialect
    session: Session | None
    owners: Owners
    models: Models = field(default_factory=Models)

    def match(self, table: RoutedTable, older: RoutedTable | None) -> Matching:
        target = self.schema.tables.get(table.name)
        owner = self.owners.owner(table.spec)
        mandatory = mandatory_columns(table, target, owner)
        comparer = Comparer(target, self.schema, self.engine.language, self.session, mandatory)
        matching = Matching(table, owner, comparer, wanted_constraints(table, comparer, self.engine, owner))
        projects = {table.spec.project, (older or table).spec.project}
        pending = []
        constraints = existing_constraints(target) if target else ()
        for existing in constraints:
            if self.models.is_pending(existing):
                pending.append(existing)
            else:
                matching.note(existing)
                _claim(matching, existing, projects)
        # Our half-finished work on a partition belongs to the table that it is for.
        for partition in self.schema.descendants(table.name):
            for existing in filter(is_scaffold, existing_constraints(partition)):
                matching.existing[existing] = comparer.meaning(existing.condition, existing.constraint.where)
                _claim(matching, existing, projects)
        if older:
            before = replace(comparer, mandatory=mandatory_columns(older, target, owner))
            earlier = replace(owner, project=older.spec.project)
            self._follow(matching, wanted_constraints(older, before, self.engine, earlier), projects)
        _pair(matching, self.engine)
        if pending:
            _share_with_models(matching, pending)
            _pair(matching, self.engine)
        return matching

    def _follow(self, matching: Matching, older: dict[Addition, Meaning], projects: set[str | None]) -> None:
        """Finds what older E rules called for. Without a database to look at, it is taken to be there."""
        names = {existing.name for existing in matching.existing}
        for addition, meaning in older.items():
            alike = [
                existing
                for existing, verdict in matching.alike(meaning)
                if existing.evidence == "seen"
                and (verdict is Verdict.SAME or existing.name == addition.name or existing in matching.ours)
                and (suffices(existing, addition) or existing in matching.ours)
            ]
            best = min(alike, key=lambda e: (e.name != addition.name, e not in matching.ours), default=None)
            if best and best.mark and best.mark.project in projects:
                matching.ours[best] = best.mark.definition
            elif best and not best.mark and not addition.implied:
                matching.former[best] = addition
            elif not best and self.schema.origin != "database" and addition.name not in names:
                addition = replace(addition, name=self._earlier_name(addition))
                matching.unseen.append(addition)
                existing = presumed(addition)
                matching.note(existing, replace(meaning, comparer=matching.comparer))
                matching.ours[existing] = addition.mark.definition

    def _earlier_name(self, addition: Addition) -> str:
        """The constraint may be older than the convention."""
        names = conventional_names(addition, self.models, self.engine)
        return next(filter(self.models.has_used, reversed(names)), addition.name)


def _claim(matching: Matching, existing: Existing, projects: set[str | None]) -> None:
    mark = existing.mark
    if mark:
        # Half a constraint belongs to whoever wants the whole.
        is_begun = mark.part and mark.definition in matching.definitions
        if matching.owner.owns(mark) or is_begun or (mark.project and mark.project in projects):
            matching.ours[existing] = mark.definition
    if is_draft(existing.name) or (not mark and any(is_retired(existing.name, project) for project in projects)):
        matching.ours.setdefault(existing, "")


def _share_with_models(matching: Matching, pending: Sequence[Existing]) -> None:
    """What a rule and a model both ask for, the rule rolls out, since that blocks nobody."""
    for existing in pending:
        meaning = matching.comparer.meaning(existing.condition, existing.constraint.where)
        same = (a for a, wanted in matching.wanted.items() if wanted.compare(meaning) is Verdict.SAME)
        if any(has_options_of(existing, addition) and addition not in matching.served for addition in same):
            matching.taken_over.append(existing)
        else:
            matching.pending.append(existing)
            matching.note(existing, meaning)


def _pair(matching: Matching, engine: Dialect) -> None:
    """One of our constraints serves one rule, and first of all the rule whose name it has. Others' are shared."""
    candidates = {
        addition: [e for e in matching.serving(addition, meaning) if not is_built_otherwise(e, addition, engine)]
        for addition, meaning in matching.wanted.items()
    }
    taken: set[Existing] = set()
    matching.served.clear()
    for addition in sorted(candidates, key=lambda a: not any(e.name == a.name for e in candidates[a])):
        if existing := next((e for e in candidates[addition] if e not in taken), None):
            matching.served[addition] = existing
            if existing.mark and not matching.is_shared(existing):
                taken.add(existing)
