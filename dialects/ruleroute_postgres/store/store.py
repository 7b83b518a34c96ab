"""The schema in which runs, results and findings are kept. docs/findings.md specifies it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from psycopg import Connection
from psycopg.errors import LockNotAvailable

from ruleroute.diagnostics import RunError
from ruleroute.model.history import Quarantine
from ruleroute.model.names import TableName
from ruleroute.store.format import OLDEST_FORMAT, require_format
from ruleroute_postgres.text import literal, quote

# Findings have no foreign key, which would cost a lookup for each one.
_TABLES = """
CREATE TABLE {schema}.format (version integer NOT NULL);
INSERT INTO {schema}.format VALUES ({version});

CREATE TABLE {schema}.run_log (
    run_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    command text NOT NULL,
    batch text,
    status text NOT NULL DEFAULT 'running',
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    as_of timestamptz NOT NULL,
    partial boolean NOT NULL
);

-- A run that is killed cannot say so itself, but its lock goes.
CREATE VIEW {schema}.run AS
SELECT run_id, command, batch,
       CASE WHEN status <> 'running' OR EXISTS (
           SELECT FROM pg_catalog.pg_locks JOIN pg_catalog.pg_database AS d ON d.oid = database
           WHERE locktype = 'advisory' AND (classid, objid::bigint, objsubid) = (r.tableoid, r.run_id, 2)
             AND datname = current_database())
       THEN status ELSE 'aborted' END AS status,
       started_at, finished_at, as_of, partial
FROM {schema}.run_log AS r;

CREATE TABLE {schema}.table_result (
    run_id bigint REFERENCES {schema}.run_log ON DELETE CASCADE,
    table_name text,
    source_name text NOT NULL,
    project text,
    owner text,
    blocked boolean NOT NULL,
    input bigint NOT NULL,
    passed bigint NOT NULL,
    rejected bigint NOT NULL,
    inserted bigint NOT NULL,
    updated bigint NOT NULL,
    unchanged bigint NOT NULL,
    repeated bigint NOT NULL,
    stale bigint NOT NULL,
    held bigint NOT NULL,
    reject_rate float8 NOT NULL,
    duplicate_rate float8 NOT NULL,
    missing_reference_rate float8 NOT NULL,
    source_columns jsonb,
    blocked_because text,
    published boolean NOT NULL,
    PRIMARY KEY (run_id, table_name)
);

CREATE TABLE {schema}.rule_result (
    run_id bigint REFERENCES {schema}.run_log ON DELETE CASCADE,
    table_name text,
    rule text,
    fingerprint text NOT NULL,
    severity text NOT NULL,
    class text NOT NULL,
    route text NOT NULL,
    findings bigint NOT NULL,
    tolerated boolean NOT NULL,
    implied boolean NOT NULL,
    status text NOT NULL,
    message text NOT NULL,
    detail text,
    measure float8,
    null_column text,
    position integer NOT NULL,
    PRIMARY KEY (run_id, table_name, rule)
);

CREATE TABLE {schema}.finding (
    run_id bigint NOT NULL,
    table_name text NOT NULL,
    rule text NOT NULL,
    fingerprint text NOT NULL,
    severity text NOT NULL,
    row_id bigint,
    row_key jsonb NOT NULL,
    value jsonb NOT NULL,
    message text NOT NULL,
    line bigint
);
CREATE INDEX ON {schema}.finding (run_id);

CREATE TABLE {schema}.quarantine (
    run_id bigint NOT NULL,
    table_name text NOT NULL,
    row_id bigint NOT NULL,
    rules text[] NOT NULL,
    data jsonb NOT NULL,
    record text,
    file text,
    line bigint,
    malformed text,
    replayed_by bigint,
    masked jsonb NOT NULL
);
CREATE INDEX ON {schema}.quarantine (run_id);
"""

# Only columns are added: they have their table's grants, and format 1 goes on working beside them.
_TO_FORMAT_2 = """
ALTER TABLE {schema}.quarantine ADD first_run bigint, ADD identity text, ADD key jsonb, ADD absent text[],
    ADD closed_by bigint, ADD closed_as text;
