"""Results as text for people."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

from rich.text import Text

from ruleroute.model.results import Compilation, Derivation, Example, Explanation, RuleResult, Run, TableResult
from ruleroute.output.terminal import counted, show, table, text

_COLOURS = {"E": "red", "W": "yellow", "I": "blue"}
_VALUE_WIDTH = 40
_SCRIPTS = {
    "constraints.sql": "guards new rows; run it first",
    "validate.sql": "proves that the old rows obey; run it second",
    "rollback.sql": "undoes those two",
    "checks.sql": "counts each rule's findings, and changes nothing",
}


def show_explanation(explanation: Explanation) -> None:
    for name, rules in groupby(explanation.rules, key=lambda rule: rule.table):
        rows = (
            [
                text(rule.name),
                _severity(rule.severity),
                text(rule.rule_class),
                text(rule.route + " (assumed)" * rule.assumed, "green" if rule.constraint else ""),
                text(rule.reason),
            ]
            for rule in rules
        )
        show(text(name, "bold"), *table(("rule", "severity", "class", "route", "why"), rows), Text())
    held = sum(1 for rule in explanation.rules if rule.constraint)
    show(text(f"{counted(len(explanation.rules), 'rule')}, all checked in the pipeline; {held:,} also in the schema."))
    if any(rule.assumed for rule in explanation.rules):
        show(text("Give --ddl or --db to replace the assumptions with the columns' real types."))


def show_compilation(compilation: Compilation, folder: Path) -> None:
    there = f"; {compilation.already_enforced:,} already in the schema" if compilation.already_enforced else ""
    drops = f", {compilation.dropped:,} to drop" if compilation.dropped else ""
    rows = ([text(str(folder / name)), text(_SCRIPTS[name])] for name in compilation.files)
    show(
        text(f"{counted(compilation.constraints, 'constraint')} to add{drops}{there}."), *table(("file", "does"), rows)
    )


def describe_derivation(derivation: Derivation, path: Path | None) -> str:
    counts = derivation.counts
    kinds = ", ".join(f"{kind} {number:,}" for kind, number in counts.items() if number and kind != "tables")
    read = f"Read {counted(counts['tables'], 'table')}: {kinds or 'no constraints'}."
    return f"{read}\nWrote {counted(derivation.added, 'rule')}{f' to {path}' if path else ''}."


def show_run(run: Run) -> None:
    for result in run.tables:
        _show_table(result, loading=run.command == "load")
    findings: Counter[str] = Counter()
    for rule in (rule for result in run.tables for rule in result.rules):
        findings["W" if rule.tolerated else rule.severity] += rule.findings
    split = ", ".join(f"{findings[severity]:,} {severity}" for severity in _COLOURS if findings[severity])
    summary = counted(findings.total(), "finding") + (f" ({split})" if split else "")
    if run.run_id is None:
        show(text(f"{summary}. Nothing was stored."))
    elif findings.total():
        show(text(f"Run {run.run_id}: {summary}. To see them all:"), text(f"  {run.findings_sql}"))
    else:
        show(text(f"Run {run.run_id}: no findings."))


def _show_table(result: TableResult, *, loading: bool) -> None:
    rows = result.rows
    if loading:
        rare = {"unchanged": rows.unchanged, "held": rows.held}
        parts = {"inserted": rows.inserted, **{k: n for k, n in rare.items() if n}, "rejected": rows.rejected}
    else:
        parts = {"passed": rows.passed, "rejected": rows.rejected}
    origin = f" from {result.source}" if result.source != result.table else ""
    counts = " + ".join(f"{number:,} {word}" for word, number in parts.items())
    lines = [Text.assemble(text(result.table, "bold"), text(f"{origin}: {counted(rows.input, 'row')} = {counts}"))]
    if result.blocked:
        lines.append(text(f"  {'Held' if loading else 'A load would be held'}: {result.blocked_because}.", "red"))
    failed = sorted((r for r in result.rules if r.findings), key=lambda rule: list(_COLOURS).index(rule.severity))
    if failed:
        headers = ["rule", "severity", "findings", "share", *["for example"] * any(rule.examples for rule in failed)]
        lines += table(headers, (_row(rule, rows.input)[: len(headers)] for rule in failed), ("findings", "share"))
    if clean := len(result.rules) - len(failed):
        lines.append(text(f"  {counted(clean, 'other rule' if failed else 'rule')} found nothing."))
    show(*lines, Text())


def _row(rule: RuleResult, rows: int) -> list[Text]:
    share = rule.findings / rows if rows else 0
    return [
        text(rule.name),
        _severity(rule.severity, ", tolerated" * rule.tolerated),
        text(f"{rule.findings:,}"),
        text("" if not share else "<0.1%" if share < 0.001 else f"{share:.1%}"),
        text(_example(rule.examples[0]) if rule.examples else ""),
    ]


def _example(example: Example) -> str:
    def pairs(values: Mapping[str, str | None]) -> str:
        return ", ".join(f"{name} = {_value(value)}" for name, value in values.items())

    other = {name: value for name, value in example.value.items() if name not in example.row_key}
    return ": ".join(filter(None, [pairs(example.row_key), pairs(other)])) or "the batch as a whole"


def _value(value: str | None) -> str:
    if value is None:
        return "NULL"
    short = value if len(value) <= _VALUE_WIDTH else value[:_VALUE_WIDTH] + "..."
    return short if short.strip() == short and short not in ("", "NULL") else f"'{short}'"


def _severity(severity: str, note: str = "") -> Text:
    return Text(severity + note, _COLOURS[severity])
