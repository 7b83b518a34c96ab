"""The store's connection and catalog look-ups on DuckDB."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import duckdb

from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Table
from ruleroute.store.store import Store
from ruleroute_duckdb.connection import Connection, doing
from ruleroute_duckdb.sql.text import literal, literals
from ruleroute_duckdb.store.database import Database
from ruleroute_duckdb.store.syntax import DuckDbStoreSyntax


class DuckDbStore(Store):
    syntax = DuckDbStoreSyntax()
    server_error = duckdb.Error

    def __init__(self, connection: Connection, database: Database | None, name: str) -> None:
        super().__init__(name)
        self.connection = connection
        self.database = database

    @contextmanager
    def opened(self, *, writable: bool) -> Iterator[None]:
        """A file that is not there is not made for reading. It then has no tables."""
        database = self.database
        is_needed = database is not None and (writable or database.exists())
        with database.opened(writable=writable) if database and is_needed else nullcontext():
            self.execute("SET integer_division = true")
            try:
                yield
            finally:
                self.execute("RESET integer_division")

    @contextmanager
    def recording(self, mode: Mode) -> Iterator[int]:
        """Gives the run's id, inside a transaction."""
        assert self.database
        with (
            doing("store the findings"),
            self.database.opened(writable=True),
            self.running(mode) as run_id,
            self.transaction(),
        ):
            yield run_id

    def execute(self, sql: str) -> list[Any]:
        return self.connection.rows(sql)

    def stream(self, sql: str) -> Iterator[Any]:
        return self.connection.stream(sql)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
        except BaseException:
            self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def _has(self, table: str, column: str) -> bool:
        """From the table itself, since listing the catalog's columns takes longer."""
        try:
            return any(name == column for name, _ in self.connection.columns(f"{self.schema}.{table}"))
        except duckdb.CatalogException:
            return False

    def has_tables(self) -> bool:
        return self._has("format", "version")

    def is_extended(self) -> bool:
        return self._has("format", "extended_to")

    def list_has_any(self, column: str, items: Sequence[str]) -> str:
        return f"list_has_any({column}, [{literals(items)}])"

    def _starting(self, action: str) -> AbstractContextManager[None]:
        return doing(action)

    def _create(self) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.schema}; CREATE SEQUENCE IF NOT EXISTS {self.schema}.run_ids")
        # Where there is no database, this says what the tables were like, for masks to be decided later.
        columns = "schema_name VARCHAR, table_name VARCHAR, columns JSON"
        self.execute(f"CREATE TABLE IF NOT EXISTS {self.schema}.described ({columns})")
        self._create_tables()

    def _extend(self, *, is_needed: bool) -> None:
        self._add_columns()

    def _log_run(self, columns: str, values: str) -> int:
        run_id = int(self.scalar(f"SELECT nextval({literal(f'{self.schema}.run_ids')})"))
        self.execute(f"INSERT INTO {self.schema}.run_log (run_id, {columns}) VALUES ({run_id}, {values})")
        return run_id

    def note_tables(self, tables: Iterable[Table | None]) -> None:
        """A column that an earlier file had stays known."""
        known = self.described_tables()
        for table in filter(None, tables):
            columns = {**known[table.name].columns, **table.columns} if table.name in known else table.columns
            names = literals([table.name.schema, table.name.name])
            listed = json.dumps([[column.name, column.type, column.storage] for column in columns.values()])
            self.execute(f"DELETE FROM {self.schema}.described WHERE (schema_name, table_name) = ({names})")
            self.execute(f"INSERT INTO {self.schema}.described VALUES ({names}, {literal(listed)})")

    def described_tables(self) -> dict[TableName, Table]:
        tables = {}
        for schema, table, listed in self.execute(f"SELECT * FROM {self.schema}.described"):
            name = TableName(schema, table)
            tables[name] = Table(name, {column[0]: Column(*column) for column in json.loads(listed)})
        return tables
