"""An export from start to end. It replaces only files that an export wrote."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruleroute.diagnostics import Place, refusal
from ruleroute.engine.ddl import Ddl
from ruleroute.files import RuleFile, refuse_to_replace, replace_file
from ruleroute.interop.exporters import dbt, odcs
from ruleroute.interop.exporters.losses import Losses
from ruleroute.interop.exporters.written import Written
from ruleroute.model.exchange import Export
from ruleroute.project import open_project
from ruleroute.rules.file.dumper import dump

_SIGN = "Written by ruleroute export"


def export(rules: Sequence[RuleFile], to: str, out: Path | None) -> Export:
    if to not in ("dbt", "odcs"):
        raise refusal(f"there is no export to {to!r}", remedy="Write dbt or odcs.")
    if to == "dbt" and out and (out.is_file() or out.suffix in (".yml", ".yaml")):
        raise refusal("a dbt project is a folder", Place(str(out)), "Name one, such as dbt_checks.")
    with open_project(rules, None, Ddl(), purpose="export") as project:
        written = Written.read(rules)
        lose = Losses()
        if to == "dbt":
            parts = dbt.project_files(project, written, lose)
        else:
            parts = {"contract.odcs.yaml": odcs.contract(project, written, lose)}
    files = {name: _text(part) for name, part in parts.items()}
    if out:
        _write({out / name if to == "dbt" else out: text for name, text in files.items()}, out / "tests")
    count = sum(len(table.rules) + len(table.batch_rules) for table in project.tables)
    return Export(format=to, files=files, rules=count, losses=tuple(lose.found), warnings=project.warnings)


def _text(part: dict[str, Any] | str) -> str:
    if isinstance(part, str):
        return f"-- {_SIGN}.\n{part}"
    return f"# {_SIGN}.\n" + dump(part)


def _write(files: dict[Path, str], tests: Path) -> None:
    for path in files:
        refuse_to_replace(path, _SIGN.encode(), "from an export")
    for path, text in files.items():
        replace_file(path, text.encode())
    # The test of a rule that has gone since would go on failing.
    for path in set(tests.glob("*.sql")) - files.keys():
        if path.is_file() and path.read_bytes().startswith(f"-- {_SIGN}".encode()):
            path.unlink()
