"""What an import and an export return."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ruleroute.model.verdicts import HasVerdict


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportedFile:
    file: str
    format: str
    tests: int
    translated: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Untranslated:
    file: str
    line: int | None
    table: str | None
    test: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportChange:
    """Where a rule file and its tests differ, and what a merge does about it."""

    table: str
    # None for the table's own keys.
    rule: str | None
    action: Literal["add", "update", "remove", "keep"]
    detail: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Import(HasVerdict):
    # The rule file; with `merge` or `check`, as a merge leaves it.
    text: str
    files: tuple[ImportedFile, ...]
    tests: int
    translated: int
    rules: int
    # How many of the rules are routed to the schema, without a look at it.
    constraints: int
    # How many more dbt's post-hook can add.
    hooked: int
    untranslated: tuple[Untranslated, ...]
    changes: tuple[ImportChange, ...]
    # Only `check` leaves a file behind its tests.
    behind: bool
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.behind

    def _failure(self) -> str:
        tables = dict.fromkeys(change.table for change in self.changes)
        return f"the rule file is behind the tests of {', '.join(tables)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Loss:
    """What the other tool cannot hold."""

    table: str
    rule: str | None
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Export:
    format: str
    # The texts by file name.
    files: Mapping[str, str]
    rules: int
    losses: tuple[Loss, ...]
    warnings: tuple[str, ...]
