"""Routes, scripts and derived rules as text for people."""

from itertools import groupby
from pathlib import Path

from rich.text import Text

from ruleroute.model.results import Compilation, Derivation, ExplainedRule, Explanation
from ruleroute.output.terminal import counted, severity, show, table, text

_ADOPT = (
    "To have their constraints follow when you edit, demote or delete a rule, run `ruleroute adopt`;\n"
    "in an Alembic project, `ruleroute revision --adopt -m TEXT`."
)
_SCRIPTS = {
    "constraints.sql": "guards new rows; run it first",
    "validate.sql": "proves that the old rows obey; run it second",
    "rollback.sql": "undoes those two",
    "checks.sql": "counts each rule's findings, and changes nothing",
}


def show_explanation(explanation: Explanation) -> None:
    for name, rules in groupby(explanation.rules, key=lambda rule: rule.table):
        rows = map(_explained, rules)
        show(text(name, "bold"), *table(("rule", "severity", "class", "route", "why"), rows), Text())
    held = sum(1 for rule in explanation.rules if rule.constraint)
    show(text(f"{counted(len(explanation.rules), 'rule')}, all checked in the pipeline; {held:,} also in the schema."))
    if any(rule.assumed for rule in explanation.rules):
        show(text("Give --ddl or --db to replace the assumptions with the columns' real types."))


def _explained(rule: ExplainedRule) -> list[Text]:
    route = f"{rule.route} (assumed)" if rule.assumed else rule.route
    colour = "green" if rule.constraint else ""
    return [text(rule.name), severity(rule.severity), text(rule.rule_class), text(route, colour), text(rule.reason)]


def show_compilation(compilation: Compilation, folder: Path) -> None:
    summary = f"{counted(compilation.constraints, 'constraint')} to add"
    if compilation.dropped:
        summary += f", {compilation.dropped:,} to drop"
    if compilation.already_enforced:
        summary += f"; {compilation.already_enforced:,} already in the schema"
    rows = ([text(str(folder / name)), text(_SCRIPTS[name])] for name in compilation.files)
    show(text(f"{summary}."), *table(("file", "does"), rows))


def describe_derivation(derivation: Derivation, path: Path | None) -> str:
    counts = derivation.counts
    kinds = ", ".join(f"{kind} {number:,}" for kind, number in counts.items() if number and kind != "tables")
    read = f"Read {counted(counts['tables'], 'table')}: {kinds or 'no constraints'}."
    destination = f" to {path}" if path else ""
    lines = [read, f"Wrote {counted(derivation.added, 'rule')}{destination}."]
    if derivation.added:
        lines.append(_ADOPT)
    return "\n".join(lines)
