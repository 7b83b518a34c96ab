"""Routes, scripts and derived rules as text for people."""

from itertools import groupby
from pathlib import Path

from rich.text import Text

from ruleroute.model.results import Compilation, Derivation, Explanation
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
        rows = (
            [
                text(rule.name),
                severity(rule.severity),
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
    wrote = f"Wrote {counted(derivation.added, 'rule')}{f' to {path}' if path else ''}."
    return "\n".join([read, wrote, *([_ADOPT] if derivation.added else [])])
