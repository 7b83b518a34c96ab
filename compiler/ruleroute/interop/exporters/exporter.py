"""An export from start to end. It replaces only files that an export wrote."""

from pathlib import Path
from typing import Any

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.engine.ddl import Ddl
from ruleroute.files import refuse_to_replace, replace_file
from ruleroute.interop.exporters import dbt, dbt_hook, odcs
from ruleroute.interop.exporters.losses import Losses
from ruleroute.interop.exporters.written import Written
from ruleroute.model.exchange import Export
from ruleroute.project import open_project
from ruleroute.rules.file.dumper import dump
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.rules.file.reader import read_rulebook

_SIGN = "Written by ruleroute export"
_HOOK = "macros/ruleroute_constraints.sql"


def export(rules: RuleFiles, to: str, out: Path | None, db: str | None) -> Export:
    if to not in ("dbt", "dbt-hook", "odcs"):
        raise refusal(f"there is no export to {to!r}", remedy="Write dbt, dbt-hook or odcs.")
    if db is not None and to != "dbt-hook" and not read_rulebook(rules, None, Diagnostics()).depends_on_schema:
        raise refusal("--db has no effect here: only a hook goes by column types", remedy="Leave it out.")
    if to == "dbt-hook" and out and out.suffix != ".sql":
        raise refusal("dbt reads a macro only from a .sql file", Place(str(out)), f"Name one, such as {_HOOK}.")
    if to == "dbt" and out and (out.is_file() or out.suffix in (".yml", ".yaml")):
        raise refusal("a dbt project is a folder", Place(str(out)), "Name one, such as dbt_checks.")
    with open_project(rules, db, Ddl(), purpose="export") as project:
        project.require_matches("an export")
        assert project.rulebook
        written = Written(project.rulebook, project.schema)
        lose = Losses()
        if to == "dbt":
            parts = dbt.project_files(project, written, lose)
        elif to == "dbt-hook":
            parts = {_HOOK: dbt_hook.macro(project, lose)}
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
