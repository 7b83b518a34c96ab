"""What earlier runs have stored, as history, volume rules and reports read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from ruleroute.model.results import HELD_WITH, Acceptance, Break, Rows

# Of each kind of run, so many are at hand for a table's state.
RUNS = 30

# A source check is of a staging table, a file or a frame. A table check is of the table's own rows.
RunKind = Literal["load", "source-check", "table-check"]
RUN_KINDS: tuple[RunKind, ...] = get_args(RunKind)

# A table's runs that follow on one another.
Series = Literal["loads", "deliveries", "own rows", "all"]
SERIES: Mapping[Series, Sequence[RunKind]] = {
    "loads": ("load",),
    "deliveries": ("load", "source-check"),
    "own rows": ("table-check",),
}


def kind_of(command: str, *, is_staged: bool) -> RunKind:
    return "load" if command == "load" else "source-check" if is_staged else "table-check"


class Parent(NamedTuple):
    """What a foreign key refers to."""

    table: str
    # The parent's, by the child's.
    columns: Mapping[str, str]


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
    expected: float | None = None
    # Only where it has findings.
    parent: Parent | None = None

    @property
    def level(self) -> str:
        """The severity that its findings count with."""
        return "W" if self.tolerated else self.severity


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredTable:
    """A row of `table_result`, with its run and its rules."""

    run_id: int
    command: str
    batch: str | None
    status: str
    as_of: datetime
    # By the real clock.
    started_at: datetime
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
    accepted: tuple[Acceptance, ...] = ()
    # Only a digest has it.
    is_pruned: bool = False

    @property
    def kind(self) -> RunKind:
        return kind_of(self.command, is_staged=self.is_staged)

    @property
    def is_staged(self) -> bool:
        return self.source_name != self.table_name

    @property
    def is_empty(self) -> bool:
        """No row came, as on a weekend. That shows nothing to have been mended."""
        return self.is_staged and not self.input

    @property
    def is_replay(self) -> bool:
        return self.partial and self.command == "load"

    @property
    def is_held(self) -> bool:
        """A check holds no rows, so there only the table's own verdict counts."""
        return self.holds or (self.status == "held" and self.command == "load")

    def acceptance_of(self, rule: str) -> Acceptance | None:
        return next((accepted for accepted in self.accepted if accepted.rule == rule), None)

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

    tables: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    up_to_run: int | None = None
    # Of each table, only so many of the latest.
    last: int | None = None
    # So many of each kind: checks and loads, whole and partial, staged and in place, empty and not.
    of_each_kind: bool = False
    # Only this one.
    run_id: int | None = None
    # Only the results of these rules.
    fingerprints: Sequence[str] = ()


class StoredBreak(NamedTuple):
    run_id: int
    command: str
    as_of: datetime
    partial: bool
    of: Break
    # It has not said that it broke, and began lately.
    is_in_doubt: bool = False

    @property
    def table_name(self) -> str:
        return self.of.table

    @property
    def kind(self) -> RunKind:
        return kind_of(self.command, is_staged=self.of.staged)


class Streak(NamedTuple):
    """A series' latest runs in a row in which a rule has failed, the batch was held, anything failed, or nothing."""

    kind: Literal["rule", "implied rule", "held", "fault", "clean"]
    table: str
    series: Series
    # The least severity that counts as a failure.
    level: str
    fingerprint: str = ""
    # Only where the fingerprint is also another rule's.
    rule: str = ""


class Digest(NamedTuple):
    """What a table's state rested on when runs were last pruned."""

    runs: Sequence[StoredTable]
    breaks: Sequence[StoredBreak]
    beginnings: Mapping[Streak, datetime]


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
