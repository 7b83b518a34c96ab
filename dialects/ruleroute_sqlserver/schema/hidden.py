"""Refuses to judge tables whose values are masked for this user, or whose rows are filtered."""

from collections.abc import Collection

from ruleroute.diagnostics import RunError
from ruleroute.model.checks import TableCheck
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import ServerError
from ruleroute_sqlserver.schema.views import objects_behind
from ruleroute_sqlserver.sql.text import literal, qualified, quote

_THROWN = 50000
# From 2022 on, UNMASK can be granted on a schema, a table or a column. Before, asking for that gives NULL.
_MASKED = """
SELECT OBJECT_NAME(object_id), name FROM sys.columns
WHERE is_masked = 1 AND HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK') = 0
    AND COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(OBJECT_SCHEMA_NAME(object_id)) + N'.' + QUOTENAME(OBJECT_NAME(object_id)),
        'OBJECT', 'UNMASK', QUOTENAME(name), 'COLUMN'), 0) = 0"""
_FILTERED = """
SELECT OBJECT_NAME(p.target_object_id), s.name FROM sys.security_predicates AS p
JOIN sys.security_policies AS s ON s.object_id = p.object_id
WHERE s.is_enabled = 1 AND p.predicate_type = 0"""


def tables_read(checks: Collection[TableCheck]) -> set[TableName]:
    tables = set()
    for check in checks:
        tables.add(check.name)
        if not check.feed:
            tables.add(check.table.source)
        tables.update(table for rule in check.all_rules for table in rule.reads.tables)
        lookups = (node for value in check.mapping.values() for node in value.tree.walk() if node.op is Op.TABLE)
        tables.update(TableName(*("dbo", *node.name)[-2:]) for node in lookups)
    return tables


def refuse_hidden_values(connection: Connection, tables: Collection[TableName]) -> None:
    masked = _MASKED
    filtered = _FILTERED
    doubt = ""
    ids, elsewhere = objects_behind(connection, tables)
    if ids:
        masked += f" AND object_id IN ({', '.join(ids)})"
        filtered += f" AND p.target_object_id IN ({', '.join(ids)})"
    else:
        doubt = " It is not known which tables a view reads, so all count."
    for table, column in connection.execute(masked):
        raise RunError(
            f"{column} of {table} is masked for this user, who would copy the mask\n  Grant it UNMASK.{doubt}"
        )
    for table, policy in connection.optional(filtered):
        raise RunError(
            f"the security policy {policy} may hide rows of {table}, which would go unchecked\n"
            f"  No GRANT changes that, since a policy holds for the owner too. Run it on a copy, or while that has\n"
            f"  been switched off with ALTER SECURITY POLICY ... WITH (STATE = OFF).{doubt}"
        )
    for database, names in elsewhere.items():
        try:
            connection.execute(f"EXEC {quote(database)}.sys.sp_executesql {_one_constant(script_refusal(names))}")
        except ServerError as error:
            if error.number != _THROWN:
                raise
            raise RunError(
                f"a view reads the database {database}, which hides values or rows from this user\n"
                "  Grant it UNMASK there, or switch off that database's security policies."
            ) from error


def _one_constant(text: str) -> str:
    """A procedure's argument cannot be built from pieces."""
    return "N'" + text.replace("'", "''") + "'"


def script_refusal(tables: Collection[TableName]) -> str:
    """The same without following views: if one is among these, every table counts."""
    ids = ", ".join(f"OBJECT_ID({literal(qualified(table))})" for table in sorted(tables))
    return f"""\
DECLARE @read TABLE (id int);
INSERT INTO @read SELECT object_id FROM sys.objects WHERE object_id IN ({ids});
IF EXISTS (SELECT 1 FROM sys.objects WHERE type <> 'U' AND object_id IN (SELECT id FROM @read))
    INSERT INTO @read SELECT object_id FROM sys.objects;
IF EXISTS ({_MASKED} AND object_id IN (SELECT id FROM @read))
    THROW 50000, N'A column is masked for this user, so its mask would be checked. Grant UNMASK.', 1;
IF OBJECT_ID(N'sys.security_predicates') IS NOT NULL
    IF EXISTS ({_FILTERED} AND p.target_object_id IN (SELECT id FROM @read))
        THROW 50000, N'A security policy may hide rows, which would go unchecked. Run this where it is off.', 1"""
