"""Changes to a schema."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum

from ruleroute.model.conditions import Condition
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName


class Phase(StrEnum):
    GUARD = "guard"  # new rows must obey
    VALIDATE = "validate"  # old rows are shown to obey
    DROP = "drop"


@dataclass(frozen=True, slots=True)
class Mark:
    """The comment that ruleroute leaves on what it creates. docs/compile.md specifies the format."""

    definition: str
    rollout: str
    project: str | None
    rule: str

    @property
    def any_rollout(self) -> str:
        """How the mark of this same constraint starts, whichever script created it."""
        return f"ruleroute/1 {self.definition} "

    @property
    def this_rollout(self) -> str:
        return f"{self.any_rollout}{self.rollout} "

    @staticmethod
    def rollout_of(comment: str) -> str | None:
        found = re.match(r"ruleroute/1 \w+ (\w+) ", comment)
        return found[1] if found else None

    def __str__(self) -> str:
        project = {"project": self.project} if self.project else {}
        return self.this_rollout + json.dumps({**project, "rule": self.rule})


@dataclass(frozen=True, slots=True)
class Addition:
    """A constraint that the schema should gain."""

    table: TableName
    name: str
    condition: Condition
    where: Expression | None
    mark: Mark
    # Routed without column types, so the engine should confirm that it may be a constraint.
    assumed: bool = False
    # The columns of a key that the same rollout or the schema keeps from being NULL.
    mandatory: frozenset[str] = frozenset()
    # The name is the user's choice, and not a derived one.
    named: bool = False


@dataclass(frozen=True, slots=True)
class Step:
    """Statements that succeed or fail together, unless `atomic` is off."""

    table: TableName
    rule: str
    phase: Phase
    purpose: str
    statements: tuple[str, ...]
    lock: str
    scans: bool = False
    # An SQL condition, true while the step is still to be done. It makes scripts safe to run again.
    when: str | None = None
    atomic: bool = True
    hazards: tuple[str, ...] = ()
