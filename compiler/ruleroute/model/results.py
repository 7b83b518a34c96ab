"""What the commands return. The JSON output has the same fields, with `class` for `rule_class`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol

from ruleroute.model.alerts import Alert
from ruleroute.model.verdicts import HasVerdict
from ruleroute.support.notebook import html_table

HELD_WITH = "held together with "
SEE_OUTPUT = "; the job's output says why"
FAILS_RULE = "the batch fails rule "
# The causes that stored findings are known by.
PARENT_FELL = "its parent was in the batch, but did not pass"
RAISES = "the rule raises an error on this row"
NEWEST = "the newest is {} old"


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
    # Its own, or else its table's.
    owner: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    rules: tuple[ExplainedRule, ...]
    warnings: tuple[str, ...]

    def _repr_html_(self) -> str:
        rows = ((r.table, r.name, r.severity, r.rule_class, r.route, r.reason) for r in self.rules)
        return html_table("Rules", ("table", "rule", "severity", "class", "route", "why"), rows, self.warnings)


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
    # The schema, where a pattern has matched it.
    tenant: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Tenants:
    """Those that have one table."""

    pattern: str
    table: str
    schemas: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitingTenant:
    """Its steps from one on were left out, since that did not get its lock."""

    tenant: str
    reason: str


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
class TableEffect:
    table: str
    effect: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    dialect: str
    steps: tuple[PlannedStep, ...]
    conflicts: tuple[Conflict, ...]
    already_enforced: int
    warnings: tuple[str, ...]
    # Against older rules: as `diff` has it for each table that has changed, with the pipeline's rules.
    tables: tuple[TableEffect, ...] = ()
    tenants: tuple[Tenants, ...] = ()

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
    tenant: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Quarantined:
    table: str
    rule: str
    rows: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Application(HasVerdict):
    # The steps that were run.
    steps: tuple[PlannedStep, ...]
    waiting: tuple[WaitingRule, ...]
    waiting_tenants: tuple[WaitingTenant, ...] = ()
    conflicts: tuple[Conflict, ...]
    quarantined: tuple[Quarantined, ...]
    quarantine_sql: str | None
    # False if the plan was declined.
    confirmed: bool
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """False where `apply` exits 1."""
        is_blocked = any(conflict.blocks_rule for conflict in self.conflicts)
        return self.confirmed and not (self.waiting or self.waiting_tenants or is_blocked)

    def _failure(self) -> str:
        rules = [f"{part.table}: {part.rule}" for part in self.waiting]
        rules += (f"{part.tenant}: {part.reason}" for part in self.waiting_tenants)
        rules += (f"{conflict.table}: {conflict.rule}" for conflict in self.conflicts if conflict.blocks_rule)
        return f"these rules lack their constraints: {'; '.join(rules)}" if self.confirmed else "the plan was declined"


@dataclass(frozen=True, slots=True, kw_only=True)
class AdoptedConstraint:
    table: str
    # A NOT NULL goes by its column's name.
    constraint: str
    rule: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Adoption(HasVerdict):
    adopted: tuple[AdoptedConstraint, ...]
    # How many of the constraints that the rules call for were this project's before.
    already_ours: int
    # False if it was declined.
    confirmed: bool
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return self.confirmed

    def _failure(self) -> str:
        return "the adoption was declined"


@dataclass(frozen=True, slots=True, kw_only=True)
class SeverityChange:
    table: str
    rule: str
    file: str
    before: str
    after: str
    # How many old rows its new constraint refuses; None where it gets none, or they were not counted.
    violations: int | None
    # All that have the rule, which a pattern or a set may give to many.
    tables: tuple[str, ...] = ()
    # For all the rules, as they are now.
    plan: Plan
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    revision: str
    path: str
    steps: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Revisions:
    revisions: tuple[Revision, ...]
    conflicts: tuple[Conflict, ...]
    # What a revision with `adopt` marks.
    adopted: tuple[AdoptedConstraint, ...] = ()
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
    # In a file.
    line: int | None = None
    # What more there is to say, such as the error that the rule raised.
    cause: str | None = None
    # Where the run has read several.
    file: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleResult:
    name: str
    severity: str
    findings: int
    # The findings are within the rule's `tolerate`, or `--accept` names it. They count as warnings.
    tolerated: bool
    # Nobody wrote it: the target enforces it. Such a rule is listed only if it has findings.
    implied: bool
    message: str
    examples: tuple[Example, ...] = ()
    # passed, failed, or undecided: on a day off, or for a volume rule without enough history.
    status: str = "passed"
    # Of a rule on the batch: what was seen, and that as a number of rows, of seconds, or as a share.
    detail: str | None = None
    measure: float | None = None
    # Of a volume rule: what the measure was held against.
    expected: float | None = None
    file: str | None = None
    line: int | None = None
    # Its own, or else its table's.
    owner: str | None = None
    # The validated constraint that has spared it from being run: its name, or NOT NULL.
    proven_by: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Acceptance:
    """A person's word on a failure: that it is the new level, or that this one batch may load."""

    kind: Literal["level", "batch"]
    # Or one of the table's limits, such as max_reject_rate.
    rule: str
    reason: str
    # The login, and the real time.
    by: str | None
    at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Break:
    """A table that a run could not judge."""

    # Empty where the rules could not be read.
    table: str
    owner: str | None
    # Without any value of the data.
    error: str
    # Whether the rows were to come from a source or a file, and the rules, if only some were chosen.
    staged: bool = False
    rules: tuple[str, ...] = ()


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
    # The target's rows that a snapshot lacks, and that it deletes or marks. They are not part of the input.
    missing: int = 0
    # Lines of a file that are no rows, such as a title. They are not part of the input.
    skipped: int = 0

    @property
    def all_rejected(self) -> bool:
        return self.rejected > 0 and self.rejected + self.repeated == self.input


