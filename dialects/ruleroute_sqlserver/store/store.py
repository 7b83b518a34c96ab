"""The schema in which runs, results and findings are kept. docs/findings.md specifies it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product

from ruleroute.diagnostics import InputError, RunError
from ruleroute.model.history import Quarantine
from ruleroute.model.names import TableName, digest
from ruleroute.store.format import FORMAT, OLDEST_FORMAT, require_format
from ruleroute_sqlserver.connection import LOCK_TIMEOUT, Connection
from ruleroute_sqlserver.errors import DENIED, LOCKED, NO_SUCH_SCHEMA, ServerError, doing
from ruleroute_sqlserver.text import BY_CODE_POINT, literal, quote
from ruleroute_sqlserver.values import moment_sql

OPEN = "replayed_by IS NULL AND closed_by IS NULL"

# Findings have no foreign key, which would cost a lookup for each one. JSON is kept as text.
_TABLES = """
CREATE TABLE {schema}.format (version int NOT NULL);
INSERT INTO {schema}.format VALUES ({version});

CREATE TABLE {schema}.run_log (
    run_id bigint IDENTITY PRIMARY KEY,
    command varchar(20) NOT NULL,
    batch nvarchar(4000) NULL,
    status varchar(20) NOT NULL DEFAULT 'running',
    started_at datetimeoffset NOT NULL DEFAULT SYSDATETIMEOFFSET(),
    finished_at datetimeoffset NULL,
    as_of datetimeoffset NOT NULL,
    [partial] bit NOT NULL
);

CREATE TABLE {schema}.table_result (
    run_id bigint NOT NULL REFERENCES {schema}.run_log (run_id) ON DELETE CASCADE,
    table_name nvarchar(257) {exact} NOT NULL,
    source_name nvarchar(4000) NOT NULL,
    project nvarchar(4000) NULL,
    owner nvarchar(4000) NULL,
    blocked bit NOT NULL,
    input bigint NOT NULL,
    passed bigint NOT NULL,
    rejected bigint NOT NULL,
    inserted bigint NOT NULL,
    updated bigint NOT NULL,
    unchanged bigint NOT NULL,
    repeated bigint NOT NULL,
    stale bigint NOT NULL,
    held bigint NOT NULL,
    reject_rate float NOT NULL,
    duplicate_rate float NOT NULL,
    missing_reference_rate float NOT NULL,
    source_columns nvarchar(max) NULL,
    blocked_because nvarchar(max) NULL,
    published bit NOT NULL,
    PRIMARY KEY (run_id, table_name)
);

CREATE TABLE {schema}.rule_result (
    run_id bigint NOT NULL REFERENCES {schema}.run_log (run_id) ON DELETE CASCADE,
    table_name nvarchar(257) {exact} NOT NULL,
    [rule] nvarchar(4000) {exact} NOT NULL,
    fingerprint varchar(64) NOT NULL,
    severity char(1) NOT NULL,
    class varchar(20) NOT NULL,
    route varchar(20) NOT NULL,
    findings bigint NOT NULL,
    tolerated bit NOT NULL,
    implied bit NOT NULL,
    status varchar(20) NOT NULL,
    message nvarchar(max) NOT NULL,
    detail nvarchar(max) NULL,
    measure float NULL,
    null_column nvarchar(128) NULL,
    position int NOT NULL
);
CREATE CLUSTERED INDEX by_run ON {schema}.rule_result (run_id);

CREATE TABLE {schema}.finding (
    run_id bigint NOT NULL,
    table_name nvarchar(257) {exact} NOT NULL,
    [rule] nvarchar(4000) {exact} NOT NULL,
    fingerprint varchar(64) NOT NULL,
    severity char(1) NOT NULL,
    row_id bigint NULL,
    row_key nvarchar(max) NOT NULL,
    value nvarchar(max) NOT NULL,
    message nvarchar(max) NOT NULL,
    line bigint NULL
);
CREATE CLUSTERED INDEX by_run ON {schema}.finding (run_id);

