"""The whole statements of a rule file: a query rule, and what publishes a batch."""

from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from ruleroute.model.expression import SqlError
from ruleroute_sqlserver.language.tokens import Cursor, tokenize
from ruleroute_sqlserver.sql.values import moment_sql


class _Clock(NamedTuple):
    type: str
    in_utc: bool = False


_CLOCKS = {
    "GETDATE": _Clock("datetime"),
    "CURRENT_TIMESTAMP": _Clock("datetime"),
    "SYSDATETIME": _Clock("datetime2"),
    "SYSDATETIMEOFFSET": _Clock("datetimeoffset"),
    "GETUTCDATE": _Clock("datetime", in_utc=True),
    "SYSUTCDATETIME": _Clock("datetime2", in_utc=True),
    "CURRENT_DATE": _Clock("date"),
}
_BEYOND_READING = ("INTO", ";", "INSERT", "UPDATE", "DELETE", "MERGE", "EXEC", "EXECUTE", "OPENROWSET", "OPENQUERY")


def read_query(sql: str) -> tuple[str, list[tuple[str, ...]]]:
    """It becomes a derived table, in which nothing can write."""
    tokens = tokenize(sql)
    while tokens and tokens[-1].key == ";":
        tokens.pop()
    keys = [token.key for token in tokens]
    depths = list(accumulate((key == "(") - (key == ")") for key in keys))
    if keys[:1] == ["WITH"]:
        raise SqlError("on SQL Server a query rule cannot start with WITH", remedy="Write it as a derived table.")
    if keys[:1] != ["SELECT"] or min(depths) < 0 or depths[-1] or any(key in _BEYOND_READING for key in keys):
        raise SqlError("a query rule is one SELECT, which only reads", remedy="Have it return the rows that are wrong.")
    if ("ORDER", 0) in zip(keys, depths, strict=True) and not {"TOP", "OFFSET"} & {*keys}:
        raise SqlError("on SQL Server a query rule takes no ORDER BY", remedy="Remove it.")
    starts = (at + 1 for at, key in enumerate(keys[:-1]) if key in ("FROM", "JOIN"))
    tables = {tuple(Cursor(sql, tokens, at).dotted()) for at in starts if tokens[at].kind in ("word", "name")}
    return sql[: tokens[-1].end], sorted(tables)


def check_script(sql: str) -> None:
    keys = [token.key for token in tokenize(sql)]
    if not keys:
        raise SqlError("there is no statement here", remedy="Write one, or remove the key.")
    if {"COMMIT", "ROLLBACK", "TRAN", "TRANSACTION"} & {*keys}:
        remedy = "Leave out BEGIN TRANSACTION, COMMIT and ROLLBACK."
        raise SqlError("`publish` runs inside the run's transaction, which this statement cannot", remedy=remedy)
    if "GO" in keys:
        raise SqlError("GO is a word of sqlcmd's", remedy="Write each batch as an item of a list.")


def pin_clock(sql: str, moment: datetime) -> str:
    tokens = tokenize(sql)
    for at, token in reversed(list(enumerate(tokens))):
        is_call = [following.key for following in tokens[at + 1 : at + 3]] == ["(", ")"]
        if (
            token.key in _CLOCKS
            and (is_call or token.key.startswith("CURRENT"))
            and not (at and tokens[at - 1].key == ".")
        ):
            clock = _CLOCKS[token.key]
            constant = moment_sql(moment.astimezone(UTC) if clock.in_utc else moment, clock.type)
            last = tokens[at + 2] if is_call else token
            sql = sql[: token.start] + constant + sql[last.end :]
    return sql
