"""The store's connection, catalog look-ups and locks on PostgreSQL."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
from psycopg.errors import LockNotAvailable

from ruleroute.diagnostics import RunError
from ruleroute.store.store import Store
from ruleroute_postgres.errors import doing
from ruleroute_postgres.store.syntax import PostgresStoreSyntax

# The planner takes rows that have just been stored for one or two, and would scan a whole batch for each.
JOINING = {"enable_nestloop": "off"}
_FETCH = 2000

_SCHEMA = "SELECT FROM pg_catalog.pg_namespace WHERE nspname = %s"
_FORMAT_TABLE = """
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
WHERE nspname = %s AND relname = 'format'"""
_EXTENDED = f"""SELECT {_FORMAT_TABLE}
  AND EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attname = 'extended_to')"""
_OWNER = f"SELECT pg_catalog.pg_has_role(relowner, 'USAGE'), relowner::regrole::text {_FORMAT_TABLE}"
_GRANTS = """
SELECT string_agg(privilege_type, ', '), CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl)
WHERE oid = %s::regclass AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE') GROUP BY grantee"""
_WAITING = """
SELECT FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
WHERE NOT granted AND datname = current_database() AND application_name = 'ruleroute'"""


class PostgresStore(Store):
    syntax = PostgresStoreSyntax()
    server_error = psycopg.Error

    def __init__(self, connection: psycopg.Connection[Any], name: str) -> None:
        super().__init__(name)
        self.connection = connection

    def execute(self, sql: str) -> list[Any]:
        cursor = self.connection.execute(sql)
        return cursor.fetchall() if cursor.description is not None else []

    def stream(self, sql: str) -> Iterator[Any]:
        for name, value in JOINING.items():
            self.execute(f"SET LOCAL {name} = {value}")
        with self.connection.cursor("ruleroute_rows") as cursor:
            cursor.itersize = _FETCH
            yield from cursor.execute(sql)

    def transaction(self) -> AbstractContextManager[object]:
        return self.connection.transaction()

    def _look_up(self, query: str) -> list[Any]:
        return self.connection.execute(query, [self.name]).fetchall()

    def has_tables(self) -> bool:
        return bool(self._look_up(f"SELECT {_FORMAT_TABLE}"))

    def is_extended(self) -> bool:
        return bool(self._look_up(_EXTENDED))

    def list_has_any(self, column: str, items: Sequence[str]) -> str:
        return f"{column} && ARRAY[{self.syntax.constants(items)}]"

    @contextmanager
    def _starting(self, action: str) -> Iterator[None]:
        with doing(action), self.transaction():
            self.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            # Two first runs at once must not both create the schema.
            self.execute("SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('ruleroute store'))")
            yield

    def _create(self) -> None:
        if not self._look_up(_SCHEMA):
            self.execute(f"CREATE SCHEMA {self.schema}")
        self._create_tables()

    def _extend(self, *, is_needed: bool) -> None:
        ((is_owned, owner),) = self._look_up(_OWNER)
        if is_owned:
            seconds = 30 if is_needed else 1
            try:
                with self.transaction():
                    self.execute(f"SET LOCAL lock_timeout = '{seconds}s'")
                    self._add_columns()
            except LockNotAvailable:
                if is_needed:
                    raise
        elif is_needed:
            raise RunError(
                f"a load needs store format 2, and only {owner} can add that to the schema {self.name}\n"
                f"  Run `ruleroute check` or `ruleroute load` once as {owner}."
            )

    def _grant_like(self, model: str, table: str) -> None:
        for rights, grantee in self.connection.execute(_GRANTS, [f"{self.schema}.{model}"]).fetchall():
            self.execute(f"GRANT {rights} ON {self.schema}.{table} TO {grantee}")

    def has_waiting_run(self) -> bool:
        """A run takes its own lock only once it has those on its sources."""
        return bool(self.execute(_WAITING))

    def _log_run(self, columns: str, values: str) -> int:
        return int(self.scalar(f"INSERT INTO {self.schema}.run_log ({columns}) VALUES ({values}) RETURNING run_id"))

    def show_running(self, run_id: int) -> None:
        """To the view `run`, until the end of the transaction."""
        self.connection.execute(
            "SELECT pg_catalog.pg_advisory_xact_lock(%s::regclass::int, %s::int)", [f"{self.schema}.run_log", run_id]
        )
