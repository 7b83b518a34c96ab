"""Chooses the rows that a report shows of one run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ruleroute.diagnostics import MASK
from ruleroute.model.finding_results import Finding
from ruleroute.model.history import Parent, StoredTable
from ruleroute.model.results import PARENT_FELL
from ruleroute.store.archive import Archive

ROWS = 2000
_FEWEST_PER_RULE = 3
# How far a chain of rejected parents is followed.
_GENERATIONS = 5


@dataclass(frozen=True)
class Sample:
    findings: Sequence[Finding]
    # By a finding's table, row and rule: the row of the parent that did not pass.
    parents: Mapping[tuple[str, int | None, str], int]


def rows_per_rule(counts: Sequence[int]) -> int:
    """What rare rules leave over goes to the others."""
    left = ROWS
    for position, count in enumerate(sorted(counts)):
        if count * (len(counts) - position) > left:
            return max(left // (len(counts) - position), _FEWEST_PER_RULE)
        left -= count
    return max(counts, default=0)


def read_sample(archive: Archive, tables: Sequence[StoredTable], per_rule: int) -> Sample:
    """`tables` are of one run. A child that fell with its parent brings that along."""
    if not any(rule.findings for table in tables for rule in table.rules):
        return Sample((), {})
    run_id = tables[0].run_id
    names = {table.table_name for table in tables}
    keys = {(t.table_name, r.rule): r.parent for t in tables for r in t.rules if r.parent and r.parent.table in names}
    findings = added = [finding for finding in archive.sample(run_id, per_rule) if finding.table in names]
    parents: dict[tuple[str, int | None, str], int] = {}
    for _ in range(_GENERATIONS):
        children = defaultdict(list)
        for finding in added:
            if (finding.table, finding.rule) in keys and finding.message.endswith(PARENT_FELL):
                children[finding.table, finding.rule].append(finding)
        lacking: dict[str, set[int]] = defaultdict(set)
        for reference, own in children.items():
            found = _parent_rows(archive, keys[reference], own)
            parents |= found
            lacking[keys[reference].table].update(found.values())
        for finding in findings:
            lacking[finding.table].discard(finding.row_id)
        added = [found for table, ids in lacking.items() for found in archive.findings_of(run_id, table, ids)]
        findings = [*findings, *added]
    return Sample(findings, parents)


def _parent_rows(archive: Archive, key: Parent, children: Sequence[Finding]) -> dict[tuple[str, int | None, str], int]:
    """A parent is known by the columns that label it, so they must be those referred to, and not be masked."""
    wanted = {}
    for child in children:
        values = [child.value.get(column) for column in key.columns]
        if values and not {None, MASK} & {*values}:
            wanted[child.table, child.row_id, child.rule] = tuple(map(str, values))
    if not wanted:
        return {}
    first, *_ = columns = list(key.columns.values())
    candidates = archive.rejected_keys(children[0].run_id, key.table, first, {values[0] for values in wanted.values()})
    rows = {tuple(row_key.get(column) for column in columns): row_id for row_id, row_key in reversed(candidates)}
    return {child: rows[values] for child, values in wanted.items() if values in rows}
