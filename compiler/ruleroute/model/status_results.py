"""What `status` and `accept` return."""

from dataclasses import dataclass
from typing import Literal

from ruleroute.model.alerts import Alert
from ruleroute.model.history import RunKind
from ruleroute.model.results import Acceptance
from ruleroute.model.verdicts import HasVerdict
from ruleroute.support.notebook import html_table

State = Literal["broken", "overdue", "failing", "warning", "ok"]
# The gravest first. A table has the first that applies.
STATES: tuple[State, ...] = ("broken", "overdue", "failing", "warning", "ok")
UNHEALTHY = STATES[:3]


@dataclass(frozen=True, slots=True, kw_only=True)
class FailingRule:
    name: str
    # As its findings count: E or W.
    severity: str
    since: str
    # That of its latest verdict.
    run_id: int
    findings: int
    message: str
    # What it measured, in words; and for a rule on the batch as a number, with what a volume rule expected.
    detail: str
    measure: float | None
    expected: float | None
    # Its own, or else its table's.
    owner: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class TableStatus:
    table: str
    state: State
    owner: str | None
    # None for a table that has never been run.
    since: str | None
    # Why it is broken, overdue or held.
    reason: str | None
    # The gravest first.
    rules: tuple[FailingRule, ...]
    # None where the role may not read the quarantine.
    open_rows: int | None
    # Its latest run that has ended, that run's clock, and when it is overdue without a further one.
    run_id: int | None
    last_run: str | None
    due_by: str | None
    # On that run.
    accepted: tuple[Acceptance, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Status(HasVerdict):
    as_of: str
    # The gravest first.
    tables: tuple[TableStatus, ...]
    # With --notify: what was posted, and to whom.
    alerts: tuple[Alert, ...] = ()
    notified: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """False where `status` exits 1."""
        return not any(table.state in UNHEALTHY for table in self.tables)

    def _failure(self) -> str:
        return "\n".join(f"{table.table}: {table.state}" for table in self.tables if table.state in UNHEALTHY)

    def _repr_html_(self) -> str:
        rows = [
            (t.table, t.state, t.owner or "", t.since or "", t.reason or ", ".join(rule.name for rule in t.rules))
            for t in self.tables
        ]
        return html_table(f"As of {self.as_of}", ("table", "state", "owner", "since", "why"), rows, self.warnings)


@dataclass(frozen=True, slots=True, kw_only=True)
class NewLevel:
    table: str
    rule: str
    # The run whose count is the new level, that count, and the one that was expected.
    run_id: int
    measure: float
    expected: float
    reason: str
    # The loads up to that run that were held in a row, and have yet to be repeated.
    held: tuple[int, ...]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Stop:
    """A person's word that some of a table's runs are meant to have stopped."""

    table: str
    # Up to that run, those of this kind no longer count for its state.
    kind: RunKind
    run_id: int
    reason: str
    by: str | None
    at: str
    warnings: tuple[str, ...] = ()
