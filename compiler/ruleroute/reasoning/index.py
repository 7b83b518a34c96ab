"""Finds, among a table's constraints, the few that one is worth comparing with."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ruleroute.reasoning.comparer import Meaning

Owner = TypeVar("Owner")

# Up to so many on the same columns are all compared, which seldom has to ask the server.
_FEW = 8


class MeaningIndex(Generic[Owner]):
    def __init__(self) -> None:
        self._by_columns: dict[frozenset[str], _Group[Owner]] = defaultdict(_Group)

    def add(self, owner: Owner, meaning: Meaning) -> None:
        group = self._by_columns[meaning.columns]
        group.owners.append(owner)
        group.meanings.append(meaning)

    def candidates(self, meaning: Meaning) -> list[Owner]:
        """In the order in which they were added. Any that is left out compares as DIFFERENT."""
        group = self._by_columns[meaning.columns]
        return [group.owners[position] for position in group.positions(meaning)]


@dataclass
class _Group(Generic[Owner]):
    # These two run side by side.
    owners: list[Owner] = field(default_factory=list)
    meanings: list[Meaning] = field(default_factory=list)
    by_form: dict[Hashable, list[int]] = field(default_factory=lambda: defaultdict(list))
    indexed: int = 0

    def positions(self, meaning: Meaning) -> list[int]:
        count = len(self.meanings)
        if count <= _FEW:
            return list(range(count))
        forms = list(_forms(meaning))
        if None in forms:
            return list(range(count))
        for position in range(self.indexed, count):
            for form in _forms(self.meanings[position]):
                self.by_form[form].append(position)
        self.indexed = count
        return sorted({position for form in (*forms, None) for position in self.by_form[form]})


def _forms(meaning: Meaning) -> Iterator[Hashable]:
    """Two meanings that may be the same share one of these. None stands for any."""
    yield meaning.written
    yield meaning.tidied
    if meaning.comparer.table:
        yield meaning.outline
        if meaning.served is not None:
            yield meaning.served
