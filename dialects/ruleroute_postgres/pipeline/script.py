"""Writes the checks as one read-only query for psql."""

from ruleroute.model.checks import CheckPlan
from ruleroute.model.rules import Origin
from ruleroute_postgres.pipeline.helper_columns import RULE
from ruleroute_postgres.pipeline.origins import source_rows
from ruleroute_postgres.pipeline.relations import as_one_query, relations
from ruleroute_postgres.pipeline.scope import Relation, Scope, Subject
from ruleroute_postgres.pipeline.texts import may_be_local, text_columns
from ruleroute_postgres.pipeline.verdicts import rejects
from ruleroute_postgres.text import bracketed, dollar_quoted, literal, qualified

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


def checks_script(plan: CheckPlan) -> str:
    scope = Scope(plan.without_probes(), labelled=True)
    subjects = [subject for subject in scope.subjects.values() if subject.check.rules]
    if not subjects:
        return f"{_HEADER}\n-- There are no rules.\n"
    outcome = Relation("ruleroute_outcome", "\nUNION ALL\n".join(map(_outcome, subjects)), materialized=False)
    choice = """\
\\if :{?findings}
SELECT table_name, rule, severity, row_key, value FROM ruleroute_outcome WHERE found ORDER BY position, number, row_key
\\else
SELECT table_name, rule, severity, count(*) FILTER (WHERE found) AS findings FROM ruleroute_outcome
GROUP BY position, number, table_name, rule, severity HAVING bool_or(written OR found) ORDER BY position, number
\\endif
;"""
    stops = "".join(map(_stop_at_other_types, subjects)) + "".join(map(_stop_at_local_spellings, subjects))
    stops += _DISCREET * any(check.masks for check in plan.tables)
    return f"{_HEADER}{stops}\n{as_one_query([*relations(scope, portable=True), outcome], choice)}\n"


def _stop_at_other_types(subject: Subject) -> str:
    """As text, '9' is not below '10'. Whole numbers, and texts of one collation, compare alike whatever their size."""
    check = subject.check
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


def _stop_at_local_spellings(subject: Subject) -> str:
    """They would count as findings, although a run reads them."""
    if not (columns := text_columns(subject)):
        return ""
    rows = source_rows(subject, "\nOR ".join(map(may_be_local, columns)))
    said = f"{subject.check.table.source} has dates or numbers in a local spelling, which only `ruleroute check` reads"
    return _stop(f"SELECT {rows}", said)


def _outcome(subject: Subject) -> str:
    rules = ",\n".join(
        f"({n}, {literal(r.rule.name)}, '{r.rule.severity}', {str(r.rule.origin is Origin.WRITTEN).lower()})"
        for n, r in subject.rules
    )
    tolerated = f"r.severity = 'E' AND {RULE} IS NOT NULL AND NOT {rejects(subject, subject['found'])}"
    severity = f"CASE WHEN {tolerated} THEN 'W' ELSE r.severity END"
    return (
        f"SELECT {subject.number} AS position, {literal(str(subject.check.name))} AS table_name, r.number, r.rule,\n"
        f"    {severity if any(r.rule.tolerate for r in subject.check.rules) else 'r.severity'} AS severity,\n"
        f"    r.written, {RULE} IS NOT NULL AS found, ruleroute_key AS row_key, ruleroute_value AS value\n"
        f"FROM {bracketed('VALUES' + chr(10) + rules)} AS r (number, rule, severity, written)\n"
        f"LEFT JOIN {subject['found']} ON {RULE} = r.number"
    )
