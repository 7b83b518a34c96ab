"""Reads `quarantine`: the rejected rows, and what a replay must know of them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ruleroute.model.conventions import Conventions
from ruleroute.model.replays import StoredSource
from ruleroute.model.results import RejectedRow, Selection
from ruleroute.model.schema import Column
from ruleroute.store.findings import selected
from ruleroute.store.store import Store

_OF_ROW = "f.table_name = q.table_name AND f.row_id = q.row_id"
# The table and the row_id, with which the query for the rows starts.
_ROW_KEY = itemgetter(0, 1)
# A rule on a conversion gets `_implied` where its name is taken. Matching another rule too only makes a replay warier.
_MAY_BE_CONVERSION = re.compile(r"_type(_implied)*\Z")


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
    # None for a row that `apply` has moved, which has no findings.
    message: str | None


def _selected_rows(store: Store, selection: Selection) -> str:
    filters = [selected(store, Selection(selection.run_id, selection.tables), "q")]
    if selection.rules:
        filters.append(store.list_has_any("q.rules", selection.rules))
    if selection.severities and "E" not in selection.severities:  # which every rejected row has
        findings = selected(store, Selection(selection.run_id, severities=selection.severities), "f")
        filters.append(f"EXISTS (SELECT 1 FROM {store.schema}.finding AS f WHERE {findings} AND {_OF_ROW})")
    return " AND ".join(filters)


def count_rejected_rows(store: Store, selection: Selection) -> int:
    rows = f"{store.schema}.quarantine AS q WHERE {_selected_rows(store, selection)}"
    ((count,),) = store.stream(f"SELECT {store.syntax.sql.count}(*) FROM {rows}")
    return int(count)


def read_rejected_rows(store: Store, selection: Selection) -> Iterator[RejectedRow]:
    syntax = store.syntax
    source_columns = store.execute(
        f"SELECT table_name, {syntax.as_json('source_columns')} FROM {store.schema}.table_result\n"
        f"WHERE run_id = {selection.run_id} AND source_columns IS NOT NULL"
    )
    order = {table: _columns(listed) for table, listed in source_columns}
    as_json = ", ".join(syntax.as_json(f"q.{name}") for name in ("rules", "data", "masked", "absent"))
    query = (
        f"SELECT q.table_name, q.row_id, {as_json},\n"
        f"    q.{syntax.sql.quote('file')}, q.line, q.record, q.replayed_by, f.message\n"
        f"FROM {store.readable('quarantine')} AS q\n"
        f"LEFT JOIN {store.schema}.finding AS f ON f.run_id = q.run_id AND {_OF_ROW}\n"
        f"WHERE {_selected_rows(store, selection)} ORDER BY q.table_name, q.row_id, f.{syntax.sql.quote('rule')}"
    )
    for _, group in groupby(store.stream(query), key=_ROW_KEY):
        copies = [_RowAndMessage(*values) for values in group]
        row = copies[0]
        yield RejectedRow(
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


def read_sources(store: Store, run_ids: Sequence[int], table: str) -> list[StoredSource]:
    syntax = store.syntax
    omitted: dict[int, set[str]] = defaultdict(set)
    awaiting = set()
    chain = set()
    for run_id, replayed_by, absent in store.execute(
        f"SELECT DISTINCT run_id, replayed_by, {syntax.as_json('absent')} FROM {store.readable('quarantine')} AS q\n"
        f"WHERE {store.replay_chain(run_ids, table)}"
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
            awaits=run_id in awaiting,
        )
        for run_id in sorted(chain)
    ]


def first_run_with_unconverted_key(store: Store, run_ids: Sequence[int], table: str) -> int | None:
    """Among the rows that await a replay of these runs."""
    syntax = store.syntax
    keyless = store.execute(
        f"SELECT DISTINCT run_id, {syntax.as_json('rules')} FROM {store.readable('quarantine')} AS q\n"
        f"WHERE {store.awaiting_replay(run_ids, table)}\n"
        f"  AND {syntax.sql.quote('key')} IS NULL AND {syntax.sql.quote('identity')} IS NOT NULL"
    )
    for run_id, rules in sorted(keyless):
        if any(_MAY_BE_CONVERSION.search(name) for name in _names(rules)):
            return int(run_id)
    return None
