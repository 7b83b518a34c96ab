"""Writes names and constants as T-SQL."""

import re
from collections.abc import Iterable, Sequence

from ruleroute.diagnostics import printable
from ruleroute.model.names import TableName, digest

MAX_NAME_LENGTH = 128
# Most collations ignore case, and order the ranges of a LIKE pattern in their own way.
BY_CODE_POINT = "COLLATE Latin1_General_100_BIN2"
TEXT = "nvarchar(max)"
# A filtered index needs the first seven, here and in every session that writes to its table.
SET_OPTIONS = """\
SET ANSI_NULLS, ANSI_PADDING, ANSI_WARNINGS, ARITHABORT, CONCAT_NULL_YIELDS_NULL, QUOTED_IDENTIFIER ON;
SET NUMERIC_ROUNDABORT OFF;
SET XACT_ABORT ON"""
# Otherwise the login's language decides what a rule's 01/02/2024 is. This order is PostgreSQL's default too.
SET_DATE_ORDER = "SET DATEFORMAT mdy"
# The ODBC sqlcmd may read a script in the machine's code page, and the one in Go has no -f.
_REQUIRE_UTF8 = """\
IF UNICODE(N'é') <> 233
    THROW 50000, N'This script must be read as UTF-8. Add -f 65001 to sqlcmd.', 1"""

_RESERVED = frozenset(
    """ADD ALL ALTER AND ANY AS ASC AUTHORIZATION BACKUP BEGIN BETWEEN BREAK BROWSE BULK BY CASCADE CASE CHECK
    CHECKPOINT CLOSE CLUSTERED COALESCE COLLATE COLUMN COMMIT COMPUTE CONSTRAINT CONTAINS CONTAINSTABLE CONTINUE
    CONVERT CREATE CROSS CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER CURSOR DATABASE DBCC
    DEALLOCATE DECLARE DEFAULT DELETE DENY DESC DISK DISTINCT DISTRIBUTED DOUBLE DROP DUMP ELSE END ERRLVL ESCAPE
    EXCEPT EXEC EXECUTE EXISTS EXIT EXTERNAL FETCH FILE FILLFACTOR FOR FOREIGN FREETEXT FREETEXTTABLE FROM FULL
    FUNCTION GO GOTO GRANT GROUP HAVING HOLDLOCK IDENTITY IDENTITY_INSERT IDENTITYCOL IF IN INDEX INNER INSERT
    INTERSECT INTO IS JOIN KEY KILL LEFT LIKE LINENO LOAD MERGE NATIONAL NOCHECK NONCLUSTERED NOT NULL NULLIF OF OFF
    OFFSETS ON OPEN OPENDATASOURCE OPENQUERY OPENROWSET OPENXML OPTION OR ORDER OUTER OVER PERCENT PIVOT PLAN
    PRECISION PRIMARY PRINT PROC PROCEDURE PUBLIC RAISERROR READ READTEXT RECONFIGURE REFERENCES REPLICATION RESTORE
    RESTRICT RETURN REVERT REVOKE RIGHT ROLLBACK ROWCOUNT ROWGUIDCOL RULE SAVE SCHEMA SECURITYAUDIT SELECT
    SEMANTICKEYPHRASETABLE SEMANTICSIMILARITYDETAILSTABLE SEMANTICSIMILARITYTABLE SESSION_USER SET SETUSER SHUTDOWN
    SOME STATISTICS SYSTEM_USER TABLE TABLESAMPLE TEXTSIZE THEN TO TOP TRAN TRANSACTION TRIGGER TRUNCATE TRY_CONVERT
    TSEQUAL UNION UNIQUE UNPIVOT UPDATE UPDATETEXT USE USER VALUES VARYING VIEW WAITFOR WHEN WHERE WHILE WITH WITHIN
    WRITETEXT""".split()
)


def quote(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"


def quote_if_needed(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.A) and name.upper() not in _RESERVED else quote(name)


def quote_all(names: Iterable[str], owner: str = "") -> str:
    return ", ".join(owner + quote(name) for name in names)


def qualified(table: TableName) -> str:
    return f"{quote(table.schema)}.{quote(table.name)}"


def literal(text: str) -> str:
    """A constant that reaches the server as it is, through sqlcmd too.

    sqlcmd replaces $(name) and ends a batch at a line that says GO, even inside a string, and the server
    drops a backslash before a line break. So these are spelled out.
    """
    body = text.replace("'", "''").replace("$(", "$' + N'(")
    body = body.replace("\r", "' + NCHAR(13) + N'").replace("\n", "' + NCHAR(10) + N'")
    return f"N'{body}'" if body == text.replace("'", "''") else f"(N'{body}')"


def where(tests: Sequence[str], gap: str = "\n") -> str:
    if not tests:
        return ""
    indent = "" if gap == " " else "  "
    return f"{gap}WHERE " + f"{gap}{indent}AND ".join(tests)


def batches(statements: Sequence[str]) -> str:
    """A script. SSMS would go on after a failed batch, so NOEXEC turns the rest off."""
    stop = "IF @@ERROR <> 0 SET NOEXEC ON;\nGO\n"
    if not all(sql.isascii() for sql in statements):
        statements = [_REQUIRE_UTF8, *statements]
    return "\n".join([*(f"{sql};\nGO\n{stop}" for sql in statements), "SET NOEXEC OFF;\nGO\n"])


def discreetly(sql: str, excuse: str) -> str:
    """With that in place of the server's words, unless they are about a lock or are ruleroute's own."""
    said = f"@said_{digest(sql, 8)}"  # several may come to stand in one batch
    return (
        f"BEGIN TRY\n{sql};\nEND TRY\nBEGIN CATCH\n    IF @@TRANCOUNT > 0 ROLLBACK;\n"
        "    IF ERROR_NUMBER() IN (1205, 1222, 50000) THROW;\n"
        f"    DECLARE {said} nvarchar(2048) = CONCAT(N'Error ', ERROR_NUMBER(), N'. ',\n"
        f"        {literal(printable(excuse).replace('%', '%%'))});\n    THROW 50000, {said}, 1;\nEND CATCH"
    )


def comment(text: str) -> str:
    return "-- " + printable(text).replace("$(", "$ (")
