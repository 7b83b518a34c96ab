"""What a dbt project's folder says beyond its properties files."""

from pathlib import Path

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.files import read_text
from ruleroute.interop.importers.draft import Draft
from ruleroute.interop.importers.items import Item
from ruleroute.rules.file.document import MAX_BYTES, read_document

SETTINGS = "dbt_project.yml"

_TELLING = ("severity", "where", "error_if", "warn_if", "fail_calc", "limit", "enabled")
_MANIFEST = "Run `dbt parse`, and import target/manifest.json."


def folders(path: Path) -> list[Path]:
    """Those around a file, up to its project's. Outside a project, up to `models`, or else only its own."""
    around = [*path.resolve().parents]
    ends = [f for f in around if (f / SETTINGS).is_file()] or [f for f in around if f.name == "models"] or around
    return around[: around.index(ends[0]) + 1]


def is_in_staging(path: Path) -> bool:
    return any(folder.name == "staging" and not (folder / SETTINGS).is_file() for folder in folders(path))


def read_settings(folder: Path) -> Item:
    file = folder / SETTINGS
    value = read_document(read_text(file, MAX_BYTES), Diagnostics()) if file.is_file() else None
    return Item(value, Place(str(file)))


def refuse_configured(path: Path) -> None:
    """Which tests such a setting reaches only dbt can tell, and a warning must not become a constraint."""
    root = read_settings(folders(path)[-1])
    pending = [root["tests"], root["data_tests"]]
    while pending:
        for key, item in pending.pop().entries.items():
            if key.removeprefix("+") in _TELLING:
                raise refusal(
                    f"this sets `{key}` for tests, and the properties files do not show it", item.place, _MANIFEST
                )
            if item.is_mapping and not key.startswith("+"):
                pending.append(item)


def list_singular(draft: Draft, folder: Path) -> list[str]:
    """Gives the files of a project's singular tests."""
    root = read_settings(folder)
    if not root:
        return []
    paths: list[Path] = []
    for name in [item.written for item in root["test-paths"].items] or ["tests"]:
        paths += (path for path in (folder / name).rglob("*.sql") if "generic" not in path.relative_to(folder).parts)
    paths.sort()
    for path in paths:
        with draft.test(Item(None, Place(str(path), 1, 1)), path.stem):
            raise refusal("a singular test is read only from a manifest")
    return [str(path) for path in paths]
