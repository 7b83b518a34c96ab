"""Runs queries side by side, on further connections that see the run's own snapshot."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import ceil
from typing import Any

import psycopg

from ruleroute.diagnostics import RunError
from ruleroute_postgres.checks.settings import settings
from ruleroute_postgres.sql.text import literal

Connection = psycopg.Connection[Any]
Rows = list[Any]

_WORKERS = "max_parallel_workers_per_gather"
_SESSION = f"""
SELECT pg_backend_pid(), has_function_privilege('pg_export_snapshot()', 'EXECUTE'),
       current_setting('{_WORKERS}')::int"""
# The run has its locks already. Another connection could queue behind an ALTER TABLE that waits for the run.
_OF_OTHERS = "SET LOCAL lock_timeout = '100ms'"


class Jobs:
    """Whatever fails on another connection is left to the run's own, which then has the last word."""

    def __init__(self, own: Connection, reconnect: Callable[[], Connection], setup: str, most: int | None) -> None:
        """Call it outside any savepoint. `setup` gives a transaction the run's settings.

        Unless told the `most` connections, it keeps to as many processes as the server allows one query.
        """
        self.own = own
        self._reconnect = reconnect
        ((process, may_export, workers),) = own.execute(_SESSION).fetchall() if most != 1 else [(0, False, 0)]
        self._workers: int = workers
        # A pooler tells its client a number of its own, and might have each further connection wait for a server.
        can_share = may_export and process == own.info.backend_pid
        self.most: int = (most or 1 + ceil(workers / 2)) if can_share else 1
        self._begin = ""
        if self.most > 1:
            ((snapshot,),) = own.execute("SELECT pg_catalog.pg_export_snapshot()").fetchall()
            self._begin = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;"
            self._begin += f"SET TRANSACTION SNAPSHOT {literal(snapshot)}; {setup}; {_OF_OTHERS}"

    def run(self, queries: Sequence[str], wanted: dict[str, str], meanwhile: Callable[[], None] | None) -> list[Rows]:
        """The rows of each, with these settings. The run's own connection does what is for `meanwhile` first."""
        results: dict[int, Rows] = {}
        if (helpers := min(len(queries) - (meanwhile is None), self.most - 1)) > 0:
            # They take the place of workers. And each may have to wait for the others.
            workers = min(self._workers, max(self._workers - helpers, 1))
            shared = {"idle_in_transaction_session_timeout": "0", _WORKERS: "0"}
            with settings(self.own, shared | {_WORKERS: str(workers)}):
                results = self._side_by_side(queries, helpers, wanted | shared, meanwhile)
        with settings(self.own, wanted):
            left = (number for number in range(len(queries)) if number not in results)
            results |= {number: self.own.execute(queries[number]).fetchall() for number in left}
        return [results[number] for number in range(len(queries))]

    def _side_by_side(
        self, queries: Sequence[str], helpers: int, wanted: dict[str, str], meanwhile: Callable[[], None] | None
    ) -> dict[int, Rows]:
        results: dict[int, Rows] = {}
        waiting = enumerate(queries)
        others: list[Connection] = []

        def work(connection: Connection) -> None:
            with settings(connection, wanted):
                for number, query in waiting:
                    results[number] = connection.execute(query).fetchall()

        def work_beside() -> None:
            with suppress(RunError, psycopg.Error), self._reconnect() as other:
                others.append(other)
                other.execute(self._begin)
                work(other)

        with ThreadPoolExecutor(helpers) as threads:
            running = [threads.submit(work_beside) for _ in range(helpers)]
            try:
                if meanwhile:
                    meanwhile()
                work(self.own)
                for job in running:
                    job.result()
            except BaseException:
                list(waiting)
                for other in others:
                    with suppress(psycopg.Error):
                        other.cancel()
                raise
        return results
