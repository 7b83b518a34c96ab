"""What the commands return. The JSON output has the same fields, with `class` for `rule_class`."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class ExplainedRule:
    table: str
    name: str
    severity: str
    rule_class: str
    route: str
    reason: str
    assumed: bool
    constraint: str | None
    fingerprint: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    rules: tuple[ExplainedRule, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Compilation:
    dialect: str
    # The scripts by file name.
    files: Mapping[str, str]
    constraints: int
    already_enforced: int
    dropped: int
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannedStep:
    table: str
    rule: str
    phase: str
    purpose: str
    sql: str
    lock: str
    blocks: str
    scans: bool
    effect: str
    hazards: tuple[str, ...]
    # How many old rows the constraint refuses, and a query for them; None where they were not counted.
    violations: int | None
    violations_sql: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Conflict:
    """A difference between rules and schema that no step removes, because that needs the user's word."""

    table: str
    constraint: str
    rule: str
    message: str
    remedy: str
    # It keeps an E rule from getting its constraint.
    blocks_rule: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    dialect: str
    steps: tuple[PlannedStep, ...]
    conflicts: tuple[Conflict, ...]
    already_enforced: int
    warnings: tuple[str, ...]

    @property
    def drift(self) -> bool:
        """True where `plan --check` exits 1."""
        return bool(self.steps or self.conflicts)


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitingRule:
    """A rule whose constraint is unfinished."""

    table: str
    rule: str
    reason: str
    # New writes are held to it already.
    guarded: bool
    violations: int | None
    violations_sql: str | None
    # Why `quarantine` left its rows where they are.
    not_quarantined: str | None
    # The constraints that it replaces, which are dropped once it is finished.
    staying: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Quarantined:
    table: str
    rule: str
    rows: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Application:
    # The steps that were run.
    steps: tuple[PlannedStep, ...]
    waiting: tuple[WaitingRule, ...]
    conflicts: tuple[Conflict, ...]
    quarantined: tuple[Quarantined, ...]
    quarantine_sql: str | None
    # False if the plan was declined.
    confirmed: bool
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """False where `apply` exits 1."""
        return self.confirmed and not self.waiting and not any(conflict.blocks_rule for conflict in self.conflicts)


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    revision: str
    path: str
    steps: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Revisions:
    revisions: tuple[Revision, ...]
    conflicts: tuple[Conflict, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Derivation:
    dialect: str
    # The rule file; after a merge, the whole of it.
    text: str
    # How many rules were written: after a merge, only the new ones.
    added: int
    # What the chosen tables have, by kind. docs/derive.md lists the kinds.
    counts: Mapping[str, int]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """One finding. Both maps go from a column to its value as text."""

    row_key: Mapping[str, str | None]
    value: Mapping[str, str | None]


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleResult:
    name: str
    severity: str
    findings: int
    # The findings are within the rule's `tolerate`, and count as warnings.
    tolerated: bool
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Rows:
    """input = passed + rejected. After a load, passed is the sum of the other counts."""

    input: int
    passed: int
    rejected: int
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    repeated: int = 0
    stale: int = 0
    held: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class TableResult:
    table: str
    source: str
    blocked: bool
    blocked_because: str | None
    rows: Rows
    rules: tuple[RuleResult, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    command: str
    # None when nothing was stored.
    run_id: int | None
    tables: tuple[TableResult, ...]
    # A query for all of the run's findings.
    findings_sql: str | None
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """False when `check` made an E finding or `load` held the batch: the command's exit code 1."""
        if any(table.blocked for table in self.tables):
            return False
        return self.command == "load" or not any(table.rows.rejected for table in self.tables)


Result = Explanation | Compilation | Derivation | Plan | Application | Revisions | Run
