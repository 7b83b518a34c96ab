"""What `history`, `prune` and `report` return."""

from collections.abc import Mapping
from dataclasses import dataclass

from ruleroute.model.results import Rates, Rows


@dataclass(frozen=True, slots=True, kw_only=True)
class PastRun:
    run_id: int
    as_of: str
    command: str
    batch: str | None
    status: str
    # The other table for whose sake alone this one was held.
    held_with: str | None
    # Only some rules were chosen, or it was a replay.
    partial: bool
    # It brought nothing new, or a later run has the same batch or the same clock.
    rerun: bool
    rows: Rows
    rates: Rates
    # By column, for those that a not_null or null_rate rule watches.
    null_rates: Mapping[str, float]

    @property
    def is_held(self) -> bool:
        """A check holds no rows, so there only the table's own verdict counts."""
        return self.status == "held" and (self.command == "load" or self.held_with is None)


@dataclass(frozen=True, slots=True, kw_only=True)
class PastResult:
    run_id: int
    name: str
    severity: str
    status: str
    findings: int
    # Findings as a share of the input.
    rate: float
    measure: float | None
    sudden: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleHistory:
    name: str
    severity: str
    fingerprint: str
    former_names: tuple[str, ...]
    # Any of flapping, sudden, promotable and removed.
    marks: tuple[str, ...]
    # How many of the latest runs it has passed, without reruns and empty batches.
    clean_runs: int
    results: tuple[PastResult, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class TableHistory:
    table: str
    owner: str | None
    # The oldest first.
    runs: tuple[PastRun, ...]
    rules: tuple[RuleHistory, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class History:
    tables: tuple[TableHistory, ...]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Pruning:
    dry_run: bool
    # The runs that are gone, and the old ones that stay for their quarantined rows.
    runs: tuple[int, ...]
    kept: tuple[int, ...]
    # Numbers of quarantined rows by table: those that are gone, and those of the runs that stay.
    quarantined: Mapping[str, int]
    staying: Mapping[str, int]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    # The latest of `runs`, which are those that it shows in full. None where every table has only broken.
    run_id: int | None
    runs: tuple[int, ...]
    # How many it has.
    tables: int
    path: str
    # How many findings those runs have on them, and how many of these the page shows.
    findings: int
    shown: int
    warnings: tuple[str, ...]
