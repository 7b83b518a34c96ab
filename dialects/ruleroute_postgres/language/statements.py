"""The whole statements of a rule file: a query rule, and what publishes a batch."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pglast.parser import ParseError, parse_sql_json, scan

from ruleroute.model.expression import SqlError
from ruleroute_postgres.sql.text import QUOTED

_WRITES = ("InsertStmt", "UpdateStmt", "DeleteStmt", "MergeStmt", "LockingClause", "intoClause")
_CLOCK = re.compile(
    r"(?P<keyword>current_date|current_timestamp|current_time|localtimestamp|localtime)(?![\w$])(?:\s*\(\s*\d\s*\))?"
    r"|(?:pg_catalog\.)?(?P<call>now|(?:transaction|statement|clock)_timestamp)\s*\(\s*\)"
    rf"|(?:pg_catalog\.)?(?P<age>age)\s*\(|\.\s*\w+|/\*.*?\*/|{QUOTED}",
    re.I | re.S,
)
_TYPES = {"current_date": "date", "current_time": "timetz", "localtime": "time", "localtimestamp": "timestamp"}


def _statements(sql: str) -> list[dict[str, Any]]:
    if "\0" in sql:
        raise SqlError("the SQL holds a NUL character")
    try:
        return [raw["stmt"] for raw in json.loads(parse_sql_json(sql)).get("stmts", ())]
    except (ParseError, RecursionError, UnicodeError) as error:
        raise SqlError(str(error.args[0]), remedy="Write it as psql would take it.") from None


def _members(node: Any) -> Iterator[tuple[str, Any]]:
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield from node.items()
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _table_name(body: dict[str, Any]) -> tuple[str, ...]:
    return tuple(body[part] for part in ("schemaname", "relname") if part in body)


def read_query(sql: str) -> tuple[str, list[tuple[str, ...]]]:
    statements = _statements(sql)
    members = list(_members(statements))
    if len(statements) != 1 or "SelectStmt" not in statements[0] or any(kind in _WRITES for kind, _ in members):
        raise SqlError("a query rule is one SELECT, which only reads", remedy="Have it return the rows that are wrong.")
    defined = {(body["ctename"],) for kind, body in members if kind == "CommonTableExpr"}
    tables = {_table_name(body) for kind, body in members if kind == "RangeVar"}
    last = [token for token in scan(sql) if token.name not in ("ASCII_59", "SQL_COMMENT", "C_COMMENT")][-1]
    return sql[: last.end + 1].lstrip("; \t\n"), sorted(tables - defined)


def check_script(sql: str) -> None:
    if not (statements := _statements(sql)):
        raise SqlError("there is no statement here", remedy="Write one, or remove the key.")
    for statement in statements:
        ((kind, body),) = statement.items()
        is_concurrent = kind != "RefreshMatViewStmt" and any(key == "concurrent" for key, _ in _members(body))
        if kind == "TransactionStmt" or is_concurrent or body.get("is_vacuumcmd"):
            remedy = "Leave out BEGIN, COMMIT, ROLLBACK, VACUUM and CONCURRENTLY."
            raise SqlError("`publish` runs inside the run's transaction, which this statement cannot", remedy=remedy)


def timestamp(moment: datetime) -> str:
    return f"'{moment.isoformat(' ')}'::timestamptz"


def pin_clock(sql: str, moment: datetime) -> str:
    def pin(found: re.Match[str]) -> str:
        if found["age"] and _has_one_argument(sql, found.end()):
            return f"{found[0]}{timestamp(moment)}::date, "
        if not (found["keyword"] or found["call"]):
            return found[0]
        cast = _TYPES.get((found["keyword"] or "").lower())
        return f"({timestamp(moment)}::{cast})" if cast else f"({timestamp(moment)})"

    return _CLOCK.sub(pin, sql)


def _has_one_argument(sql: str, start: int) -> bool:
    depth = 0
    for token in re.compile(rf"{QUOTED}|[][(),]", re.S).finditer(sql, start):
        depth += (token[0] in ("(", "[")) - (token[0] in (")", "]"))
        if depth < 0 or (token[0] == "," and not depth):
            return depth < 0
    return False
