"""Runs steps on a live database, giving way to its other users."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ruleroute.diagnostics import RunError
from ruleroute.model.masks import Masks
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition, Step
from ruleroute.session import LockPolicy, Moved, OldRowsError
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import DENIED, LOCKED, REFUSED, ServerError, doing
from ruleroute_sqlserver.migrating.quarantine import Quarantine
from ruleroute_sqlserver.pipeline.store import Store
from ruleroute_sqlserver.rollout.script import guarded
from ruleroute_sqlserver.text import literal, qualified

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
_RESUME = "The steps before it are done. Run apply again to go on."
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
        deadline, pause = time.monotonic() + self.lock_policy.max_wait, _FIRST_PAUSE
        while error := self._attempt(step):
            if step.scans and (error.number in REFUSED or error.is_of_values):
                raise OldRowsError(str(error))
            if error.number not in LOCKED:
                hint = _ADVICE.get(error.number or 0, error.advice)
                raise RunError(f"{step.title}: {error}\n  {f'{hint} {_RESUME}'.lstrip()}")
            blocked = f"{self._holders(step) or 'another session'} is in the way"
            if time.monotonic() + pause >= deadline:
                raise RunError(
                    f"{step.title}: gave up after {self.lock_policy.max_wait:g} s, because {blocked}\n"
                    f"  {_RESUME} To try for longer, raise --max-wait."
                )
            self.report(f"{blocked}; trying again in {pause:g} s")
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _attempt(self, step: Step) -> ServerError | None:
        try:
            self.connection.wait_for_locks(self.lock_policy.lock_timeout)
            self.connection.execute(guarded(step))
        except ServerError as error:
            self.connection.roll_back()
            return error
        return None

    def _holders(self, step: Step) -> str:
        with doing("look for the session that is in the way"):
            rows = self.connection.optional(_HOLDERS.format(literal(qualified(step.table))))
        return " or ".join(f"session {number} ({login}, {program})" for number, login, program in rows)

    def quarantine(self, additions: Sequence[Addition], planned: Sequence[Addition], store: str, masks: Masks) -> Moved:
        with doing("move the rows into quarantine", "No row has been moved."):
            self.connection.wait_for_locks(self.lock_policy.max_wait)
            return Quarantine(Store(self.connection, store), self.schema, planned, masks).move(additions)
