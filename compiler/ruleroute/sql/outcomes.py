"""The parts of checks.sql that list a table's rules, as the relation `r`."""

from ruleroute.model.rules import Origin
from ruleroute.sql.renderer import Renderer
from ruleroute.sql.scope import EngineTable
from ruleroute.sql.table import RunTable


def rule_rows(table: RunTable) -> list[str]:
    """For VALUES: each rule's number, name and severity, and 1 if somebody has written it."""
    rows = []
    for number, routed in enumerate(table.check.rules, 1):
        rule = routed.rule
        is_written = int(rule.origin is Origin.WRITTEN)
        rows.append(f"({number}, {table.syntax.literal(rule.name)}, '{rule.severity}', {is_written})")
    return rows


def shown_severity(renderer: Renderer[EngineTable], has_findings: str) -> str:
    """Findings `f` that are tolerated show as warnings."""
    if not any(routed.rule.tolerate for routed in renderer.table.check.rules):
        return "r.severity"
    return f"CASE WHEN r.severity = 'E' AND {has_findings} AND NOT {renderer.rejects('f')} THEN 'W' ELSE r.severity END"
