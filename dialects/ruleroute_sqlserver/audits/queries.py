"""Reads the SQL that a database holds."""

from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.schema.queries import module_query

_KINDS = {"V": "view", "P": "procedure", "TR": "trigger", "FN": "function", "IF": "function", "TF": "function"}
# One that is encrypted, or that this login may not view, has no definition.
_MODULES = """
SELECT o.type, SCHEMA_NAME(o.schema_id), o.name, SCHEMA_NAME(t.schema_id), t.name, m.definition
FROM sys.sql_modules AS m JOIN sys.objects AS o ON o.object_id = m.object_id
LEFT JOIN sys.objects AS t ON t.object_id = o.parent_object_id
WHERE o.is_ms_shipped = 0 AND m.definition IS NOT NULL ORDER BY 2, 3"""


def held_queries(connection: Connection) -> list[Query]:
    queries = []
    for code, schema, name, table_schema, table, sql in connection.execute(_MODULES):
        if kind := _KINDS.get(code.strip()):
            on = TableName(table_schema, table) if kind == "trigger" and table else None
            queries.append(module_query(kind, TableName(schema, name), sql, on))
    return queries
