"""Carries out a run. An error in a value would end a transaction, so only the writes are one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ruleroute.checks.conflicts import Conflict, despite_conflicts
from ruleroute.checks.refusals import other_load
from ruleroute.diagnostics import RunError, refusal
from ruleroute.engine.session import Batch, Result
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import TableCheck
from ruleroute.model.mode import Mode
from ruleroute.model.names import digest
from ruleroute.support.retry import Attempt
from ruleroute_sqlserver.checks.batch import SqlServerBatch
from ruleroute_sqlserver.checks.evaluation import Evaluation
from ruleroute_sqlserver.checks.layout import require_room
from ruleroute_sqlserver.checks.scope import SqlServerScope
from ruleroute_sqlserver.connection import LOCK_TIMEOUT, Connection
from ruleroute_sqlserver.errors import CONFLICTS, ServerError, doing
from ruleroute_sqlserver.schema.hidden import refuse_hidden_values, tables_read
from ruleroute_sqlserver.sql.text import SET_DATE_ORDER
from ruleroute_sqlserver.store.store import SqlServerStore


@dataclass(frozen=True)
class Runner:
    connection: Connection
    plan: CheckPlan
    mode: Mode

    def run(self, judge: Callable[[Batch], Result]) -> Result:
        store = SqlServerStore(self.connection, self.mode.store)
        checks = self.plan.table_checks
        for table in SqlServerScope(self.plan).tables.values():
            require_room(table)
            if self.mode.command == "load":
                _require_visible_copies(table.check)
        with doing("start the checks"):
            refuse_hidden_values(self.connection, tables_read(checks))
            if any(check.feed for check in checks):
                self.connection.require_openjson("reading a file or the quarantine")
            if self.mode.writes_targets:
                self._lock_targets()
        if not self.mode.records:
            return self._retrying(judge, store, None)
        with store.running(self.mode) as run_id:
            return self._retrying(judge, store, run_id)

    def _lock_targets(self) -> None:
        """Against other loads, and in one order, so that two cannot wait for each other."""
        for name in sorted(check.name for check in self.plan.table_checks):
            if not self.connection.lock(f"ruleroute load {digest(str(name))}", LOCK_TIMEOUT):
                raise other_load(name)

    def _retrying(self, judge: Callable[[Batch], Result], store: SqlServerStore, run_id: int | None) -> Result:
        def attempt(_: Attempt) -> Result:
            try:
                return self._attempt(judge, store, run_id)
            except RunError as error:
                if _is_conflict(error):
                    raise Conflict(str(error.__cause__)) from error.__cause__
                raise

        return despite_conflicts(attempt)

    def _attempt(self, judge: Callable[[Batch], Result], store: SqlServerStore, run_id: int | None) -> Result:
        """First without locks. After a conflict, a load judges the same rows once more with the writers kept out."""
        connection = self.connection
        scope = SqlServerScope(self.plan)
        scope.stamp(run_id)
        evaluation = Evaluation(scope, store, self.mode)
        try:
            evaluation.read()
            evaluation.check()
            try:
                with doing("commit"), connection.transaction():
                    return judge(SqlServerBatch(scope, store, self.mode, run_id, is_locked=False))
            except RunError as error:
                if not (self.mode.writes_targets and _is_conflict(error)):
                    raise
            with doing("commit"), connection.transaction():
                evaluation.check_under_lock()
                return judge(SqlServerBatch(scope, store, self.mode, run_id, is_locked=True))
        finally:
            with suppress(ServerError):
                connection.execute(f"{scope.dropping()};\n{SET_DATE_ORDER}")


def _require_visible_copies(check: TableCheck) -> None:
    """Rows without a key are known again by their input, but those with one only by their copy in the target.

    SQL Server inserts through a view with a join, which can then hide the row.
    """
    target = check.target
    if target and target.kind == "view" and check.match and not (target.base or target.triggers):
        raise refusal(
            f"the view {check.name} may not show every row that it takes, so a row could be loaded twice",
            check.table.spec.place,
            "Load its table, or a view that only picks columns and rows of one table.",
        )


def _is_conflict(error: RunError) -> bool:
    return isinstance(error.__cause__, ServerError) and error.__cause__.number in CONFLICTS
