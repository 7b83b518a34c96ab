"""Reads and writes `digest`: what monitoring knows of a table beyond its stored runs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any, Literal

from ruleroute.model.history import Digest, StoredBreak, StoredRule, StoredTable, Streak
from ruleroute.model.results import Acceptance
from ruleroute.model.status_results import Stop
from ruleroute.store.breaks import break_of
from ruleroute.store.store import Store

_Kind = Literal["state", "volumes", "stop"]


def read_digests(store: Store, tables: Sequence[str]) -> dict[str, Digest]:
    """Of all tables, if none is named."""
    return {
        table: Digest(
            [_run(run) for run in content["runs"]],
            [StoredBreak(**{**_clocked(item), "of": break_of(item["of"])}) for item in content["breaks"]],
            {Streak(*streak): datetime.fromisoformat(first) for streak, first in content["beginnings"]},
        )
        for table, content in _read(store, "state", tables)
    }


def write_digest(store: Store, table: str, digest: Digest) -> None:
    content = {
        "runs": [_record(run) for run in digest.runs],
        "breaks": [{**found._asdict(), "of": asdict(found.of)} for found in digest.breaks],
        "beginnings": list(digest.beginnings.items()),
    }
    _replace(store, "state", table, content if any(content.values()) else None)


def read_volumes(store: Store, table: str) -> list[StoredTable]:
    return [_run(run) for _, content in _read(store, "volumes", [table]) for run in content]


def write_volumes(store: Store, table: str, runs: Sequence[StoredTable]) -> None:
    _replace(store, "volumes", table, [_record(run) for run in runs])


def read_stops(store: Store, tables: Sequence[str]) -> list[Stop]:
    return [Stop(**content) for _, content in _read(store, "stop", tables)]


def add_stop(store: Store, stop: Stop) -> None:
    _insert(store, "stop", stop.table, {name: value for name, value in asdict(stop).items() if name != "warnings"})


def _read(store: Store, kind: _Kind, tables: Sequence[str]) -> Iterator[tuple[str, Any]]:
    if store.is_extended():
        query = f"SELECT table_name, {store.syntax.as_json('content')} FROM {store.schema}.digest WHERE kind = '{kind}'"
        chosen = f" AND table_name IN ({store.syntax.constants(tables)})" if tables else ""
        yield from ((table, json.loads(content)) for table, content in store.execute(query + chosen))


def _replace(store: Store, kind: _Kind, table: str, content: object) -> None:
    store.execute(f"DELETE FROM {store.schema}.digest WHERE kind = '{kind}' AND {store.of_table(table)}")
    if content:
        _insert(store, kind, table, content)


def _insert(store: Store, kind: _Kind, table: str, content: object) -> None:
    text = json.dumps(content, default=datetime.isoformat)
    store.insert("digest", [{"table_name": table, "kind": kind, "content": text}])


def _record(run: StoredTable) -> dict[str, Any]:
    return asdict(replace(run, is_pruned=True, rules=tuple(replace(rule, parent=None) for rule in run.rules)))


def _clocked(record: Mapping[str, Any]) -> dict[str, Any]:
    return {**record, "as_of": datetime.fromisoformat(record["as_of"])}


def _run(record: Mapping[str, Any]) -> StoredTable:
    named = _clocked(record)
    named["started_at"] = datetime.fromisoformat(record["started_at"])
    named["rules"] = tuple(StoredRule(**rule) for rule in record["rules"])
    named["accepted"] = tuple(Acceptance(**item) for item in record["accepted"])
    return StoredTable(**named)
