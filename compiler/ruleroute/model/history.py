"""What earlier runs have stored, as history, volume rules and reports read it."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import NamedTuple

from ruleroute.model.results import HELD_WITH, Rows


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredRule:
    """A row of `rule_result`."""

    rule: str
    fingerprint: str
    severity: str
    rule_class: str
    route: str
    findings: int
    tolerated: bool
    implied: bool
    status: str
    message: str
    detail: str | None
    measure: float | None
    null_column: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredTable:
    """A row of `table_result`, with its run and its rules."""

    run_id: int
    command: str
    batch: str | None
    status: str
    as_of: datetime
    # Only some rules were chosen, or only quarantined rows were read.
    partial: bool
    table_name: str
    source_name: str
    owner: str | None
    blocked_because: str | None
    published: bool
    input: int
    passed: int
    rejected: int
    inserted: int
    updated: int
    unchanged: int
    repeated: int
    stale: int
    held: int
    missing: int
    skipped: int
    reject_rate: float
    duplicate_rate: float
    missing_reference_rate: float
    rules: tuple[StoredRule, ...]

    @property
    def rows(self) -> Rows:
        return Rows(**{count.name: getattr(self, count.name) for count in fields(Rows)})

    @property
    def held_with(self) -> str | None:
        """The other table for whose sake alone this one was held."""
        because = self.blocked_because or ""
        return because.removeprefix(HELD_WITH) if because.startswith(HELD_WITH) else None

    @property
    def holds(self) -> bool:
        """Whether its own rules held the batch."""
        return self.blocked_because is not None and self.held_with is None

    @property
    def brought_nothing(self) -> bool:
        """A load whose passing rows were all there already, as when it is run again."""
        return bool(self.unchanged + self.stale) and not (self.inserted or self.updated)


@dataclass(frozen=True, slots=True)
class Span:
    """Which finished runs are wanted. None sets no limit."""

    tables: tuple[str, ...] = ()
    since: datetime | None = None
    up_to_run: int | None = None
    # Of each table, only so many of the latest.
    last: int | None = None
    # Only this one.
    run_id: int | None = None


@dataclass(frozen=True, slots=True)
class LoggedRun:
    run_id: int
    # By the real clock, whatever --as-of said.
    started_at: datetime
    status: str
    as_of: datetime


class Hold(NamedTuple):
    """A table that a run held."""

    # The rows that had passed.
    passed: int
    because: str


@dataclass(frozen=True, slots=True, order=True)
class Quarantine:
    """The rejected rows of one run and table that are open, or those that are not."""

    run_id: int
    table: str
    # A row is no longer open once it has been replayed, loaded or superseded.
    is_open: bool
    rows: int
