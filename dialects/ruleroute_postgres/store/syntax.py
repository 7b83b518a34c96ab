"""The store's types, indexes and constants on PostgreSQL."""

from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar

from ruleroute.model.feeds import array_text
from ruleroute.store.format import OPEN, Type
from ruleroute.store.syntax import StoreSyntax
from ruleroute_postgres.language.statements import timestamp
from ruleroute_postgres.sql.syntax import SYNTAX
from ruleroute_postgres.sql.text import quote

_RUN_VIEW = """
CREATE VIEW {schema}.run AS
SELECT run_id, command, batch,
       CASE WHEN status <> 'running' OR EXISTS (
           SELECT FROM pg_catalog.pg_locks JOIN pg_catalog.pg_database AS d ON d.oid = database
           WHERE locktype = 'advisory' AND (classid, objid::bigint, objsubid) = (r.tableoid, r.run_id, 2)
             AND datname = current_database())
       THEN status ELSE 'aborted' END AS status,
       started_at, finished_at, as_of, partial
FROM {schema}.run_log AS r"""


class PostgresStoreSyntax(StoreSyntax):
    sql = SYNTAX
    types: ClassVar = {
        Type.SERIAL: "bigint GENERATED ALWAYS AS IDENTITY",
        Type.INTEGER: "integer",
        Type.BIGINT: "bigint",
        Type.FLOAT: "float8",
        Type.BOOLEAN: "boolean",
        Type.TIMESTAMP: "timestamptz",
        Type.JSON: "jsonb",
        Type.TEXT_LIST: "text[]",
        Type.TEXT: "text",
    }
    clock = "clock_timestamp()"
    default_as_of = "now()"
    run_index = "CREATE INDEX ON {schema}.{table} (run_id)"
    open_rows_index = "CREATE INDEX ON {schema}.{table} (table_name) WHERE " + OPEN

    def timestamp(self, moment: datetime) -> str:
        return timestamp(moment)

    def as_json(self, column: str) -> str:
        return f"to_json({column})::text"

    def text_list(self, names: Sequence[str]) -> str:
        return array_text(list(names))

    def run_view(self, store: str) -> str:
        return _RUN_VIEW.format(schema=quote(store))
