"""Fills the report's template. Everything is escaped but the charts, the style and the script."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ruleroute.model.finding_results import Finding
from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.model.history_results import RuleHistory, TableHistory
from ruleroute.model.results import HELD_WITH
from ruleroute.output.history_format import NOTES
from ruleroute.output.report import charts
from ruleroute.output.run_format import percentage
from ruleroute.output.terminal import counted, text

GENERATOR = '<meta name="generator" content="ruleroute">'

_LONGEST_VALUE = 200
_MOST_VALUES = 40
_MOST_CHARTS = 300
_LOADED = ("inserted", "updated", "unchanged", "repeated", "stale", "rejected", "held")


@dataclass(frozen=True)
class Contents:
    # Of one run.
    tables: Sequence[StoredTable]
    histories: Mapping[str, TableHistory]
    findings: Sequence[Finding]
    # Of the constraints, by table and fingerprint.
    states: Mapping[tuple[str, str], str]


@dataclass(frozen=True)
class _Rule:
    # What the filter knows it by.
    number: int
    stored: StoredRule
    state: str
    history: RuleHistory
    chart: Markup | None


class _Verdict(NamedTuple):
    # The header's CSS class.
    tone: str
    words: str


def render(contents: Contents) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "share": percentage, "counted": counted, "value": _value}
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    rules = _rules(contents)
    tables = contents.tables
    names = ("passed", "rejected") if tables[0].command == "check" else _LOADED
    levels: Counter[str] = Counter()
    for table in tables:
        for rule in table.rules:
            level = "W" if rule.tolerated else rule.severity
            levels[level] += rule.findings
    return environment.get_template("page.html").render(
        generator=Markup(GENERATOR),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        run=tables[0],
        tables=tables,
        verdict=_verdict(tables, levels),
        levels=levels,
        totals={name: sum(getattr(table, name) for table in tables) for name in ("input", *names)},
        parts=[
            name
            for name in names
            if name in ("inserted", "passed", "rejected") or any(getattr(t, name) for t in tables)
        ],
        rules=rules,
        numbers={(table, rule.stored.rule): rule.number for table, listed in rules.items() for rule in listed},
        histories=contents.histories,
        charts={name: charts.rows_by_run(past.runs) for name, past in contents.histories.items() if len(past.runs) > 1},
        notes=NOTES,
        held_with=HELD_WITH,
        rows=_by_row(contents.findings),
        shown=len(contents.findings),
        most_values=_MOST_VALUES,
    )


def _by_row(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Findings on a batch come first, each by itself; then the rows, the gravest first."""
    rows: dict[tuple[str, int], list[Finding]] = {}
    for position, finding in enumerate(findings, 1):
        row_id = -position if finding.row_id is None else finding.row_id
        rows.setdefault((finding.table, row_id), []).append(finding)
    return sorted(rows.values(), key=lambda row: (row[0].row_id is not None, "EWI".index(row[0].severity)))


def _value(value: str) -> str:
    if len(value) > _LONGEST_VALUE:
        value = value[:_LONGEST_VALUE] + "…"
    return text(value).plain


def _verdict(tables: Sequence[StoredTable], levels: Counter[str]) -> _Verdict:
    rejected = sum(table.rejected for table in tables)
    is_held = tables[0].status == "held"
    if tables[0].command == "load":
        outcome = "Loaded"
        if is_held:
            return _Verdict("bad", "Held: nothing was loaded")
        if emptied := [table.table_name for table in tables if table.rows.all_rejected]:
            return _Verdict("bad", f"Failed: every row for {', '.join(emptied)} was rejected")
        if rejected:
            return _Verdict("warn", f"Loaded, with {counted(rejected, 'row')} set aside")
    else:
        outcome = "Passed"
        if is_held:
            return _Verdict("bad", "Failed: a load would be held")
        if rejected:
            return _Verdict("bad", f"Failed: {counted(rejected, 'row')} rejected")
    if levels["W"]:
        return _Verdict("warn", f"{outcome}, with warnings")
    return _Verdict("good", outcome)


def _rules(contents: Contents) -> dict[str, list[_Rule]]:
    """The gravest first. A rule that has never failed and measures nothing needs no chart."""
    rules: dict[str, list[_Rule]] = {}
    number = 0
    charted = 0
    for table in contents.tables:
        name = table.table_name
        past = {(rule.fingerprint, rule.name): rule for rule in contents.histories[name].rules}
        rules[name] = []
        for rule in sorted(table.rules, key=_gravest_first):
            number += 1
            history = past[rule.fingerprint, rule.rule]
            varies = any(result.findings or result.measure is not None for result in history.results)
            chart = None
            if varies and len(history.results) > 1 and charted < _MOST_CHARTS:
                chart = charts.sparkline(history.results)
                charted += 1
            state = contents.states.get((name, rule.fingerprint), _default_state(rule))
            rules[name].append(_Rule(number, rule, state, history, chart))
    return rules


def _gravest_first(rule: StoredRule) -> tuple[int, ...]:
    fails_batch = rule.findings and rule.detail
    return not rule.findings, rule.status == "passed", "EWI".index(rule.severity), not fails_batch


def _default_state(rule: StoredRule) -> str:
    if rule.implied:
        return "the target's own"
    return "none" if rule.route == "pipeline" else "unknown"
