"""What `dismiss` and `forget` return."""

from collections.abc import Mapping
from dataclasses import dataclass

from ruleroute.model.finding_results import Finding, RejectedRow
from ruleroute.model.verdicts import HasVerdict


@dataclass(frozen=True, slots=True, kw_only=True)
class Dismissal:
    run_id: int
    reason: str
    dry_run: bool
    # Numbers of rows by table: those that were chosen, and those that belong with them.
    dismissed: Mapping[str, int]
    along: Mapping[str, int]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Erasure(HasVerdict):
    # Masked, as `findings` shows them.
    rows: tuple[RejectedRow, ...]
    findings: tuple[Finding, ...]
    # By table, the open rows that belong with those, and are dismissed.
    along: Mapping[str, int]
    # False if it was declined.
    confirmed: bool
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.confirmed

    def _failure(self) -> str:
        return "the erasure was declined"
