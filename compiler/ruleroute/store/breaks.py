"""Reads and writes `run_log.unfinished`: the tables that a run has set out to judge, and has not."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from ruleroute.model.history import StoredBreak
from ruleroute.model.results import Break
from ruleroute.store.store import Store, unfinished_json


def read_breaks(store: Store) -> list[StoredBreak]:
    if not store.is_extended():
        return []
    syntax = store.syntax
    lately = syntax.timestamp(datetime.now(UTC) - timedelta(hours=6))
    rows = store.execute(
        f"SELECT r.run_id, r.command, {syntax.timestamp_output('r.as_of')}, r.{syntax.sql.quote('partial')},\n"
        f"{syntax.as_json('r.unfinished')}, CASE WHEN r.status = 'running' AND r.started_at > {lately} THEN 1 END\n"
        f"FROM {store.schema}.run_log AS r JOIN {store.schema}.run AS v ON v.run_id = r.run_id\n"
        "WHERE r.unfinished IS NOT NULL AND v.status <> 'running'"
    )
    breaks = [
        StoredBreak(run_id, command, syntax.read_timestamp(as_of), bool(partial), break_of(item), bool(is_in_doubt))
        for run_id, command, as_of, partial, listed, is_in_doubt in rows
        for item in json.loads(listed)
    ]
    if any(found.is_in_doubt for found in breaks) and store.has_waiting_run():
        return [found for found in breaks if not found.is_in_doubt]
    return breaks


def write_breaks(store: Store, run_id: int, breaks: Sequence[Break]) -> None:
    listed = store.syntax.constant(unfinished_json(breaks))
    store.execute(f"UPDATE {store.schema}.run_log SET unfinished = {listed} WHERE run_id = {run_id}")


def break_of(record: Mapping[str, Any]) -> Break:
    return replace(Break(**record), rules=tuple(record["rules"]))
