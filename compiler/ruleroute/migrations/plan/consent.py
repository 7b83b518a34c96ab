"""The constraints that the user has named with --allow-drop."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, closest, refusal
from ruleroute.model.conditions import NotNull
from ruleroute.model.names import TableName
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
    # By a tenant's table: its pattern, by which one name stands for the constraint of every tenant.
    tenancies: Mapping[TableName, str]
    _meant: dict[str, set[_Identity]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.names:
            meant = self._by_spelling.get(name, [])
            self._meant[name] = set(map(_identity, meant))
            if len(choices := {str(self._general(existing)) for existing in meant}) > 1:
                remedy = f"Write {' or '.join(sorted(choices))}."
                raise refusal(f"--allow-drop {name} could mean several constraints", remedy=remedy)

    @cached_property
    def _by_spelling(self) -> dict[str, list[Existing]]:
        spelled = defaultdict(list)
        for existing in self.candidates:
            for name in {existing.name, _identity(existing).name}:
                owners = {existing.table.name, str(existing.table), self._general(existing).table}
                for spelling in (name, *(f"{owner}.{name}" for owner in owners)):
                    spelled[spelling].append(existing)
        return spelled

    @cached_property
    def _ambiguous(self) -> set[str]:
        return {name for name, meant in self._by_spelling.items() if len(set(map(self._general, meant))) > 1}

    def _general(self, existing: Existing) -> _Identity:
        table = existing.table
        return _identity(existing)._replace(table=f"{self.tenancies.get(table, table.schema)}.{table.name}")

    def covers(self, existing: Existing) -> bool:
        return any(_identity(existing) in meant for meant in self._meant.values())

    def flag(self, existing: Existing) -> str:
        """The option that names it, as briefly as is unambiguous."""
        identity = self._general(existing)
        name = identity.name
        if name in self._ambiguous or isinstance(existing.condition, NotNull):
            name = str(identity)
        if self.in_env_py:
            return f"{name!r} to ruleroute_allow_drop in env.py"
        return f"--allow-drop {shlex.quote(name)}"

    def report_unused(self, found: Diagnostics) -> None:
        """Only a warning, since the same command is run again after the constraint has gone."""
        for name, meant in self._meant.items():
            if meant:
                continue
            guess = closest(name, self._by_spelling)
            remedy = f"Did you mean {guess}?" if guess else ""
            found.warn(f"--allow-drop {name} names no constraint of these tables", remedy=remedy)


def _identity(existing: Existing) -> _Identity:
    if isinstance(existing.condition, NotNull) and existing.constraint.where is None:
        return _Identity(str(existing.table), existing.condition.column)
    return _Identity(str(existing.table), existing.name)
