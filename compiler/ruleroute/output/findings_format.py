"""Stored findings and rejected rows as text for people."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from rich.text import Text

from ruleroute.diagnostics import MASK
from ruleroute.model.finding_results import Finding, Findings, RejectedRow
from ruleroute.output.run_format import row_label, shown_values
from ruleroute.output.terminal import counted, severity, show, table, text
from ruleroute.store.format import LOADED, SUPERSEDED


def show_findings(result: Findings, out: Path | None, *, rows: bool) -> None:
    is_open = result.run_id is None
    if is_open and not (rows or out):
        show(*_backlog(result))
    else:
        show(
            *listing(result.findings, result.rows, with_runs=len(result.runs) != 1),
            text(_summary(result, out, rows=rows)),
        )


def listing(findings: Iterable[Finding], rows: Iterable[RejectedRow], *, with_runs: bool) -> list[Text]:
    lines: list[Text] = []
    for (name, run_id), own in groupby(findings, key=lambda finding: (finding.table, finding.run_id)):
        heading = text(f"{name}, run {run_id}" if with_runs else name, "bold")
        lines += [heading, *table(("row", "rule", "severity", "value", "message"), map(_cells, own)), Text()]
    for row in rows:
        lines += _rejected_row(row, with_run=with_runs)
    return lines


def _backlog(result: Findings) -> list[Text]:
    if not result.open_rows:
        return [text("No rejected row is open.")]
    cells = []
    for line in result.open:
        runs = ", ".join(map(str, line.runs)) + (" (held)" if line.held else "")
        texts = (
            line.table,
            line.rule,
            line.owner or "",
            f"{line.rows:,}",
            line.since[:10],
            f"{line.age_days:,} d",
            runs,
        )
        cells.append([text(cell) for cell in texts])
    headers = ("table", "rule", "owner", "rows", "since", "age", "in run")
    summary = (
        f"{counted(result.open_rows, 'open row')}. To see them, add --rows; to correct them, --rows -o rejects.xlsx."
    )
    return [*table(headers, cells, ("rows", "age")), text(summary)]


def _cells(finding: Finding) -> list[Text]:
    return [
        text(row_label(finding.row_key, finding.line, finding.file) or str(finding.row_id or "batch")),
        text(finding.rule),
        severity(finding.severity),
        text(shown_values(finding.value)),
        text(finding.message),
    ]


def _rejected_row(row: RejectedRow, *, with_run: bool) -> list[Text]:
    run = f" run {row.run_id}," if with_run else ""
    heading = f"{row.table},{run} row {row.row_id}"
    if row.file:
        heading += f", {row.file} line {row.line}"
    if row.reason:
        heading += f", dismissed: {row.reason}"
    elif row.replayed_by:
        heading += f", replayed by run {row.replayed_by}"
    elif row.closed_as in (LOADED, SUPERSEDED):
        heading += f", {row.closed_as}"
    content = row.record if row.is_only_record else shown_values(row.data)
    messages = (text(f"  ! {message}", "red") for message in row.messages or row.rules)
    return [text(heading, "bold"), text(f"  {content}"), *messages, Text()]


def _summary(result: Findings, out: Path | None, *, rows: bool) -> str:
    noun = "rejected row" if rows else "finding"
    scope = f"Run{'s' * (len(result.runs) > 1)} {', '.join(map(str, result.runs))}" if result.runs else "Open"
    summary = f"{scope}: {counted(result.total, noun)}"
    listed = len(result.findings) + len(result.rows)
    if out:
        summary += f", written to {out}"
    elif listed < result.total:
        summary += f"; the first {listed:,} are shown. For all, add --limit 0 or -o FILE"
    if any(MASK in (row.record, *row.data.values()) for row in result.rows if row.masked):
        return f"{summary}. PII is masked; --unmasked shows it."
    return f"{summary}."
