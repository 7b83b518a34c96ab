"""What a plan changes, and what is known while that is being decided."""

from collections import defaultdict
from dataclasses import dataclass, field

from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.engine.rollout import Rollout
from ruleroute.migrations.plan.consent import Consent
from ruleroute.migrations.plan.existing import existing_constraints, is_primary
from ruleroute.migrations.plan.matching import Matcher, Matching
from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Unique, parent_of
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.results import Conflict
from ruleroute.model.steps import Addition, Existing
from ruleroute.reasoning.comparer import Meaning, Verdict
from ruleroute.support.grouping import grouped


@dataclass
class Drop:
    existing: Existing
    rule: str
    columns: frozenset[str]
    # It need not wait until old rows are proven, only until any replacement is enforced on new ones.
    urgent: bool = False
    # Its rule is still there, outside the schema, so nothing replaces it.
    demoted: bool = False
    # The user has named it, so it goes whoever made it.
    allowed: bool = False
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
    # The keys whose name holder was made for the very same definition, but is built otherwise.
    rebuilt: set[Addition] = field(default_factory=set)
    conflicts: list[Conflict] = field(default_factory=list)
    # The constraints that serve a rule, and all those that are ours.
    claimed: list[Existing] = field(default_factory=list)
    # Ours that no rule calls for any more, and that stay because a model does.
    releases: list[Existing] = field(default_factory=list)
    # What the models are about to make, and a rule calls for, with the mark that it is to get.
    adoptions: dict[Existing, Mark] = field(default_factory=dict)
    # The additions that a model asks for too.
    modelled: set[Addition] = field(default_factory=set)
    # What the models would add, and are not to: a rule does, or it disagrees.
    taken_over: list[Existing] = field(default_factory=list)
    already_enforced: int = 0


@dataclass
class PlanState:
    matchings: dict[TableName, Matching]
    matcher: Matcher
    rollout: Rollout
    consent: Consent
    found: Diagnostics
    changes: Changes = field(default_factory=Changes)
    blocked: list[Addition] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.everything = list(dict.fromkeys(e for matching in self.matchings.values() for e in matching.existing))
        for name, table in self.matcher.schema.tables.items():
            if name not in self.matchings:
                self.everything += existing_constraints(table)
        self.serving = {e: a for matching in self.matchings.values() for a, e in matching.served.items()}
        self.by_name: dict[tuple[str, str], list[Existing]] = defaultdict(list)
        for existing in self.everything:
            self.by_name[existing.table.schema, self.name_key(existing.constraint.name or "")].append(existing)
        self.by_table = grouped(self.everything, lambda existing: existing.table)
        self.by_parent = grouped(self.everything, lambda existing: parent_of(existing.condition))
        self._modelled: dict[TableName, dict[Existing, Meaning]] = {}
        self.begun: set[tuple[TableName, str]] = set()

    def name_key(self, name: str) -> str:
        return self.matcher.engine.language.name_key(name)

    def declared(self, matching: Matching, meaning: Meaning) -> Existing | None:
        """The NOT NULL, key or reference of the table's model that refuses the same rows."""
        wants_primary = isinstance(meaning.condition, Unique) and meaning.condition.primary
        for existing, its_meaning in self._model_constraints(matching).items():
            if its_meaning.compare(meaning) is Verdict.SAME and (is_primary(existing) or not wants_primary):
                return existing
        return None

    def _model_constraints(self, matching: Matching) -> dict[Existing, Meaning]:
        name = matching.table.name
        model = self.matcher.models.tables.get(name)
        if model is None:
            return {}
        if name not in self._modelled:
            compared = (e for e in existing_constraints(model) if is_compared(e.condition))
            self._modelled[name] = {e: matching.comparer.meaning(e.condition, e.constraint.where) for e in compared}
        return self._modelled[name]

    def is_to_come(self, existing: Existing) -> bool:
        """Whether the models are only about to make it."""
        models = self.matcher.models
        is_new_column = isinstance(existing.condition, NotNull) and existing.in_models in models.new_columns
        return existing.table in models.new_tables or is_new_column or models.is_pending(existing)

    def warn(self, existing: Existing, predicate: str, place: Place | None, remedy: str = "") -> None:
        self.found.warn(f"{existing.table}: {existing.label} {predicate}", place, remedy)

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


def is_compared(condition: Condition) -> bool:
    """Whether a migration tool brings it in line with a model. It passes over CHECKs and exclusions."""
    return isinstance(condition, NotNull | Unique | ForeignKey)


def follows(addition: Addition, drop: Drop) -> bool:
    """Whether it is the same rule in a new form, as opposed to any on those columns."""
    existing = drop.existing
    is_same_kind = addition.table == existing.table and type(addition.condition) is type(existing.condition)
    has_columns = {c.lower() for c in addition.columns} == {c.lower() for c in drop.columns}
    return is_same_kind and (addition.mark.rule == drop.rule or addition.name == existing.name or has_columns)


def replaces(addition: Addition, drop: Drop) -> bool:
    """A rule without a name has nothing but its columns to tie it to its earlier self."""
    existing = drop.existing
    related = (
        addition.mark.rule == drop.rule
        or addition.name == existing.name
        or {c.lower() for c in addition.columns} & {c.lower() for c in drop.columns}
    )
    return addition.table == existing.table and bool(related or (addition.is_primary and is_primary(existing)))
