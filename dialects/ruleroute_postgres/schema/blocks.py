"""Finds the DDL in a DO block. Migration tools write such blocks to get past "already exists"."""

import json
import re
from typing import Any

from pglast import parser

from ruleroute.model.expression import SqlError
from ruleroute_postgres.schema.state import FROM_DATABASE, State
from ruleroute_postgres.sql.text import dollar_quoted

SHAPES_SCHEMA = re.compile(r"\b(create|alter|drop)\s+(\w+\s+){0,2}?(table|domain|type|index|schema)\b", re.I)

_IF_MISSING = re.compile(r"NOT\s+EXISTS\s*\(\s*SELECT\b[^()]*\bFROM\s+(pg_|information_schema\.)[^()]*\)", re.I)


def block_statements(body: str, state: State) -> list[str]:
    """Raises SqlError if it cannot be told which of them run."""
    try:
        function = json.loads(parser.parse_plpgsql_json(f"DO {dollar_quoted(body)}"))[0]["PLpgSQL_function"]
    except (parser.ParseError, ValueError, LookupError):
        raise SqlError("this DO block cannot be read", 0, FROM_DATABASE) from None
    return _statements(function["action"], state)


def _statements(statement: dict[str, Any], state: State) -> list[str]:
    ((kind, body),) = statement.items()
    kind = kind.removeprefix("PLpgSQL_stmt_")
    if kind == "execsql":
        return [body["sqlstmt"]["PLpgSQL_expr"]["query"]]
    inner = {"block": "body", "if": "then_body"}.get(kind, "")
    found = [sql for each in body.get(inner, ()) for sql in _statements(each, state)]
    rest = json.dumps({key: value for key, value in body.items() if key != inner}).replace("\\n", " ")
    # The RETURN that the parser adds at the end has no line.
    opaque = "dynexecute" in kind + rest or (kind == "return" and "lineno" in body) or SHAPES_SCHEMA.search(rest)
    branches_to_ddl = kind == "if" and any(map(SHAPES_SCHEMA.search, found))
    conditional = branches_to_ddl and not _asks_if_missing(body, found, state)
    if kind != "raise" and (opaque or conditional):
        raise SqlError("this DO block runs DDL conditionally or dynamically, which is not followed", 0, FROM_DATABASE)
    return found


def _asks_if_missing(branch: dict[str, Any], statements: list[str], state: State) -> bool:
    """Whether an IF only asks the catalog for the very thing that its one statement creates."""
    condition = branch["cond"]["PLpgSQL_expr"]["query"].strip()
    if len(statements) != 1 or not _IF_MISSING.fullmatch(condition) or re.search(r"(?i)\bor\b", condition):
        return False
    asked = set(re.findall(r"'(\w+)'", condition))
    for table in state.tables:
        asked -= {table.schema, table.name}
    return any(re.search(rf"(?i)\b{name}\b", statements[0]) for name in asked)
