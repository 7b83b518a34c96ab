"""Watches a running step from a second connection: who is in its way, and how far it has come."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

FIRST_REPORT = 2.0
REPORT_EVERY = 10.0

# A session's query is left out, since it may hold data.
SESSION = """concat('session ', pid, ' (', nullif(concat_ws(', ',
    coalesce('user ' || usename, 'autovacuum'), nullif(application_name, ''), state,
    'its transaction ' || round(extract(epoch FROM clock_timestamp() - xact_start)) || ' s old'), ''), ')')"""

_BLOCKERS = f"""
SELECT coalesce((SELECT {SESSION} FROM pg_stat_activity WHERE pid = blocker), 'a prepared transaction'),
       (SELECT relation::regclass::text FROM pg_locks JOIN pg_class ON pg_class.oid = relation
        WHERE pid = %(pid)s AND NOT granted AND relkind IN ('r', 'p'))
FROM pg_stat_activity, unnest(pg_blocking_pids(pid)) AS blocker WHERE pid = %(pid)s AND wait_event_type = 'Lock'"""

_PROGRESS = """
SELECT phase, 100 * greatest(blocks_done, tuples_done) / nullif(greatest(blocks_total, tuples_total), 0)
FROM pg_stat_progress_create_index WHERE pid = %(pid)s"""


class Watcher:
    def __init__(self, connection: psycopg.Connection[Any] | None, pid: int, report: Callable[[str], None]) -> None:
        """Without a connection of its own it can still tell the time."""
        self.connection = connection
        self.pid = pid
        self.report = report
        # As last seen during the step: the sessions that it waited for, and the table that it wanted of them.
        self.blockers = ""
        self.table: str | None = None

    @contextmanager
    def watching(self, interval: float) -> Iterator[None]:
        self.blockers = ""
        done = threading.Event()
        thread = threading.Thread(target=self._watch, args=(done, interval), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _watch(self, done: threading.Event, interval: float) -> None:
        start = time.monotonic()
        due = FIRST_REPORT
        while not done.wait(interval):
            waits = self._ask(_BLOCKERS)
            if waits:
                self.blockers = ", ".join(dict.fromkeys(session for session, _ in waits))
                _, self.table = waits[0]
            if (elapsed := time.monotonic() - start) >= due:
                due += REPORT_EVERY
                doing = f"waiting for {self.blockers}" if waits else self._progress()
                self.report(f"{elapsed:.0f} s: {doing}")

    def _progress(self) -> str:
        rows = self._ask(_PROGRESS)
        if not rows:
            return "still running"
        phase, percent = rows[0]
        return str(phase) if percent is None else f"{phase}, {percent}%"

    def _ask(self, query: str) -> list[Any]:
        if self.connection is None:
            return []
        try:
            return self.connection.execute(query, {"pid": self.pid}).fetchall()
        except psycopg.Error:
            return []
