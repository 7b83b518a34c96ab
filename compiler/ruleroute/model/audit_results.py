"""What `audit` returns."""

from collections.abc import Mapping
from dataclasses import dataclass

from ruleroute.model.codes import Code
from ruleroute.model.verdicts import HasVerdict
from ruleroute.support.notebook import html_table


@dataclass(frozen=True, slots=True, kw_only=True)
class Fix:
    # YAML to paste under the `rules` of `table`; a rule for another table follows a comment that names it.
    rule: str | None
    sql: str | None
    advice: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    text: str
    # As log odds: above 0 it speaks for the finding, and below 0 against it.
    weight: float


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditFinding:
    code: str
    level: str
    confidence: str
    table: str
    # The same for all findings that are one decision.
    group: str
    columns: tuple[str, ...]
    kind: str
    references: str | None
    referenced_columns: tuple[str, ...]
    # The constraint and the rule that it is about, where those exist.
    constraint: str | None
    rule: str | None
    evidence: str
    # It has a caveat or low confidence, and does not come first.
    minor: bool
    # Why it may be better left as it is.
    caveats: tuple[str, ...]
    # Of a guessed reference: the chance that it is right, and what that rests on.
    score: float | None
    signals: tuple[Evidence, ...]
    fix: Fix
    # Those that lack a foreign key.
    partitions: tuple[str, ...]
    # Of a near miss.
    violations: int | None
    violations_sql: str | None
    examples: tuple[Mapping[str, str | None], ...]
    # Of the rule, or else of the table in the DDL.
    file: str | None
    line: int | None
    # Why it does not count: an ignore's reason, or that the baseline has it.
    suppressed_by: str | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        """Without what changes from day to day. Baselines store it: never change it."""
        columns = "" if self.code == Code.NO_KEY else ", ".join(sorted(self.columns))
        return self.table, self.code, self.kind, columns, self.rule or self.constraint or ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Group:
    """The findings that are one decision."""

    name: str
    code: str
    # That of its surest finding.
    confidence: str
    tables: tuple[str, ...]
    # Its harm times its certainty.
    priority: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Unexamined:
    table: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Audit(HasVerdict):
    dialect: str
    tables: int
    data: bool
    # The gravest first.
    findings: tuple[AuditFinding, ...]
    # The one most worth doing first.
    groups: tuple[Group, ...]
    suppressed: tuple[AuditFinding, ...]
    # The tables whose rows were asked for, and not read to the end.
    unexamined: tuple[Unexamined, ...]
    # How many findings `fail_on` covers, and how many rules were written.
    blocking: int
    written: int
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """False where `audit` exits 1."""
        return not self.blocking

    def _failure(self) -> str:
        return f"the audit has findings that `fail_on` covers: {self.blocking:,}"

    def _repr_html_(self) -> str:
        rows = ((f.table, ", ".join(f.columns), f.code, f.confidence, f.evidence) for f in self.findings)
        return html_table("Audit", ("table", "columns", "code", "confidence", "evidence"), rows, self.warnings)
