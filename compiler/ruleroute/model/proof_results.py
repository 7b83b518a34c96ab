"""What `lint`, `diff` and `test` return."""

from collections.abc import Mapping
from dataclasses import dataclass

from ruleroute.model.verdicts import HasVerdict
from ruleroute.support.notebook import html_table


@dataclass(frozen=True, slots=True, kw_only=True)
class Problem:
    code: str
    level: str
    table: str
    # Rules and constraints. The one that it is about comes first.
    rules: tuple[str, ...]
    message: str
    remedy: str
    # Of a default or a list; and the values of that list which no row can have.
    column: str | None
    values: tuple[str, ...]
    # Of the first written rule, or else of the table in the DDL.
    file: str | None
    line: int | None
    # The reason that an ignore gives.
    ignored_for: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Undecided:
    table: str
    rule: str
    reason: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Lint(HasVerdict):
    # Errors first.
    problems: tuple[Problem, ...]
    undecided: tuple[Undecided, ...]
    ignored: tuple[Problem, ...]
    # How many were looked at. The rules include the constraints.
    tables: int
    rules: int
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """False where `lint` exits 1."""
        return all(problem.level != "error" for problem in self.problems)

    def _failure(self) -> str:
        return "; ".join(f"{p.table}: {p.message}" for p in self.problems if p.level == "error")

    def _repr_html_(self) -> str:
        rows = ((p.table, p.level, p.code, p.message) for p in self.problems)
        return html_table("Lint", ("table", "level", "code", "message"), rows, self.warnings)


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    # Its name now, or the one that it had. For a setting of the table, the key.
    rule: str
    # added, removed or changed.
    change: str
    # On the rows that it rejects; or, if it is E on neither side, on those that it flags.
    effect: str
    # Each as one line, with its severity.
    before: str | None
    after: str | None
    severity_before: str | None
    severity_after: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TableDiff:
    table: str
    # On the rows that are rejected: same, tightens, loosens, both or undecided.
    effect: str
    newly_rejected: Mapping[str, str | None] | None
    newly_accepted: Mapping[str, str | None] | None
    changes: tuple[Change, ...]
    # False only where it is proven not to.
    may_tighten: bool
    may_loosen: bool
    # Why the effect is undecided, or has no row to show it.
    reason: str | None
    # Of the table's real rows. None where they were not counted.
    rows_newly_rejected: int | None
    rows_newly_accepted: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Diff(HasVerdict):
    tables: tuple[TableDiff, ...]
    # The tables that `fail_on` covers.
    blocking: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """False where `diff` exits 1."""
        return not self.blocking

    def _failure(self) -> str:
        return f"`fail_on` covers the change to {', '.join(self.blocking)}"

    def _repr_html_(self) -> str:
        rows = ((t.table, t.effect, c.rule, c.before or "", c.after or "") for t in self.tables for c in t.changes)
        return html_table("Diff", ("table", "effect", "rule", "before", "after"), rows, self.warnings)


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    # example, generated, constraint or route.
    kind: str
    message: str
    row: Mapping[str, str | None] | None
    file: str | None
    line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TriedRule:
    name: str
    # How many rows of each kind were run.
    examples: int
    generated: int
    failures: tuple[Failure, ...]
    # The one that they were put to, in a temporary copy.
    constraint: str | None
    # Why some or all of it was not tried.
    skipped: str | None
    file: str | None
    line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TriedTable:
    table: str
    rules: tuple[TriedRule, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial(HasVerdict):
    tables: tuple[TriedTable, ...]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """False where `test` exits 1."""
        return not any(rule.failures for table in self.tables for rule in table.rules)

    def _failure(self) -> str:
        return "; ".join(
            f"{t.table}, rule {r.name}: {f.message}" for t in self.tables for r in t.rules for f in r.failures
        )

    def _repr_html_(self) -> str:
        rules = ((t.table, r) for t in self.tables for r in t.rules)
        rows = (
            (table, r.name, r.examples, r.generated, "; ".join(f.message for f in r.failures)) for table, r in rules
        )
        return html_table("Tests", ("table", "rule", "examples", "generated", "failures"), rows, self.warnings)
