"""What `pii propagate` and `pii validate` return."""

from dataclasses import dataclass

from ruleroute.model.verdicts import HasVerdict


@dataclass(frozen=True, slots=True, kw_only=True)
class PiiColumn:
    table: str
    # `*` stands for those behind a star that cannot be expanded.
    column: str
    # None where it is not known.
    pii: bool | None
    pii_category: str | None
    sensitivity: str | None
    classification_status: str
    masking_policy: str | None
    propagation_method: str
    propagated_from: tuple[str, ...]
    rule: str | None
    review_reason: str | None
    approved_by: str | None
    masked: bool
    # What an approval of it would have to name.
    lineage_fingerprint: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PiiModel:
    """With the row-access domains that it does not declare yet."""

    table: str
    reads: tuple[str, ...]
    gains: tuple[str, ...]
    loses: tuple[str, ...]
    # The PII that chooses its rows, and why that awaits review.
    filtered_by: tuple[str, ...]
    joined_by: tuple[str, ...]
    review_reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class PiiPropagation:
    columns: tuple[PiiColumn, ...]
    models: tuple[PiiModel, ...]
    # From the YAML as it was to the results; empty if they agree.
    diff: str
    written: tuple[str, ...]
    mermaid: str
    warnings: tuple[str, ...]

    @property
    def stale(self) -> bool:
        return bool(self.diff) and not self.written


@dataclass(frozen=True, slots=True, kw_only=True)
class PiiProblem:
    code: str
    table: str
    column: str | None
    message: str
    remedy: str
    file: str | None
    line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class PiiSuspect:
    """A column that nobody has classified, and that looks like PII."""

    table: str
    column: str
    pii_category: str | None
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PiiValidation(HasVerdict):
    problems: tuple[PiiProblem, ...]
    columns: tuple[PiiColumn, ...]
    # What is not covered: the tables that no model makes and that are not classified in full.
    without_lineage: tuple[str, ...]
    suspects: tuple[PiiSuspect, ...]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def _failure(self) -> str:
        return "\n".join(problem.message for problem in self.problems)