CREATE INDEX ON {schema}.quarantine (table_name) WHERE replayed_by IS NULL AND closed_by IS NULL;
ALTER TABLE {schema}.finding ADD file text;
ALTER TABLE {schema}.table_result ADD skipped bigint, ADD conventions jsonb, ADD inputs jsonb;
ALTER TABLE {schema}.format ADD extended_to integer DEFAULT 2;
"""
# What a store of format 1 is read with.
_LACKING = {
    "quarantine": """NULL::bigint AS first_run, NULL::text AS identity, NULL::jsonb AS key, NULL::text[] AS absent,
        NULL::bigint AS closed_by, NULL::text AS closed_as""",
    "table_result": "NULL::bigint AS skipped, NULL::jsonb AS conventions, NULL::jsonb AS inputs",
}
OPEN = "replayed_by IS NULL AND closed_by IS NULL"
# The planner takes rows that have just been quarantined for one or two, and would scan a whole batch for each.
JOINING = {"enable_nestloop": "off"}

_EXTENT = """
SELECT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attname = 'extended_to'),
       pg_catalog.pg_has_role(relowner, 'USAGE'), relowner::regrole::text
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
WHERE nspname = %s AND relname = 'format'"""
_EXISTING = """
SELECT n.oid IS NOT NULL, EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = 'format')
FROM (SELECT) AS one LEFT JOIN pg_catalog.pg_namespace AS n ON n.nspname = %s"""


@dataclass(frozen=True)
class Store:
    connection: Connection[Any]
    name: str

    @property
    def schema(self) -> str:
        return quote(self.name)

    def write(self, statement: str, *values: Any) -> Any:
        """Runs a statement on the schema `{}`, whose name may itself hold a percent sign."""
        return self.connection.execute(statement.replace("{}", self.schema.replace("%", "%%")), values)

    def start_run(
        self, command: str, batch: str | None = None, as_of: datetime | None = None, *, partial: bool = False
    ) -> int:
        """Commits, so that a run that breaks leaves its trace."""
        with self.connection.transaction():
            self.connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            # Two first runs at once must not both create the schema.
            self.connection.execute("SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('ruleroute store'))")
            has_schema, has_tables = self.connection.execute(_EXISTING, [self.name]).fetchall()[0]
            if not has_schema:
                self.connection.execute(f"CREATE SCHEMA {self.schema}")
            if not has_tables:
                self.connection.execute(_TABLES.format(schema=self.schema, version=OLDEST_FORMAT))
            self._require_format()
            self._extend(is_needed=command == "load")
            insert = "INSERT INTO {}.run_log (command, batch, as_of, partial) VALUES (%s, %s, coalesce(%s, now()), %s)"
            return int(self.write(f"{insert} RETURNING run_id", command, batch, as_of, partial).fetchone()[0])

    def _extend(self, *, is_needed: bool) -> None:
        """Only a load needs format 2. A check brings it if it can do so without waiting."""
        is_extended, is_owned, owner = self.connection.execute(_EXTENT, [self.name]).fetchall()[0]
        if is_extended:
            return
        if is_owned:
            try:
                with self.connection.transaction():
                    self.connection.execute(f"SET LOCAL lock_timeout = '{30 if is_needed else 1}s'")
                    self.connection.execute(_TO_FORMAT_2.format(schema=self.schema))
            except LockNotAvailable:
                if is_needed:
                    raise
        elif is_needed:
            raise RunError(
                f"a load needs store format 2, and only {owner} can add that to the schema {self.name}\n"
                f"  Run `ruleroute check` or `ruleroute load` once as {owner}."
            )

    def is_extended(self) -> bool:
        return any(row[0] for row in self.connection.execute(_EXTENT, [self.name]))

    def readable(self, table: str) -> str:
        """The table with the columns of format 2, whether it has them or not. It needs an alias."""
        name = f"{self.schema}.{table}"
        return name if self.is_extended() else f"(SELECT *, {_LACKING[table]} FROM {name})"

    def exists(self) -> bool:
        has_tables = bool(self.connection.execute(_EXISTING, [self.name]).fetchall()[0][1])
        if has_tables:
            self._require_format()
        return has_tables

    def _require_format(self) -> None:
        (version,) = self.write("SELECT max(version) FROM {}.format").fetchone()
        require_format(self.name, version)

    def show_running(self, run_id: int) -> None:
        """Until the end of the transaction."""
        self.connection.execute(
            "SELECT pg_catalog.pg_advisory_xact_lock(%s::regclass::int, %s::int)", [f"{self.schema}.run_log", run_id]
        )

    def replay_chain(self, run_ids: Sequence[int], table: TableName | str) -> str:
        """A query for these runs, and for the replays that their rows of the table have moved on to."""
        moved = f"{self.schema}.quarantine JOIN chain ON run_id = id WHERE table_name = {literal(str(table))}"
        first = f"SELECT unnest(ARRAY[{', '.join(map(str, run_ids))}]::bigint[])"
        return f"WITH RECURSIVE chain (id) AS ({first} UNION SELECT replayed_by FROM {moved}) SELECT id FROM chain"

    def awaiting_replay(self, run_ids: Sequence[int], table: TableName | str) -> str:
        """A condition on the quarantine: the runs' rows, or what later replays have left of them."""
        chain = self.replay_chain(run_ids, table)
        return f"table_name = {literal(str(table))} AND replayed_by IS NULL AND run_id IN ({chain})"

    def finish_run(self, run_id: int, status: str) -> None:
        statement = "UPDATE {}.run_log SET status = %s, finished_at = clock_timestamp()"
        self.write(f"{statement} WHERE run_id = %s AND status = 'running'", status, run_id)

    def forget(self, runs: Sequence[int], quarantined: Sequence[Quarantine]) -> None:
        with self.connection.transaction():
            parts = zip(*((part.run_id, part.table, part.is_open) for part in quarantined), strict=True)
            is_open = OPEN if self.is_extended() else "replayed_by IS NULL"
            listed = "SELECT * FROM unnest(%s::bigint[], %s::text[], %s::boolean[])"
            if quarantined:
                self.write(
                    f"DELETE FROM {{}}.quarantine WHERE (run_id, table_name, {is_open}) IN ({listed})",
                    *map(list, parts),
                )
            for table in ("finding", "run_log"):
                self.write(f"DELETE FROM {{}}.{table} WHERE run_id = ANY (%s::bigint[])", list(runs))

    def quarantine_query(self, run_id: int) -> str:
        return f"SELECT * FROM {self.schema}.quarantine WHERE run_id = {run_id};"

    def findings_query(self, run_id: int) -> str:
        return f"SELECT * FROM {self.schema}.finding WHERE run_id = {run_id};"
