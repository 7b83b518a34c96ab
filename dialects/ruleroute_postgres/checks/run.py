"""Gives a run its transaction: one snapshot, one load of a target at a time, and a new try after a conflict."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import psycopg

from ruleroute.checks.conflicts import USUAL_ADVICE, Conflict, despite_conflicts
from ruleroute.diagnostics import RunError
from ruleroute.engine.session import Batch
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.mode import Mode
from ruleroute.sql.graph.counts import counts_query, tallies
from ruleroute.support.retry import Attempt
from ruleroute_postgres.checks.batch import PostgresBatch
from ruleroute_postgres.checks.conversions import refuse_unassignable
from ruleroute_postgres.checks.evaluation import Evaluation, is_of_values
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.jobs import Jobs
from ruleroute_postgres.checks.one_query import count_without_tables, is_slow_as_one_query
from ruleroute_postgres.checks.sizes import note_sizes
from ruleroute_postgres.checks.spelling import TooManySpellingsError
from ruleroute_postgres.checks.work_tables import WorkTables
from ruleroute_postgres.checks.writers import KeysChangedError, Writers, only_load
from ruleroute_postgres.errors import describe, doing, run_error
from ruleroute_postgres.sql.text import literal, qualified, quote
from ruleroute_postgres.states import OF_STATEMENTS
from ruleroute_postgres.store.store import PostgresStore

Connection = psycopg.Connection[Any]
Result = TypeVar("Result")

# Compiling hundreds of small predicates takes JIT longer than running them. Row-level security must
# fail, not hide rows. A NOT IN whose list outgrows work_mem is no longer hashed, and takes quadratic time.
# The planner expects most rows to fail some test, and at the usual price for handing rows over would scan alone.
# Values that are kept as text must read back the same. ISO leaves the order in which dates are read as it is.
_SETTINGS = """
SET LOCAL jit = off;
SET LOCAL parallel_tuple_cost = 0.005;
SET LOCAL row_security = off;
SET LOCAL DateStyle = 'ISO';
SET LOCAL extra_float_digits = 3;
SET LOCAL array_nulls = on;
SELECT set_config('work_mem', greatest(pg_size_bytes(current_setting('work_mem')) / 1024, 65536)::text, true)"""

_CAN_CREATE = """
SELECT NOT current_setting('transaction_read_only')::boolean AND has_database_privilege(current_database(), 'TEMP')"""
# What another session's commit can cause. On a new snapshot the rows concerned are findings.
_CONFLICTS = ("40001", "40P01", "23503", "23505", "23P01")
_NEEDS_LOCK = "Run `ruleroute apply`, so that a constraint holds the key, or grant UPDATE, so that a load can lock it."
_READ_ONLY = (
    "A value does not convert, or makes a rule raise an error. To find those rows, PostgreSQL needs temporary\n"
    "  functions, which this connection cannot create; before version 16, even for text. Use one that can."
)


class _BetterWithTablesError(Exception):
    pass


@dataclass
class Runner:
    connection: Connection
    reconnect: Callable[[], Connection]
    settings: str
    plan: CheckPlan
    mode: Mode
    # Of a load that writes.
    writers: Writers | None = None

    def run(self, judge: Callable[[Batch], Result]) -> Result:
        refuse_unassignable(self.plan.table_checks, self.plan.schema)
        store = PostgresStore(self.connection, self.mode.store)
        with ExitStack() as stack:
            if self.mode.writes_targets:
                settings = f"{self.settings}; {_SETTINGS}"
                self.writers = stack.enter_context(only_load(self.reconnect, settings, self.plan))
            if not self.mode.records:
                return self._unrecorded(judge, store)
            with store.running(self.mode) as run_id:
                return self._retrying(judge, store, run_id)

    def _unrecorded(self, judge: Callable[[Batch], Result], store: PostgresStore) -> Result:
        """One read-only query, unless the run needs what only temporary objects can do."""
        with doing("start the checks"):
            (can_create,) = self.connection.execute(_CAN_CREATE).fetchall()[0]
        is_load = self.mode.command == "load"
        needs_table = self.plan.removal_order or any(
            t.check.feed or t.scan.recognise for t in self.plan.tables.values()
        )
        if needs_table and not can_create:
            raise RunError(
                "a file, a replay, a snapshot or a load without a key needs a temporary table, "
                "which this connection cannot create"
            )
        # Within one query, a stated order of dates would be that of the rules' constants too.
        has_date_order = any(check.conventions.stated.date_order for check in self.plan.table_checks)
        prefers_tables = can_create and (is_load or has_date_order)
        if not (needs_table or prefers_tables):
            try:
                return self._attempt(judge, store, None, temporary=False, may_give_up=can_create)
            except _BetterWithTablesError:
                pass
            except TooManySpellingsError:
                if not can_create:
                    raise
            except RunError as error:
                cause = error.__cause__
                if not (isinstance(cause, psycopg.Error) and (cause.sqlstate or "").startswith(OF_STATEMENTS)):
                    raise
                if not can_create:
                    advice = _READ_ONLY if is_of_values(cause) else ""
                    raise run_error("run the checks", cause, advice) from cause
        return self._attempt(judge, store, None, temporary=True)

    def _retrying(self, judge: Callable[[Batch], Result], store: PostgresStore, run_id: int) -> Result:
        def attempt(this: Attempt) -> Result:
            try:
                return self._attempt(judge, store, run_id, temporary=True, locking=this.number > 1)
            except KeysChangedError as error:
                raise Conflict(str(error), _NEEDS_LOCK) from None
            except RunError as error:
                cause = error.__cause__
                if isinstance(cause, psycopg.Error) and cause.sqlstate in _CONFLICTS:
                    raise Conflict(describe(cause), self._advice_on(cause)) from cause
                raise

        return despite_conflicts(attempt)

    def _advice_on(self, conflict: psycopg.Error) -> str:
        detail = conflict.diag.message_detail or ""
        for check in self.plan.table_checks:
            for column in check.target_filled:
                if f"({quote(column)})=" in detail:
                    table = qualified(check.name)
                    sequence = f"pg_get_serial_sequence({literal(table)}, {literal(column)})"
                    move = f"SELECT setval({sequence}, max({quote(column)})) FROM {table};"
                    return f"The sequence is behind the values in the table. To move it on: {move}"
        return USUAL_ADVICE

    def _attempt(
        self,
        judge: Callable[[Batch], Result],
        store: PostgresStore,
        run_id: int | None,
        *,
        temporary: bool,
        locking: bool = False,
        may_give_up: bool = False,
    ) -> Result:
        connection = self.connection
        graph = PostgresGraph(self.plan, labelled=self.mode.shows_examples, temporary=temporary)
        graph.stamp(run_id)
        with doing("commit"), connection.transaction(force_rollback=run_id is None):
            with doing("start the checks"):
                self._begin(temporary=temporary, locking=locking)
                if run_id is not None:
                    store.show_running(run_id)
            work = WorkTables(connection, graph, store.name if run_id is not None else None)
            with doing("run the checks"):
                note_sizes(connection, graph)
                if may_give_up and is_slow_as_one_query(graph):
                    raise _BetterWithTablesError
                counts = self._evaluated(work, store)
            result = judge(PostgresBatch(work, store, self.mode, run_id, self.writers, tallies(graph, counts)))
            if run_id is not None:
                with doing("clean up"):
                    work.drop()
            return result

    def _evaluated(self, work: WorkTables, store: PostgresStore) -> list[Any]:
        graph = work.graph
        loading = self.mode.command == "load"
        has_use = any(table.is_large and table.is_in_place for table in graph.tables.values())
        setup = f"{self.settings}; {_SETTINGS}"
        jobs = Jobs(self.connection, self.reconnect, setup, self.mode.jobs if has_use else 1)
        if not graph.temporary:
            return count_without_tables(graph, jobs, loading=loading)
        Evaluation(work, jobs, store, self.mode).run()
        queries = (counts_query(graph, group, loading=loading) for group in graph.groups)
        return [count for query in queries for count in self.connection.execute(query)]

    def _begin(self, *, temporary: bool, locking: bool) -> None:
        connection = self.connection
        access = "" if temporary else ", READ ONLY"
        connection.execute(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ{access}")
        connection.execute(self.settings)
        if locking and self.writers:  # or a steady writer would get in the way of every try
            self.writers.keep_out(connection)
        # Before the snapshot is taken, since TRUNCATE does not respect one.
        for check in self.plan.table_checks:
            if check.source and check.source.kind != "view" and not check.feed:
                # What a check publishes is the table itself, so no row may come into it unchecked.
                is_published = self.mode.publishes and self.mode.command == "check" and check.table.spec.publish
                mode = "SHARE ROW EXCLUSIVE" if is_published else "ACCESS SHARE"
                connection.execute(f"LOCK TABLE {qualified(check.source.name)} IN {mode} MODE")
        connection.execute(_SETTINGS)
        with suppress(psycopg.errors.InvalidParameterValue), connection.transaction():  # not every platform has it
            connection.execute("SET LOCAL client_connection_check_interval = '1s'")
