from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> defaultdict[Key, list[Item]]:
    """In their order. A key that none has gives an empty list."""
    groups: defaultdict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def connected(items: Sequence[Item], keys: Callable[[Item], Iterable[Hashable]]) -> Iterator[list[Item]]:
    """Each item with all that share a key with it, also by way of others."""
    members = defaultdict(list)
    for item in items:
        for key in keys(item):
            members[key].append(item)
    seen = set()
    for first in items:
        group = []
        pending = [first]
        while pending:
            if (item := pending.pop()) not in seen:
                seen.add(item)
                group.append(item)
                pending += (mate for key in keys(item) for mate in members.pop(key, ()))
        if group:
            yield group
