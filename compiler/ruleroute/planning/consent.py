"""The constraints that the user has named with --allow-drop."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ruleroute.diagnostics import Diagnostics, closest, refusal
from ruleroute.model.conditions import NotNull
from ruleroute.model.steps import Existing


@dataclass
class Consent:
    names: Sequence[str]
    candidates: Sequence[Existing]
    # The plugin has no command line.
    in_env_py: bool
    _meant: dict[str, set[tuple[str, str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.names:
            self._meant[name] = meant = {_identity(e) for e in self.candidates if name in _spellings(e)}
            if len(meant) > 1:
                choices = " or ".join(sorted(".".join(identity) for identity in meant))
                raise refusal(f"--allow-drop {name} could mean several constraints", remedy=f"Write {choices}.")

    def covers(self, existing: Existing) -> bool:
        return any(_identity(existing) in meant for meant in self._meant.values())

    def flag(self, existing: Existing) -> str:
        """The option that names it, as briefly as is unambiguous."""
        name = _identity(existing)[1]
        alone = {_identity(other) for other in self.candidates if name in _spellings(other)} <= {_identity(existing)}
        bare = alone and not isinstance(existing.condition, NotNull)
        name = name if bare else ".".join(_identity(existing))
        return f"{name!r} to ruleroute_allow_drop in env.py" if self.in_env_py else f"--allow-drop {shlex.quote(name)}"

    def report_unused(self, found: Diagnostics) -> None:
        """Only a warning, since the same command is run again after the constraint has gone."""
        for name in (name for name, meant in self._meant.items() if not meant):
            guess = closest(name, {spelling for existing in self.candidates for spelling in _spellings(existing)})
            found.warn(
                f"--allow-drop {name} names no constraint of these tables",
                remedy=f"Did you mean {guess}?" if guess else "",
            )


def _identity(existing: Existing) -> tuple[str, str]:
    condition = existing.condition
    is_column = isinstance(condition, NotNull) and existing.constraint.where is None
    return str(existing.table), condition.column if isinstance(condition, NotNull) and is_column else existing.name


def _spellings(existing: Existing) -> Iterable[str]:
    for name in {existing.name, _identity(existing)[1]}:
        yield from (name, f"{existing.table.name}.{name}", f"{existing.table}.{name}")
