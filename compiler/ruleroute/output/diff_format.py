"""What `diff` has found, as text for people and as Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from ruleroute.model.proof_results import Diff, TableDiff
from ruleroute.output.run_format import shown_values
from ruleroute.output.terminal import counted, show, text

_COLOURS = {"tightens": "green", "loosens": "yellow", "both": "yellow", "undecided": "magenta", "same": "dim"}


def _heading(table: TableDiff) -> str:
    if table.effect == "undecided" and (table.newly_rejected is None) != (table.newly_accepted is None):
        return "loosens, and may tighten" if table.newly_rejected is None else "tightens, and may loosen"
    if table.effect == "undecided" and table.may_tighten != table.may_loosen:
        return f"undecided, but it cannot {'loosen' if table.may_tighten else 'tighten'}"
    return {"both": "tightens and loosens", "same": "rejects the same rows"}.get(table.effect, table.effect)


def _evidence(table: TableDiff) -> Iterator[tuple[str, str]]:
    for word, row in (("rejected", table.newly_rejected), ("accepted", table.newly_accepted)):
        if row is not None:
            yield f"Newly {word}", shown_values(row, in_full=True) or "any row"
    if table.reason:
        yield "Undecided" if table.effect == "undecided" else "Note", table.reason


def _counts(table: TableDiff) -> list[str]:
    if table.rows_newly_rejected is None:
        return []
    rejected = counted(table.rows_newly_rejected, "row")
    return [f"In the table: {rejected} newly rejected, {table.rows_newly_accepted:,} newly accepted."]


def _summary(diff: Diff) -> str:
    effects = Counter(table.effect for table in diff.tables if table.changes)
    if not effects:
        return "No changes in meaning."
    listed = ", ".join(f"{effect} {effects[effect]:,}" for effect in _COLOURS if effects[effect])
    summary = f"{effects.total():,} of {counted(len(diff.tables), 'table')} changed: {listed}."
    return f"{summary} --fail-on covers {len(diff.blocking):,}." if diff.blocking else summary


def show_diff(diff: Diff) -> None:
    lines = []
    for table in (table for table in diff.tables if table.changes):
        lines.append(Text.assemble(text(table.table, "bold"), ": ", (_heading(table), _COLOURS[table.effect])))
        for change in table.changes:
            lines.append(
                Text.assemble(text(f"  {change.rule}: {change.change}, "), (change.effect, _COLOURS[change.effect]))
            )
            sides = (("-", change.before, "red"), ("+", change.after, "green"))
            lines += (text(f"    {sign} {' '.join(line.splitlines())}", colour) for sign, line, colour in sides if line)
        lines += (text(f"  {label}: {row}") for label, row in _evidence(table))
        lines += [*(text(f"  {note}") for note in _counts(table)), Text()]
    show(*lines, text(_summary(diff)))


def _code(value: str | None, *, in_table: bool = False) -> str:
    """Users' text, in which nothing is markup or a mention."""
    if not value:
        return ""
    plain = text(" ".join(value.splitlines())).plain
    fence = "`" * (max(map(len, re.findall("`+", plain)), default=0) + 1)
    gap = " " if "`" in plain else ""
    if in_table:  # a bar ends the cell unless an odd number of backslashes precedes it
        plain = re.sub(r"(\\*)\|", r"\1\1\\|", plain)
    return f"{fence}{gap}{plain}{gap}{fence}"


def diff_as_markdown(diff: Diff) -> str:
    lines = []
    for table in (table for table in diff.tables if table.changes):
        lines += [f"### {_code(table.table)}: {_heading(table)}", "", "| Rule | Change | Effect | Before | After |"]
        lines.append("| --- | --- | --- | --- | --- |")
        for change in table.changes:
            rule, before, after = (_code(value, in_table=True) for value in (change.rule, change.before, change.after))
            lines.append(f"| {rule} | {change.change} | {change.effect} | {before} | {after} |")
        items = [f"{label}: {_code(row)}" for label, row in _evidence(table)]
        items += _counts(table)
        lines += ["", *(f"- {item}" for item in items), *([""] if items else [])]
    return "\n".join([*lines, _summary(diff)])
