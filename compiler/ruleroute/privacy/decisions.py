"""What users have said of a column, set against what it inherits. An approval holds only for what it was given for."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ruleroute.model.privacy import Classification, ColumnName, Transformation
from ruleroute.privacy.classifications import is_below, strictest
from ruleroute.privacy.inheritance import UNCLASSIFIED, Outcome, unresolved
from ruleroute.privacy.metadata import Names


@dataclass(frozen=True)
class Stale:
    """An approval that does not hold."""

    reason: str
    # What would renew it.
    fingerprint: str
    # None for an override.
    rule: Transformation | None = None


def objection(
    computed: Outcome, approved: Classification, fingerprint: str | None, sources: Collection[ColumnName]
) -> str | None:
    """`fingerprint` and `sources` are what the approval says that it was given for."""
    if computed.has_fingerprint(fingerprint):
        return None
    now = computed.said
    if sources and (since := sorted(computed.sources - {*sources})):
        return f"it was approved before it was made from {since[0]}"
    if fingerprint and (now.is_masked or now.is_sensitive):
        return "its sources, their classes or its SQL have changed since it was approved"
    if (now.is_masked and not approved.is_masked) or is_below(approved.sensitivity, now.sensitivity):
        cause = min(computed.personal or computed.sources, default=None)
        against = f"{now.review_reason}" if computed.is_unresolved or not cause else f"it is made from {cause}"
        return f"{against}, and the approval does not say that it was given for that"
    return None


def withheld(computed: Outcome, approved: Classification, reason: str) -> Outcome:
    """In place of an approval that does not hold."""
    now = computed.said
    said = replace(
        now,
        pii=now.pii or approved.pii,
        pii_category=now.pii_category or approved.pii_category,
        sensitivity=strictest([now.sensitivity, approved.sensitivity]),
        masking_policy=now.masking_policy or approved.masking_policy,
    )
    doubted = unresolved(said, reason)
    method = now.propagation_method if now.pii and now.propagation_method != "approved_rule" else "unresolved"
    return replace(computed, said=replace(doubted, propagation_method=method))


def overridden(computed: Outcome, declared: Classification) -> Outcome:
    said = computed.said
    pii = said.pii if declared.pii is None else declared.pii
    inherited = said if pii else UNCLASSIFIED
    own = Classification(
        pii=pii,
        pii_category=declared.pii_category or inherited.pii_category,
        sensitivity=declared.sensitivity or said.sensitivity,
        classification_status="approved",
        masking_policy=declared.masking_policy or inherited.masking_policy,
        approved_by=declared.approved_by,
        propagation_method="override",
    )
    return Outcome(own, computed.sources, computed.personal, computed.grounds)


def is_edited(computed: Outcome, record: Classification) -> bool:
    """Whether a record that propagation has cleared has been changed to PII by hand."""
    if not record.pii or record.is_override or record.lineage_fingerprint or computed.said.is_masked:
        return False
    untouched = ("propagation_method", "classification_status", "inherited_approval", "review_reason")
    is_same = all(getattr(record, key) == getattr(computed.said, key) for key in untouched)
    return is_same and {*record.propagated_from} == computed.sources


def former_source(computed: Outcome, record: Classification, names: Names) -> ColumnName | None:
    """One that a record of PII has, and its column, which would now be cleared, no longer."""
    if not record.pii or record.is_override or computed.said.is_masked:
        return None
    return min({names.column(*source) for source in record.propagated_from} - computed.sources, default=None)


def followed(computed: Outcome, record: Classification) -> Outcome:
    """`record` is an earlier run's, to which the user may have added a policy."""
    said = computed.said
    if not (said.masking_policy and said.classification_status == "approved"):
        said = replace(said, masking_policy=record.masking_policy or said.masking_policy)
    if said.pii is None or said.propagation_method in ("unresolved", "suggested"):
        # To have lost the trail is no reason to forget where it led.
        said = replace(
            said,
            pii=said.pii or record.pii or None,
            pii_category=said.pii_category or record.pii_category,
            sensitivity=strictest([said.sensitivity, record.sensitivity]),
        )
    return replace(computed, said=said)


def raised(computed: Outcome, declared: Classification) -> Outcome:
    """`declared` is by hand and not approved, so it cannot lower."""
    said = computed.said
    if declared.pii or said.pii:
        pii: bool | None = True
    elif declared.is_masked or said.is_masked:
        pii = None
    else:
        pii = declared.pii if said.pii is None else said.pii
    higher = replace(
        said,
        pii=pii,
        pii_category=declared.pii_category or said.pii_category,
        sensitivity=strictest([declared.sensitivity, said.sensitivity]),
        masking_policy=declared.masking_policy or said.masking_policy,
    )
    if replace(higher, masking_policy=said.masking_policy) == said:
        return replace(computed, said=higher)
    if computed.is_unresolved:
        return replace(computed, said=unresolved(higher, said.review_reason))
    higher = replace(
        higher,
        classification_status=as_source(declared).classification_status,
        propagation_method="inferred",
        review_reason="it is stated on the column, and not approved",
        inherited_approval=None,
        propagation_rule=None,
    )
    return replace(computed, said=higher)


def as_source(declared: Classification | None) -> Classification:
    said = declared or UNCLASSIFIED
    if not said.classification_status:
        is_classified = said.pii is not None or said.sensitivity is not None
        said = replace(said, classification_status="proposed" if is_classified else "unreviewed")
    if said.is_override:
        said = replace(said, propagation_method="override")
    return said
