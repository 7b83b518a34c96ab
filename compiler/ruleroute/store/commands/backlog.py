"""Sums up the open rows: how many each rule holds back, whose they are, and since when."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from ruleroute.model.finding_results import Backlog
from ruleroute.model.history import Span
from ruleroute.model.rules import TableRules
from ruleroute.store.archive import Archive
from ruleroute.store.open_rows import OpenCount


def backlog(
    archive: Archive,
    counts: Sequence[OpenCount],
    rules: Collection[str],
    now: datetime,
    specs: Mapping[str, TableRules],
) -> list[Backlog]:
    """The oldest first. A row counts under each E rule that it breaks."""
    runs = sorted(archive.runs(), key=lambda run: run.run_id)
    owners = {table.table_name: table.owner for table in archive.history(Span(last=1))}
    held = archive.held_runs()
    groups: dict[tuple[str, str, bool], list[OpenCount]] = defaultdict(list)
    for run_id in {count.run_id for count in counts}:
        results = archive.results(run_id)
        mild = {(t.table_name, r.rule) for t in results for r in t.rules if r.severity != "E" or r.tolerated}
        for count in (count for count in counts if count.run_id == run_id):
            for rule in count.rules:
                if rule in rules if rules else (count.table, rule) not in mild:
                    groups[count.table, rule, run_id in held].append(count)
    lines = []
    for (table, rule, is_held), parts in groups.items():
        first = min(part.since for part in parts)
        since = next((run for run in runs if run.run_id >= first), runs[-1]).as_of  # the first may have been pruned
        line = Backlog(
            table=table,
            rule=rule,
            owner=(specs[table].rule_owners.get(rule) if table in specs else None) or owners.get(table),
            rows=sum(part.rows for part in parts),
            runs=tuple(sorted({part.run_id for part in parts})),
            since=since.isoformat(),
            age_days=max((now - since).days, 0),
            held=is_held,
        )
        lines.append((first, table, rule, is_held, line))
    return [line[-1] for line in sorted(lines)]
