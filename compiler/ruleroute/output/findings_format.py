"""Stored findings and rejected rows as text for people."""

from itertools import groupby
from pathlib import Path

from rich.text import Text

from ruleroute.diagnostics import MASK
from ruleroute.model.results import Finding, Findings, RejectedRow
from ruleroute.output.run_format import row_label, shown_values
from ruleroute.output.terminal import counted, severity, show, table, text


def show_findings(result: Findings, out: Path | None, *, rows: bool) -> None:
    lines: list[Text] = []
    for name, findings in groupby(result.findings, key=lambda finding: finding.table):
        cells = map(_cells, findings)
        lines += [text(name, "bold"), *table(("row", "rule", "severity", "value", "message"), cells), Text()]
    for row in result.rows:
        lines += _rejected_row(row)
    show(*lines, text(_summary(result, out, rows=rows)))


def _cells(finding: Finding) -> list[Text]:
    return [
        text(row_label(finding.row_key, finding.line, finding.file) or str(finding.row_id or "batch")),
        text(finding.rule),
        severity(finding.severity),
        text(shown_values(finding.value)),
        text(finding.message),
    ]


def _rejected_row(row: RejectedRow) -> list[Text]:
    heading = f"{row.table}, row {row.row_id}"
    if row.file:
        heading += f", {row.file} line {row.line}"
    if row.replayed_by:
        heading += f", replayed by run {row.replayed_by}"
    is_malformed = row.record and not any(row.data.values())
    content = row.record if is_malformed else shown_values(row.data)
    messages = (text(f"  ! {message}", "red") for message in row.messages or row.rules)
    return [text(heading, "bold"), text(f"  {content}"), *messages, Text()]


def _summary(result: Findings, out: Path | None, *, rows: bool) -> str:
    noun = "rejected row" if rows else "finding"
    summary = f"Run {result.run_id}: {counted(result.total, noun)}"
    listed = len(result.findings) + len(result.rows)
    if out:
        summary += f", written to {out}"
    elif listed < result.total:
        summary += f"; the first {listed:,} are shown. For all, add --limit 0 or -o FILE"
    if any(MASK in (row.record, *row.data.values()) for row in result.rows if row.masked):
        return f"{summary}. PII is masked; --unmasked shows it."
    return f"{summary}."
