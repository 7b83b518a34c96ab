"""One entry of an audit as text: its findings, their fix and their ignore."""

import glob
import json
import re
import shlex
from collections.abc import Iterator, Sequence

from rich.text import Text

from ruleroute.diagnostics import first_few
from ruleroute.model.audit_results import AuditFinding
from ruleroute.model.codes import Code
from ruleroute.output.run_format import shown_values
from ruleroute.output.terminal import counted, text

_MOST_TABLES = 4
_QUOTED = re.compile(r""""[^"]*"|'[^']*'|(?<!\w)\[[^]]*]""")
_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}


def subject_of(finding: AuditFinding) -> str:
    subject = finding.table
    if finding.columns and finding.code != Code.NO_KEY:
        subject += f" ({', '.join(finding.columns)})"
    if finding.references:
        subject += f" -> {finding.references} ({', '.join(finding.referenced_columns)})"
    return subject


def entry_lines(
    number: int, findings: Sequence[AuditFinding], minor: Sequence[AuditFinding], *, in_full: bool
) -> Iterator[Text]:
    code = Code(findings[0].code)
    group = findings[0].group
    tables = [*dict.fromkeys(finding.table for finding in findings)]
    size = f": {counted(len(tables), 'table')}" if len(tables) > 1 else ""
    yield Text.assemble((f"{number}. {code.summary}", f"bold {_COLOURS[code.level]}"), (f" [{code}]{size}", "dim"))
    shown = findings if in_full else [min(findings, key=lambda finding: (not finding.fix.sql, len(finding.caveats)))]
    for finding in shown:
        yield Text.assemble(
            f"  {finding.confidence:8}", text(subject_of(finding), "bold"), text(f": {finding.evidence}")
        )
        if finding.caveats:
            yield _detail("but", "; ".join(finding.caveats))
        yield from (_detail("row", shown_values(row)) for row in finding.examples)
    others = [_short(finding, shown[0]) for finding in findings if not in_full and finding is not shown[0]]
    if others:
        yield _detail("also", first_few(others, _MOST_TABLES))
    if minor:
        yield _detail("minor", first_few([_short(finding, shown[0]) for finding in minor], _MOST_TABLES))
    blocks = {
        "all": _once([finding.violations_sql for finding in shown]),
        "fix": _once([finding.fix.advice for finding in shown]),
        "rule": _rules(shown),
        "sql": _once([finding.fix.sql for finding in shown]),
        "whole": f"ruleroute audit ... --group {shlex.quote(group)}" if others or minor else "",
        "ignore": _ignore([*findings, *minor]),
    }
    for label, block in blocks.items():
        if block:
            yield from _block(label, block)


def _block(label: str, block: str) -> Iterator[Text]:
    """In SQL, what follows a line break inside quotes is a part of a name or a value, and cannot be indented."""
    quoted = [found.span() for found in _QUOTED.finditer(block) if "\n" in found[0]] if label in ("all", "sql") else []
    start = 0
    for line in block.split("\n"):
        is_quoted = any(begin < start < end for begin, end in quoted)
        yield text(line) if is_quoted else _detail("" if start else label, line)
        start += len(line) + 1


def _ignore(findings: Sequence[AuditFinding]) -> str:
    first = findings[0]
    # Such a group is all that its code will ever find, which is too much to ignore for one table's sake.
    is_one = first.group == first.code and len({finding.table for finding in findings}) == 1
    fields = {"code": first.code, "table": first.table} if is_one else {"group": first.group}
    listed = (f"{key}: {json.dumps(glob.escape(value), ensure_ascii=False)}" for key, value in fields.items())
    return f'- {{{", ".join(listed)}, reason: ""}}'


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
