"""Whose a mark is: a project's, or for want of a `project`, a rule file's. docs/adoption.md states the policy."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ruleroute.model.marks import Mark
from ruleroute.model.rules import RULE_FILE_SUFFIXES, TableRules


class Source(NamedTuple):
    """A rule file as a mark names it."""

    # Its name, `#`, and a hash of where it is.
    folder: str
    file: str


@dataclass(frozen=True)
class Owner:
    """The rules of one table."""

    project: str | None
    source: Source
    # A table may have moved from one file of a run to another.
    sources: Collection[Source]
    path: Path
    records_folder: bool

    def owns(self, mark: Mark | None) -> bool:
        if mark is None or mark.project != self.project:
            return False
        if mark.project or not mark.file:
            return True
        return any(mark.file == file and mark.folder in (None, folder) for folder, file in self.sources)

    def is_stray(self, mark: Mark | None) -> bool:
        """Whether a file without a project made it that is nowhere near. That may have become this one."""
        if mark is None or mark.project or self.owns(mark):
            return False
        folder = self.path.parent
        if mark.folder:
            folder = folder.parent / folder_name(mark.folder)
        others = (folder / f"{mark.file}{suffix}" for suffix in RULE_FILE_SUFFIXES)
        is_near = any(other != self.path and os.path.isfile(other) for other in others)  # noqa: PTH113 - it never raises
        return not (mark.file and is_near)

    def mark(self, definition: str, rule: str, constraint: str) -> Mark:
        if self.project:
            return Mark(definition, "", self.project, rule, constraint)
        folder = self.source.folder if self.records_folder else None
        return Mark(definition, "", None, rule, constraint, file=self.source.file, folder=folder)


@dataclass(frozen=True)
class Owners:
    """The rule files of one run."""

    paths: Collection[Path]
    label: Callable[[Path], str]
    # Scripts and revisions are the same wherever they are written, so their marks name no folder.
    records_folder: bool
    # The files that were first applied from another folder.
    moved: Mapping[Source, Source] = field(default_factory=dict)

    @staticmethod
    def of(tables: Iterable[TableRules], label: Callable[[Path], str], *, records_folder: bool) -> "Owners":
        return Owners({_path(table) for table in tables}, label, records_folder)

    def owner(self, table: TableRules) -> Owner:
        path = _path(table)
        return Owner(table.project, self._source(path), self._sources, path, self.records_folder)

    @cached_property
    def _sources(self) -> set[Source]:
        return {self._source(path) for path in self.paths}

    def _source(self, path: Path) -> Source:
        source = Source(self.label(path.parent), path.stem)
        return self.moved.get(source, source)


def folder_name(label: str) -> str:
    """Of a `Source.folder`."""
    return label.rpartition("#")[0]


def _path(table: TableRules) -> Path:
    return Path(os.path.abspath(table.place.file))  # noqa: PTH100 - a link's target may be named anew for each release
