"""Writes the checks as a script for sqlcmd or SSMS."""

from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import TableCheck
from ruleroute.sql.helper_columns import RULE
from ruleroute.sql.outcomes import rule_rows, shown_severity
from ruleroute_sqlserver.checks.findings import checking, reading
from ruleroute_sqlserver.checks.layout import require_room
from ruleroute_sqlserver.checks.renderer import SqlServerRenderer
from ruleroute_sqlserver.checks.scope import SqlServerScope
from ruleroute_sqlserver.checks.spelling import refusing_local_spellings
from ruleroute_sqlserver.schema.hidden import script_refusal, tables_read
from ruleroute_sqlserver.sql.text import SET_DATE_ORDER, SET_OPTIONS, batches, discreetly, literal, qualified

_HEADER = """\
-- checks.sql, written by ruleroute: counts each rule's findings, and changes nothing but temporary tables.
-- Run it with sqlcmd -b -i, or in SSMS.
"""
_EXCUSE = "The server's words are left out, since they may quote PII. `ruleroute check` finds the rows that cause it."


def checks_script(plan: CheckPlan) -> str:
    scope = SqlServerScope(plan)
    tables = [table for table in scope.tables.values() if table.check.rules]
    if not tables:
        return f"{_HEADER}\n-- There are no rules.\n"
    for table in tables:
        require_room(table)
    outcomes = "\nUNION ALL\n".join(_outcome(scope.renderer(table)) for table in tables)
    result = f"SELECT table_name, [rule], severity, findings FROM (\n{outcomes}\n) AS outcome\n"
    result += "WHERE written = 1 OR findings > 0 ORDER BY position, number"
    work = [statement.sql for statement in reading(scope)]
    for table in tables:
        work += refusing_local_spellings(table)
    work += (statement.sql for statement in checking(scope))
    if any(check.masks for check in plan.table_checks):
        work = [discreetly(sql, _EXCUSE) for sql in work]
    stops = [_stop_at_other_types(table.check) for table in tables if table.check.assumed_alike]
    settings = f"{SET_OPTIONS};\n{SET_DATE_ORDER};\nSET NOCOUNT ON"
    steps = [
        settings,
        script_refusal(tables_read(plan.table_checks)),
        *stops,
        scope.dropping(),
        *work,
        result,
        scope.dropping(),
    ]
    return f"{_HEADER}\n{batches(steps)}"


def _stop_at_other_types(check: TableCheck) -> str:
    """As text, '9' is not below '10'. Whole numbers, and texts of one collation, compare alike whatever their size."""
    source, target = (f"OBJECT_ID({literal(qualified(name))})" for name in (check.table.source, check.name))
    whole = "IN ('tinyint', 'smallint', 'int', 'bigint')"
    return (
        "IF EXISTS (SELECT 1 FROM sys.columns AS s JOIN sys.columns AS t ON t.name = s.name\n"
        f"    WHERE s.object_id = {source} AND t.object_id = {target}\n"
        f"    AND s.name IN ({', '.join(map(literal, check.assumed_alike))})\n"
        "    AND (s.system_type_id <> t.system_type_id OR s.scale <> t.scale OR s.collation_name <> t.collation_name)\n"
        f"    AND NOT (TYPE_NAME(s.system_type_id) {whole}\n"
        f"        AND TYPE_NAME(t.system_type_id) {whole}))\n"
        f"    THROW 50000, {literal(check.unalike.replace('%', '%%'))}, 1"
    )


def _outcome(renderer: SqlServerRenderer) -> str:
    table = renderer.table
    rules = ",\n".join(f"    {row}" for row in rule_rows(table))
    counts = f"SELECT {RULE}, COUNT_BIG(*) AS findings FROM {table['found']} GROUP BY {RULE}"
    return (
        f"SELECT {table.plan.number} AS position, {literal(str(table.check.name))} "
        "AS table_name, r.number, r.[rule], r.written,\n"
        f"    {shown_severity(renderer, 'f.findings > 0')} AS severity,\n"
        f"    COALESCE(f.findings, 0) AS findings\nFROM (VALUES\n{rules}\n) AS r (number, [rule], severity, written)\n"
        f"LEFT JOIN ({counts}) AS f ON f.{RULE} = r.number"
    )
