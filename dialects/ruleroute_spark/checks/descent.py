"""Follows a cascade in a loop, since Spark's recursion stops at no cycle and after a hundred steps."""

from collections.abc import Iterator, Sequence
from itertools import count

from ruleroute.sql.graph.relations import Relation, union, view
from ruleroute_spark.checks.table import SparkTable

# Most cascades end sooner than this.
_PLAIN_STEPS = 3


def descend(table: SparkTable, seeds: Sequence[str]) -> Iterator[Relation]:
    """Each step is a job. So a row also gets a jump to an ancestor, whose length doubles with every step."""
    made = table.made
    edges = table["edges"]
    fallen = table["fallen_0"]
    jumps = f"(SELECT child, min(parent) AS parent FROM {edges} GROUP BY child)"
    yield Relation(fallen, f"SELECT DISTINCT id FROM ({union(seeds)})")
    for step in count(1):
        if not made.count(fallen):
            break
        ways = edges
        if step > _PLAIN_STEPS:
            twice = f"SELECT a.child, b.parent FROM {jumps} AS a JOIN {jumps} AS b ON a.parent = b.child"
            jumps = table[f"jumps_{step}"]
            yield Relation(jumps, twice)
            ways = f"(SELECT * FROM {edges} UNION ALL SELECT * FROM {jumps})"
        before, fallen = fallen, table[f"fallen_{step}"]
        children = f"SELECT child FROM {ways} LEFT SEMI JOIN {before} ON parent = id"
        yield Relation(fallen, f"SELECT id FROM {before} UNION {children}")
        if made.count(fallen) == made.count(before):
            break
    yield view(table["fallen"], f"SELECT id FROM {fallen}")
