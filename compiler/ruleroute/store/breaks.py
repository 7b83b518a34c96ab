"""Reads and writes `run_log.unfinished`: the tables that a run has set out to judge, and has not."""

import json
from collections.abc import Sequence

from ruleroute.model.history import Span, StoredBreak
from ruleroute.model.results import Break
from ruleroute.store.store import Store, unfinished_json


def read_breaks(store: Store, span: Span) -> list[StoredBreak]:
    """The oldest first. Only the span's `until` and `up_to_run` count."""
    if not store.is_extended():
        return []
    syntax = store.syntax
    filters = ["r.unfinished IS NOT NULL", "v.status <> 'running'"]
    if span.until:
        filters.append(f"r.as_of <= {syntax.timestamp(span.until)}")
    if span.up_to_run:
        filters.append(f"r.run_id <= {span.up_to_run}")
    rows = store.execute(
        f"SELECT r.run_id, {syntax.timestamp_output('r.as_of')}, {syntax.as_json('r.unfinished')}\n"
        f"FROM {store.schema}.run_log AS r JOIN {store.schema}.run AS v ON v.run_id = r.run_id\n"
        f"WHERE {' AND '.join(filters)}"
    )
    breaks = [
        StoredBreak(run_id, syntax.read_timestamp(as_of), Break(**item))
        for run_id, as_of, listed in rows
        for item in json.loads(listed)
    ]
    return sorted(breaks, key=lambda found: (found.as_of, found.run_id))


def write_breaks(store: Store, run_id: int, breaks: Sequence[Break]) -> None:
    listed = store.syntax.constant(unfinished_json(breaks))
    store.execute(f"UPDATE {store.schema}.run_log SET unfinished = {listed} WHERE run_id = {run_id}")
