"""A check or a load as text for people."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from rich.text import Text

from ruleroute.engine import registry
from ruleroute.engine.cluster import RunsOnClusters
from ruleroute.model.results import SEE_OUTPUT, Example, Rows, RuleResult, Run, TableResult
from ruleroute.model.rights import LACKS_RIGHTS
from ruleroute.output.terminal import counted, severity, show, table, text

_SEVERITIES = "EWI"
_VALUE_WIDTH = 40
_WHOLE = "the batch as a whole"


def show_run(run: Run) -> None:
    if not run.tables:
        show(text("There is no open row to replay." if run.retry else "No table has a file, so nothing was done."))
        return
    _show_run(run)
    for replay in run.replays:
        show(Text())
        _show_run(replay)
    if run.missing_rights:
        show(Text(), text(LACKS_RIGHTS, "red"), *(text(f"  {grant}") for grant in run.missing_rights))


def _show_run(run: Run) -> None:
    for result in run.tables:
        _show_table(result, loading=run.command == "load")
    for broken in run.broken:
        said = f": not checked: {broken.error.removesuffix(SEE_OUTPUT)}."
        show(Text.assemble(text(broken.table, "bold"), text(said, "red")), Text())
    for owner, listed in _by_owner(run).items():
        notified = " Notified." if owner in run.notified else ""
        show(Text.assemble(text(f"For {owner}", "bold"), text(f": {'; '.join(listed)}.{notified}")))
    findings: Counter[str] = Counter()
    for result in run.tables:
        for rule in result.rules:
            level = "W" if rule.tolerated else rule.severity
            findings[level] += rule.findings
    summary = counted(findings.total(), "finding")
    if split := ", ".join(f"{findings[level]:,} {level}" for level in _SEVERITIES if findings[level]):
        summary += f" ({split})"
    if run.engine == registry.EMBEDDED:
        show(text(f"Checked by {registry.embedded().title}, with no server."))
    if run.run_id is None:
        outcome = "This was a dry run: nothing was written" if run.dry_run else "Nothing was stored"
        show(text(f"{summary}. {outcome}."))
    elif findings.total() and run.engine and isinstance(registry.named(run.engine), RunsOnClusters):
        show(text(f"Run {run.run_id}: {summary}. The store has a sample of them, and --findings writes them all."))
    elif findings.total():
        show(text(f"Run {run.run_id}: {summary}. To see them all: ruleroute findings --run {run.run_id}"))
    else:
        show(text(f"Run {run.run_id}: no findings."))


def failures(result: TableResult) -> list[RuleResult]:
    """Those that an owner is told of, the gravest first."""
    accepted = {item.rule for item in result.accepted}
    failed = (rule for rule in result.rules if rule.findings and rule.severity != "I" and rule.name not in accepted)
    return sorted(failed, key=lambda rule: (rule.severity != "E" or rule.tolerated, -rule.findings))


def _by_owner(run: Run) -> dict[str, list[str]]:
    owners: dict[str, list[str]] = defaultdict(list)
    for result in run.tables:
        # Whoever waits for a load must hear that it was held, also on another table's account.
        is_held = result.blocked if run.command == "load" else result.holds
        names: dict[str | None, list[str]] = {result.owner: []} if is_held else {}
        for rule in failures(result):
            names.setdefault(rule.owner, []).append(rule.name)
        for owner in filter(None, names):
            owners[owner].append(f"{result.table} ({', '.join(names[owner]) or 'held'})")
    for broken in run.broken:
        if broken.owner:
            owners[broken.owner].append(f"{broken.table} (broken)")
    return owners


def measurement(detail: str | None, findings: int, rows: int) -> str:
    """What a rule that has failed has seen."""
    if detail:
        return detail
    if findings > rows:
        return counted(findings, "finding")
    return f"{findings:,} of {counted(rows, 'row')} ({percentage(findings / max(rows, 1))})"


def example_line(example: Example) -> str:
    other = {name: value for name, value in example.value.items() if name not in example.row_key}
    parts = (row_label(example.row_key, example.line, example.file), shown_values(other))
    shown = ": ".join(part for part in parts if part)
    if not example.cause:
        return shown
    if not shown:
        return example.cause
    return f"{shown} ({example.cause})"


def _outcomes(rows: Rows, *, loading: bool) -> dict[str, int]:
    """What became of the rows. The rare outcomes are left out where no row had them."""
    if not loading:
        return {"passed": rows.passed, "rejected": rows.rejected}
    outcomes = {"inserted": rows.inserted}
    for name in ("updated", "unchanged", "repeated", "stale", "held"):
        if count := getattr(rows, name):
            outcomes[name] = count
    outcomes["rejected"] = rows.rejected
    return outcomes


def _show_table(result: TableResult, *, loading: bool) -> None:
    rows = result.rows
    rates = result.rates
    origin = f" from {result.source}" if result.source != result.table else ""
    counts = " + ".join(f"{number:,} {word}" for word, number in _outcomes(rows, loading=loading).items())
    lines = [Text.assemble(text(result.table, "bold"), text(f"{origin}: {counted(rows.input, 'row')} = {counts}"))]
    if result.blocked:
        held = "Held" if loading else "A load would be held"
        because = f": {result.blocked_because}" if result.holds else (result.blocked_because or "").removeprefix("held")
        lines.append(text(f"  {held}{because}.", "red"))
        if loading and any(rule.expected is not None and rule.findings for rule in result.rules):
            lines.append(
                text("  If that volume is right, use `load --accept` for this batch, or `accept` for a new level.")
            )
    elif loading and rows.all_rejected:
        lines.append(text("  Every row was rejected.", "red"))
    lines += (text(f"  Accepted past {item.rule}: {item.reason}", "yellow") for item in result.accepted)
    if rows.missing:
        lines.append(text(f"  {counted(rows.missing, 'row')} missing from the snapshot."))
    if rows.skipped:
        lines.append(text(f"  {counted(rows.skipped, 'line')} without a row skipped."))
    failed = sorted((r for r in result.rules if r.findings), key=lambda rule: _SEVERITIES.index(rule.severity))
    if failed:
        headers = ["rule", "severity", "findings", "share"]
        if any(rule.examples for rule in failed):
            headers.append("for example")
        lines += table(headers, (_row(rule, result)[: len(headers)] for rule in failed), ("findings", "share"))
    undecided = [rule for rule in result.rules if rule.status == "undecided"]
    lines += (text(f"  {rule.name} has no verdict: {rule.detail}.", "yellow") for rule in undecided)
    if clean := len(result.rules) - len(failed) - len(undecided):
        noun = "other rule" if failed or undecided else "rule"
        proven = sum(rule.proven_by is not None for rule in result.rules)
        spared = f", {proven:,} proven by {'a constraint' if proven == 1 else 'constraints'}" if proven else ""
        lines.append(text(f"  {counted(clean, noun)} found nothing{spared}."))
    if rates.reject or rates.duplicate or rates.missing_reference:
        shares = f"{percentage(rates.reject)} rejected, {percentage(rates.duplicate)} duplicates"
        lines.append(text(f"  Rates: {shares}, {percentage(rates.missing_reference)} missing references."))
    if result.published:
        lines.append(text("  Published."))
    show(*lines, Text())


def percentage(share: float) -> str:
    if not share:
        return "0%"
    if share < 0.001:
        return "<0.1%"
    return f"{share:.1%}"


def _row(rule: RuleResult, result: TableResult) -> list[Text]:
    rows = result.rows.input
    note = ""
    if rule.tolerated:
        note += ", accepted" if any(item.rule == rule.name for item in result.accepted) else ", tolerated"
    if rule.implied:
        note += ", implied"
    is_of_rows = rule.findings <= rows and rule.detail is None and _example(rule) != _WHOLE
    share = percentage(rule.findings / rows) if is_of_rows else ""
    return [
        text(rule.name),
        severity(rule.severity, note),
        text(f"{rule.findings:,}"),
        text(share),
        text(_example(rule)),
    ]


def _example(rule: RuleResult) -> str:
    if not rule.examples:
        return ""
    example = rule.examples[0]
    if rule.detail:
        example = replace(example, cause=f"{rule.message}: {rule.detail}")
    elif rule.implied and not example.cause:
        example = replace(example, cause=rule.message)  # nobody wrote it, so its name may say nothing
    return example_line(example) or _WHOLE


def row_label(key: Mapping[str, str | None], line: int | None, file: str | None) -> str:
    parts = []
    if file:
        parts.append(file)
    if line:
        parts.append(f"line {line}")
    has_value = any(value is not None for value in key.values())
    if has_value or (key and line is None):
        parts.append(shown_values(key))
    return ", ".join(parts)


def shown_values(values: Mapping[str, str | None], *, in_full: bool = False) -> str:
    return ", ".join(f"{name} = {_value(value, in_full=in_full)}" for name, value in values.items())


def _value(value: str | None, *, in_full: bool = False) -> str:
    if value is None:
        return "NULL"
    if len(value) > _VALUE_WIDTH and not in_full:
        value = value[:_VALUE_WIDTH] + "..."
    if value.strip() != value or value in ("", "NULL"):
        return f"'{value}'"
    return value
