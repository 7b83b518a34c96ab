"""What `findings` is asked for, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ruleroute.support.notebook import html_table


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of a run's findings are wanted. An empty list chooses all."""

    run_id: int | None
    tables: Sequence[str] = ()
    rules: Sequence[str] = ()
    severities: Sequence[str] = ()
    # Only what concerns the rows that are open.
    is_open: bool = False
    # Only what has one of these somewhere, in any case. They are letters and digits.
    pieces: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    run_id: int
    table: str
    rule: str
    severity: str
    row_id: int | None
    line: int | None
    row_key: Mapping[str, str | None]
    value: Mapping[str, str | None]
    message: str
    # Where the run has read several.
    file: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class RejectedRow:
    run_id: int
    # By which `load --fixes` knows it.
    id: str
    table: str
    row_id: int
    rules: tuple[str, ...]
    messages: tuple[str, ...]
    data: Mapping[str, str | None]
    file: str | None
    line: int | None
    record: str | None
    replayed_by: int | None
    # The columns that are masked, or were when it was rejected, in lower case.
    masked: tuple[str, ...]
    # The columns that its record had no key for, or that its file lacked. `data` has NULL for them.
    absent: tuple[str, ...] = ()
    # The target's columns that its own E findings read.
    failing: tuple[str, ...] = ()
    # Why it needs no replay, and the reason of whoever dismissed it.
    closed_as: str | None = None
    reason: str | None = None

    @property
    def is_only_record(self) -> bool:
        """Whether no value could be read from it, so that its record is all there is to show."""
        return bool(self.record) and not any(self.data.values())


@dataclass(frozen=True, slots=True, kw_only=True)
class Backlog:
    """The open rows of a table that break one rule."""

    table: str
    rule: str
    owner: str | None
    rows: int
    runs: tuple[int, ...]
    # When the oldest of them first came.
    since: str
    age_days: int
    # Their batch was held, and has to be loaded again as a whole.
    held: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    # None for the open rows of all runs.
    run_id: int | None
    # How many there are, whatever the limit.
    total: int
    findings: tuple[Finding, ...]
    rows: tuple[RejectedRow, ...]
    warnings: tuple[str, ...]
    open: tuple[Backlog, ...] = ()
    # Of those, how many rows there are.
    open_rows: int | None = None
    # Several, where the named tables' latest runs differ. `run_id` is then the last.
    runs: tuple[int, ...] = ()

    def _repr_html_(self) -> str:
        caption = f"Run {self.run_id}: {self.total:,}" if self.run_id else f"Open: {self.total:,}"
        if self.rows:
            rows = ((row.table, row.line, ", ".join(row.rules), dict(row.data)) for row in self.rows)
            return html_table(f"{caption} rejected", ("table", "line", "rules", "row"), rows, self.warnings)
        found = (
            (f.table, f.rule, f.severity, f.line, dict(f.row_key), dict(f.value), f.message) for f in self.findings
        )
        header = ("table", "rule", "severity", "line", "key", "value", "message")
        return html_table(f"{caption} found", header, found, self.warnings)
