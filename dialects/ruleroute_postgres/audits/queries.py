"""Reads the SQL that a database holds, and that which it has been sent."""

import re
from typing import Any

import psycopg

from ruleroute.diagnostics import Diagnostics
from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute_postgres.language.parser import parse_name
from ruleroute_postgres.schema.queries import ROWS
from ruleroute_postgres.sql.text import NAME, quote

MOST_STATEMENTS = 5000
_LONGEST_STATEMENT = 100_000
_ORIGIN = "pg_stat_statements"


def _users(catalog: str, oid: str) -> str:
    """Neither the system's nor an extension's."""
    return f"""nspname <> 'information_schema' AND nspname NOT LIKE 'pg\\_%'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('{catalog}'::regclass, {oid}, 'e'))"""


_RELATION = f"JOIN pg_namespace n ON n.oid = relnamespace WHERE {_users('pg_class', 'c.oid')}"
_VIEWS = f"""
SELECT nspname, relname, pg_get_viewdef(c.oid) FROM pg_class c {_RELATION} AND relkind IN ('v', 'm') ORDER BY 1, 2"""
_RULES = f"""
SELECT nspname, relname, rulename, pg_get_ruledef(r.oid) FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class
{_RELATION} AND ev_type <> '1' ORDER BY 1, 2, 3"""
_POLICIES = f"""
SELECT nspname, relname, polname, pg_get_expr(polqual, c.oid), pg_get_expr(polwithcheck, c.oid)
FROM pg_policy JOIN pg_class c ON c.oid = polrelid {_RELATION} ORDER BY 1, 2, 3"""
# A partition has copies of its parent's.
_TRIGGERS = f"""
SELECT tgfoid, nspname, relname, tgname, tgnewtable, tgoldtable FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
{_RELATION} AND NOT tgisinternal AND tgparentid = 0 ORDER BY 2, 3, 4"""
_ROUTINES = f"""
SELECT p.oid, nspname, proname, prokind = 'p', coalesce(pg_get_function_sqlbody(p.oid), prosrc), proargnames,
       (SELECT substr(s, 13) FROM unnest(proconfig) AS s WHERE starts_with(s, 'search_path='))
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
WHERE prokind IN ('f', 'p') AND {_users("pg_proc", "p.oid")} ORDER BY 2, 3, 1"""

_EXTENSION = """
SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'pg_stat_statements'"""
# What defines a view or a routine is left out: that is in the catalog, or has been dropped.
_STATEMENTS = rf"""
SELECT left(query, {_LONGEST_STATEMENT}), bool_or(queryid IS NULL) FROM {{}}.pg_stat_statements
WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND query IS NOT NULL
  AND query !~* '^\s*(create|alter)\s+(or\s+replace\s+)?(view|materialized|function|procedure|rule|policy)\M'
GROUP BY 1 ORDER BY 2 DESC, sum(calls) DESC, 1 LIMIT {MOST_STATEMENTS}"""
_REMEDIES = {
    "55000": "Add it to shared_preload_libraries and restart the server, or drop the extension.",
    "42501": "Grant this role SELECT on it and USAGE on its schema, or give an export of it as --queries.",
}


def held_queries(connection: psycopg.Connection[Any]) -> list[Query]:
    """The same as the DDL reader finds in a dump. To be called in a transaction."""
    # With no schema on the path, each table is printed with its own.
    connection.execute("SET LOCAL search_path = pg_catalog")
    queries = [Query(f"the view {schema}.{name}", sql or "") for schema, name, sql in connection.execute(_VIEWS)]
    for schema, relation, name, sql in connection.execute(_RULES):
        table = TableName(schema, relation)
        queries.append(Query(f"the rule {name} on {table}", sql or "", table=table, rows=ROWS))
    for schema, relation, name, *tests in connection.execute(_POLICIES):
        table = TableName(schema, relation)
        sql = " AND ".join(f"({test})" for test in tests if test)
        queries.append(Query(f"the policy {name} on {table}", sql, table=table, is_condition=True))
    return queries + _routines(connection)


def _routines(connection: psycopg.Connection[Any]) -> list[Query]:
    """One that triggers run counts as those."""
    triggers: dict[int, list[tuple[str, TableName | None, tuple[str, ...]]]] = {}
    for function, schema, relation, name, *transitions in connection.execute(_TRIGGERS):
        table = TableName(schema, relation)
        rows = (*ROWS, *filter(None, transitions))
        triggers.setdefault(function, []).append((f"the trigger {name} on {table}", table, rows))
    queries = []
    for oid, schema, name, is_procedure, sql, parameters, setting in connection.execute(_ROUTINES):
        path = (*(parse_name(part)[0] for part in re.findall(NAME, setting or "") if part != '""'), schema)
        alone = f"the {'procedure' if is_procedure else 'function'} {schema}.{name}", None, ()
        queries += [
            Query(origin, sql, path, on, rows, is_routine=True, parameters=tuple(parameters or ()))
            for origin, on, rows in triggers.get(oid) or [alone]
        ]
    return queries


def sent_queries(connection: psycopg.Connection[Any], found: Diagnostics) -> list[Query]:
    """The most called ones of this database. To be called in a transaction."""
    extension = connection.execute(_EXTENSION).fetchone()
    if extension is None:
        return []
    try:
        with connection.transaction():
            rows = connection.execute(_STATEMENTS.format(quote(extension[0]))).fetchall()
    except psycopg.Error as error:
        if connection.broken:
            raise
        # The server's words are left out, since they may quote a query.
        remedy = _REMEDIES.get(error.sqlstate or "", "Give the application's queries as --queries.")
        found.warn(f"{_ORIGIN} cannot be read (SQLSTATE {error.sqlstate}), so its joins are not used", None, remedy)
        return []
    if any(is_hidden for _, is_hidden in rows):
        remedy = "Grant pg_read_all_stats to this role, or give an export of it as --queries."
        found.warn(f"{_ORIGIN} hides the queries of other roles, so their joins are not used", None, remedy)
    return [Query(_ORIGIN, sql) for sql, is_hidden in rows if not is_hidden]
