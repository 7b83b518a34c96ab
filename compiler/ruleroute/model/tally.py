"""What an engine has counted, and the gate judges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from ruleroute.model.inputs import Input


class Measured(NamedTuple):
    # Those that the rule applies to.
    rows: int
    # Their NULLs, or the seconds since the newest.
    value: int | None


class Written(NamedTuple):
    """As the target reports it."""

    inserted: int
    updated: int


@dataclass(frozen=True, slots=True)
class Tally:
    """One table's outcome, as the database counted it."""

    # By the rule's name.
    findings: Mapping[str, int]
    input: int
    rejected: int
    repeated: int
    # Rows with a finding of a key, and of a reference.
    duplicates: int
    orphans: int
    # Of a load: what becomes of the rows that pass.
    new: int
    changed: int
    unchanged: int
    stale: int
    # By the name of each measured rule.
    measures: Mapping[str, Measured]
    inputs: Sequence[Input] = ()
    # The rows that were loaded with those before, and that the target no longer has as they were.
    gone: int = 0
    # The rows that belong with others, and of which there is no telling with which.
    unplaced: int = 0


class Missing(NamedTuple):
    """Of a snapshot."""

    # The target's rows that the batch lacks, and all that it could have had.
    lacking: int
    live: int
    # The batch's rejected rows that have no key.
    unreadable: int
    is_too_many: bool
    # The keys that several of its files have.
    shared: int
    # By a rule's number, how many of the lacking rows stay for its sake.
    staying: Mapping[int, int] = MappingProxyType({})

    @property
    def going(self) -> int:
        return self.lacking - sum(self.staying.values())
