"""An audit as text for people: each decision once, and first those most worth taking."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from ruleroute.diagnostics import first_few
from ruleroute.model.audit_results import Audit, AuditFinding
from ruleroute.model.codes import Code
from ruleroute.output.audit_entries import entry_lines, subject_of
from ruleroute.output.terminal import counted, show, text

_FIRST = 10
# An audit of fewer has room for what is minor.
_FEW_TABLES = 10
_MOST_REASONS = 5


def show_audit(audit: Audit, *, in_full: bool, with_low: bool, with_minor: bool, written_to: Path | None) -> None:
    entries = _entries(audit, with_low=with_low)
    # The minor findings of a pressing group are counted in its entry.
    pressing = set() if in_full else {entry[0].group for entry in entries if not entry[0].minor}
    beside = {entry[0].group: entry for entry in entries if entry[0].minor and entry[0].group in pressing}
    entries = [entry for entry in entries if entry is not beside.get(entry[0].group)]
    has_room = with_minor or audit.tables < _FEW_TABLES
    first = entries if in_full else [entry for entry in entries if has_room or not entry[0].minor][:_FIRST]
    lines: list[Text] = []
    for number, findings in enumerate(first, 1):
        lines += (*entry_lines(number, findings, beside.get(findings[0].group, ()), in_full=in_full), Text())
    if rest := entries[len(first) :]:
        lines += (*_rest(rest, is_all=not first), Text())
    left_out = len(audit.findings) - sum(map(len, first))
    show(*lines, *map(text, _summary(audit, left_out, written_to)))


def _entries(audit: Audit, *, with_low: bool) -> list[list[AuditFinding]]:
    """The pressing ones, the minor ones, the low ones. A group's findings of each sort have a fix of their own."""
    members: dict[tuple[int, str], list[AuditFinding]] = defaultdict(list)
    for finding in audit.findings:
        members[finding.minor + (finding.confidence == "low"), finding.group].append(finding)
    places = ((sort, group.name) for sort in range(2 + with_low) for group in audit.groups)
    return [members[place] for place in places if place in members]


def _rest(entries: Sequence[Sequence[AuditFinding]], *, is_all: bool) -> Iterator[Text]:
    """The next few in a line each, and all of them by their codes."""
    heading = f"{len(entries):,} minor" if is_all else f"{len(entries):,} more"
    yield text(f"{heading}, which --code CODE shows with their fixes:", "bold")
    for code, count in Counter(findings[0].code for findings in entries).items():
        yield text(f"{count:6,}  {Code(code).summary} [{code}]")
        for finding, *others in (findings for findings in entries[:_FIRST] if findings[0].code == code):
            more = f" and {len(others):,} more" if others else ""
            minor = f"; minor, as {finding.caveats[0]}" if finding.caveats else ""
            yield Text.assemble(f"{'':10}", text(subject_of(finding) + more), text(minor, "dim"))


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
