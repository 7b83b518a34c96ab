"""What tracing columns needs to know of DuckDB's scripts and functions."""

import re
from functools import cache

from ruleroute.engine.lineage import Function, LineageFacts, ScriptSyntax
from ruleroute.model.schema import Schema

_FUNCTIONS = "SELECT function_name, function_type FROM duckdb_functions() WHERE internal AND function_type <> 'table'"
_READING = re.compile(r"getvariable|getenv|current_setting|current_query|stats")
_BY_SYNTAX = ("coalesce", "if", "ifnull", "try")


@cache
def _built_in() -> dict[str, Function]:
    from ruleroute_duckdb.connection import Connection

    with Connection() as connection:
        listed = connection.rows(_FUNCTIONS)
    kinds = {name: Function.AGGREGATE if kind in ("aggregate", "window") else Function.SCALAR for name, kind in listed}
    return kinds | dict.fromkeys(_BY_SYNTAX, Function.SCALAR) | {"unnest": Function.SET}


def _function(name: tuple[str, ...], schema: Schema) -> Function | None:
    """A macro of the user's may read any table."""
    if len(name) > 1 or _READING.fullmatch(name[0]):
        return None
    return _built_in().get(name[0])


LINEAGE = LineageFacts(
    "duckdb",
    _function,
    hashing=frozenset("hash md5 md5_number sha1 sha256".split()),
    keeping=frozenset("lower ltrim rtrim trim upper".split()),
    by_date_part=frozenset(),
    recurses_unasked=False,
    looks_in_own_schema=True,
    system_columns=frozenset(["rowid"]),
    upsert_alias="excluded",
    temporary_prefixes={},
    quoting_tables=r"(?:.*\.)?duckdb_(?:logs|prepared_statements|variables)",
    syntax=ScriptSyntax(
        quoted_name=r'(?:"[^"]*+")++',
        string=r"'[^']*+'",
        body=r"(?<![\w$])\$(?P<tag>\w*)\$.*?\$(?P=tag)\$",
        routine=r"CREATE\s+(?:OR\s+REPLACE\s+)?(?:TEMP\w*\s+)?(?:MACRO|FUNCTION)\b",
        modifier=r"TEMP|TEMPORARY|RECURSIVE",
        create_option=r"WITH\s*\([^()]*\)",
        insert_option=r"AS\s+\w+",
        write_option=r"RETURNING\s[^()]*\Z",
        ending=r"WITH\s+(?:NO\s+)?DATA",
        changes_path=r"USE\b|SET\s+(?:search_path|schema)\b",
        executes=r"EXECUTE",
        hands_over=(r"(?:(?P<schema>{part})\.)?{part}\s+RENAME\s+TO\s+(?P<name>{part})",),
        may_hand_over=r"ALTER\s+(?:TABLE|VIEW)",
        creates_function=r"CREATE\s+(?:OR\s+REPLACE\s+)?(?:MACRO|FUNCTION)",
        creates_synonym=None,
        alters_values=r"RENAME\b|.*\bUSING\b",
        renames=r"\bRENAME\b",
        renames_table=r"RENAME\s+TO\b",
        insert_source=r"FROM|TABLE",
        script_word=r"ATTACH|COPY|PRAGMA",
    ),
)
