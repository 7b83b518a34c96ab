"""The store's connection, catalog look-ups and locks on SQL Server."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

from ruleroute.diagnostics import RunError
from ruleroute.model.finding_results import Finding
from ruleroute.store.store import Store
from ruleroute_sqlserver.connection import LOCK_TIMEOUT, Connection
from ruleroute_sqlserver.errors import DENIED, LOCKED, NO_SUCH_SCHEMA, ServerError, doing
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, literal, quote
from ruleroute_sqlserver.store.syntax import SqlServerStoreSyntax, run_lock_prefix

# The lock that is held while the tables are created or extended.
_CHANGING = "ruleroute store"
_GRANTS = """SELECT permission_name, USER_NAME(grantee_principal_id) FROM sys.database_permissions
WHERE class = 1 AND major_id = OBJECT_ID({}) AND minor_id = 0 AND state IN ('G', 'W')
  AND permission_name IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')"""


class _FileStart(NamedTuple):
    """An item of `table_result.files`."""

    first_row: int
    # Empty for rows that came from no file.
    name: str


class SqlServerStore(Store):
    syntax = SqlServerStoreSyntax()
    server_error = ServerError

    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(name)
        self.connection = connection

    def execute(self, sql: str) -> list[Any]:
        return self.connection.execute(sql)

    def stream(self, sql: str) -> Iterator[Any]:
        yield from self.connection.stream(sql)

    def transaction(self) -> AbstractContextManager[object]:
        return self.connection.transaction()

    def has_tables(self) -> bool:
        return self.scalar(f"SELECT OBJECT_ID({literal(f'{self.schema}.format')})") is not None

    def is_extended(self) -> bool:
        return self.scalar(f"SELECT COL_LENGTH({literal(f'{self.schema}.format')}, 'extended_to')") is not None

    def list_has_any(self, column: str, items: Sequence[str]) -> str:
        self.connection.require_openjson("choosing rejected rows by rule")
        wanted = self.syntax.constants(items)
        return f"EXISTS (SELECT 1 FROM OPENJSON({column}) AS j WHERE j.value {BY_CODE_POINT} IN ({wanted}))"

    def _starting(self, action: str) -> AbstractContextManager[object]:
        return doing(action)

    def _create(self) -> None:
        if not self.connection.lock(_CHANGING, LOCK_TIMEOUT):
            raise RunError(f"another run is still creating the schema {self.name}\n  Run this one again.")
        if not self.exists():
            if self.scalar(f"SELECT SCHEMA_ID({literal(self.name)})") is None:
                self._create_schema()
            self._create_tables()
        self.connection.unlock(_CHANGING)

    def _create_schema(self) -> None:
        try:
            self.execute(f"CREATE SCHEMA {self.schema}")
        except ServerError as error:
            if error.number != NO_SUCH_SCHEMA:
                raise
            # One who is let in as a member of a group has no user that could own it.
            try:
                self.execute(f"CREATE SCHEMA {self.schema} AUTHORIZATION dbo")
            except ServerError:
                raise RunError(
                    f"could not create the schema {self.name}: {error}\n"
                    f"  Have the database's owner run CREATE SCHEMA {self.schema} AUTHORIZATION <your group or role>."
                ) from error

    def _extend(self, *, is_needed: bool) -> None:
        connection = self.connection
        usual_timeout = connection.lock_timeout
        timeout = LOCK_TIMEOUT if is_needed else 1
        if not connection.lock(_CHANGING, timeout):
            if is_needed:
                raise RunError(f"another run is still changing the schema {self.name}\n  Run this one again.")
            return
        try:
            connection.wait_for_locks(timeout)
            if not self.is_extended():
                self._add_columns()
        except ServerError as error:
            if is_needed and error.number in DENIED:
                raise RunError(
                    f"a load needs store format 2, and this user cannot add that to the schema {self.name}\n"
                    "  Run `ruleroute check` or `ruleroute load` once as a user who has ALTER on that schema."
                ) from error
            if is_needed or error.number not in (*DENIED, *LOCKED):
                raise
        finally:
            connection.unlock(_CHANGING)
        connection.wait_for_locks(usual_timeout)

    def _grant_like(self, model: str, table: str) -> None:
        for right, grantee in self.execute(_GRANTS.format(literal(f"{self.schema}.{model}"))):
            self.execute(f"GRANT {right} ON {self.schema}.{table} TO {quote(grantee)}")

    def _log_run(self, columns: str, values: str) -> int:
        insert = f"INSERT INTO {self.schema}.run_log ({columns}) OUTPUT inserted.run_id VALUES ({values})"
        with self.transaction():
            run_id = int(self.scalar(insert))
            self.connection.lock(f"{run_lock_prefix(self.name)}{run_id}", 0)  # for the view `run`
        return run_id

    def file_of_finding(self) -> str:
        return "NULL"

    def with_files(self, run_id: int, findings: Iterator[Finding]) -> Iterator[Finding]:
        starts = {}
        query = f"SELECT table_name, files FROM {self.readable('table_result')} AS t WHERE run_id = {run_id}"
        for table, files in self.execute(query):
            starts[table] = [_FileStart(*item) for item in json.loads(files or "[]")]
        for finding in findings:
            file = _file_of(finding.row_id, starts.get(finding.table, ()))
            yield replace(finding, file=file) if file else finding


def _file_of(row_id: int | None, starts: Sequence[_FileStart]) -> str:
    started = bisect_right(starts, row_id or 0, key=lambda start: start.first_row)
    return starts[started - 1].name if started else ""
