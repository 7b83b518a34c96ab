"""What a value inherits from all that it is made from, and from all that decides it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ruleroute.model.names import digest
from ruleroute.model.privacy import Classification, ColumnName, Policy, Transformation
from ruleroute.privacy.classifications import is_below, together
from ruleroute.privacy.tracing.steps import Kind, Step

PSEUDONYMOUS = "pseudonymous_identifier"
UNCLASSIFIED = Classification(classification_status="unreviewed")


@dataclass(frozen=True)
class Outcome:
    said: Classification
    # The columns that it is made from, and those of them that are masked.
    sources: frozenset[ColumnName] = frozenset()
    personal: frozenset[ColumnName] = frozenset()
    # A hash of what an approval of it is given for: those columns with their classes, and what is done to them.
    grounds: str = ""
    # A few of the columns behind it that nobody has reviewed, unless an approval since has covered them.
    unreviewed: frozenset[ColumnName] = frozenset()
    is_constant: bool = False
    # It may tell of more than its sources do.
    is_blind: bool = False

    @property
    def is_unresolved(self) -> bool:
        return self.said.propagation_method == "unresolved"

    @property
    def tells(self) -> bool:
        """Whether what it decides tells of PII."""
        return self.is_blind or replace(self.said, propagation_method=None).is_masked

    @property
    def fingerprint(self) -> str:
        """Users store it: never change how it is made. The letter keeps YAML from taking it for a number."""
        return "f" + digest(self.grounds, 11)

    def has_fingerprint(self, written: str | None) -> bool:
        """An approval may hold several, as for a model's file and for what is deployed."""
        return self.fingerprint in (written or "").split()


CONSTANT = Outcome(
    Classification(pii=False, classification_status="proposed", propagation_method="inferred"), is_constant=True
)


def grounds_of(*words: str) -> str:
    return digest("\0".join(words))


def all_grounds(parts: Iterable[Outcome]) -> str:
    """In any order, and each once."""
    each = sorted({part.grounds for part in parts} - {""})
    return grounds_of(*each) if len(each) > 1 else "".join(each)


def merged(said: Classification, parts: Sequence[Outcome]) -> Outcome:
    return Outcome(
        said,
        frozenset[ColumnName]().union(*(part.sources for part in parts)),
        frozenset[ColumnName]().union(*(part.personal for part in parts)),
        all_grounds(parts),
        frozenset(sorted({column for part in parts for column in part.unreviewed})[:2]),
        is_blind=any(part.is_blind for part in parts),
    )


def unresolved(known: Classification, reason: str | None) -> Classification:
    """It keeps what is known against it, and is never cleared."""
    return Classification(
        pii=known.pii or None,
        pii_category=known.pii_category,
        sensitivity=known.sensitivity,
        masking_policy=known.masking_policy,
        classification_status="unreviewed",
        propagation_method="unresolved",
        review_reason=reason,
    )


def copied(source: Outcome, column: ColumnName, fingerprint: str | None) -> Outcome:
    """`fingerprint` is that of the column's own lineage, where that counts."""
    said = source.said
    classes = (said.pii, said.pii_category, said.sensitivity) if said.is_masked else ()
    outcome = Outcome(
        _class_of_copy(source, column),
        grounds=grounds_of(*map(str, (column, fingerprint, *classes))),
        is_blind=source.is_unresolved,
    )
    if said.is_masked:
        outcome = replace(outcome, personal=frozenset([column]))
    if not column.table.schema:
        return outcome  # what stands for a file has no name that a user could write
    return replace(outcome, sources=frozenset([column]), unreviewed=source.unreviewed)


def _class_of_copy(source: Outcome, column: ColumnName) -> Classification:
    said = source.said
    if source.is_unresolved:
        return unresolved(said, f"{column} is unresolved")
    copy = Classification(
        pii=said.pii,
        pii_category=said.pii_category,
        sensitivity=said.sensitivity,
        classification_status=said.classification_status,
        masking_policy=said.masking_policy,
        propagation_method="copied",
    )
    if said.classification_status == "approved":
        return replace(copy, inherited_approval=said.approver)
    state = "not classified" if said == UNCLASSIFIED else said.classification_status
    return replace(copy, review_reason=f"{column} is {state}")


def by_rule(outcome: Outcome, rule: Transformation) -> Outcome:
    """What the rule leaves open is inherited. It cannot approve what is not known."""
    said = outcome.said
    given = rule.gives
    pii = said.pii if given.pii is None else given.pii
    if pii is None or (given.pii is None and outcome.unreviewed):
        return outcome
    inherited = said if pii else UNCLASSIFIED
    approved = Classification(
        pii=pii,
        pii_category=given.pii_category or inherited.pii_category,
        sensitivity=given.sensitivity or said.sensitivity,
        masking_policy=given.masking_policy or inherited.masking_policy,
        classification_status="approved",
        propagation_method="approved_rule",
        propagation_rule=rule.name,
        inherited_approval=rule.approved_by,
    )
    personal = outcome.personal if pii else frozenset()
    return Outcome(approved, outcome.sources, personal, outcome.grounds)


