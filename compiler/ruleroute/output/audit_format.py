"""An audit as text for people: each decision once, and first those most worth taking."""

import glob
import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from ruleroute.model.audit_results import Audit, AuditFinding
from ruleroute.model.codes import Code
from ruleroute.output.run_format import shown_values
from ruleroute.output.terminal import counted, first_few, show, text

_FIRST = 10
# An audit of fewer has room for what is minor.
_FEW_TABLES = 10
_MOST_REASONS = 5
_MOST_TABLES = 4
_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}


def show_audit(audit: Audit, *, in_full: bool, with_low: bool, with_minor: bool, written_to: Path | None) -> None:
    # A doubtful finding's fix is kept apart from those of its group that can be run.
    members: dict[tuple[bool, str], list[AuditFinding]] = defaultdict(list)
    for finding in audit.findings:
        members[finding.confidence == "low", finding.group].append(finding)
    levels = (False, True) if with_low else (False,)
    entries = [members[is_low, g.name] for is_low in levels for g in audit.groups if (is_low, g.name) in members]
    pressing = [findings for findings in entries if not all(finding.minor for finding in findings)]
    first = entries if in_full else (entries if with_minor or audit.tables < _FEW_TABLES else pressing)[:_FIRST]
    lines: list[Text] = []
    for number, findings in enumerate(first, 1):
        lines += (*_entry(number, findings, in_full=in_full), Text())
    if rest := Counter(findings[0].code for findings in entries) - Counter(findings[0].code for findings in first):
        heading = f"{rest.total():,} more" if first else f"Nothing pressing. {rest.total():,} minor"
        lines.append(text(f"{heading}, which --code CODE shows:", "bold"))
        lines += (text(f"{count:6,}  {Code(code).summary} [{code}]") for code, count in rest.items())
        lines.append(Text())
    left_out = len(audit.findings) - sum(map(len, first))
    show(*lines, *map(text, _summary(audit, left_out, written_to)))


def subject_of(finding: AuditFinding) -> str:
    subject = finding.table
    if finding.columns and finding.code != Code.NO_KEY:
        subject += f" ({', '.join(finding.columns)})"
    if finding.references:
        subject += f" -> {finding.references} ({', '.join(finding.referenced_columns)})"
    return subject


def _entry(number: int, findings: Sequence[AuditFinding], *, in_full: bool) -> Iterator[Text]:
    code = Code(findings[0].code)
    group = findings[0].group
    tables = [*dict.fromkeys(finding.table for finding in findings)]
    size = f": {counted(len(tables), 'table')}" if len(tables) > 1 else ""
    yield Text.assemble((f"{number}. {code.summary}", f"bold {_COLOURS[code.level]}"), (f" [{code}]{size}", "dim"))
    shown = findings if in_full else [min(findings, key=lambda finding: (finding.minor, not finding.fix.sql))]
    for finding in shown:
        yield Text.assemble(
            f"  {finding.confidence:8}", text(subject_of(finding), "bold"), text(f": {finding.evidence}")
        )
        if finding.caveats:
            yield _detail("minor", "; ".join(finding.caveats))
        yield from (_detail("row", shown_values(row)) for row in finding.examples)
    others = [_short(finding, shown[0]) for finding in findings if not in_full and finding is not shown[0]]
    if others:
        yield _detail("also", first_few(others, _MOST_TABLES))
    blocks = {
        "all": _once([finding.violations_sql for finding in shown]),
        "fix": _once([finding.fix.advice for finding in shown]),
        "rule": _rules(shown),
        "sql": _once([finding.fix.sql for finding in shown]),
        "whole": f"ruleroute audit ... --group {shlex.quote(group)}" if others else "",
        "ignore": f'- {{group: {json.dumps(glob.escape(group), ensure_ascii=False)}, reason: ""}}',
    }
    for label, block in blocks.items():
        if block:
            first, *rest = block.split("\n")
            yield _detail(label, first)
            yield from (_detail("", line) for line in rest)


def _short(finding: AuditFinding, shown: AuditFinding) -> str:
    if finding.columns == shown.columns and finding.table != shown.table:
        return finding.table
    return f"{finding.table} ({', '.join(finding.columns)})"


def _once(blocks: Sequence[str | None]) -> str:
    return "\n".join(dict.fromkeys(filter(None, blocks)))


def _rules(findings: Sequence[AuditFinding]) -> str:
    """One rule for all of them, or else each under its table's name."""
    rules = {finding.fix.rule for finding in findings}
    if len(rules) == 1:
        return rules.pop() or ""
    return _once([f"# Under {finding.table!r}:\n{finding.fix.rule}" for finding in findings if finding.fix.rule])


def _detail(label: str, line: str) -> Text:
    return Text.assemble((f"{'':10}{label:7}", "dim"), text(line))


def _summary(audit: Audit, left_out: int, written_to: Path | None) -> Iterator[str]:
    grades = Counter(finding.confidence for finding in audit.findings)
    listed = ", ".join(f"{grades[grade]:,} {grade}" for grade in ("high", "medium", "low") if grades[grade])
    found = f"{counted(len(audit.findings), 'finding')} ({listed})" if listed else "no findings"
    if audit.suppressed:
        found += f"; {len(audit.suppressed):,} more ignored or in the baseline"
    yield f"{counted(audit.tables, 'table')}: {found}."
    if left_out:
        yield "--all shows every finding and every fix, low confidence included."
    for reason, _ in Counter(table.reason for table in audit.unexamined).most_common(_MOST_REASONS):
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
