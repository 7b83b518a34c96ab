"""What the quarantine says of a rejected row besides its values, and which rows stand or fall together."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from ruleroute.model.names import digest
from ruleroute.support.grouping import connected


class Entry(NamedTuple):
    table: str
    run_id: int
    row_id: int
    # The run and row that it first came as. A replay keeps them.
    first_run: int
    first_row: int
    # Twins share it.
    identity: str | None
    # As JSON.
    key: str | None
    rules: tuple[str, ...]
    # The sets of its run that it belongs to.
    bonds: tuple[str, ...]
    # A snapshot has left rows in the target for the sake of its set, which a replay would not remove.
    awaits_snapshot: bool

    @property
    def origin(self) -> tuple[str, int, int]:
        return self.table, self.first_run, self.first_row

    @property
    def content(self) -> tuple[object, ...]:
        """Equal for a row's copies in replays, and for its twins."""
        return (self.table, self.identity) if self.identity else self.origin


def parcels(rows: Sequence[Entry]) -> Iterator[list[Entry]]:
    """Each row with all that are bound to it, also by way of others."""
    return connected(rows, lambda entry: [(entry.run_id, bond) for bond in entry.bonds])


def with_mates(rows: Iterable[Entry], among: Sequence[Entry]) -> set[Entry]:
    own = set(rows)
    return own.union(*(parcel for parcel in parcels([e for e in among if e.bonds]) if not own.isdisjoint(parcel)))


class RowId(NamedTuple):
    """By this, an export's row is joined back."""

    table: str
    run_id: int
    row_id: int
    # It tells an id that is mistyped, filled down, or from another database.
    check: str

    @classmethod
    def of(cls, table: str, run_id: int, row_id: int, started_at: datetime) -> "RowId":
        return cls(table, run_id, row_id, digest(f"{table} {run_id} {row_id} {int(started_at.timestamp())}", 6))

    @classmethod
    def parse(cls, text: str) -> "RowId | None":
        parts = re.fullmatch(r"(.+) ([0-9]{1,18})/([0-9]{1,18})/([0-9a-f]{6})", text.strip(), re.S)
        return cls(parts[1], int(parts[2]), int(parts[3]), parts[4]) if parts else None

    def __str__(self) -> str:
        return f"{self.table} {self.run_id}/{self.row_id}/{self.check}"
