"""Runs steps on a live database, giving way to its other users."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.errors import DeadlockDetected, InsufficientPrivilege, LockNotAvailable, RaiseException

from ruleroute.diagnostics import RunError, discreet
from ruleroute.engine.rollout import LockPolicy, Moved, OldRowsError
from ruleroute.migrations.apply.failures import BlockedError, retry_while_blocked, step_error
from ruleroute.model.masks import Masks
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition, Step
from ruleroute.support.retry import Attempt
from ruleroute_postgres.errors import describe, doing, run_error
from ruleroute_postgres.migrations.apply.quarantine import Quarantine
from ruleroute_postgres.migrations.apply.watcher import SESSION, Watcher
from ruleroute_postgres.migrations.plan.script import all_of, plain
from ruleroute_postgres.sql.text import qualified
from ruleroute_postgres.store.store import PostgresStore

Connection = psycopg.Connection[Any]

# "rule" and "aply" in ASCII.
_LOCK = f"{0x72756C65}, {0x61706C79}"
_HOLDER = f"""
SELECT {SESSION} FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND (classid, objid, objsubid) = ({_LOCK}, 2) AND database = datid
  AND datname = current_database()"""

# A timeout that is meant for an application's queries would cut off every long scan.
_SETTINGS = {"statement_timeout": "0", "standard_conforming_strings": "on"}
# A concurrent build holds a page of the new index whenever it sorts this much, and a writer may need that page.
_SMALL_SORTS = {"maintenance_work_mem": "8MB"}
_HAS_OWN_SORTS = "SELECT FROM pg_settings WHERE name = 'maintenance_work_mem' AND source = 'client'"
# Without it, the server would finish a long step for a client that has been killed, and keep the lock.
_WATCH_CLIENT = {"client_connection_check_interval": "1s"}


def is_pooled(connection: Connection) -> bool:
    """A pooler makes up the process id that it gives its client. Each transaction may then get another session."""
    return not _holds(connection, f"pg_catalog.pg_backend_pid() = {connection.info.backend_pid}")


def _holds(connection: Connection, condition: str) -> bool:
    (answer,) = connection.execute(f"SELECT {condition}").fetchall()[0]
    return bool(answer)


@contextmanager
def excluding_others(connection: Connection) -> Iterator[None]:
    """Behind a pooler a session's lock would never be released, so there each step takes it for itself."""
    with doing("take the lock that keeps two runs of apply apart"):
        if not (pooled := is_pooled(connection)):
            _take_lock(connection, "pg_try_advisory_lock")
    try:
        yield
    finally:
        if not pooled:
            with suppress(psycopg.Error):
                connection.execute(f"SELECT pg_catalog.pg_advisory_unlock({_LOCK})")


def _take_lock(connection: Connection, function: str) -> None:
    """It does not queue: a waiting statement holds a snapshot, for which the other run's index build would wait."""
    for _ in range(10):  # the server may take a moment to end the session of one that has just finished
        if _holds(connection, f"pg_catalog.{function}({_LOCK})"):
            return
        time.sleep(0.05)
    holder = "".join(f", in {session}" for (session,) in connection.execute(_HOLDER))
    raise RunError(
        f"another ruleroute apply is running on this database{holder}\n  Run it again when that has finished."
    )


@contextmanager
def migrate(
    connection: Connection,
    reconnect: Callable[[], Connection],
    schema: Schema,
    lock_policy: LockPolicy,
    report: Callable[[str], None],
) -> Iterator["PostgresMigrator"]:
    with ExitStack() as stack:
        with doing("prepare the session"):
            pooled = is_pooled(connection)
            settings = dict(_SETTINGS)
            if not connection.execute(_HAS_OWN_SORTS).rowcount:
                settings |= _SMALL_SORTS
        with suppress(psycopg.Error), connection.transaction():  # not every platform has it
            connection.execute(_setting(_WATCH_CLIENT, "LOCAL"))
            settings |= _WATCH_CLIENT
        second = None
        if not pooled:
            with suppress(RunError):
                second = stack.enter_context(reconnect())
        watcher = Watcher(second, connection.info.backend_pid, report)
        yield PostgresMigrator(connection, schema, lock_policy, watcher, report, settings, pooled)


