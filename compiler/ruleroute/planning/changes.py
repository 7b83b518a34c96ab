"""Decides what is added, validated, renamed and dropped. docs/migrations.md states the policy on dropping."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ruleroute.comparing.comparer import Verdict
from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.dialect import Rollout
from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Unique
from ruleroute.model.marks import is_retired
from ruleroute.model.names import TableName
from ruleroute.model.results import Conflict
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.steps import Addition, Existing
from ruleroute.planning.consent import Consent
from ruleroute.planning.existing import (
    behaves_otherwise,
    existing_constraints,
    is_failed_build,
    is_primary,
    is_scaffold,
    key_columns,
    needs_validation,
    rests_on,
)
from ruleroute.planning.matching import Matcher, Matching


@dataclass
class Drop:
    existing: Existing
    rule: str
    columns: frozenset[str]
    # It need not wait until old rows are proven, only until any replacement guards new ones.
    urgent: bool = False
    # Its rule is still there, outside the schema, so nothing replaces it.
    demoted: bool = False
    # The foreign keys that stay, and are to rest on another key. Some are added by this very plan.
    dependents: list[Existing | Addition] = field(default_factory=list)


@dataclass
class Changes:
    additions: list[Addition] = field(default_factory=list)
    validations: dict[Existing, Addition] = field(default_factory=dict)
    renames: dict[Existing, Addition] = field(default_factory=dict)
    drops: dict[Existing, Drop] = field(default_factory=dict)
    # For an addition or a rename: the dropped or renamed constraint that has the name now.
    name_holders: dict[Addition, Existing] = field(default_factory=dict)
    conflicts: list[Conflict] = field(default_factory=list)
    # The constraints that serve a rule, and all those that are ours.
    claimed: list[Existing] = field(default_factory=list)
    already_enforced: int = 0


def decide(
    matchings: Sequence[Matching], matcher: Matcher, rollout: Rollout, consent: Consent, found: Diagnostics
) -> Changes:
    decider = _Decider({matching.table.name: matching for matching in matchings}, matcher, rollout, consent, found)
    for matching in matchings:
        decider.keep_and_add(matching)
    for matching in matchings:
        decider.drop(matching)
    # A drop that is withheld can block an addition, which in turn withholds the drop of what it replaces.
    while decider.withhold_drops() | decider.withhold_additions():
        pass
    decider.settle_renames()
    consent.report_unused(found)
    return decider.changes


@dataclass
class _Decider:
    matchings: dict[TableName, Matching]
    matcher: Matcher
    rollout: Rollout
    consent: Consent
    found: Diagnostics
    changes: Changes = field(default_factory=Changes)
    blocked: list[Addition] = field(default_factory=list)

    def __post_init__(self) -> None:
        schema = self.matcher.schema
        others = (e for name, t in schema.tables.items() if name not in self.matchings for e in existing_constraints(t))
        self.everything = [*dict.fromkeys(e for m in self.matchings.values() for e in m.existing), *others]
        self.serving = {e: a for matching in self.matchings.values() for a, e in matching.served.items()}
        self.by_name: dict[tuple[str, str], list[Existing]] = defaultdict(list)
        for existing in self.everything:
            self.by_name[existing.table.schema, self.name_key(existing.constraint.name or "")].append(existing)
        self.references = [e for e in self.everything if isinstance(e.condition, ForeignKey)]
        self.begun: set[tuple[TableName, str]] = set()

    def name_key(self, name: str) -> str:
        return self.matcher.engine.language.name_key(name)

    def conflict(
        self, existing: Existing, rule: str, message: str, remedy: str, place: Place | None, *, blocks: bool = False
    ) -> None:
        conflict = Conflict(
            table=str(existing.table),
            constraint=existing.name,
            rule=rule,
            message=message,
            remedy=remedy,
            blocks_rule=blocks,
        )
        self.changes.conflicts.append(conflict)
        self.found.warn(f"{existing.table}: {message}", place, remedy)

    def keep_and_add(self, matching: Matching) -> None:
        changes = self.changes
        changes.claimed += dict.fromkeys([*matching.served.values(), *matching.ours])
        for addition in matching.wanted:
            if not (existing := matching.served.get(addition)):
                begun = matching.begun(addition)
                self.begun.update((part.table, part.name) for part in begun)
                changes.additions.append(replace(addition, begun=tuple(begun)))
                continue
            self._report_exempt_children(addition, existing)
            if needs_validation(addition, existing):
                changes.validations.setdefault(existing, addition)
            else:
                changes.already_enforced += 1
            if self._is_renamed(matching, existing, addition):
                changes.renames.setdefault(existing, addition)

    def _report_exempt_children(self, addition: Addition, existing: Existing) -> None:
        """A NOT NULL can have been set on a parent alone."""
        if (
            isinstance(required := existing.condition, NotNull)
            and existing.evidence == "seen"
            and existing.constraint.validated
        ):
            for child in (
                c for c in self.matcher.schema.descendants(existing.table) if not c.columns[required.column].not_null
            ):
                wanted = self.matchings[child.name].wanted if child.name in self.matchings else ()
                if not any(other.condition == required for other in wanted):
                    said = f"{existing.label} does not reach {child.name}, whose rows the rule covers too"
                    self.conflict(
                        existing,
                        addition.mark.rule,
                        said,
                        "Give that table the same rule.",
                        addition.place,
                        blocks=True,
                    )

    def _is_renamed(self, matching: Matching, existing: Existing, addition: Addition) -> bool:
        """Only when the rule has changed its mind: a name that someone else gave the constraint stays."""
        if existing not in matching.ours or existing.constraint.name in (None, addition.name):
            return False
        if isinstance(existing.condition, NotNull) and existing.constraint.where is None and not addition.named:
            return False
        if is_retired(existing.name, matching.table.spec.project):
            return True
        if existing.mark:
            return existing.mark.constraint != addition.name
        return matching.given_names.get(existing) == existing.name and all(
            a.name != existing.name for a in matching.served
        )

    def drop(self, matching: Matching) -> None:
        lenient, strict = self._pipeline_rules(matching)
        for existing, meaning in matching.existing.items():
            if (existing.table, existing.name) in self.begun:
                continue
            ours, rule = existing in matching.ours, lenient.get(existing) or strict.get(existing)
            place, name = (rule.rule.place, rule.rule.name) if rule else (None, existing.rule)
            allowed = self.consent.covers(existing)
            if existing in self.serving:
                if allowed:
                    said = f"{existing.label} stays, because the rule {self.serving[existing].mark.rule} calls for it"
                    self.found.warn(f"{existing.table}: {said}", self.serving[existing].place)
                elif existing in lenient and self.serving[existing].implied:
                    said = (
                        f"the primary key keeps {existing.label}, which refuses rows that the rule {name} lets through"
                    )
                    self.found.warn(f"{existing.table}: {said}", place)
            elif ours and not allowed and rule and existing not in lenient and rule.rule.route != "pipeline":
                said = f"{existing.table}: {existing.label} stays, though its rule would not be made a constraint now"
                self.found.warn(
                    f"{said}: {rule.reason}",
                    place,
                    "Add `route: constraint` to keep it, or `route: pipeline` to drop it.",
                )
            elif ours or allowed:
                self._warn_of_rerouting(matching, existing, rule)
                urgent = rule is not None or (ours and allowed and not self._is_guarded(existing))
                self.changes.drops[existing] = Drop(existing, name, meaning.columns, urgent, demoted=rule is not None)
            elif existing in lenient:
                said = f"{existing.label} refuses rows that the rule {name} lets through, and is not this project's"
                self.conflict(existing, name, said, f"To drop it, add {self.consent.flag(existing)}.", place)

    def _warn_of_rerouting(self, matching: Matching, existing: Existing, same: RoutedRule | None) -> None:
        """An edit can take a rule out of the schema without its author having meant that."""
        for routed in (r for r in matching.table.rules if same is None and r.rule.name == existing.rule):
            rule = routed.rule
            if routed.route is Route.PIPELINE and rule.severity == "E" and not (rule.tolerate or rule.route):
                self.found.warn(
                    f"{existing.table}: {existing.label} goes, and its rule gets no other: {routed.reason}", rule.place
                )

    def _pipeline_rules(self, matching: Matching) -> tuple[dict[Existing, RoutedRule], dict[Existing, RoutedRule]]:
        """For each constraint a rule outside the schema that says the same: one that lets rows pass, or another."""
        lenient: dict[Existing, RoutedRule] = {}
        strict: dict[Existing, RoutedRule] = {}
        for routed in (rule for rule in matching.table.rules if rule.route is Route.PIPELINE and matching.existing):
            rule = routed.rule
            passes = rule.severity != "E" or rule.tolerate is not None
            if routed.reads.subquery or routed.reads.window or routed.reads.behaviour.aggregate:
                # Whether such a predicate is taken for a reference turns on what is known of the schema.
                same = [
                    e
                    for e in matching.ours
                    if e.rule == rule.name and getattr(e.condition, "parent", None) in routed.reads.tables
                ]
            else:
                meaning = self.matcher.meaning(matching.comparer, routed.condition, routed.where)
                alike = matching.alike(meaning)
                same = [
                    e for e, verdict in alike if verdict is Verdict.SAME or (e in matching.ours and e.rule == rule.name)
                ]
            for existing in (e for e in same if e.constraint.enforced or e in matching.ours):
                (lenient if passes else strict).setdefault(existing, routed)
        return lenient, strict

    def _is_guarded(self, existing: Existing) -> bool:
        return is_primary(existing) or any(self._resting_on(existing))

    def _resting_on(self, key: Existing) -> Iterator[Existing]:
        columns = key_columns(key.condition, key.constraint.where)
        if columns and not is_failed_build(key):
            yield from (e for e in self.references if rests_on(e.condition, key.table, columns))

    def withhold_drops(self) -> bool:
        drops = self.changes.drops
        before = len(drops)
        for drop in list(drops.values()):
            if objection := self._objection(drop):
                del drops[drop.existing]
                if all(objection):
                    said = f"{drop.existing.label} is no longer called for, but {objection[0]}"
                    self.conflict(drop.existing, drop.rule, said, objection[1], None)
        return len(drops) < before

    def _objection(self, drop: Drop) -> tuple[str, str] | None:
        """Why it cannot go, and what to do. The texts are empty where another conflict says it all."""
        existing, drops = drop.existing, self.changes.drops
        matching = self.matchings.get(existing.table)
        if not drop.urgent and any(replaces(addition, drop) for addition in self.blocked):
            return "", ""
        if isinstance(existing.condition, NotNull) and matching:
            keys = (e for e in matching.existing if is_primary(e) and e not in drops)
            if key := next((e for e in keys if drop.columns <= matching.existing[e].columns), None):
                return (
                    ("", "")
                    if key in matching.ours
                    else (f"{key.name} needs it", "Write that key as a rule, or drop it too.")
                )
        if reason := self.rollout.cannot_remove(existing):
            return reason, "See to that first, or drop it by hand."
        consents = self.consent.covers(existing) or is_scaffold(existing)
        if heir := next(self._served_by_copies(existing), None):
            needed = f"its copy on {heir.table} serves the rule {heir.mark.rule}"
            if not consents:
                return needed, f"Add {self.consent.flag(existing)}, and plan once more to give that rule its own."
            self.found.warn(
                f"{existing.table}: {existing.label} goes, though {needed}", heir.place, "Plan once more afterwards."
            )
        if self._is_guarded(existing) and not (
            consents or (matching and is_retired(existing.name, matching.table.spec.project))
        ):
            kind = "it is a primary key" if is_primary(existing) else "a foreign key refers to it"
            return kind, f"To drop it, add {self.consent.flag(existing)}."
        return self._find_dependents(drop)

    def _served_by_copies(self, original: Existing) -> Iterator[Addition]:
        """The rules of child tables that count on what they inherit."""
        same = original.condition, original.constraint.where
        for child in self.matcher.schema.descendants(original.table):
            for addition, copy in self.matchings[child.name].served.items() if child.name in self.matchings else ():
                if (
                    (copy.condition, copy.constraint.where) == same
                    and not copy.mark
                    and self.rollout.cannot_remove(copy)
                ):
                    yield addition

    def _find_dependents(self, drop: Drop) -> tuple[str, str] | None:
        key, drops = drop.existing, self.changes.drops
        columns = key_columns(key.condition, key.constraint.where)
        if not columns or is_failed_build(key):
            return None
        additions = self.changes.additions
        keys = [
            (e.condition, e.constraint.where)
            for e in self.everything
            if e.table == key.table and e not in drops and e.constraint.enforced
        ]
        keys += [(a.condition, a.where) for a in additions if a.table == key.table]
        has_heir = any(key_columns(*other) == columns for other in keys)
        drop.dependents = []
        for reference in (e for e in self._resting_on(key) if e not in drops):
            table = self.matcher.schema.tables.get(reference.table)
            if has_heir and not (table and table.kind == "partitioned"):
                drop.dependents.append(reference)
            elif reference in self.serving:
                rule = self.serving[reference].mark.rule
                return (
                    f"{reference.name} on {reference.table} rests on it",
                    f"Remove the rule {rule}, or give it `route: pipeline`.",
                )
            elif self.consent.covers(reference):
                drops[reference] = Drop(reference, drop.rule, frozenset(), urgent=True)
            else:
                return (
                    f"{reference.name} on {reference.table} rests on it",
                    f"To drop that too, add {self.consent.flag(reference)}.",
                )
        for addition in (a for a in additions if rests_on(a.condition, key.table, columns)):
            if not has_heir:
                return f"the rule {addition.mark.rule} of {addition.table} refers to it", "Keep a key on those columns."
            drop.dependents.append(addition)
        return None

    def withhold_additions(self) -> bool:
        before = len(self.blocked)
        withheld = [(a.table, key_columns(a.condition, a.where)) for a in self.blocked]
        for addition in list(self.changes.additions):
            keyless = any(rests_on(addition.condition, *key) for key in withheld) and not any(
                rests_on(addition.condition, e.table, key_columns(e.condition, e.constraint.where))
                for e in self.everything
            )
            if keyless or self._is_blocked(addition):
                self.changes.additions.remove(addition)
                self.blocked.append(addition)
        return len(self.blocked) > before

    def _is_blocked(self, addition: Addition) -> bool:
        matching, changes = self.matchings[addition.table], self.changes
        meaning = (
            self.matcher.meaning(matching.comparer, addition.condition, addition.where) if matching.existing else None
        )
        alike = dict(matching.alike(meaning)) if meaning else {}
        rivals = (
            {e: "is its primary key now" for e in matching.existing if is_primary(e)} if addition.is_primary else {}
        )
        rivals |= {
            e: "has other actions or deferral"
            for e in alike
            if behaves_otherwise(e, addition) and e not in self.serving
        }
        if holder := self._holder(addition):
            verdict = alike.get(holder, Verdict.DIFFERENT)
            if verdict is Verdict.SAME and is_failed_build(holder):
                changes.drops.setdefault(holder, Drop(holder, addition.mark.rule, addition.columns, urgent=True))
            doubt = "has that name, and ruleroute cannot tell whether it says the same; --db can"
            rivals.setdefault(holder, doubt if verdict is Verdict.UNKNOWN else "has that name, and is something else")
            changes.name_holders[addition] = holder
        for rival, why in rivals.items():
            if rival not in changes.drops and not (
                rival is holder and rival in changes.renames and not (addition.is_primary and is_primary(rival))
            ):
                remedy = f"To replace it, add {self.consent.flag(rival)}." * (
                    rival.table in self.matchings and rival not in self.serving
                )
                remedy += " To have both, give the rule another `constraint`." * (why.startswith("has that name"))
                said = f"the rule {addition.mark.rule} cannot have its constraint {addition.name}: {rival.label} {why}"
                self.conflict(rival, addition.mark.rule, said, remedy.strip(), addition.place, blocks=True)
                return True
        for other in (
            e
            for e, verdict in alike.items()
            if verdict is Verdict.UNKNOWN and e not in matching.ours and e not in changes.drops
        ):
            said = f"cannot tell whether {other.label} says the same as this rule, which gets a constraint of its own"
            self.found.warn(f"{addition.table}: {said}", addition.place, "With --db it can ask the server.")
        return False

    def _holder(self, addition: Addition) -> Existing | None:
        """A key's index takes its name from the whole schema."""
        indexed = isinstance(addition.condition, Unique | Exclusion)
        for existing in self.by_name[addition.table.schema, self.name_key(addition.name)]:
            near = existing.table == addition.table and self.rollout.names_clash(existing.condition, addition.condition)
            if (
                near or (indexed and isinstance(existing.condition, Unique | Exclusion))
            ) and existing not in addition.begun:
                return existing
        return None

    def settle_renames(self) -> None:
        """A constraint keeps its old name where the new one stays taken."""
        changes = self.changes
        for existing, addition in list(changes.renames.items()):
            holder = self._holder(addition)
            if holder in changes.drops or holder in changes.renames:
                assert holder
                changes.name_holders[addition] = holder
            elif holder:
                del changes.renames[existing]


def replaces(addition: Addition, drop: Drop) -> bool:
    """A rule without a name has nothing but its columns to tie it to its earlier self."""
    existing = drop.existing
    related = (
        addition.mark.rule == drop.rule
        or addition.name == existing.name
        or {c.lower() for c in addition.columns} & {c.lower() for c in drop.columns}
    )
    return addition.table == existing.table and bool(related or (addition.is_primary and is_primary(existing)))
