"""What owners are told."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

# A rule fails; or the table's batch is held, its run broke, or it has had none.
Kind = Literal["rule", "held", "broken", "overdue"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Alert:
    table: str
    kind: Kind
    rule: str | None
    change: Literal["new", "still_failing", "recovered"]
    severity: str
    since: str | None
    # What was seen, without any value of the data.
    detail: str


class Told(NamedTuple):
    """A row of `alert`."""

    table_name: str
    kind: Kind
    rule: str | None
    severity: str
    owner: str | None
    since: datetime
    # By the run's clock.
    told_at: datetime