def _setting(settings: Mapping[str, str], scope: str) -> str:
    return "; ".join(f"SET {scope} {name} = '{value}'" for name, value in settings.items())


def _timeout(seconds: float) -> dict[str, str]:
    return {"lock_timeout": str(max(round(seconds * 1000), 1))}


@dataclass
class PostgresMigrator:
    connection: Connection
    schema: Schema
    lock_policy: LockPolicy
    watcher: Watcher
    report: Callable[[str], None]
    settings: dict[str, str]
    pooled: bool

    def run(self, step: Step) -> None:
        self.watcher.table = None
        retry_while_blocked(step, lambda attempt: self._attempt(step, attempt), self.lock_policy, self.report)

    def _attempt(self, step: Step, attempt: Attempt) -> None:
        lock_timeout = self.lock_policy.lock_timeout
        try:
            with self.watcher.watching(min(lock_timeout / 4, 0.25)):
                self._execute(step, max(attempt.time_left, lock_timeout))
        except (LockNotAvailable, DeadlockDetected):
            raise BlockedError(self.watcher.blockers) from None
        except psycopg.Error as error:
            self._clean_up(step)
            if step.scans and isinstance(error, psycopg.IntegrityError | psycopg.DataError | RaiseException):
                raise OldRowsError(describe(error) if discreet.get() else error.diag.message_primary) from None
            advice = ""
            if isinstance(error, InsufficientPrivilege):
                advice = "Ask for that right, or connect as a role that has it."
            raise step_error(step, describe(error), advice) from error

    def _clean_up(self, step: Step) -> None:
        """An invalid index would go on slowing writes, and even refusing some."""
        if step.cleanup:
            with suppress(psycopg.Error), self._outside_transaction(self.lock_policy.max_wait):
                self.connection.execute(str(step.cleanup))

    def _execute(self, step: Step, time_left: float) -> None:
        execute = self.connection.execute
        with self.connection.transaction():
            execute(f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {self._local(time_left)}")
            if self.pooled:
                _take_lock(self.connection, "pg_try_advisory_xact_lock")
            if step.when and not _holds(self.connection, all_of(step.when)):
                return
            if step.atomic:
                self._queue(step)
                for statement in plain(step):
                    execute(statement)
                return
        with self._outside_transaction(time_left):
            for statement in plain(step):
                execute(statement)

    def _queue(self, step: Step) -> None:
        """Waiting for this lock holds nobody up, and makes autovacuum give way."""
        if step.blocks == "nothing":
            return
        tables = [qualified(step.table)]
        if step.also_locks:
            tables.append(qualified(step.also_locks))
        if self.watcher.table:
            tables.append(self.watcher.table)
        with suppress(InsufficientPrivilege), self.connection.transaction():
            self.connection.execute(f"LOCK {', '.join(tables)} IN SHARE UPDATE EXCLUSIVE MODE")
        self.connection.execute(_setting(_timeout(self.lock_policy.lock_timeout), "LOCAL"))

    def _local(self, lock_timeout: float) -> str:
        return _setting(self.settings | _timeout(lock_timeout), "LOCAL")

    @contextmanager
    def _outside_transaction(self, lock_timeout: float) -> Iterator[None]:
        """Behind a pooler, a session's setting would reach its other clients. The server's own then hold."""
        settings = {} if self.pooled else self.settings | _timeout(lock_timeout)
        self.connection.execute(_setting(settings, "SESSION"))
        try:
            yield
        finally:
            with suppress(psycopg.Error):
                self.connection.execute("; ".join(f"RESET {name}" for name in settings))

    def quarantine(self, additions: Sequence[Addition], planned: Sequence[Addition], store: str, masks: Masks) -> Moved:
        try:
            settings = self._local(self.lock_policy.max_wait)
            with self.watcher.watching(0.25):
                return Quarantine(
                    self.connection, self.schema, PostgresStore(self.connection, store), planned, masks, settings
                ).move(additions)
        except psycopg.Error as error:
            raise run_error("move the rows into quarantine", error, "No row has been moved.") from error
