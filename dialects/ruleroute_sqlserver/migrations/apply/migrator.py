"""Runs steps on a live database, giving way to its other users."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ruleroute.engine.rollout import LockPolicy, Moved, OldRowsError
from ruleroute.migrations.apply.failures import BlockedError, retry_while_blocked, step_error
from ruleroute.model.masks import Masks
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition, Step
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import DENIED, LOCKED, REFUSED, ServerError, doing
from ruleroute_sqlserver.migrations.apply.quarantine import Quarantine
from ruleroute_sqlserver.migrations.plan.script import conditional
from ruleroute_sqlserver.sql.text import literal, qualified
from ruleroute_sqlserver.store.store import SqlServerStore

# The general advice on these errors is meant for a load.
_ADVICE = {**dict.fromkeys(DENIED, "It takes ALTER on the table."), **dict.fromkeys(REFUSED, "")}
_HOLDERS = """
SELECT DISTINCT TOP (3) s.session_id, s.login_name, s.program_name FROM sys.dm_tran_locks AS l
JOIN sys.dm_exec_sessions AS s ON s.session_id = l.request_session_id
WHERE l.resource_type = 'OBJECT' AND l.resource_database_id = DB_ID() AND s.session_id <> @@SPID
    AND l.resource_associated_entity_id = OBJECT_ID({})"""


@dataclass
class SqlServerMigrator:
    connection: Connection
    schema: Schema
    lock_policy: LockPolicy
    report: Callable[[str], None]

    def run(self, step: Step) -> None:
        retry_while_blocked(step, lambda attempt: self._attempt(step), self.lock_policy, self.report)

    def _attempt(self, step: Step) -> None:
        try:
            self.connection.wait_for_locks(self.lock_policy.lock_timeout)
            self.connection.execute(conditional(step))
        except ServerError as error:
            self.connection.roll_back()
            if step.scans and (error.number in REFUSED or error.is_of_values):
                raise OldRowsError(str(error)) from None
            if error.number in LOCKED:
                raise BlockedError(self._holders(step)) from None
            raise step_error(step, str(error), _ADVICE.get(error.number or 0, error.advice)) from None

    def _holders(self, step: Step) -> str:
        with doing("look for the session that is in the way"):
            rows = self.connection.optional(_HOLDERS.format(literal(qualified(step.table))))
        return " or ".join(f"session {number} ({login}, {program})" for number, login, program in rows)

    def quarantine(self, additions: Sequence[Addition], planned: Sequence[Addition], store: str, masks: Masks) -> Moved:
        with doing("move the rows into quarantine", "No row has been moved."):
            self.connection.wait_for_locks(self.lock_policy.max_wait)
            return Quarantine(SqlServerStore(self.connection, store), self.schema, planned, masks).move(additions)
