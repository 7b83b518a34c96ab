"""Counts the old rows that new constraints refuse, in as few scans as it can. The dialect writes the queries."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ruleroute.engine.rollout import Offenders
from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.steps import Addition


class OffendingRows(NamedTuple):
    """A FROM item, and a condition on its rows."""

    source: str
    test: str


class CountError(Exception):
    """A query has failed, and the connection is still usable."""

    def __init__(self, reason: str, *, is_of_values: bool) -> None:
        super().__init__(reason)
        # A row has made a rule raise an error.
        self.is_of_values = is_of_values


# The constraints that one query counts. They have the same source.
Scan = Mapping[Addition, OffendingRows]
# It gives a count for each, or raises CountError.
CountQuery = Callable[[Scan], Sequence[int]]


def count_in_scans(
    offending: Mapping[Addition, OffendingRows], query: CountQuery, rules_per_scan: int
) -> dict[Addition, Offenders]:
    found: dict[Addition, Offenders] = {}
    for scan in _scans(offending, rules_per_scan):
        found |= _count(scan, query)
    return found


def _scans(offending: Mapping[Addition, OffendingRows], rules_per_scan: int) -> Iterator[Scan]:
    """The rules on single rows of a table share a scan. A key or a reference has its own."""
    groups: dict[str | Addition, list[Addition]] = defaultdict(list)
    for addition, rows in offending.items():
        if isinstance(addition.condition, NotNull | Predicate):
            groups[rows.source].append(addition)
        else:
            groups[addition].append(addition)
    for group in groups.values():
        for start in range(0, len(group), rules_per_scan):
            yield {addition: offending[addition] for addition in group[start : start + rules_per_scan]}


def _count(scan: Scan, query: CountQuery) -> dict[Addition, Offenders]:
    try:
        counts = dict(zip(scan, query(scan), strict=True))
    except CountError as error:
        if len(scan) == 1 or not error.is_of_values:
            return {addition: Offenders(None, _listing(rows), str(error)) for addition, rows in scan.items()}
        # One rule that raises must not cost the others their counts.
        found: dict[Addition, Offenders] = {}
        for addition, rows in scan.items():
            found |= _count({addition: rows}, query)
        return found
    return {addition: Offenders(counts[addition], _listing(rows)) for addition, rows in scan.items()}


def _listing(rows: OffendingRows) -> str:
    return f"SELECT * FROM {rows.source} WHERE {rows.test};"
