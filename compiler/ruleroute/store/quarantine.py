"""Reads `quarantine`: the rejected rows, and what a replay must know of them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ruleroute.model.conventions import Conventions
from ruleroute.model.entries import RowId
from ruleroute.model.finding_results import RejectedRow, Selection
from ruleroute.model.gate_rules import FELL_ALONG
from ruleroute.model.replays import StoredSource
from ruleroute.model.results import PARENT_FELL
from ruleroute.model.schema import Column
from ruleroute.store.findings import mentions, selected
from ruleroute.store.open_rows import held_runs, is_shown
from ruleroute.store.store import Store

_OF_ROW = "f.table_name = q.table_name AND f.row_id = q.row_id"
# The table and the row_id, with which the query for the rows starts.
_ROW_KEY = itemgetter(0, 1)


class _RowAndMessage(NamedTuple):
    """A rejected row comes once for each of its findings. The lists and `data` are JSON."""

    table: str
    row_id: int
    rules: str
    data: str
    masked: str
    absent: str | None
    file: str | None
    line: int | None
    record: str | None
    replayed_by: int | None
    closed_as: str | None
    reason: str | None
    # None for a row that `apply` has moved, which has no findings.
    message: str | None
    severity: str | None
    value: str | None

    @property
    def failing(self) -> list[str]:
        """Not where it has only fallen with another row."""
        is_own = self.severity == "E" and not (self.message or "").endswith((FELL_ALONG, PARENT_FELL))
        return list(json.loads(self.value or "{}")) if is_own else []


def _selected_rows(store: Store, selection: Selection) -> str:
    filters = [selected(store, Selection(selection.run_id, selection.tables), "q")]
    if selection.rules:
        filters.append(store.list_has_any("q.rules", selection.rules))
    if selection.severities and "E" not in selection.severities:  # which every rejected row has
        findings = selected(store, Selection(selection.run_id, severities=selection.severities), "f")
        filters.append(f"EXISTS (SELECT 1 FROM {store.schema}.finding AS f WHERE {findings} AND {_OF_ROW})")
    if selection.is_open:
        filters.append(is_shown(store, held_runs(store)))
    if selection.pieces:
        filters.append(row_mentions(store, selection.pieces))
    return " AND ".join(filters)


def row_mentions(store: Store, pieces: Sequence[str]) -> str:
    return mentions([store.syntax.as_json("q.data"), "q.record"], pieces)


def count_rejected_rows(store: Store, selection: Selection) -> int:
    rows = f"{store.readable('quarantine')} AS q WHERE {_selected_rows(store, selection)}"
    ((count,),) = store.stream(f"SELECT {store.syntax.sql.count}(*) FROM {rows}")
    return int(count)


def read_rejected_rows(store: Store, selection: Selection) -> Iterator[RejectedRow]:
    syntax = store.syntax
    run_id = selection.run_id
    assert run_id is not None
    logged = f"SELECT {syntax.timestamp_output('started_at')} FROM {store.schema}.run_log WHERE run_id = {run_id}"
    started = [syntax.read_timestamp(moment) for (moment,) in store.execute(logged)]
    if not started:
        return
    source_columns = store.execute(
        f"SELECT table_name, {syntax.as_json('source_columns')} FROM {store.schema}.table_result\n"
        f"WHERE run_id = {selection.run_id} AND source_columns IS NOT NULL"
    )
    order = {table: _columns(listed) for table, listed in source_columns}
    as_json = ", ".join(syntax.as_json(f"q.{name}") for name in ("rules", "data", "masked", "absent"))
    query = (
        f"SELECT q.table_name, q.row_id, {as_json},\n"
        f"    q.{syntax.sql.quote('file')}, q.line, q.record, q.replayed_by, q.closed_as, q.reason,\n"
        f"    f.message, f.severity, {syntax.as_json('f.value')}\n"
        f"FROM {store.readable('quarantine')} AS q\n"
        f"LEFT JOIN {store.schema}.finding AS f ON f.run_id = q.run_id AND {_OF_ROW}\n"
        f"WHERE {_selected_rows(store, selection)} ORDER BY q.table_name, q.row_id, f.{syntax.sql.quote('rule')}"
    )
    for _, group in groupby(store.stream(query), key=_ROW_KEY):
        copies = [_RowAndMessage(*values) for values in group]
        row = copies[0]
        yield RejectedRow(
            run_id=run_id,
            id=str(RowId.of(row.table, run_id, row.row_id, started[0])),
            table=row.table,
            row_id=row.row_id,
            rules=_names(row.rules),
            messages=tuple(copy.message for copy in copies if copy.message is not None),
            data=_in_order(json.loads(row.data), order.get(row.table, ())),
            file=row.file,
            line=row.line,
            record=row.record,
            replayed_by=row.replayed_by,
            masked=_names(row.masked),
            absent=_names(row.absent),
            failing=tuple(dict.fromkeys(name for copy in copies for name in copy.failing)),
            closed_as=row.closed_as,
            reason=row.reason,
        )


@lru_cache(maxsize=1024)
def _names(listed: str | None) -> tuple[str, ...]:
    """Most rows of a run have the same lists."""
    return tuple(json.loads(listed or "[]"))


def _in_order(data: Mapping[str, str | None], columns: Sequence[Column]) -> dict[str, str | None]:
    """An engine's JSON type may not keep the order of an object's members."""
    ordered = {column.name: data[column.name] for column in columns if column.name in data}
    ordered.update(data)
    return ordered


def _columns(listed: str) -> list[Column]:
    return [Column(*column) for column in json.loads(listed)]


def names_listed(store: Store, column: str, condition: str) -> set[str]:
    """All the names that a column lists, in the rejected rows that meet the condition."""
    query = f"SELECT DISTINCT {store.syntax.as_json(column)} FROM {store.schema}.quarantine WHERE {condition}"
    names: set[str] = set()
    for (listed,) in store.execute(query):
        names.update(_names(listed))
    return names


def read_sources(store: Store, run_ids: Sequence[int], table: str, *, follows: bool) -> list[StoredSource]:
    syntax = store.syntax
    rows = store.replay_chain(run_ids, table) if follows else store.of_runs(run_ids, table)
    omitted: dict[int, set[str]] = defaultdict(set)
    awaiting = set()
    chain = set()
    for run_id, replayed_by, absent in store.execute(
        f"SELECT DISTINCT run_id, replayed_by, {syntax.as_json('absent')} FROM {store.readable('quarantine')} AS q\n"
        f"WHERE {rows}"
    ):
        chain.add(run_id)
        if replayed_by is None:
            awaiting.add(run_id)
            omitted[run_id].update(_names(absent))
    if not chain:
        return []

    results = store.execute(
        f"SELECT run_id, {syntax.as_json('source_columns')}, {syntax.as_json('conventions')}\n"
        f"FROM {store.readable('table_result')} AS t\n"
        f"WHERE {store.of_table(table)} AND run_id IN ({syntax.constants(sorted(chain))})"
    )
    columns = {run_id: _columns(listed) for run_id, listed, _ in results if listed}
    conventions = {run_id: Conventions.from_json(text) for run_id, _, text in results if text}
    return [
        StoredSource(
            run_id=run_id,
            columns=columns.get(run_id),
            conventions=conventions.get(run_id),
            omitted=frozenset(omitted[run_id]),
            awaits=run_id in awaiting or not follows,
        )
        for run_id in sorted(chain)
    ]
