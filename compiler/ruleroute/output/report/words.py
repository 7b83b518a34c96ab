"""The report's plain words for verdicts, values and routes."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ruleroute.model.batch import spelled_out
from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.model.status_results import UNHEALTHY, TableStatus
from ruleroute.output.run_format import measurement, percentage
from ruleroute.output.terminal import counted

SEVERITIES = {"E": "Error", "W": "Warning", "I": "Info"}
_CONSTRAINTS = {"check": "CHECK", "not_null": "NOT NULL", "exclusion": "exclusion"}
_ENFORCEMENT = {
    "enforced": "The database enforces it on every write, with {}.",
    "new rows only": "The database enforces it with {}, but has not validated its old rows.",
    "switched off": "Only runs check it: the database has {} for it, which is switched off.",
    "missing": "Only runs check it: the database still lacks {} for it.",
    None: "Runs check it. A database can enforce it with {}.",
}


class Headline(NamedTuple):
    # A CSS class.
    tone: str
    words: str


def minute(moment: datetime | str) -> str:
    return (moment if isinstance(moment, str) else moment.isoformat())[:16].replace("T", " ")


def overall(statuses: Sequence[TableStatus]) -> Headline:
    total = len(statuses)
    if not total:
        return Headline("warning", "No table has been run")
    for tone, states, one, several in (
        ("failing", UNHEALTHY, "needs attention", "need attention"),
        ("warning", ("warning",), "has warnings", "have warnings"),
    ):
        if found := [status.table for status in statuses if status.state in states]:
            subject = found[0] if total == 1 else f"{len(found):,} of {total:,} tables"
            return Headline(tone, f"{subject} {one if len(found) == 1 else several}")
    return Headline("ok", f"{statuses[0].table} is ok" if total == 1 else f"All {total:,} tables are ok")


def outcome(tables: Sequence[StoredTable]) -> Headline:
    """Of one run."""
    rejected = sum(table.rejected for table in tables)
    is_held = any(table.is_held for table in tables)
    if tables[0].command == "load":
        said = "Loaded"
        if is_held:
            return Headline("failing", "Held: nothing was loaded")
        if emptied := [table.table_name for table in tables if table.rows.all_rejected]:
            return Headline("failing", f"Failed: every row for {', '.join(emptied)} was rejected")
        if rejected:
            return Headline("warning", f"Loaded, with {counted(rejected, 'row')} set aside")
    else:
        said = "Passed"
        if is_held:
            return Headline("failing", "Failed: a load would be held")
        if rejected:
            return Headline("failing", f"Failed: {counted(rejected, 'row')} rejected")
    if any(rule.findings and rule.level == "W" for table in tables for rule in table.rules):
        return Headline("warning", f"{said}, with warnings")
    return Headline("ok", said)


def share_of(count: int, rows: int) -> str:
    return measurement(None, count, rows)


def verdict(run: StoredTable, rule: StoredRule) -> str:
    seen = measurement(rule.detail, rule.findings, run.input)
    if rule.status == "undecided":
        measured = f"{in_unit(rule, rule.measure)}; " if rule.measure is not None else ""
        return f"no verdict, {measured}{seen}"
    accepted = run.acceptance_of(rule.rule)
    return f"{rule.status}, {seen}" + (f"; accepted: {accepted.reason}" if accepted else "")


def in_unit(rule: StoredRule, value: float) -> str:
    """A measure of this rule."""
    if rule.rule_class == "temporal":
        return spelled_out(value)
    return percentage(value) if (rule.detail or "").endswith("%)") else counted(int(value), "row")


def change(results: Sequence[tuple[StoredTable, StoredRule]]) -> str:
    """The direction from the result before, and that one's value. Findings go by their share of the rows."""

    def value(run: StoredTable, rule: StoredRule) -> float | None:
        return rule.measure if rule.detail else rule.findings / max(run.input, 1)

    now = value(*results[-1])
    earlier = [(run, rule) for run, rule in results[:-1] if value(run, rule) is not None]
    if not earlier or now is None:
        return "" if len(results) > 1 else "Its first run"
    run, rule = earlier[-1]
    before = value(run, rule) or 0
    said = in_unit(rule, before) if rule.detail else share_of(rule.findings, run.input)
    direction = "▲ Up from" if now > before else "▼ Down from" if now < before else "= Unchanged from"
    return f"{direction} {said} on {minute(run.as_of)}"


def enforcement(rule: StoredRule, state: str | None) -> str:
    """`state` is its constraint's, where that is known."""
    if rule.implied:
        return "Nobody wrote this rule: the table's own definition, or the way it is loaded, demands it."
    if rule.route == "pipeline":
        return "Only runs check it; no constraint holds it."
    name = _CONSTRAINTS.get(rule.route)
    kind = f"{name} constraint" if name else rule.route.replace("_", " ") + " key" * (rule.route == "unique")
    return _ENFORCEMENT[state].format(f"{'an' if kind[0] == 'e' else 'a'} {kind}")
