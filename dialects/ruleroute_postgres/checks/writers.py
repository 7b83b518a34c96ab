"""Keeps a load right among other sessions that write to its targets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg

from ruleroute.checks.refusals import other_load
from ruleroute.diagnostics import RunError
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import TableCheck
from ruleroute.model.names import TableName, digest
from ruleroute_postgres.errors import doing, run_error
from ruleroute_postgres.sql.text import qualified, quote_all

Connection = psycopg.Connection[Any]


class KeysChangedError(RunError):
    """Another session has written keys that no constraint defends, and that the run's snapshot does not show."""


@dataclass(frozen=True)
class Writers:
    plan: CheckPlan
    # A second connection, in a transaction that sees each commit.
    other: Connection
    # The tables that the load writes to, as far as the role may lock them.
    lockable: tuple[TableName, ...]

    def keep_out(self, connection: Connection, only: TableName | None = None) -> None:
        """Readers go on. A weaker lock would let a writer lock a row, and then wait for the table: a deadlock."""
        for name in self.lockable:
            if only in (None, name):
                connection.execute(f"LOCK TABLE {qualified(name)} IN EXCLUSIVE MODE")

    def require_same_keys(self, connection: Connection) -> None:
        """Before the rows are written. From then on nobody else writes where only a rule holds a key."""
        for check in self.plan.table_checks:
            if not check.unenforced_keys:
                continue
            self.keep_out(connection, check.name)
            query = _keys_digest(check)
            with self.other.transaction(force_rollback=True):  # which gives its lock back, for `publish`
                now = self.other.execute(query).fetchall()
            if now != connection.execute(query).fetchall():
                raise KeysChangedError(f"others keep changing the keys of {check.name}")


def _keys_digest(check: TableCheck) -> str:
    columns = quote_all(sorted({name for routed in check.unenforced_keys for name in routed.reads.columns}))
    return f'SELECT count(*), sum(hashtextextended(ROW({columns})::text COLLATE "C", 0)) FROM {qualified(check.name)}'


@contextmanager
def only_load(reconnect: Callable[[], Connection], settings: str, plan: CheckPlan) -> Iterator[Writers]:
    """Waits for other loads on a second connection, because the wait must end before the run takes its snapshot."""
    other = reconnect()
    try:
        with doing("wait for other loads"):
            other.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            other.execute(f"{settings}; SET LOCAL idle_in_transaction_session_timeout = 0")
            lockable = tuple(name for name in _written(plan) if _may_lock(other, name))
        for name in sorted(check.name for check in plan.table_checks):
            _wait_for_loads(other, name)
        yield Writers(plan, other, lockable)
    finally:
        other.close()


def _written(plan: CheckPlan) -> list[TableName]:
    targets = (c.name for c in plan.table_checks if c.target and (c.target.kind != "view" or c.target.base))
    return sorted({*targets, *(check.table.source for check in plan.table_checks if check.counters)})


def _may_lock(connection: Connection, name: TableName) -> bool:
    query = "SELECT pg_catalog.has_table_privilege(%s, 'UPDATE, DELETE, TRUNCATE')"
    (may_lock,) = connection.execute(query, [qualified(name)]).fetchall()[0]
    return bool(may_lock)


def _wait_for_loads(connection: Connection, name: TableName) -> None:
    try:
        number = int(digest(f"ruleroute load {name}", 15), 16)
        connection.execute("SELECT pg_catalog.pg_advisory_xact_lock(%s)", [number])
    except psycopg.errors.LockNotAvailable:
        raise other_load(name) from None
    except psycopg.Error as error:
        raise run_error("wait for other loads", error) from error
