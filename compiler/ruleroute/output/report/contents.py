"""What a report is made from. All of it is masked already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ruleroute.model.finding_results import Finding
from ruleroute.model.history import StoredTable
from ruleroute.model.history_results import TableHistory
from ruleroute.model.status_results import State, TableStatus


class Mark(NamedTuple):
    """One run of a table, in the overview."""

    as_of: datetime
    run_id: int
    state: State
    # None for one that broke.
    result: StoredTable | None


class Standing(NamedTuple):
    status: TableStatus
    # The oldest first.
    marks: Sequence[Mark]


class Result(NamedTuple):
    table: StoredTable
    # The oldest first, and this one last.
    past: Sequence[StoredTable]
    history: TableHistory


class ShownRun(NamedTuple):
    results: Sequence[Result]
    findings: Sequence[Finding]
    # By a finding's table, row and rule: the row of the parent that did not pass.
    parents: Mapping[tuple[str, int | None, str], int]


@dataclass(frozen=True)
class Contents:
    now: datetime
    # In both, the gravest first.
    standings: Sequence[Standing]
    runs: Sequence[ShownRun]
    # Of the constraints, by table and fingerprint.
    states: Mapping[tuple[str, str], str]
    # One run was asked for.
    is_of_run: bool
