"""What a run is asked to do with its verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ruleroute.model.results import Break


@dataclass(frozen=True)
class Mode:
    command: Literal["check", "load", "apply"]
    # The schema for runs, findings and rejected rows.
    store: str
    # False for --no-store and --dry-run, which leave no trace.
    records: bool
    batch: str | None = None
    clock: datetime | None = None
    # Only some rules are chosen, or only quarantined rows are read.
    partial: bool = False
    # Whether `publish` is run, if the batch passes.
    publishes: bool = False
    # Rows without a key are loaded even if their input has been before.
    append: bool = False
    # Its rows are those of `--replay open` or `--fixes`.
    retry: bool = False
    # How many connections it may have at work at once, if that is not left to the engine.
    jobs: int | None = None
    # Its tables, as they stay on record if it never ends.
    unfinished: Sequence[Break] = ()
    # Is told the run's id once that is on record.
    on_start: Callable[[int], None] = lambda run_id: None

    @property
    def shows_examples(self) -> bool:
        """A check that is not stored only counts."""
        return self.records or self.command == "load"

    @property
    def writes_targets(self) -> bool:
        return self.command == "load" and self.records
