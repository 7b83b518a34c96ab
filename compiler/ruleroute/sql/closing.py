"""What engines share of a plan's Close: its order, and which row is older. The updates are each engine's own.

`q` is a quarantined row, and `t` its key.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic

from ruleroute.model.names import TableName
from ruleroute.model.replays import ReplayFeed
from ruleroute.sql.helper_columns import FIRST_RUN
from ruleroute.sql.scope import EngineTable
from ruleroute.sql.syntax import ALWAYS
from ruleroute.store.format import LOADED, OPEN, SUPERSEDED
from ruleroute.store.open_rows import held_runs
from ruleroute.store.store import Store


def closed_at_once(is_seen: str | None, is_outranked: Sequence[str]) -> str:
    """Why a row that is being rejected needs no replay, if that is known already."""
    cases = [f"WHEN {is_seen} THEN '{LOADED}'"] if is_seen else []
    cases += [f"WHEN {test} THEN '{SUPERSEDED}'" for test in is_outranked]
    return f"CASE {' '.join(cases)} END" if cases else "NULL"


def close_held_twins(store: Store, run_id: int, table: TableName) -> None:
    """A batch that was held has come again. Its rows that this run has rejected too live on here."""
    if held := held_runs(store):
        identity = store.syntax.sql.quote("identity")
        own = f"SELECT w.{identity} FROM {store.schema}.quarantine AS w WHERE {store.of_runs([run_id], table)}"
        store.execute(
            f"UPDATE {store.schema}.quarantine SET closed_by = {run_id}, closed_as = '{SUPERSEDED}'\n"
            f"WHERE {store.of_runs(held, table)} AND {OPEN} AND {identity} IN ({own})"
        )


class Closing(ABC, Generic[EngineTable]):
    def __init__(self, store: Store, run_id: int, table: EngineTable) -> None:
        self.store = store
        self.run_id = run_id
        self.table = table
        self.node = table.plan.close
        self.quarantine = f"{store.schema}.quarantine"
        self.open_rows = store.open_rows(self.node.tables)

    def close(self) -> None:
        if not self.has_open_rows():
            return
        if self.node.twins:
            self.close_twins()
        if self.table.is_complete:
            self.store.execute(f"UPDATE {self.quarantine} SET {self.closed_as(SUPERSEDED)} WHERE {self.open_rows}")
        elif self.node.key:
            self.supersede()

    @abstractmethod
    def close_twins(self) -> None: ...

    @abstractmethod
    def supersede(self) -> None: ...

    def has_open_rows(self, *tests: str) -> bool:
        rows = f"FROM {self.quarantine} WHERE {' AND '.join([self.open_rows, *tests])}"
        return bool(self.store.execute(self.table.syntax.first_row("1", rows)))

    def closed_as(self, reason: str) -> str:
        """For the SET of an UPDATE."""
        return f"closed_by = {self.run_id}, closed_as = '{reason}'"

    @property
    def is_replay(self) -> bool:
        return isinstance(self.table.check.feed, ReplayFeed)

    def latest_twins(self, identity: str) -> str:
        """A join that gives a replayed row `s` the latest of the twins that it stands for, as `w`."""
        column = self.table.syntax.quote("identity")
        twins = (
            f"SELECT {column}, MAX(first_run) AS first_run FROM {self.quarantine}"
            f" WHERE closed_by = {self.run_id} GROUP BY {column}"
        )
        return f"\nLEFT JOIN ({twins}) AS w ON w.{column} = {identity}"

    def is_older(self, new_version: str | None) -> str:
        """Whether `t` is older than the row that has passed. A replayed one is as new as its latest twin."""
        came_earlier = ALWAYS
        if self.is_replay:
            came_earlier = f"(t.{FIRST_RUN} < s.{FIRST_RUN} OR t.{FIRST_RUN} < w.first_run)"
        if self.node.version is None:
            return came_earlier
        old = self.table.column(self.node.version, "t")
        by_version = f"WHEN {old} < {new_version} THEN 1 WHEN {old} > {new_version} THEN 0"
        return f"CASE {by_version} WHEN {came_earlier} THEN 1 END = 1"
