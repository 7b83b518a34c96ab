"""The two parts into which a check splits a file or a frame."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from ruleroute.model.checks import COUNTERS

# A rejected row has these besides its own: how many findings of each severity, and the names of their rules.
RULES = "sys_rules"
VERDICT_COLUMNS = (*COUNTERS, RULES)


def beside_verdict(names: Sequence[Any]) -> list[Any]:
    """What a row's own columns are called then. All three counters are an earlier verdict, and give way: None."""
    keys = [str(name).lower() for name in names]
    is_verdict = all(counter in keys for counter in COUNTERS)
    return [
        name if key not in VERDICT_COLUMNS else None if is_verdict else f"{name}_given"
        for name, key in zip(names, keys, strict=True)
    ]


class Half(Enum):
    PASSED = auto()
    REJECTED = auto()
    # In place of the rows that pass, where the batch is held: their columns, and no row.
    NONE = auto()
