"""An order among things that wait for each other."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

Item = TypeVar("Item")


def in_turn(waits_for: Mapping[Item, set[Item]]) -> Iterator[Item]:
    """Each after those that it waits for, as far as a cycle allows."""
    waiting = {name: others - {name} for name, others in waits_for.items()}
    while waiting:
        first = min(waiting, key=lambda name: not waiting[name].isdisjoint(waiting))
        del waiting[first]
        yield first
