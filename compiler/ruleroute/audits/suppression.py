"""Findings that do not count: those that a rule file ignores, and those in a baseline."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ruleroute.diagnostics import Place, refusal
from ruleroute.files import read_text, replace_file
from ruleroute.model.audit_results import AuditFinding
from ruleroute.model.codes import Code
from ruleroute.model.names import fits
from ruleroute.model.rules import Ignore
from ruleroute.rules.file.document import MAX_BYTES

VERSION = 1
_ANEW = "Write it with --update-baseline."


def covers(ignore: Ignore, finding: AuditFinding) -> bool:
    if not (fits(ignore.code, finding.code) and ignore.names_table(finding.table)):
        return False
    if not fits(ignore.group, finding.group):
        return False
    if not ignore.columns:
        return True
    return bool(finding.columns) and all(_names_column(ignore, column) for column in _without_scope(finding))


def _names_column(ignore: Ignore, column: str) -> bool:
    return any(fits(pattern, column) for pattern in ignore.columns)


class BaselineEntry(NamedTuple):
    """A finding's identity. docs/audit.md specifies how it is stored."""

    table: str
    code: str
    kind: str
    columns: str
    name: str

    @staticmethod
    def of(finding: AuditFinding) -> "BaselineEntry":
        return BaselineEntry(*finding.identity)


def is_among(finding: AuditFinding, known: set[BaselineEntry]) -> bool:
    entry = BaselineEntry.of(finding)
    if entry.name:
        return entry in known
    # A near miss whose rows have been corrected is nothing new. Nor is a reference that has gained a scope.
    columns = (entry.columns, ", ".join(sorted(_without_scope(finding))))
    return any(entry._replace(code=code, columns=c) in known for code in (entry.code, Code.NEAR_MISS) for c in columns)


def _without_scope(finding: AuditFinding) -> Sequence[str]:
    """Of (tenant_id, author_id) for (tenant_id, id), author_id."""
    pairs = zip(finding.columns, finding.referenced_columns, strict=False)
    return [own for own, theirs in pairs if own != theirs] or finding.columns


def read_baseline(path: Path) -> set[BaselineEntry]:
    if not path.exists():
        raise refusal("no such baseline", Place(str(path)), _ANEW)
    file = read_text(path, MAX_BYTES)
    try:
        stored = json.loads(file.text)
        if stored["version"] != VERSION:
            raise refusal(
                f"this ruleroute reads baselines of version {VERSION}", Place(file.name), "Upgrade ruleroute."
            )
        return set(map(_entry, stored["findings"]))
    except json.JSONDecodeError as error:
        raise refusal(
            f"the baseline is not JSON: {error.msg}", file.place(error.pos), f"Mend it, or remove it. {_ANEW}"
        ) from None
    except (KeyError, TypeError, RecursionError):
        raise refusal(
            "this is not a baseline of ruleroute audit", Place(file.name), f"Name another file. {_ANEW}"
        ) from None


def _entry(stored: Mapping[str, object]) -> BaselineEntry:
    return BaselineEntry(*(str(stored[name]) for name in BaselineEntry._fields))


def write_baseline(
    path: Path, findings: Sequence[AuditFinding], old: set[BaselineEntry], was_sought: Callable[[BaselineEntry], bool]
) -> set[BaselineEntry]:
    """What this audit has not looked for stays in it."""
    known = {*map(BaselineEntry.of, findings), *(entry for entry in old if not was_sought(entry))}
    lines = ",\n".join(f"  {json.dumps(entry._asdict(), ensure_ascii=False)}" for entry in sorted(known))
    replace_file(path, f'{{"version": {VERSION}, "findings": [\n{lines}\n]}}\n'.encode())
    return known
