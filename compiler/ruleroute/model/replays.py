"""Rows that come from the quarantine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ruleroute.diagnostics import InputError, refusal
from ruleroute.model.conventions import Conventions
from ruleroute.model.schema import Column

NEED_SNAPSHOT = "go with the removal of rows that their snapshot lacked, so they cannot be replayed"
ONE_AT_A_TIME = "Give --replay open, or replay one run at a time, the oldest first."


@dataclass(frozen=True)
class StoredSource:
    """What a run has noted about the source of one table's rows."""

    run_id: int
    # None where the rows came out of the target itself.
    columns: list[Column] | None
    # None for those, and for a run of store format 1.
    conventions: Conventions | None
    # The columns that some of its quarantined rows have no key or field for.
    omitted: frozenset[str]
    # Whether any of those has not been replayed yet.
    awaits: bool


class Correction(NamedTuple):
    """A rejected row as someone has changed it."""

    data: Mapping[str, str | None]
    absent: tuple[str, ...]
    changed: frozenset[str]


class ChosenRow(NamedTuple):
    run_id: int
    row_id: int
    # It is only counted, since it is closed or another row stands for it.
    is_stale: bool
    correction: Correction | None


@dataclass(frozen=True)
class ReplayFeed:
    """The rows that some runs have rejected, or that later replays of those have."""

    run_ids: tuple[int, ...]
    # As their sources had them.
    columns: Mapping[str, Column]
    # False for rows that came out of the target itself, to which `from` does not apply.
    mapped: bool = True
    conventions: Conventions = field(default_factory=Conventions)
    omitted: frozenset[str] = frozenset()
    # A later load of the table that could not close them, since it was of store format 1.
    unnoted_load: int | None = None
    # The latest load of any format. It could not close the older rows that have no key, as where that did not convert.
    latest_load: int | None = None
    # Whether the conventions say which columns the first run left out, as store format 1 does not.
    knows_unused: bool = False
    # Only these of the runs' own rows.
    chosen: tuple[ChosenRow, ...] | None = None

    def clash(self) -> InputError:
        """For runs that have different rows with one key. Which of those stands depends on which of them pass."""
        runs = ", ".join(map(str, self.run_ids))
        return refusal(f"runs {runs} have different rows with one key", remedy=ONE_AT_A_TIME)
