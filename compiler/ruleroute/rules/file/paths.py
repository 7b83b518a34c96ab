"""Finds the rule files: those that are named, or else the usual one."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import Enum
from numbers import Number
from os import PathLike
from pathlib import Path

import yaml

from ruleroute.diagnostics import Place, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import Embedded
from ruleroute.files import RuleFile, TextFile, expand
from ruleroute.model.rules import RULE_FILE_SUFFIXES
from ruleroute.rules.file.overrides import Overrides
from ruleroute.support.arguments import Rules, SchemaMap, Vars, as_paths

USUAL_NAMES = ("ruleroute.yml", "ruleroute.yaml")
_STORE = ".ruleroute"
_DEEPEST = 50


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


@dataclass(frozen=True)
class RuleFiles:
    """Those of a command, with what it says in place of what they do. It is false without any."""

    paths: Sequence[RuleFile] = ()
    overrides: Overrides = field(default_factory=Overrides)

    def __bool__(self) -> bool:
        return bool(self.paths)


def as_rules(rules: Rules | None, variables: Vars | None = None, schema_map: SchemaMap | None = None) -> RuleFiles:
    """A mapping is read as the file that it would be, so that an error can show its line."""
    overrides = Overrides.of(variables, schema_map)
    if not isinstance(rules, Mapping):
        return RuleFiles(as_paths(rules), overrides)
    text = yaml.dump(_plain(rules), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
    return RuleFiles((TextFile("<rules>", text),), overrides)


def _plain(value: object, depth: int = 0) -> object:
    if depth > _DEEPEST:
        raise refusal("`rules` is nested too deeply, or holds itself")
    if isinstance(value, Mapping):
        return {_plain(key, depth + 1): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return [_plain(item, depth + 1) for item in sorted(value, key=str)]
    if isinstance(value, Enum):
        return _plain(value.value, depth)
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, PathLike):
        return os.fspath(value)
    if isinstance(value, str | Number | date):
        return str(value)
    raise refusal(
        f"`rules` cannot hold {type(value).__name__}",
        remedy="Give what a rule file has: texts, numbers, lists and dicts.",
    )


def on_disk(rules: RuleFiles, purpose: str) -> list[Path]:
    paths = [path for path in rules.paths if isinstance(path, Path)]
    if len(paths) < len(rules.paths):
        raise refusal(f"{purpose} needs the rules as a file", remedy="Save them as one, and give its path.")
    return paths


def store_folder(rules: RuleFiles) -> Path:
    """Beside the rules, or else in the current folder."""
    first = rules.paths[0] if rules else None
    if not isinstance(first, Path):
        return Path(_STORE)
    return (first if first.is_dir() else first.parent) / _STORE


def local_store(rules: RuleFiles) -> str:
    """The URL of a session that has no database."""
    return Embedded.of(registry.embedded()).url(store_folder(rules))


def optional_rules(named: RuleFiles) -> RuleFiles:
    """For the commands that do without a rule file if none is named, and the usual one is not there."""
    if named:
        return named
    # A broken link is a rule file that cannot be read, not the lack of one.
    usual = [Path(name) for name in USUAL_NAMES if os.path.lexists(name)]
    if len({os.path.realpath(path) for path in usual}) > 1:
        raise refusal(f"there are both {' and '.join(USUAL_NAMES)}", remedy="Remove one, or name the rules with -r.")
    return replace(named, paths=usual[:1])


def required_rules(named: RuleFiles) -> RuleFiles:
    """With the usual name where there is no file, for the reader to complain of."""
    return optional_rules(named) or replace(named, paths=[Path(USUAL_NAMES[0])])


def edited_file(named: Sequence[Path] | None) -> Path:
    """The one that is named, or else the usual one."""
    (path,) = on_disk(required_rules(as_rules(named)), "editing")
    return path


def rule_files(paths: Sequence[RuleFile]) -> list[RuleFile]:
    """Each file once, though it is named twice, or with its folder."""
    files: dict[object, RuleFile] = {}
    for path in paths:
        if isinstance(path, TextFile):
            files[path] = path
            continue
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long
            remedy = "Name a rule file or a folder of them with -r. `ruleroute demo` shows what one looks like."
            raise refusal("no such rule file", Place(str(path)), remedy)
        for file in expand(path, RULE_FILE_SUFFIXES):
            files.setdefault(file.resolve(), file)
    return list(files.values())