@dataclass(frozen=True, slots=True, kw_only=True)
class Rates:
    """Shares of the input, from 0 to 1. The last two count findings of any severity, and the second repeats too."""

    reject: float
    duplicate: float
    missing_reference: float


@dataclass(frozen=True, slots=True, kw_only=True)
class TableResult:
    table: str
    source: str
    blocked: bool
    blocked_because: str | None
    rows: Rows
    rates: Rates
    rules: tuple[RuleResult, ...]
    owner: str | None = None
    published: bool = False
    accepted: tuple[Acceptance, ...] = ()

    @property
    def holds(self) -> bool:
        """Whether it is a cause of the batch being held."""
        return self.blocked and not (self.blocked_because or "").startswith(HELD_WITH)

    @property
    def summary(self) -> str:
        said = f"{self.table}: {self.rows.rejected:,} of {self.rows.input:,} rows rejected"
        failed = [rule for rule in self.rules if rule.findings and rule.severity == "E" and not rule.tolerated]
        if failed:
            said += f" ({', '.join(f'{rule.name}: {rule.findings:,}' for rule in failed)})"
        return f"{said}; held, since {self.blocked_because}" if self.holds else said


@dataclass(frozen=True, slots=True, kw_only=True)
class Run(HasVerdict):
    command: str
    # None when nothing was stored.
    run_id: int | None
    dry_run: bool
    tables: tuple[TableResult, ...]
    # A query for all of the run's findings.
    findings_sql: str | None
    warnings: tuple[str, ...]
    # The name of the dialect whose engine has run it.
    engine: str = ""
    # The run's clock, in ISO 8601.
    as_of: str | None = None
    # What --notify has posted, and the owners whose webhook has taken it.
    alerts: tuple[Alert, ...] = ()
    notified: tuple[str, ...] = ()
    # Whether its rows are those of `--replay open` or `--fixes`, which may well all fail again.
    retry: bool = False
    # The further runs that those options have taken.
    replays: tuple["Run", ...] = ()
    # Of a dry run: the GRANT statements for what the role lacks.
    missing_rights: tuple[str, ...] = ()
    # Only the `run` of an error has any.
    broken: tuple[Break, ...] = ()

    @property
    def ok(self) -> bool:
        """False when `check` made an E finding or `load` held the batch or rejected all of a table's rows."""
        if any(table.blocked or (table.rows.all_rejected and not self.retry) for table in self.tables):
            return False
        if self.broken or not all(replay.ok for replay in self.replays):
            return False
        errors = (rule for table in self.tables for rule in table.rules if rule.severity == "E" and not rule.tolerated)
        return self.command == "load" or not any(rule.findings for rule in errors)

    def _failure(self) -> str:
        return self.summary

    @property
    def summary(self) -> str:
        """A line for each table."""
        lines = [table.summary for run in (self, *self.replays) for table in run.tables]
        return "\n".join([*lines, *(f"{broken.table}: broken: {broken.error}" for broken in self.broken)])

    def _repr_html_(self) -> str:
        header = ("table", "rule", "severity", "findings", "message")
        rules = [(t.table, r.name, r.severity, r.findings, r.detail or r.message) for t in self.tables for r in t.rules]
        return html_table(self.summary, header, sorted(rules, key=lambda rule: not rule[3]), self.warnings)


class Result(Protocol):
    """Of any command."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def warnings(self) -> tuple[str, ...]: ...
