"""The constraints that the user has named with --allow-drop."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, closest, refusal
from ruleroute.model.conditions import NotNull
from ruleroute.model.steps import Existing


class _Identity(NamedTuple):
    table: str
    # For a NOT NULL, its column's.
    name: str

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"


@dataclass
class Consent:
    names: Sequence[str]
    candidates: Sequence[Existing]
    # The plugin has no command line.
    in_env_py: bool
    _meant: dict[str, set[_Identity]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.names:
            self._meant[name] = meant = {_identity(e) for e in self.candidates if name in _spellings(e)}
            if len(meant) > 1:
                choices = " or ".join(sorted(map(str, meant)))
                raise refusal(f"--allow-drop {name} could mean several constraints", remedy=f"Write {choices}.")

    def covers(self, existing: Existing) -> bool:
        return any(_identity(existing) in meant for meant in self._meant.values())

    def flag(self, existing: Existing) -> str:
        """The option that names it, as briefly as is unambiguous."""
        identity = _identity(existing)
        is_ambiguous = any(identity.name in _spellings(e) and _identity(e) != identity for e in self.candidates)
        name = identity.name
        if is_ambiguous or isinstance(existing.condition, NotNull):
            name = str(identity)
        if self.in_env_py:
            return f"{name!r} to ruleroute_allow_drop in env.py"
        return f"--allow-drop {shlex.quote(name)}"

    def report_unused(self, found: Diagnostics) -> None:
        """Only a warning, since the same command is run again after the constraint has gone."""
        for name, meant in self._meant.items():
            if meant:
                continue
            guess = closest(name, {spelling for existing in self.candidates for spelling in _spellings(existing)})
            remedy = f"Did you mean {guess}?" if guess else ""
            found.warn(f"--allow-drop {name} names no constraint of these tables", remedy=remedy)


def _identity(existing: Existing) -> _Identity:
    if isinstance(existing.condition, NotNull) and existing.constraint.where is None:
        return _Identity(str(existing.table), existing.condition.column)
    return _Identity(str(existing.table), existing.name)


def _spellings(existing: Existing) -> Iterable[str]:
    for name in {existing.name, _identity(existing).name}:
        yield from (name, f"{existing.table.name}.{name}", f"{existing.table}.{name}")
