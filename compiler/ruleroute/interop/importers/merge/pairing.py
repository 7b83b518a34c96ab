"""Finds which of a table's rules, in the record, in the import and in the file, are the same one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ruleroute.interop.importers.merge.listing import ListedRule
from ruleroute.interop.importers.merge.offer import OfferedRule
from ruleroute.interop.importers.merge.record import Hashes, Recorded, hashed
from ruleroute.model.conditions import Unique

Left = TypeVar("Left")
Right = TypeVar("Right")


def _pair(
    pairs: dict[Left, Right],
    lefts: Iterable[Left],
    rights: Iterable[Right],
    left_key: Callable[[Left], Hashable],
    right_key: Callable[[Right], Hashable],
    *,
    if_alone: bool = False,
) -> None:
    """Adds those that are still single and have the same key. With `if_alone`, no others may have it."""
    taken = set(pairs.values())
    groups: dict[Hashable, tuple[list[Left], list[Right]]] = defaultdict(lambda: ([], []))
    for left in (left for left in lefts if left not in pairs):
        groups[left_key(left)][0].append(left)
    for right in (right for right in rights if right not in taken):
        groups[right_key(right)][1].append(right)
    for key, (ones, others) in groups.items():
        if key is not None and (not if_alone or len(ones) == len(others) == 1):
            pairs.update(zip(ones, others, strict=False))


def _whole(fingerprint: str, options: Hashes) -> Hashable:
    return fingerprint, frozenset(options.items())


# From the surest to the least sure.
_ALIKE: tuple[Callable[[str, Hashes], Hashable], ...] = (
    _whole,
    lambda fingerprint, options: (fingerprint, options.get("name")),
    lambda fingerprint, options: fingerprint,
)


def with_offers(
    recorded: Sequence[Recorded], offered: Sequence[OfferedRule], covers: Callable[[str], bool]
) -> dict[OfferedRule, Recorded]:
    pairs: dict[Recorded, Recorded] = {}
    new = [rule.recorded for rule in offered]
    covered = [old for old in recorded if covers(old.origin)]

    def by(old: Sequence[Recorded], key: Callable[[Recorded], Hashable], *, if_alone: bool = False) -> None:
        _pair(pairs, new, old, key, key, if_alone=if_alone)

    for alike in _ALIKE:
        by(covered, lambda rule: alike(rule.fingerprint, rule.options))  # noqa: B023 - it is called at once
    # Names that an import has numbered shift when a test goes, so the subject comes first.
    by(covered, lambda rule: rule.subject, if_alone=True)
    by(covered, lambda rule: rule.options.get("name"), if_alone=True)
    return {rule: pairs[rule.recorded] for rule in offered if rule.recorded in pairs}


def with_file(recorded: Sequence[Recorded], listed: Sequence[ListedRule]) -> dict[Recorded, ListedRule]:
    """A rule whose test and name have both been edited is another rule."""
    pairs: dict[Recorded, ListedRule] = {}
    for alike in _ALIKE:
        _pair(
            pairs,
            recorded,
            listed,
            lambda old: alike(old.fingerprint, old.options),  # noqa: B023 - it is called at once
            lambda rule: alike(rule.fingerprint, rule.hashes),  # noqa: B023
        )
    _pair(pairs, recorded, listed, lambda old: old.options.get("name"), lambda rule: hashed(rule.rule.name))
    _pair(pairs, recorded, listed, lambda old: old.subject, lambda rule: hashed(rule.rule.name), if_alone=True)
    return pairs


def counterparts(offered: Sequence[OfferedRule], listed: Sequence[ListedRule]) -> dict[OfferedRule, ListedRule]:
    """For new tests: the rules that say the same, have their names, or are the table's primary key too."""
    pairs: dict[OfferedRule, ListedRule] = {}
    keys: tuple[Callable[[ListedRule], Hashable], ...] = (
        lambda rule: _whole(rule.fingerprint, rule.hashes),
        lambda rule: rule.fingerprint,
        lambda rule: rule.rule.name,
        lambda rule: (isinstance(key := rule.rule.condition, Unique) and key.primary) or None,
    )
    for key in keys:
        _pair(pairs, offered, listed, lambda rule: key(rule.listed), key)  # noqa: B023 - it is called at once
    return pairs
