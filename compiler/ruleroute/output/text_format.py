"""Results as text for a terminal."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ruleroute.model.results import Compilation, Derivation, Example, Explanation, RuleResult, Run, TableResult

_COLOURS = {"E": "red", "W": "yellow", "I": "blue"}
_VALUE_WIDTH = 40
# Output that goes to a file or a pipe keeps each row on one line, so that it can be searched.
_UNWRAPPED = 10_000


def show_explanation(explanation: Explanation) -> None:
    for name, rules in groupby(explanation.rules, key=lambda rule: rule.table):
        table = _table("rule", "severity", "class", "route", "why")
        for rule in rules:
            route = _text(rule.route + " (assumed)" * rule.assumed, "green" if rule.constraint else "")
            table.add_row(_text(rule.name), _severity(rule.severity), rule.rule_class, route, _text(rule.reason))
        _print(_text(name, "bold"), table, Text())
    held = sum(1 for rule in explanation.rules if rule.constraint)
    _print(Text(f"{_count(len(explanation.rules), 'rule')}, all checked in the pipeline; {held} also in the schema."))
    if any(rule.assumed for rule in explanation.rules):
        _print(Text("Give --ddl or --db to replace the assumptions with the columns' real types."))


def show_compilation(compilation: Compilation, folder: Path) -> None:
    there = f"; {compilation.already_enforced} already in the schema" if compilation.already_enforced else ""
    table = _table("file", "does")
    purposes = (
        "guards new rows; run it first",
        "proves that the old rows obey; run it second",
        "removes what those two created",
        "counts each rule's findings, and changes nothing",
    )
    for name, purpose in zip(compilation.files, purposes, strict=True):
        table.add_row(_text(str(folder / name)), purpose)
    _print(Text(f"{_count(compilation.constraints, 'constraint')} to add{there}."), table)


def describe_derivation(derivation: Derivation, path: Path | None) -> str:
    counts = derivation.counts
    kinds = ", ".join(f"{kind} {number:,}" for kind, number in counts.items() if number and kind != "tables")
    written = f" to {path}" if path else ""
    read = f"Read {_count(counts['tables'], 'table')}: {kinds or 'no constraints'}."
    return f"{read}\nWrote {_count(derivation.added, 'rule')}{written}."


def show_run(run: Run) -> None:
    for result in run.tables:
        _show_table(result, loading=run.command == "load")
    findings: Counter[str] = Counter()
    for rule in (rule for table in run.tables for rule in table.rules):
        findings["W" if rule.tolerated else rule.severity] += rule.findings
    split = ", ".join(f"{findings[severity]:,} {severity}" for severity in _COLOURS if findings[severity])
    summary = _count(findings.total(), "finding") + (f" ({split})" if split else "")
    if run.run_id is None:
        _print(Text(f"{summary}. Nothing was stored."))
    elif findings.total():
        _print(Text(f"Run {run.run_id}: {summary}. To see them all:"), _text(f"  {run.findings_sql}"))
    else:
        _print(Text(f"Run {run.run_id}: no findings."))


def _show_table(result: TableResult, *, loading: bool) -> None:
    rows = result.rows
    if loading:
        rare = {"unchanged": rows.unchanged, "held": rows.held}
        parts = {"inserted": rows.inserted, **{k: n for k, n in rare.items() if n}, "rejected": rows.rejected}
    else:
        parts = {"passed": rows.passed, "rejected": rows.rejected}
    origin = f" from {result.source}" if result.source != result.table else ""
    counts = " + ".join(f"{number:,} {word}" for word, number in parts.items())
    _print(_text(result.table, "bold") + _text(f"{origin}: {_count(rows.input, 'row')} = {counts}"))
    if result.blocked:
        _print(_text(f"  {'Held' if loading else 'A load would be held'}: {result.blocked_because}.", "red"))
    failed = [rule for rule in result.rules if rule.findings]
    if failed:
        shown = any(rule.examples for rule in failed)
        table = _table("rule", "severity", "findings", "share", *(["for example"] if shown else []))
        table.columns[2].justify = table.columns[3].justify = "right"
        for rule in sorted(failed, key=lambda rule: list(_COLOURS).index(rule.severity)):
            severity = _severity(rule.severity) + Text(", tolerated" * rule.tolerated)
            example = [_text(_example(rule.examples[0]) if rule.examples else "")] if shown else []
            table.add_row(_text(rule.name), severity, f"{rule.findings:,}", _share(rule, rows.input), *example)
        _print(table)
    if clean := len(result.rules) - len(failed):
        _print(Text(f"  {_count(clean, 'other rule' if failed else 'rule')} found nothing."))
    _print(Text())


def _share(rule: RuleResult, rows: int) -> str:
    if not rows or any(not example.row_key and not example.value for example in rule.examples):
        return ""
    share = rule.findings / rows
    return "<0.1%" if share < 0.001 else f"{share:.1%}"


def _example(example: Example) -> str:
    def pairs(values: Mapping[str, str | None]) -> str:
        return ", ".join(f"{name} = {_value(value)}" for name, value in values.items())

    other = {name: value for name, value in example.value.items() if name not in example.row_key}
    return ": ".join(filter(None, [pairs(example.row_key), pairs(other)]))


def _value(value: str | None) -> str:
    if value is None:
        return "NULL"
    short = value if len(value) <= _VALUE_WIDTH else value[:_VALUE_WIDTH] + "..."
    return short if short.strip() == short and short not in ("", "NULL") else f"'{short}'"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _severity(severity: str) -> Text:
    return Text(severity, _COLOURS[severity])


def _text(text: str, style: str = "") -> Text:
    """Users' text, which must be read neither as markup nor as a terminal's control codes."""
    return Text("".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text), style)


def _table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        table.add_column(header, overflow="fold", no_wrap=header in ("severity", "class", "findings", "share"))
    return table


def _print(*parts: Text | Table) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED
    with console.capture() as captured:
        for part in parts:
            if isinstance(part, Table):
                console.print(Padding.indent(part, 2))
            else:
                console.print(part, soft_wrap=True)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)
