"""Writes the checks as one read-only query for psql."""

from ruleroute.model.check_plan import CheckPlan
from ruleroute.sql.graph.relations import as_one_query, union, view
from ruleroute.sql.helper_columns import RULE
from ruleroute.sql.outcomes import rule_rows, shown_severity
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.labels import KEY, VALUE
from ruleroute_postgres.checks.origins import source_rows
from ruleroute_postgres.checks.renderer import PostgresRenderer
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.checks.texts import may_be_local
from ruleroute_postgres.sql.syntax import SYNTAX
from ruleroute_postgres.sql.text import bracketed, dollar_quoted, literal, qualified

_HEADER = """\
-- checks.sql, written by ruleroute: runs every rule, and changes nothing.
--   psql -f checks.sql                 counts each rule's findings
--   psql -f checks.sql -v findings=1   lists them all, with their rows' keys and values

\\set ON_ERROR_STOP on
\\set QUIET on
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SET DateStyle = 'ISO';
SET extra_float_digits = 3;
SET jit = off;
SET row_security = off;
"""
_DISCREET = """
-- An error's text may quote PII, so only its SQLSTATE is shown. `ruleroute check` finds the rows that cause it.
\\set VERBOSITY sqlstate
"""
_CHOICE = """\
\\if :{?findings}
SELECT table_name, rule, severity, row_key, value FROM ruleroute_outcome WHERE found ORDER BY position, number, row_key
\\else
SELECT table_name, rule, severity, count(*) FILTER (WHERE found) AS findings FROM ruleroute_outcome
GROUP BY position, number, table_name, rule, severity HAVING bool_or(written OR found) ORDER BY position, number
\\endif
;"""


def checks_script(plan: CheckPlan) -> str:
    graph = PostgresGraph(plan, labelled=True, portable=True)
    tables = [table for table in graph.tables.values() if table.check.rules]
    if not tables:
        return f"{_HEADER}\n-- There are no rules.\n"
    outcome = view("ruleroute_outcome", union(_outcome(graph.renderer(table)) for table in tables))
    stops = "".join(map(_stop_at_other_types, tables)) + "".join(map(_stop_at_local_spellings, tables))
    if any(check.masks for check in plan.table_checks):
        stops += _DISCREET
    return f"{_HEADER}{stops}\n{as_one_query([*graph.relations(), outcome], _CHOICE, SYNTAX)}\n"


def _stop_at_other_types(table: PostgresTable) -> str:
    """As text, '9' is not below '10'. Whole numbers, and texts of one collation, compare alike whatever their size."""
    check = table.check
    if not (columns := check.assumed_alike):
        return ""
    source, target = (f"to_regclass({literal(qualified(name))})" for name in (check.table.source, check.name))
    differing = (
        "SELECT FROM pg_attribute s JOIN pg_attribute t USING (attname)\n"
        f"WHERE s.attrelid = {source} AND t.attrelid = {target}\n"
        f"AND attname IN ({', '.join(map(literal, columns))}) AND NOT (s.attcollation = t.attcollation AND (\n"
        "    (s.atttypid = t.atttypid AND t.atttypmod IN (s.atttypmod, -1))\n"
        "    OR ARRAY[s.atttypid, t.atttypid]::regtype[] <@ '{int2, int4, int8}'\n"
        "    OR ARRAY[s.atttypid, t.atttypid]::regtype[] <@ '{text, varchar}'))"
    )
    return _stop(differing, check.unalike)


def _stop(query: str, message: str) -> str:
    body = f" BEGIN IF EXISTS {bracketed(query)} THEN RAISE '%', {literal(message)}; END IF; END "
    return f"\nDO {dollar_quoted(body)};\n"


def _stop_at_local_spellings(table: PostgresTable) -> str:
    """They would count as findings, although a run reads them."""
    if not (columns := table.texts):
        return ""
    rows = source_rows(table, "\nOR ".join(map(may_be_local, columns)))
    said = f"{table.check.table.source} has dates or numbers in a local spelling, which only `ruleroute check` reads"
    return _stop(f"SELECT {rows}", said)


def _outcome(renderer: PostgresRenderer) -> str:
    table = renderer.table
    rules = bracketed("VALUES\n" + ",\n".join(rule_rows(table)))
    is_found = f"{RULE} IS NOT NULL"
    return (
        f"SELECT {table.plan.number} AS position, {literal(str(table.check.name))} AS table_name, r.number, r.rule,\n"
        f"    {shown_severity(renderer, is_found)} AS severity,\n"
        f"    r.written = 1 AS written, {is_found} AS found, {KEY} AS row_key, {VALUE} AS value\n"
        f"FROM {rules} AS r (number, rule, severity, written)\n"
        f"LEFT JOIN {table['found']} AS f ON {RULE} = r.number"
    )
