"""A dbt project's files, for what decides where its tables are. Nothing in them is run."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, InputError, Place
from ruleroute.files import read_text
from ruleroute.interop.importers.dbt.building import HOOKS
from ruleroute.interop.importers.dbt.project import SETTINGS, folders, read_settings
from ruleroute.interop.importers.dbt.relations import REFERENCE
from ruleroute.interop.importers.items import Item, item_of
from ruleroute.rules.file.document import MAX_BYTES, read_document

Config = dict[str, Item]

_FOLDERS = {"models": "model", "seeds": "seed", "snapshots": "snapshot", "macros": "macro", "tests": "test"}
_TELLING = re.compile(
    r"\b(alias|schema|database|target_schema|target_database"
    r"|materialized|incremental_strategy|unique_key|pre[-_]hook|post[-_]hook)['\"]?\s*[=:]"
)
# A hook has Jinja inside its quotes.
_ARGUMENTS = r"""\((?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^"'])*?\)"""
CONFIG_CALL = re.compile(rf"\{{\{{-?\s*config\s*({_ARGUMENTS})\s*-?}}}}|\bdbt\.config(\(.*?\))\s*$", re.S | re.M)
SNAPSHOT = re.compile(r"\{%-?\s*snapshot\s+(\w+)(.*?)endsnapshot", re.S)
COMMENT = re.compile(r"\{#.*?#}", re.S)
_MACRO = re.compile(r"\{%-?\s*(macro|test)\s+(\w+)")
_WORDS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class Definition:
    """Of a model, a seed or a snapshot."""

    path: Path
    # Those between the section's own and the file.
    folders: Sequence[str]
    code: str

    @property
    def config(self) -> Config:
        """What only Jinja could work out stays a template."""
        found: dict[str, object] = {}
        for call in CONFIG_CALL.finditer(self.code):
            arguments = call[1] or call[2]
            found |= {key: f"{{{{ config({key}=...) }}}}" for key in _TELLING.findall(arguments)}
            if not self._is_conditional(call):
                found |= _constants(arguments)
        return item_of(found, Place(str(self.path))).entries

    @property
    def references(self) -> list[re.Match[str]]:
        """The calls of ref() and source() that dbt is sure to see."""
        return [call for call in REFERENCE.finditer(self.code) if not self._is_conditional(call)]

    def _is_conditional(self, call: re.Match[str]) -> bool:
        before = self.code[: call.start()]
        return len(re.findall(r"\{%-?\s*if\b", before)) > len(re.findall(r"\{%-?\s*endif", before))


def _constants(arguments: str) -> dict[str, object]:
    found: dict[str, object] = {}
    with suppress(SyntaxError, ValueError, RecursionError):
        call = ast.parse(f"config{arguments}", mode="eval").body
        if not isinstance(call, ast.Call):
            return found
        pairs = {str(keyword.arg): keyword.value for keyword in call.keywords}
        for given in call.args:
            if isinstance(given, ast.Dict):
                members = zip(given.keys, given.values, strict=True)
                pairs |= {str(key.value): value for key, value in members if isinstance(key, ast.Constant)}
        for name, value in pairs.items():
            if isinstance(value, ast.Constant) and isinstance(value.value, str | bool | None):
                found[name] = value.value
            elif isinstance(value, ast.Name) and value.id in _WORDS:
                found[name] = _WORDS[value.id]
            elif isinstance(value, ast.List | ast.Tuple):
                with suppress(ValueError):  # it holds a call
                    found[name] = [str(ast.literal_eval(item)) for item in value.elts]
    return found


@dataclass(frozen=True)
class Layout:
    folder: Path

    @staticmethod
    def around(path: Path) -> "Layout | None":
        folder = folders(path)[-1]
        return Layout(folder) if (folder / SETTINGS).is_file() else None

    @cached_property
    def settings(self) -> Item:
        return read_settings(self.folder)

    def _files(self, section: str, *suffixes: str) -> Iterator[tuple[Path, Sequence[str]]]:
        for name in [item.written for item in self.settings[f"{_FOLDERS[section]}-paths"].items] or [section]:
            for path in sorted((self.folder / name).rglob("*")):
                if path.suffix.lower() in suffixes and path.is_file():
                    yield path, path.relative_to(self.folder / name).parts[:-1]

    @cached_property
    def definitions(self) -> dict[tuple[str, str], Definition]:
        """By section and name."""
        found = {("seeds", path.stem): Definition(path, parts, "") for path, parts in self._files("seeds", ".csv")}
        for path, parts in self._files("models", ".sql", ".py"):
            found["models", path.stem] = Definition(path, parts, _code(path))
        for path, parts in self._files("snapshots", ".sql"):
            for name, code in SNAPSHOT.findall(_code(path)):
                found["snapshots", name] = Definition(path, [*parts, path.stem], code)
        return found

    def macros(self) -> Iterator[str]:
        for path, _ in (*self._files("macros", ".sql"), *self._files("tests", ".sql")):
            yield from (f"test_{name}" if kind == "test" else name for kind, name in _MACRO.findall(_code(path)))

    def properties(self) -> Iterator[Item]:
        for section in ("models", "seeds", "snapshots"):
            for path, _ in self._files(section, ".yml", ".yaml"):
                with suppress(InputError):  # whatever it describes then counts as unknown
                    yield Item(read_document(read_text(path, MAX_BYTES), Diagnostics()), Place(str(path)))

    def folders_of(self, path: Path) -> Sequence[str]:
        """Of a properties file, below the folder of its section."""
        return path.resolve().relative_to(self.folder).parts[1:-1]

    def config(self, section: str, path: Sequence[str]) -> Config:
        """What dbt_project.yml sets on the way down that path."""
        return {key: item for level in self.levels(section, path) for key, item in level.items()}

    def levels(self, section: str, path: Sequence[str]) -> Iterator[Config]:
        level = self.settings[section]
        for step in (str(self.settings["name"].data), *path, None):
            entries = level.entries if level.is_mapping else {}
            yield {
                key.removeprefix("+"): item
                for key, item in entries.items()
                if key[:1] == "+" or key in HOOKS or not item.is_mapping
            }
            if step not in entries:
                break
            level = entries[step]


def _code(path: Path) -> str:
    """Only ASCII matters here, whatever the file's encoding."""
    return COMMENT.sub("", path.read_bytes().decode(errors="replace"))
