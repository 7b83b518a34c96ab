"""What is known of columns' personal data, and who has decided so. The fields are the keys that users write."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

from ruleroute.diagnostics import Place
from ruleroute.model.names import TableName

# From the most open.
SENSITIVITIES = ("public", "internal", "confidential", "restricted")
STATUSES = ("approved", "proposed", "unreviewed")
METHODS = ("override", "approved_rule", "copied", "inferred", "suggested", "unresolved")


class ColumnName(NamedTuple):
    table: TableName
    name: str

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"


@dataclass(frozen=True, slots=True)
class Classification:
    """None is what nobody has said."""

    pii: bool | None = None
    pii_category: str | None = None
    sensitivity: str | None = None
    classification_status: str | None = None
    masking_policy: str | None = None
    approved_by: str | None = None
    row_access_domain: str | None = None
    # Propagation writes the rest.
    propagation_method: str | None = None
    propagated_from: tuple[ColumnName, ...] = ()
    propagation_rule: str | None = None
    # Who approved its source or its rule.
    inherited_approval: str | None = None
    review_reason: str | None = None
    # Of its sources, their classes and what is done to them. An approval holds for that alone.
    lineage_fingerprint: str | None = None

    @property
    def approver(self) -> str | None:
        return self.approved_by or self.inherited_approval

    @property
    def is_override(self) -> bool:
        """A decision on the column itself, as opposed to one that propagation has brought to it."""
        is_brought = self.propagation_method in ("copied", "approved_rule") and not self.approved_by
        return self.classification_status == "approved" and not is_brought

    @property
    def is_stated(self) -> bool:
        """By hand, as opposed to a record of propagation, approved or not."""
        return not self.propagated_from and (not self.propagation_method or self.is_override)

    @property
    def is_mark(self) -> bool:
        """Someone has said or approved that it is to be masked."""
        return self.is_masked and (self.is_stated or self.is_override)

    @property
    def is_sensitive(self) -> bool:
        return bool(self.pii) or self.sensitivity in SENSITIVITIES[2:]

    @property
    def is_masked(self) -> bool:
        is_in_doubt = self.propagation_method == "unresolved" and not self.is_override
        return bool(self.pii or is_in_doubt or (self.pii is None and (self.is_sensitive or self.pii_category)))


COLUMN_KEYS = tuple(key.name for key in fields(Classification))


@dataclass(frozen=True, slots=True)
class RowSelection:
    """The review of the PII that a model's rows are filtered and joined by."""

    approved_by: str | None = None
    lineage_fingerprint: str | None = None


@dataclass(frozen=True, slots=True)
class Stewardship:
    """Of a table or a model."""

    owner: str | None = None
    protected: bool = False
    row_access_domains: tuple[str, ...] = ()
    row_access_dropped: tuple[str, ...] = ()
    # It has `proposed_row_access`, which propagation writes.
    has_proposal: bool = False
    row_selection: RowSelection | None = None

    def over(self, other: "Stewardship") -> "Stewardship":
        merged = {key.name: getattr(self, key.name) or getattr(other, key.name) for key in fields(self)}
        return Stewardship(**merged)


@dataclass(frozen=True, slots=True)
class Transformation:
    """An approved rule: what a function, or one column's expression, makes of its inputs."""

    name: str
    approved_by: str
    gives: Classification
    place: Place
    function: str | None = None
    column: ColumnName | None = None
    # In place of what is traced for that column.
    sources: tuple[ColumnName, ...] = ()
    lineage_fingerprint: str | None = None

    def covers(self, function: str | None, default_schema: str) -> bool:
        """A catalog spells out the schema that an author has left out."""
        own, other = ((name or "").removeprefix(f"{default_schema}.") for name in (self.function, function))
        return bool(own) and own == other


@dataclass(frozen=True, slots=True)
class Policy:
    """A rule file's `pii`."""

    models: tuple[Path, ...] = ()
    domains: tuple[str, ...] = ("tenant", "region", "legal_entity")
    categories: Mapping[frozenset[str], str] = field(default_factory=dict)
    transformations: tuple[Transformation, ...] = ()
