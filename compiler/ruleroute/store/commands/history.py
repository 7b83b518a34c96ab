"""Each table's and each rule's results over time."""

from collections.abc import Sequence
from dataclasses import replace

from ruleroute.diagnostics import refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.history import Span, StoredTable
from ruleroute.model.history_results import History, TableHistory
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.store.archive import Archive
from ruleroute.store.commands.names import matching_tables, require_name
from ruleroute.store.commands.screening import has_age, read_screen
from ruleroute.store.commands.trends import table_history

_MOST_RUNS = 100_000


def histories(stored: Sequence[StoredTable], clean_runs: int) -> dict[str, TableHistory]:
    by_table: dict[str, list[StoredTable]] = {}
    for run in stored:
        by_table.setdefault(run.table_name, []).append(run)
    return {name: table_history(by_table[name], clean_runs) for name in sorted(by_table)}


def read_history(
    files: RuleFiles,
    db: str,
    store: str,
    tables: Sequence[str],
    rules: Sequence[str],
    last: int,
    clean_runs: int,
) -> History:
    if not (0 < last <= _MOST_RUNS and 0 < clean_runs <= _MOST_RUNS):
        raise refusal(f"a number of runs must be from 1 to {_MOST_RUNS:,}", remedy="The usual --last is 30.")
    with registry.for_url(db).connect(db) as session:
        with StoresRuns.of(session).stored(store) as archive:
            archive.require_run(None)
            chosen = _full_names(archive, tables)
            # The marks may need more runs than are shown.
            stored = archive.history(Span(chosen, last=max(last, 3 * clean_runs)))
        # One run stands for all that have its source.
        with_ages = {}
        for run in stored:
            if any(map(has_age, run.rules)):
                with_ages[run.table_name, run.source_name] = (run.run_id, run.table_name)
        screen = read_screen(files if with_ages else RuleFiles(), db, session, store, with_ages.values())
    found = histories([screen.result(run) for run in stored], clean_runs).values()
    known_rules: set[str] = set()
    for table in found:
        for rule in table.rules:
            known_rules.update([rule.name, *rule.former_names])
    for name in rules:
        require_name(name, sorted(known_rules), "no run has had a rule")
    shown = (_narrowed(table, rules, last) for table in found)
    return History(tables=tuple(table for table in shown if table.rules or not rules), warnings=screen.warnings)


def _full_names(archive: Archive, names: Sequence[str]) -> tuple[str, ...]:
    if not names:
        return ()
    known = archive.tables()
    return tuple(full for name in names for full in matching_tables(name, known, "no run has had a table"))


def _narrowed(table: TableHistory, names: Sequence[str], last: int) -> TableHistory:
    runs = table.runs[-last:]
    ids = {run.run_id for run in runs}
    rules = []
    for rule in table.rules:
        is_named = not names or not {rule.name, *rule.former_names}.isdisjoint(names)
        results = tuple(result for result in rule.results if result.run_id in ids)
        if is_named and results:
            rules.append(replace(rule, results=results))
    return replace(table, runs=runs, rules=tuple(rules))
