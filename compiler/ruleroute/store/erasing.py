"""Closes and erases single rows of the store."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from ruleroute.model.finding_results import Finding
from ruleroute.store.format import DISMISSED, OPEN
from ruleroute.store.store import Store

# A row's table, run and number.
Address = tuple[str, int, int]
_RANGES_PER_STATEMENT = 200


def _conditions(store: Store, rows: Iterable[Address]) -> Iterator[str]:
    by_run = defaultdict(set)
    for table, run_id, row_id in rows:
        by_run[table, run_id].add(row_id)
    for (table, run_id), ids in by_run.items():
        series = (
            [row_id for _, row_id in group] for _, group in groupby(enumerate(sorted(ids)), lambda p: p[1] - p[0])
        )
        ranges = [f"row_id BETWEEN {ids[0]} AND {ids[-1]}" for ids in series]
        for start in range(0, len(ranges), _RANGES_PER_STATEMENT):
            some = " OR ".join(ranges[start : start + _RANGES_PER_STATEMENT])
            yield f"run_id = {run_id} AND {store.of_table(table)} AND ({some})"


def dismiss(store: Store, rows: Iterable[Address], reason: str) -> None:
    """No run does it, so a row counts as closed by its own."""
    settings = f"closed_by = run_id, closed_as = '{DISMISSED}', dismissed_at = {store.syntax.clock}"
    settings += f", reason = {store.syntax.constant(reason)}"
    for condition in _conditions(store, rows):
        store.execute(f"UPDATE {store.schema}.quarantine SET {settings} WHERE {condition} AND {OPEN}")


def erase_rows(store: Store, rows: Iterable[Address]) -> None:
    for condition in _conditions(store, rows):
        store.execute(f"DELETE FROM {store.schema}.quarantine WHERE {condition}")


def erase_values(store: Store, findings: Iterable[Finding]) -> None:
    """The findings stay, to be counted. A message may quote the row, so it becomes the rule's own."""
    syntax = store.syntax
    rule = syntax.sql.quote("rule")
    is_own = " AND ".join(f"g.{name} = finding.{name}" for name in ("run_id", "table_name", rule))
    message = f"COALESCE((SELECT MIN(g.message) FROM {store.schema}.rule_result AS g WHERE {is_own}), '')"
    update = f"UPDATE {store.schema}.finding SET row_key = '{{}}', value = '{{}}', message = {message} WHERE "
    findings = list(findings)
    for condition in _conditions(store, ((f.table, f.run_id, f.row_id) for f in findings if f.row_id is not None)):
        store.execute(update + condition)
    # One without a row is known only by its text, as the engine has written that.
    rowless = {(f.table, f.run_id, json.dumps(f.value, sort_keys=True)) for f in findings if f.row_id is None}
    for table, run_id in {found[:2] for found in rowless}:
        of_run = f"run_id = {run_id} AND {store.of_table(table)} AND row_id IS NULL"
        value = syntax.as_json("value")
        for (text,) in store.execute(f"SELECT DISTINCT {value} FROM {store.schema}.finding WHERE {of_run}"):
            if (table, run_id, json.dumps(json.loads(text), sort_keys=True)) in rowless:
                store.execute(f"{update}{of_run} AND {value} = {syntax.constant(text)}")
