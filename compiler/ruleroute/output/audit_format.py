"""An audit as text for people: the gravest kind first, and only so much of each that all kinds are seen."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from rich.text import Text

from ruleroute.model.audit_results import Audit, AuditFinding
from ruleroute.model.codes import Code
from ruleroute.output.run_format import shown_values
from ruleroute.output.terminal import counted, first_few, show, text

_PER_CODE = 5
_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}


def show_audit(audit: Audit, *, in_full: bool, written_to: Path | None) -> None:
    shown = [finding for finding in audit.findings if in_full or finding.confidence != "low"]
    left_out = len(audit.findings) - len(shown)
    lines = []
    in_order = sorted(shown, key=lambda finding: list(Code).index(Code(finding.code)))
    for code, members in groupby(in_order, key=lambda finding: Code(finding.code)):
        group = list(members)
        listed = group if in_full or len(group) <= _PER_CODE + 1 else group[:_PER_CODE]
        lines.append(
            Text.assemble((code.summary, f"bold {_COLOURS[code.level]}"), (f" [{code}]: {len(group):,}", "dim"))
        )
        for finding in listed:
            lines += _finding(finding, with_fix=in_full or finding is listed[0])
        if rest := group[len(listed) :]:
            tables = counted(len({finding.table for finding in rest}), "table")
            lines.append(text(f"  ... and {len(rest):,} more in {tables}: --code {code} --all", "dim"))
        lines.append(Text())
    show(*lines, *map(text, _summary(audit, left_out, written_to, in_full=in_full)))


def subject_of(finding: AuditFinding) -> str:
    subject = finding.table
    if finding.columns and finding.code != Code.NO_KEY:
        subject += f" ({', '.join(finding.columns)})"
    if finding.references:
        subject += f" -> {finding.references} ({', '.join(finding.referenced_columns)})"
    return subject


def _finding(finding: AuditFinding, *, with_fix: bool) -> Iterator[Text]:
    yield Text.assemble(f"  {finding.confidence:8}", text(subject_of(finding), "bold"), text(f": {finding.evidence}"))
    for row in finding.examples:
        yield _detail("row", shown_values(row))
    if not with_fix:
        return
    fix = finding.fix
    blocks = {"all": finding.violations_sql, "fix": fix.advice, "rule": fix.rule, "sql": fix.sql}
    for label, block in blocks.items():
        if block:
            first, *rest = block.split("\n")
            yield _detail(label, first)
            yield from (_detail("", line) for line in rest)


def _detail(label: str, line: str) -> Text:
    return Text.assemble((f"{'':10}{label:6}", "dim"), text(line))


def _summary(audit: Audit, left_out: int, written_to: Path | None, *, in_full: bool) -> Iterator[str]:
    grades = Counter(finding.confidence for finding in audit.findings)
    listed = ", ".join(f"{grades[grade]:,} {grade}" for grade in ("high", "medium", "low") if grades[grade])
    found = f"{counted(len(audit.findings), 'finding')} ({listed})" if listed else "no findings"
    if audit.suppressed:
        found += f"; {len(audit.suppressed):,} more ignored or in the baseline"
    yield f"{counted(audit.tables, 'table')}: {found}."
    if not in_full and (left_out or len({f.code for f in audit.findings}) < len(audit.findings)):
        yield "--all shows every finding and every fix, low confidence included."
    for reason, _ in Counter(table.reason for table in audit.unexamined).most_common(_PER_CODE):
        names = [table.table for table in audit.unexamined if table.reason == reason]
        yield f"Rows not examined, since {reason}: {first_few(names, 3)}."
    if not audit.data:
        yield "No rows were read. With --db, --data finds more."
    if written_to and audit.written:
        yield f"Wrote {counted(audit.written, 'W rule')} to {written_to}."
    elif written_to:
        yield "There was nothing new to write."
    if audit.blocking:
        yield f"--fail-on covers {counted(audit.blocking, 'finding')}."
