"""Follows views, and the functions and synonyms in them, down to their tables."""

from collections.abc import Collection
from typing import NamedTuple

from ruleroute.model.names import TableName
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import ServerError
from ruleroute_sqlserver.sql.text import literal, qualified

_INDIRECT = """
SELECT type, object_id, SCHEMA_NAME(schema_id), name FROM sys.objects
WHERE object_id IN ({}) AND type IN ('V', 'IF', 'TF', 'FN', 'SN')"""
# Unlike sys.sql_expression_dependencies, this is open to others than the database's owners.
_REFERENCED = """
SELECT DISTINCT referenced_id, NULLIF(referenced_database_name, DB_NAME()),
    referenced_schema_name, referenced_entity_name
FROM sys.dm_sql_referenced_entities({}, 'OBJECT') WHERE referenced_class = 1 AND referenced_server_name IS NULL"""
_SYNONYM = """
SELECT OBJECT_ID(base_object_name), NULLIF(PARSENAME(base_object_name, 3), DB_NAME()), PARSENAME(base_object_name, 2),
    PARSENAME(base_object_name, 1)
FROM sys.synonyms WHERE object_id = {} AND PARSENAME(base_object_name, 4) IS NULL"""


class Behind(NamedTuple):
    # As SQL. None if the server does not tell what a view reads.
    ids: list[str] | None
    # By the name of another database, what is read there.
    elsewhere: dict[str, set[TableName]]


def objects_behind(connection: Connection, tables: Collection[TableName]) -> Behind:
    """These, and all that they read."""
    ids = [f"OBJECT_ID({literal(qualified(table))})" for table in sorted(tables)]
    pending = list(ids)
    followed: set[int] = set()
    elsewhere: dict[str, set[TableName]] = {}
    while pending:
        indirect = connection.execute(_INDIRECT.format(", ".join(pending)))
        pending = []
        for kind, number, schema, name in indirect:
            if number in followed:
                continue
            followed.add(number)
            named = literal(qualified(TableName(schema, name)))
            query = _SYNONYM.format(number) if kind == "SN" else _REFERENCED.format(named)
            try:
                read = connection.execute(query)
            except ServerError as error:
                if error.number is None:
                    raise
                return Behind(None, elsewhere)
            for other, database, other_schema, other_name in read:
                if database:
                    elsewhere.setdefault(database, set()).add(TableName(other_schema or "dbo", other_name))
                elif other is not None:
                    pending.append(str(other))
        ids += pending
    return Behind(list(dict.fromkeys(ids)), elsewhere)
