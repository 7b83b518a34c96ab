"""What tracing columns needs to know of PostgreSQL's scripts and functions, with those of pgcrypto and uuid-ossp."""

import re

from ruleroute.engine.lineage import Function, LineageFacts, ScriptSyntax
from ruleroute.model.schema import Schema
from ruleroute_postgres.language.library import CATALOG, IMMUTABLE, library_of

_HASHING = """md5 sha224 sha256 sha384 sha512 digest hmac crypt hashtext hashtextextended
    uuid_generate_v3 uuid_generate_v5"""
# What is written as a call and is none, and what the extensions have.
_OTHERS = frozenset(f"array coalesce greatest grouping least nullif row gen_salt uuid_generate_v4 {_HASHING}".split())
_READING = re.compile(r"pg_|lo_|loread|.*_to_xml|ts_stat|ts_rewrite|current_setting|set_config|current_query")
_KINDS = {"a": Function.AGGREGATE, "w": Function.AGGREGATE, "s": Function.SET}


def _function(name: tuple[str, ...], schema: Schema) -> Function | None:
    """A bare name may stand for any function that has it, since overloads go by types and by the search path."""
    *where, bare = name
    routines = [routine for routine in library_of(schema).functions.get(bare, ()) if where in ([], [routine.schema])]
    if not routines:
        return Function.SCALAR if bare in _OTHERS and where in ([], [CATALOG]) else None
    if _READING.match(bare):
        return None
    for routine in routines:
        is_builtin = routine.schema == CATALOG or routine.volatility == IMMUTABLE or bare in _OTHERS
        if routine.definition is not None or not is_builtin:
            return None
    return next((_KINDS[routine.kind] for routine in routines if routine.kind in _KINDS), Function.SCALAR)


LINEAGE = LineageFacts(
    "postgres",
    _function,
    hashing=frozenset(_HASHING.split()),
    keeping=frozenset("btrim casefold lower ltrim rtrim text upper".split()),
    by_date_part=frozenset(),
    recurses_unasked=False,
    looks_in_own_schema=False,
    system_columns=frozenset("cmax cmin ctid tableoid xmax xmin".split()),
    upsert_alias="excluded",
    temporary_prefixes={},
    quoting_tables=r"(?:.*\.)?pg_(?:stat.*|cursors|largeobject|prepared_statements)",
    syntax=ScriptSyntax(
        quoted_name=r'(?:"[^"]*+")++',
        string=r"(?<![\w$])E'(?:[^'\\]|\\.|'')*+'|'[^']*+'",
        body=r"(?<![\w$])\$(?P<tag>\w*)\$.*?\$(?P=tag)\$",
        routine=r"DO\b|(?:CREATE|ALTER)\s+(?:OR\s+REPLACE\s+)?(?:PROCEDURE|FUNCTION|TRIGGER|RULE)\b",
        modifier=r"MATERIALIZED|TEMP|TEMPORARY|UNLOGGED|RECURSIVE|LOCAL|GLOBAL|ONLY",
        create_option=r"WITH\s*\([^()]*\)|(?:USING|TABLESPACE)\s+\w+|ON\s+COMMIT\s+\w+(?:\s+ROWS)?",
        insert_option=r"AS\s+\w+",
        write_option=r"OVERRIDING\s+\w+\s+VALUE|RETURNING\s[^()]*\Z",
        ending=r"WITH\s+(?:NO\s+)?DATA|WITH\s+(?:\w+\s+)?CHECK\s+OPTION",
        executes=r"EXECUTE|dblink_exec",
        hands_over=(
            r"(?:(?P<schema>{part})\.)?{part}\s+RENAME\s+TO\s+(?P<name>{part})",
            r"(?P<name>{part})\s+SET\s+SCHEMA\s+(?P<schema>{part})",
        ),
        may_hand_over=r"ALTER\s+(?:\w+\s+)?(?:TABLE|VIEW)",
        creates_function=r"CREATE\s+(?:OR\s+REPLACE\s+)?(?:FUNCTION|AGGREGATE)",
        creates_synonym=None,
        alters_values=r"RENAME\b|.*\bTYPE\b.*\bUSING\b",
        renames=r"\bRENAME\b",
        renames_table=r"RENAME\s+TO\b",
        insert_source=r"EXEC\w*|TABLE|NEW|OLD",
        script_word=r"COMMENT|COPY",
        query_word=r"PERFORM",
        client_command=r"\\[a-z]++(?:[ \t][^\n]*+)?(?=\n|\Z)",
        statement_word=r"DO|ELSIF|LOOP|RAISE",
        logged=r"\bLOG:  (?:\w{5}: )?(?:duration: [\d.]+ ms  )?(?:statement|execute [^:\n]{1,99}): "
        r"(?P<sql>.*+(?:\n\t.*+)*+)",
        changes_path=r"SET\s+(?:(?:LOCAL|SESSION)\s+)?(?:search_path|SCHEMA(?=\s*'))\b",
    ),
)
