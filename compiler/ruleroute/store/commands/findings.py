"""Lists and exports what a run has found and rejected."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ruleroute.diagnostics import refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.files import RuleFile
from ruleroute.model.history import StoredTable
from ruleroute.model.results import Findings, Selection
from ruleroute.output.export import export, finding_table, row_table
from ruleroute.store.archive import Archive
from ruleroute.store.commands.names import matching_tables, require_rule
from ruleroute.store.commands.screening import RunScreen, read_screen


def review(
    rules: Sequence[RuleFile],
    db: str,
    store: str,
    wanted: Selection,
    *,
    rows: bool,
    limit: int | None,
    out: Path | None,
    unmasked: bool,
) -> Findings:
    if unmasked and not rows:
        raise refusal("findings are stored masked; only rejected rows are kept whole", remedy="Add --rows.")
    with registry.for_url(db).connect(db) as session:
        with StoresRuns.of(session).stored(store) as archive:
            run_id = archive.require_run(wanted.run_id)
            results = archive.results(run_id)
            chosen, tables = _resolve(archive, replace(wanted, run_id=run_id), results, rows=rows, is_export=bool(out))
        screen = read_screen(() if unmasked else rules, db, session, store, [(run_id, name) for name in tables])
        with StoresRuns.of(session).stored(store) as archive:
            total = archive.count(chosen, rows=rows)
            listed = Findings(run_id=run_id, total=total, findings=(), rows=(), warnings=screen.warnings)
            shown = RunScreen(screen, archive, run_id, results)
            if rows:
                rejected = archive.rejected_rows(chosen)
                if not unmasked:
                    rejected = map(shown.row, rejected)
                if out is None:
                    return replace(listed, rows=tuple(islice(rejected, limit)))
                export(out, row_table(rejected, unmasked=unmasked), private=unmasked)
            else:
                found = map(shown.finding, archive.findings(chosen))
                if out is None:
                    return replace(listed, findings=tuple(islice(found, limit)))
                export(out, finding_table(found), private=False)
            return listed


def _resolve(
    archive: Archive, wanted: Selection, results: Sequence[StoredTable], *, rows: bool, is_export: bool
) -> tuple[Selection, list[str]]:
    """The selection with its tables' full names, and the tables that it covers. Refuses a name that the run lacks."""
    run_id = wanted.run_id
    assert run_id is not None
    # Only `apply` stores rows without results. Whoever wants just findings may not be let into the quarantine.
    reads_quarantine = rows or (not results and bool(wanted.tables or wanted.rules))
    rejecting = archive.rejected_tables(run_id) if reads_quarantine else set()
    known_tables = sorted(rejecting | {table.table_name for table in results})
    named = []
    for name in wanted.tables:
        named += matching_tables(name, known_tables, f"run {run_id} has no table")

    known_rules = {rule.rule for table in results for rule in table.rules}
    if reads_quarantine and wanted.rules:
        known_rules |= archive.rejecting_rules(run_id)
    for name in wanted.rules:
        require_rule(name, sorted(known_rules), f"run {run_id} has no rule")

    covered = named or known_tables
    with_rows = [name for name in covered if name in rejecting]
    if is_export and rows and len(with_rows) > 1:
        raise refusal("a file of rows holds those of one table", remedy=f"Name one of {', '.join(with_rows)}.")
    return replace(wanted, tables=named), covered
