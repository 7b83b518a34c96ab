"""Reads `table_result` and `rule_result`."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any, NamedTuple

from ruleroute.model.history import Parent, Span, StoredRule, StoredTable
from ruleroute.model.results import Acceptance
from ruleroute.store.format import FINISHED
from ruleroute.store.store import PER_STATEMENT, Store

_CLOCKS = ("as_of", "started_at")
_RUN_COLUMNS = ("command", "batch", "status", "as_of", "started_at", "partial")
_TABLE_COLUMNS = tuple(
    field.name for field in fields(StoredTable) if field.name not in (*_RUN_COLUMNS, "rules", "is_pruned")
)
# Each field, with its column.
_RULE_COLUMNS = {field.name: field.name.removeprefix("rule_") for field in fields(StoredRule)}
# Of `table_result AS t`.
IS_STAGED = "CASE WHEN t.source_name = t.table_name THEN 0 ELSE 1 END"
IS_EMPTY = "(t.input = 0 AND t.source_name <> t.table_name)"
_BLOCK = 128


class _Block(NamedTuple):
    """A table's runs among `_BLOCK` consecutive ids."""

    start: int
    runs: int
    earliest: datetime
    latest: datetime


def read_results(store: Store, span: Span) -> list[StoredTable]:
    """The oldest comes first."""
    if span.last is None:
        return _in_order(_read(store, span, within(store, span)))
    return read_chosen(store, span, _latest(store, span, span.last))


def read_chosen(store: Store, span: Span, chosen: Collection[tuple[int, str]]) -> list[StoredTable]:
    """Each by its run and its table."""
    ids = sorted({run_id for run_id, _ in chosen})
    tables: list[StoredTable] = []
    for start in range(0, len(ids), PER_STATEMENT):
        listed = store.syntax.constants(ids[start : start + PER_STATEMENT])
        read = _read(store, span, f"{within(store, span)} AND t.run_id IN ({listed})")
        tables += (table for table in read if (table.run_id, table.table_name) in chosen)
    return _in_order(tables)


def _in_order(tables: Iterable[StoredTable]) -> list[StoredTable]:
    return sorted(tables, key=lambda table: (table.as_of, table.run_id, table.table_name))


def within(store: Store, span: Span) -> str:
    """A condition on `run_log AS r` and on a table `t` of results. It leaves out `last`."""
    syntax = store.syntax
    filters = [f"r.{FINISHED}"]
    if span.tables:
        filters.append(f"t.table_name IN ({syntax.constants(span.tables)})")
    if span.since:
        filters.append(f"r.as_of >= {syntax.timestamp(span.since)}")
    if span.until:
        filters.append(f"r.as_of <= {syntax.timestamp(span.until)}")
    if span.run_id:
        filters.append(f"r.run_id = {span.run_id}")
    if span.up_to_run:
        filters.append(f"r.run_id <= {span.up_to_run}")
    return " AND ".join(filters)


def _latest(store: Store, span: Span, last: int) -> set[tuple[int, str]]:
    """To rank all runs would take a sort. So they are counted in blocks, and only the blocks that matter are ranked."""
    syntax = store.syntax
    series = "t.table_name"
    if span.of_each_kind:
        series += f", r.command, r.{syntax.sql.quote('partial')}, {IS_STAGED}, CASE WHEN {IS_EMPTY} THEN 1 END"
    runs = f"{store.schema}.run_log AS r JOIN {store.schema}.table_result AS t ON t.run_id = r.run_id"
    runs += f"\nWHERE {within(store, span)}"
    block = f"r.run_id - r.run_id % {_BLOCK}"
    clocks = ", ".join(syntax.timestamp_output(f"{end}(r.as_of)") for end in ("MIN", "MAX"))
    blocks = defaultdict(list)
    for start, count, first, final, *key in store.execute(
        f"SELECT {block}, COUNT(*), {clocks}, {series} FROM {runs} GROUP BY {block}, {series}"
    ):
        blocks[tuple(key)].append(_Block(start, count, syntax.read_timestamp(first), syntax.read_timestamp(final)))
    starts = sorted({block.start for own in blocks.values() for block in _with_latest(own, last)})
    if not starts:
        return set()
    ranked = (
        "SELECT t.run_id, t.table_name, "
        f"ROW_NUMBER() OVER (PARTITION BY {series} ORDER BY r.as_of DESC, r.run_id DESC) AS age\n"
        f"FROM {runs} AND t.run_id >= {starts[0]} AND {block} IN ({syntax.constants(starts)})"
    )
    rows = store.execute(f"SELECT run_id, table_name FROM ({ranked}) AS a WHERE age <= {last}")
    return {(run_id, table) for run_id, table in rows}


def _with_latest(blocks: Sequence[_Block], last: int) -> Iterable[_Block]:
    """A backfill has a high id and an early clock, so blocks can overlap in time."""
    count = 0
    for block in sorted(blocks, key=lambda block: block.earliest, reverse=True):
        count += block.runs
        if count >= last:
            return [other for other in blocks if other.latest >= block.earliest]
    return blocks


def _read(store: Store, span: Span, condition: str) -> Iterator[StoredTable]:
    syntax = store.syntax
    runs = f"{store.schema}.run_log AS r"
    outputs = {name: f"r.{syntax.sql.quote(name)}" for name in _RUN_COLUMNS}
    outputs |= {name: f"t.{syntax.sql.quote(name)}" for name in _TABLE_COLUMNS}
    outputs |= {name: syntax.timestamp_output(f"r.{name}") for name in _CLOCKS}
    outputs["accepted"] = syntax.as_json("t.accepted")
    table_rows = store.execute(
        f"SELECT {', '.join(outputs.values())}\n"
        f"FROM {runs} JOIN {store.readable('table_result')} AS t ON t.run_id = r.run_id WHERE {condition}"
    )
    if span.fingerprints:
        condition += f" AND t.fingerprint IN ({syntax.constants(span.fingerprints)})"
    rule_outputs = {name: f"t.{syntax.sql.quote(column)}" for name, column in _RULE_COLUMNS.items()}
    rule_outputs["parent"] = syntax.as_json("t.parent")
    rule_rows = store.execute(
        f"SELECT t.run_id, t.table_name, {', '.join(rule_outputs.values())}\n"
        f"FROM {runs} JOIN {store.readable('rule_result')} AS t ON t.run_id = r.run_id WHERE {condition}\n"
        "ORDER BY t.position"
    )
    rules = defaultdict(list)
    for run_id, table_name, *values in rule_rows:
        rules[run_id, table_name].append(_rule(values))
    for row in table_rows:
        named = dict(zip(outputs, row, strict=True))
        named |= {name: syntax.read_timestamp(named[name]) for name in _CLOCKS}
        named["accepted"] = tuple(Acceptance(**item) for item in json.loads(named["accepted"] or "[]"))
        named |= {count: named[count] or 0 for count in ("skipped", "missing")}  # format 1 did not count them
        yield StoredTable(**named, rules=tuple(rules[named["run_id"], named["table_name"]]))


def _rule(values: Sequence[Any]) -> StoredRule:
    named = dict(zip(_RULE_COLUMNS, values, strict=True))
    if named["parent"]:
        named["parent"] = Parent(**json.loads(named["parent"]))
    return StoredRule(**named)
