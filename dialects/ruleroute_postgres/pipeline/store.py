"""The schema in which runs, results and findings are kept. docs/checks.md specifies it."""

from dataclasses import dataclass
from typing import Any

from psycopg import Connection

from ruleroute.diagnostics import RunError
from ruleroute.model.results import TableResult
from ruleroute_postgres.pipeline.rows import ROW, RULE
from ruleroute_postgres.pipeline.scope import Subject
from ruleroute_postgres.text import quote

FORMAT = 1

# Findings have no foreign key, which would cost a lookup for each one.
_TABLES = """
CREATE TABLE {schema}.format (version integer NOT NULL);
INSERT INTO {schema}.format VALUES ({version});

CREATE TABLE {schema}.run (
    run_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    command text NOT NULL,
    status text NOT NULL DEFAULT 'running',
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz
);

CREATE TABLE {schema}.table_result (
    run_id bigint REFERENCES {schema}.run ON DELETE CASCADE,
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
    PRIMARY KEY (run_id, table_name)
);

CREATE TABLE {schema}.rule_result (
    run_id bigint REFERENCES {schema}.run ON DELETE CASCADE,
    table_name text,
    rule text,
    fingerprint text NOT NULL,
    severity text NOT NULL,
    class text NOT NULL,
    route text NOT NULL,
    findings bigint NOT NULL,
    tolerated boolean NOT NULL,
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
    message text NOT NULL
);
CREATE INDEX ON {schema}.finding (run_id);

CREATE TABLE {schema}.quarantine (
    run_id bigint NOT NULL,
    table_name text NOT NULL,
    rules text[] NOT NULL,
    data jsonb NOT NULL,
    record text NOT NULL
);
CREATE INDEX ON {schema}.quarantine (run_id);
"""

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

    def _write(self, statement: str, *values: Any) -> Any:
        """Runs a statement on the schema `{}`, whose name may itself hold a percent sign."""
        return self.connection.execute(statement.replace("{}", self.schema.replace("%", "%%")), values)

    def start_run(self, command: str) -> int:
        """Commits, so that a run that breaks leaves its trace."""
        with self.connection.transaction():
            self.connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            # Two first runs at once must not both create the schema.
            self.connection.execute("SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('ruleroute store'))")
            has_schema, has_tables = self.connection.execute(_EXISTING, [self.name]).fetchall()[0]
            if not has_schema:
                self.connection.execute(f"CREATE SCHEMA {self.schema}")
            if not has_tables:
                self.connection.execute(_TABLES.format(schema=self.schema, version=FORMAT))
            (version,) = self._write("SELECT max(version) FROM {}.format").fetchone()
            if version != FORMAT:
                raise RunError(
                    f"the schema {self.name} has format {version}, and this ruleroute knows format {FORMAT}. "
                    "Upgrade ruleroute, or choose another schema with --store-schema."
                )
            return int(self._write("INSERT INTO {}.run (command) VALUES (%s) RETURNING run_id", command).fetchone()[0])

    def finish_run(self, run_id: int, status: str) -> None:
        statement = "UPDATE {}.run SET status = %s, finished_at = clock_timestamp()"
        self._write(f"{statement} WHERE run_id = %s AND status = 'running'", status, run_id)

    def record(self, run_id: int, subject: Subject, result: TableResult) -> None:
        spec, rows = subject.check.table.spec, result.rows
        counts = (rows.input, rows.passed, rows.rejected, rows.inserted, rows.updated, rows.unchanged)
        values = (run_id, result.table, result.source, spec.project, spec.owner, result.blocked, *counts)
        self._write(
            f"INSERT INTO {{}}.table_result VALUES (%s{', %s' * 14})", *values, rows.repeated, rows.stale, rows.held
        )
        pairs = list(zip(subject.check.rules, result.rules, strict=True))
        if not pairs:
            return
        names, fingerprints = [r.name for _, r in pairs], [routed.rule.fingerprint for routed, _ in pairs]
        self._write(
            "INSERT INTO {}.rule_result SELECT %s, %s, * FROM unnest("
            "%s::text[], %s::text[], %s::text[], %s::text[], %s::text[], %s::bigint[], %s::boolean[])",
            run_id,
            result.table,
            names,
            fingerprints,
            [r.severity for _, r in pairs],
            [routed.rule_class.value for routed, _ in pairs],
            [routed.route.value for routed, _ in pairs],
            [r.findings for _, r in pairs],
            [r.tolerated for _, r in pairs],
        )
        self._write(
            f"""
            INSERT INTO {{}}.finding
            SELECT %s, %s, r.rule, r.fingerprint, r.severity,
                   CASE WHEN {ROW} IS NOT NULL THEN dense_rank() OVER (ORDER BY {ROW}) END,
                   ruleroute_key, ruleroute_value, r.message
            FROM {subject["found"]}
            JOIN unnest(%s::text[], %s::text[], %s::text[], %s::text[])
                WITH ORDINALITY AS r (rule, fingerprint, severity, message, number) ON r.number = {RULE}""",
            run_id,
            result.table,
            names,
            fingerprints,
            ["W" if r.tolerated else r.severity for _, r in pairs],
            [routed.rule.message or routed.rule.description for routed, _ in pairs],
        )

    def quarantine_query(self, run_id: int) -> str:
        return f"SELECT * FROM {self.schema}.quarantine WHERE run_id = {run_id};"

    def findings_query(self, run_id: int) -> str:
        return f"SELECT * FROM {self.schema}.finding WHERE run_id = {run_id};"
