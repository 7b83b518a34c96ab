"""Each table's and each rule's results over time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruleroute import dialect as dialects
from ruleroute.diagnostics import refusal
from ruleroute.model.history import Span, StoredTable
from ruleroute.model.history_results import History, TableHistory
from ruleroute.store.commands.findings import matching
from ruleroute.store.commands.screening import has_age, read_screen
from ruleroute.store.commands.trends import table_history

_MOST_RUNS = 100_000


def histories(stored: Sequence[StoredTable], clean_runs: int) -> dict[str, TableHistory]:
    by_table: dict[str, list[StoredTable]] = {}
    for run in stored:
        by_table.setdefault(run.table_name, []).append(run)
    return {name: table_history(by_table[name], clean_runs) for name in sorted(by_table)}


def read_history(
    files: Sequence[Path], db: str, store: str, tables: Sequence[str], rules: Sequence[str], last: int, clean_runs: int
) -> History:
    if not (0 < last <= _MOST_RUNS and 0 < clean_runs <= _MOST_RUNS):
        raise refusal(f"a number of runs must be from 1 to {_MOST_RUNS:,}", remedy="The usual --last is 30.")
    with dialects.for_url(db).connect(db) as session:
        with session.stored(store) as archive:
            archive.require_run(None)
            known = sorted({run.table_name for run in archive.history(Span(last=1))}) if tables else []
            chosen = tuple(full for name in tables for full in matching(name, known, "no run has had a table"))
            # The marks may need more runs than are shown.
            stored = archive.history(Span(chosen, last=max(last, 3 * clean_runs)))
        # One run stands for all that have its source.
        aged = {(r.table_name, r.source_name): (r.run_id, r.table_name) for r in stored if any(map(has_age, r.rules))}
        screen = read_screen(files if aged else (), db, session, store, aged.values())
    found = histories([*map(screen.result, stored)], clean_runs).values()
    names = sorted({name for table in found for rule in table.rules for name in (rule.name, *rule.former_names)})
    for name in rules:
        matching(name, names, "no run has had a rule", qualified=False)
    shown = (_narrowed(table, rules, last) for table in found)
    return History(tables=tuple(table for table in shown if table.rules or not rules), warnings=screen.warnings)


def _narrowed(table: TableHistory, names: Sequence[str], last: int) -> TableHistory:
    runs = table.runs[-last:]
    ids = {run.run_id for run in runs}
    named = (rule for rule in table.rules if not names or {rule.name, *rule.former_names} & {*names})
    rules = (replace(rule, results=tuple(r for r in rule.results if r.run_id in ids)) for rule in named)
    return replace(table, runs=runs, rules=tuple(rule for rule in rules if rule.results))
