"""Has PostgreSQL take, on a few rows, the ways that it keeps for many rows or many tables."""

from contextlib import contextmanager

import pytest

from ruleroute.sources.files import simple_lines, simple_records
from ruleroute_postgres.checks import exclusions, lookups, sizes, table

WAYS = {
    "plain": [],
    "large": [
        (table, "LARGE"),
        (simple_lines, "SMALLEST"),
        (exclusions, "FEWEST_INDEXED"),
        (lookups, "FEWEST_ROWS"),
        (lookups, "SCANS_PER_COPY"),
        (lookups, "ROWS_PER_ANSWER"),
    ],
    "crowded": [(sizes, "MOST_WITH_OWN")],
}


@contextmanager
def taken_as(way):
    with pytest.MonkeyPatch.context() as patch:
        for module, threshold in WAYS[way]:
            patch.setattr(module, threshold, 0)
        if way == "large":
            patch.setattr(simple_records, "BLOCK", 1)
        yield
