"""Counts each row's findings by severity, for the columns sys_error, sys_warning and sys_info."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ruleroute.model.checks import COUNTERS
from ruleroute.model.rules import Severity
from ruleroute.sql.helper_columns import ROW, RULE
from ruleroute.sql.renderer import Renderer, any_of
from ruleroute.sql.scope import EngineTable


class Values(NamedTuple):
    """What a load writes to some columns."""

    values: list[str]
    # The FROM item that has them.
    rows: str


def severity(renderer: Renderer[EngineTable]) -> str:
    """Of the finding `f`. One that is tolerated counts as a warning."""
    rules = enumerate(renderer.table.check.rules, 1)
    information = any_of([number for number, routed in rules if routed.rule.severity is Severity.INFO])
    return f"CASE WHEN {renderer.rejects('f')} THEN 'E' WHEN f.{RULE} IN ({information}) THEN 'I' ELSE 'W' END"


def counters(graded: Iterable[str]) -> str:
    """From queries for a row's id and the `severity` of one of its findings."""
    counts = ", ".join(f"COUNT(CASE WHEN severity = '{code}' THEN 1 END) AS {name}" for name, code in COUNTERS.items())
    findings = "\nUNION ALL\n".join(graded)
    return f"SELECT {ROW}, {counts} FROM ({findings}) AS graded GROUP BY {ROW}"


def written(table: EngineTable, rows: str, columns: Sequence[str], counted: str) -> Values:
    """Of the rows `r`. A target's own counters get this run's counts, which the query `counted` gives."""
    is_counter = table.check.is_counter
    values = [f"COALESCE(c.{name}, 0)" if is_counter(name) else table.column(name, "r") for name in columns]
    if any(map(is_counter, columns)):
        return Values(values, f"{rows} AS r\nLEFT JOIN ({counted}) AS c ON c.{ROW} = r.{ROW}")
    return Values(values, f"{rows} AS r")
