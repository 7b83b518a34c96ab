"""The store's types and constants on DuckDB."""

from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from ruleroute.store.format import Type
from ruleroute.store.syntax import StoreSyntax
from ruleroute_duckdb.language.clock import timestamp
from ruleroute_duckdb.sql.syntax import SYNTAX

# A run holds the file's lock for as long as it is logged as running. So whoever sees one sees one that was killed.
_RUN_VIEW = """
CREATE VIEW {schema}.run AS
SELECT run_id, command, batch, CASE WHEN status = 'running' THEN 'aborted' ELSE status END AS status,
       started_at, finished_at, as_of, partial
FROM {schema}.run_log"""


class DuckDbStoreSyntax(StoreSyntax):
    sql = SYNTAX
    types: ClassVar = {
        Type.SERIAL: "BIGINT",
        Type.INTEGER: "INTEGER",
        Type.BIGINT: "BIGINT",
        Type.FLOAT: "DOUBLE",
        Type.BOOLEAN: "BOOLEAN",
        Type.TIMESTAMP: "TIMESTAMPTZ",
        Type.JSON: "JSON",
        Type.TEXT_LIST: "VARCHAR[]",
        Type.TEXT: "VARCHAR",
    }
    clock = "current_timestamp"
    default_as_of = clock
    has_cascade = False

    def timestamp(self, moment: datetime) -> str:
        return timestamp(moment)

    def timestamp_output(self, column: str) -> str:
        """The driver would need pytz."""
        return f"epoch_us({column})"

    def read_timestamp(self, value: Any) -> datetime:
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value)).astimezone()

    def as_json(self, column: str) -> str:
        return f"CAST(to_json({column}) AS VARCHAR)"

    def run_view(self, store: str) -> str:
        return _RUN_VIEW.format(schema=self.sql.quote(store))
