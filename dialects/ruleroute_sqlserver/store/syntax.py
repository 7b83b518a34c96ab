"""The store's types, indexes and constants on SQL Server."""

from datetime import datetime
from typing import Any, ClassVar

from ruleroute.model.names import digest
from ruleroute.store.format import ADDED_COLUMNS, Type
from ruleroute.store.syntax import StoreSyntax
from ruleroute_sqlserver.sql.syntax import SYNTAX
from ruleroute_sqlserver.sql.text import BY_CODE_POINT, TEXT, literal, quote
from ruleroute_sqlserver.sql.values import moment_sql, moment_text, read_moment

_RUN_VIEW = """
CREATE VIEW {schema}.run AS
SELECT run_id, command, batch,
    CASE WHEN status <> 'running' THEN status
        WHEN APPLOCK_TEST('public', CONCAT({lock}, run_id), 'Shared', 'Session') = 0 THEN status
        ELSE 'aborted' END AS status,
    started_at, finished_at, as_of, [partial]
FROM {schema}.run_log"""


def run_lock_prefix(store: str) -> str:
    """A run holds the lock whose name is this and its id."""
    return f"ruleroute run {digest(store.lower(), 8)} "


class SqlServerStoreSyntax(StoreSyntax):
    sql = SYNTAX
    types: ClassVar = {
        Type.SERIAL: "bigint IDENTITY",
        Type.INTEGER: "int",
        Type.BIGINT: "bigint",
        Type.FLOAT: "float",
        Type.BOOLEAN: "bit",
        Type.TIMESTAMP: "datetimeoffset",
        Type.JSON: TEXT,
        Type.TEXT_LIST: TEXT,  # as JSON
        Type.TEXT: TEXT,
        Type.KEYWORD: "varchar(20)",
        Type.LABEL: "nvarchar(4000)",
        Type.SEVERITY: "char(1)",
        Type.FINGERPRINT: "varchar(64)",
        Type.ROW_HASH: f"varchar(200) {BY_CODE_POINT}",
        Type.TABLE_NAME: f"nvarchar(257) {BY_CODE_POINT}",
        Type.COLUMN_NAME: "nvarchar(128)",
        Type.RULE_NAME: f"nvarchar(4000) {BY_CODE_POINT}",
    }
    clock = "SYSDATETIMEOFFSET()"
    default_as_of = clock
    true = "1"
    false = "0"

    run_index = "CREATE CLUSTERED INDEX by_run ON {schema}.{table} (run_id)"
    open_rows_index = "CREATE INDEX open_rows ON {schema}.{table} (table_name, replayed_by, closed_by)"
    keyless_tables = ("rule_result",)
    # Format 1 fills `finding` without naming the columns, so that table gets no `file`: `files` has the first row of
    # each instead.
    added_columns: ClassVar = {
        **{table: columns for table, columns in ADDED_COLUMNS.items() if table != "finding"},
        "table_result": {**ADDED_COLUMNS["table_result"], "files": Type.JSON},
    }
    default_needs_not_null = True

    def timestamp(self, moment: datetime) -> str:
        return moment_sql(moment, "datetimeoffset")

    def as_json(self, column: str) -> str:
        return f"{column} {BY_CODE_POINT}"

    def run_view(self, store: str) -> str:
        return _RUN_VIEW.format(schema=quote(store), lock=literal(run_lock_prefix(store)))

    def timestamp_output(self, column: str) -> str:
        return moment_text(column)

    def read_timestamp(self, value: Any) -> datetime:
        return read_moment(value)