CREATE TABLE {schema}.quarantine (
    run_id bigint NOT NULL,
    table_name nvarchar(257) {exact} NOT NULL,
    row_id bigint NOT NULL,
    rules nvarchar(max) NOT NULL,
    data nvarchar(max) NOT NULL,
    record nvarchar(max) NULL,
    [file] nvarchar(max) NULL,
    line bigint NULL,
    malformed nvarchar(max) NULL,
    replayed_by bigint NULL,
    masked nvarchar(max) NOT NULL
);
CREATE CLUSTERED INDEX by_run ON {schema}.quarantine (run_id)"""

# Format 1 goes on working beside these. It fills `finding` without naming the columns, so that table gets no `file`:
# `files` has the first row of each instead.
_ADDED = {
    "quarantine": {
        "first_run": "bigint",
        "identity": f"varchar(200) {BY_CODE_POINT}",
        "key": "nvarchar(max)",
        "absent": "nvarchar(max)",
        "closed_by": "bigint",
        "closed_as": "varchar(20)",
    },
    "table_result": {
        "skipped": "bigint",
        "conventions": "nvarchar(max)",
        "inputs": "nvarchar(max)",
        "files": "nvarchar(max)",
    },
}

# A run that is killed cannot say so itself, but its lock goes.
_VIEW = """
CREATE VIEW {schema}.run AS
SELECT run_id, command, batch,
    CASE WHEN status <> 'running' THEN status
        WHEN APPLOCK_TEST('public', CONCAT({lock}, run_id), 'Shared', 'Session') = 0 THEN status
        ELSE 'aborted' END AS status,
    started_at, finished_at, as_of, [partial]