def decided(value: Outcome, deciders: Iterable[Outcome], policy: Policy, *, is_own: bool = False) -> Outcome:
    """With `is_own`, its own expression has the deciders, and they count as a CASE would.

    Otherwise only PII counts, so that an unclassified key does not leave a whole join in doubt.
    """
    active = [decider for decider in deciders if not decider.is_constant and (is_own or decider.tells)]
    if not active:
        return value
    telling = [replace(decider, sources=decider.personal) for decider in active if decider.tells]
    parts = active if value.is_constant else [value, *active]
    was = value.said
    said = together([part.said for part in parts], policy.categories)
    whole = merged(was, [value, *telling])
    is_same = (said.pii, said.pii_category, said.sensitivity) == (was.pii, was.pii_category, was.sensitivity)
    blind = next((decider for decider in active if decider.is_blind), None)
    if value.is_unresolved:
        return replace(whole, said=unresolved(said, was.review_reason))
    if blind and not was.pii:
        return replace(whole, said=unresolved(said, blind.said.review_reason))
    if is_same or (was.pii and not is_own and not is_below(was.sensitivity or "public", said.sensitivity or "public")):
        sources = whole.sources if is_own else value.sources
        return replace(whole, sources=sources, is_constant=value.is_constant)
    cause = min((column for decider in telling for column in decider.personal), default=None)
    unknown = next((part for part in parts if part.said.pii is None), None) if said.pii is None else None
    reason: str | None = "it is computed"
    if cause:
        reason = f"{cause} decides it"
    elif unknown:
        reason = unknown.said.review_reason
    status = "unreviewed" if unknown or was.classification_status == "unreviewed" else "proposed"
    said = replace(said, classification_status=status, propagation_method="inferred", review_reason=reason)
    return replace(whole, said=said, unreviewed=merged(said, parts).unreviewed)


@dataclass
class Inheritance:
    """For the steps of one model."""

    policy: Policy
    # For a step that has a `source`.
    read: Callable[[Step], Outcome]
    default_schema: str
    # The model's joins are approved. A key that is PII on both sides then only finds the same person's row.
    trusts_keys: bool = False
    _outcomes: dict[Step, Outcome] = field(default_factory=dict)

    def of(self, root: Step) -> Outcome:
        for step in root.walk(self._outcomes.__contains__):
            outcome = self.read(step) if step.source else replace(self._inherited(step), grounds=self._grounds(step))
            for rule in self.policy.transformations:
                if step.function and rule.covers(step.function, self.default_schema):
                    outcome = by_rule(outcome, rule)
            self._outcomes[step] = outcome
        return self._outcomes[root]

    def _grounds(self, step: Step) -> str:
        """A join or a branch that no PII decides changes nothing of what a value tells."""
        outcomes = self._outcomes
        given = all_grounds(outcomes[part] for part in step.inputs)
        deciders = [outcomes[d] for d in step.deciders]
        deciding = all_grounds(decider for decider in deciders if decider.tells or step.kind is not Kind.MATCHED)
        words = [part if isinstance(part, str) else outcomes[part].grounds for part in step.recipe]
        return grounds_of(given, deciding, *words) if deciding or words else given

    def _inherited(self, step: Step) -> Outcome:
        given = [self._outcomes[part] for part in step.inputs]
        deciders = [self._outcomes[part] for part in step.deciders]
        if step.kind is Kind.PAIRED:
            return CONSTANT if self.trusts_keys and given[0].tells and deciders[0].tells else given[0]
        if step.kind in (Kind.DECIDED, Kind.MATCHED):
            return decided(given[0], deciders, self.policy, is_own=step.kind is Kind.DECIDED)
        inputs = [outcome for outcome in given if not outcome.is_constant]
        said = together([outcome.said for outcome in inputs], self.policy.categories)
        whole = merged(said, given)
        if reason := step.reason or next((o.said.review_reason for o in inputs if o.is_unresolved), None):
            return replace(whole, said=unresolved(said, reason), is_blind=whole.is_blind or step.kind is Kind.OPAQUE)
        if not inputs:
            return CONSTANT
        if step.kind is Kind.KEPT and len({(outcome.said, outcome.sources) for outcome in inputs}) == 1:
            return replace(whole, said=inputs[0].said)
        if step.kind is Kind.AGGREGATED:
            status = "unreviewed"
            reason = "an aggregate may still tell of one person"
        elif said.pii is None:
            status = "unreviewed"
            reason = next(o.said.review_reason for o in inputs if o.said.pii is None)
        else:
            status = "proposed"
            reason = "it is a hash or a token" if step.kind is Kind.HASHED else "it is computed"
        category = PSEUDONYMOUS if step.kind is Kind.HASHED and said.pii else said.pii_category
        said = replace(said, pii_category=category, classification_status=status, review_reason=reason)
        return replace(whole, said=replace(said, propagation_method="inferred"))
