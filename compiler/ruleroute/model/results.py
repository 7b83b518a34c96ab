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