FROM {schema}.run_log"""
_CREATING = "ruleroute store"


def constant(value: object) -> str:
    if isinstance(value, bool | int | float):
        return repr(value + 0)
    return "NULL" if value is None else literal(str(value))


@dataclass(frozen=True)
class Store:
    connection: Connection
    name: str

    @property
    def schema(self) -> str:
        return quote(self.name)

    @property
    def _lock(self) -> str:
        return f"ruleroute run {digest(self.name.lower(), 8)} "

    def exists(self) -> bool:
        there = self.connection.scalar(f"SELECT OBJECT_ID({literal(f'{self.schema}.format')})") is not None
        if there:
            require_format(self.name, self.connection.scalar(f"SELECT MAX(version) FROM {self.schema}.format"))
        return there

    def _create(self) -> None:
        connection = self.connection
        if not connection.lock(_CREATING, LOCK_TIMEOUT):  # two first runs at once must not both do it
            raise RunError(f"another run is still creating the schema {self.name}\n  Run this one again.")
        if not self.exists():
            if connection.scalar(f"SELECT SCHEMA_ID({literal(self.name)})") is None:
                self._create_schema()
            with connection.transaction():
                connection.execute(_TABLES.format(schema=self.schema, version=OLDEST_FORMAT, exact=BY_CODE_POINT))
                connection.execute(_VIEW.format(schema=self.schema, lock=literal(self._lock)))
        connection.unlock(_CREATING)

    def is_extended(self) -> bool:
        return (
            self.connection.scalar(f"SELECT COL_LENGTH({literal(f'{self.schema}.format')}, 'extended_to')") is not None
        )

    def readable(self, table: str) -> str:
        """The table with the columns of format 2, whether it has them or not. It needs an alias."""
        if self.is_extended():
            return f"{self.schema}.{table}"
        nulls = (f"CAST(NULL AS {kind.split()[0]}) AS {quote(name)}" for name, kind in _ADDED[table].items())
        return f"(SELECT *, {', '.join(nulls)} FROM {self.schema}.{table})"

    def _extend(self, *, is_needed: bool) -> None:
        """Only a load needs format 2. Any other run brings it if it can do so without waiting."""
        connection, patience = self.connection, LOCK_TIMEOUT if is_needed else 1
        usual = connection.lock_timeout
        if not connection.lock(_CREATING, patience):
            if is_needed:
                raise RunError(f"another run is still changing the schema {self.name}\n  Run this one again.")
            return
        try:
            connection.wait_for_locks(patience)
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
            connection.unlock(_CREATING)
        connection.wait_for_locks(usual)

    def _add_columns(self) -> None:
        execute = self.connection.execute
        with self.connection.transaction():
            for table, columns in _ADDED.items():
                for name, kind in columns.items():
                    execute(f"ALTER TABLE {self.schema}.{table} ADD {quote(name)} {kind} NULL")
            execute(f"CREATE INDEX open_rows ON {self.schema}.quarantine (table_name, replayed_by, closed_by)")
            execute(f"ALTER TABLE {self.schema}.format ADD extended_to int NOT NULL DEFAULT {FORMAT}")

    def _create_schema(self) -> None:
        try:
            self.connection.execute(f"CREATE SCHEMA {self.schema}")
        except ServerError as error:
            if error.number != NO_SUCH_SCHEMA:
                raise
            # One who is let in as a member of a group has no user that could own it.
            try:
                self.connection.execute(f"CREATE SCHEMA {self.schema} AUTHORIZATION dbo")
            except ServerError:
                raise RunError(
                    f"could not create the schema {self.name}: {error}\n"
                    f"  Have the database's owner run CREATE SCHEMA {self.schema} AUTHORIZATION <your group or role>."
                ) from error

    @contextmanager
    def running(
        self, command: str, batch: str | None, as_of: datetime | None = None, *, partial: bool = False
    ) -> Iterator[int]:
        """The run is committed first, so that one that breaks leaves its trace."""
        with doing(f"record the run in the schema {self.name}"):
            if not self.exists():
                self._create()
            if not self.is_extended():
                self._extend(is_needed=command == "load")
            insert = f"INSERT INTO {self.schema}.run_log (command, batch, as_of, [partial]) OUTPUT inserted.run_id"
            clock = moment_sql(as_of, "datetimeoffset") if as_of else "SYSDATETIMEOFFSET()"
            with self.connection.transaction():
                run_id = int(
                    self.connection.scalar(
                        f"{insert} VALUES ({literal(command)}, {constant(batch)}, {clock}, {partial:d})"
                    )
                )
                self.connection.lock(f"{self._lock}{run_id}", 0)
        try:
            yield run_id
        except BaseException as error:
            with suppress(ServerError):
                if isinstance(error, InputError):  # a refusal leaves nothing behind
                    self.forget([run_id], [])
            with suppress(ServerError):
                self.finish_run(run_id, "aborted")
            raise

    def finish_run(self, run_id: int, status: str) -> None:
        self.connection.execute(
            f"UPDATE {self.schema}.run_log SET status = '{status}', finished_at = SYSDATETIMEOFFSET()\n"
            f"WHERE run_id = {run_id} AND status = 'running'"
        )

    def insert(self, table: str, rows: list[Mapping[str, object]]) -> None:
        for start in range(0, len(rows), 1000):  # as many as VALUES takes
            listed = ",\n".join(f"({', '.join(map(constant, row.values()))})" for row in rows[start : start + 1000])
            self.connection.execute(
                f"INSERT INTO {self.schema}.{table} ({', '.join(map(quote, rows[0]))}) VALUES\n{listed}"
            )

    def open_rows(self, table: TableName) -> str:
        """A condition on the quarantine."""
        return f"table_name = {literal(str(table))} AND {OPEN}"

    def replay_chain(self, run_ids: Sequence[int], table: TableName | str) -> str:
        """A condition on the quarantine: the table's rows of these runs, and of the replays that they moved on to."""
        own, chain = f"table_name = {literal(str(table))}", set(run_ids)
        moves = (
            f"SELECT DISTINCT run_id, replayed_by FROM {self.schema}.quarantine WHERE {own} AND run_id >= {min(chain)}"
        )
        for earlier, later in self.connection.execute(f"{moves} AND replayed_by IS NOT NULL ORDER BY run_id"):
            if earlier in chain:
                chain.add(later)
        return f"{own} AND run_id IN ({', '.join(map(str, sorted(chain)))})"

    def awaiting_replay(self, run_ids: Sequence[int], table: TableName | str) -> str:
        return f"{self.replay_chain(run_ids, table)} AND replayed_by IS NULL"

    def forget(self, runs: Sequence[int], quarantined: Sequence[Quarantine]) -> None:
        is_open = OPEN if self.is_extended() else "replayed_by IS NULL"
        with self.connection.transaction():
            for part in quarantined:
                self.connection.execute(
                    f"DELETE FROM {self.schema}.quarantine\nWHERE run_id = {part.run_id} "
                    f"AND table_name = {literal(part.table)} AND {'NOT ' * (not part.is_open)}({is_open})"
                )
            for start, table in product(range(0, len(runs), 1000), ("finding", "run_log")):
                listed = ", ".join(map(str, runs[start : start + 1000]))
                self.connection.execute(f"DELETE FROM {self.schema}.{table} WHERE run_id IN ({listed})")

    def query(self, table: str, run_id: int) -> str:
        return f"SELECT * FROM {self.schema}.{table} WHERE run_id = {run_id};"
