"""The two parts into which a check splits a file or a frame."""

from enum import Enum, auto

from ruleroute.model.checks import COUNTERS

# A rejected row has these besides its own: how many findings of each severity, and the names of their rules.
RULES = "sys_rules"
VERDICT_COLUMNS = (*COUNTERS, RULES)


class Half(Enum):
    PASSED = auto()
    REJECTED = auto()
    # In place of the rows that pass, where the batch is held: their columns, and no row.
    NONE = auto()
