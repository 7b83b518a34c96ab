"""Lists and exports what a run has found and rejected, or what is still open of all runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, islice
from pathlib import Path

from ruleroute.diagnostics import Diagnostic, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.finding_results import Findings, RejectedRow, Selection
from ruleroute.model.history import Span
from ruleroute.output.export import export, finding_table, row_table
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.store.archive import Archive
from ruleroute.store.commands.backlog import backlog
from ruleroute.store.commands.names import matching_tables, require_name, written_tables
from ruleroute.store.commands.screening import RunScreen, read_screen
from ruleroute.store.open_rows import OpenCount


def review(
    rules: RuleFiles,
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
        now = session.clock(None)
        with StoresRuns.of(session).stored(store) as archive:
            listed = Findings(run_id=None, total=0, findings=(), rows=(), warnings=())
            if wanted.is_open:
                counts = _open_counts(archive, wanted)
                parts = [replace(wanted, run_id=run, tables=[table]) for table, run in sorted({c[:2] for c in counts})]
                lines = backlog(
                    archive, counts, wanted.rules, now, written_tables(rules, db, {c.table for c in counts})
                )
                listed = replace(listed, open=tuple(lines), open_rows=sum(count.rows for count in counts))
            else:
                runs = _by_run(archive, wanted)
                parts = _resolve(archive, runs, wanted, rows=rows)
                listed = replace(listed, run_id=max(runs), runs=tuple(sorted(runs)))
        stored = [(part.run_id, part.tables[0]) for part in parts if part.run_id]
        screen = read_screen(RuleFiles() if unmasked else rules, db, session, store, stored)
        with StoresRuns.of(session).stored(store) as archive:
            sizes = [archive.count(part, rows=rows) for part in parts]
            sampled = () if rows or wanted.is_open else _warn_of_samples(archive, parts, sizes)
            parts = list(compress(parts, sizes))
            listed = replace(listed, total=sum(sizes), warnings=(*screen.warnings, *sampled))
            screens = {run: RunScreen(screen, archive, run, archive.results(run)) for run in {run for run, _ in stored}}

            def rejected(table: str | None = None) -> Iterator[RejectedRow]:
                for part in parts:
                    for row in archive.rejected_rows(part) if table in (None, *part.tables) else ():
                        yield row if unmasked else screens[row.run_id].row(row)

            found = (screens[f.run_id].finding(f) for part in parts for f in archive.findings(part))
            if out is None and rows:
                return replace(listed, rows=tuple(islice(rejected(), limit)))
            if out is None:
                return replace(listed, findings=tuple(islice(found, limit)))
            sheets = {"findings": finding_table(found)}
            if rows:
                tables = dict.fromkeys(part.tables[0] for part in parts)
                specs = written_tables(rules, db, tables)
                sheets = {
                    name: row_table(partial(rejected, name), specs.get(name), unmasked=unmasked) for name in tables
                }
            export(out, sheets, private=unmasked)
            return listed


def _warn_of_samples(archive: Archive, parts: Sequence[Selection], sizes: Sequence[int]) -> list[str]:
    runs = {run_id: archive.results(run_id) for run_id in {part.run_id for part in parts} if run_id}
    warnings = []
    for part, size in zip(parts, sizes, strict=True):
        found = sum(
            rule.findings
            for table in runs.get(part.run_id or 0, ())
            for rule in table.rules
            if table.table_name in part.tables
            and rule.rule in (part.rules or [rule.rule])
            and (not part.severities or ("W" if rule.tolerated else rule.severity) in part.severities)
        )
        if size < found:
            said = f"of these {found:,} findings of {part.tables[0]}, run {part.run_id} has stored {size:,}"
            remedy = "A run on Spark stores a sample. To get them all, give `check` --findings."
            warnings.append(str(Diagnostic(said, remedy=remedy, is_error=False)))
    return warnings


def _open_counts(archive: Archive, wanted: Selection) -> list[OpenCount]:
    archive.require_store()
    counts = archive.open_counts()
    latest = archive.history(Span(last=1))
    known = sorted({*(count.table for count in counts), *(table.table_name for table in latest)})
    named = [table for name in wanted.tables for table in matching_tables(name, known, "no run has had a table")]
    rules = {*(rule for count in counts for rule in count.rules), *(r.rule for table in latest for r in table.rules)}
    for name in wanted.rules:
        require_name(name, sorted(rules), "no open row breaks, and no latest run has, a rule")
    counts = [count for count in counts if count.table in (named or known)]
    return [count for count in counts if not wanted.rules or {*count.rules} & {*wanted.rules}]


def _by_run(archive: Archive, wanted: Selection) -> dict[int, list[str]]:
    """The runs, each with the names that are meant of it. Unless a run is named, each table has its own latest."""
    latest = archive.require_run(wanted.run_id)
    if wanted.run_id or not wanted.tables:
        return {latest: list(wanted.tables)}
    # Only `apply` stores rows without results.
    moved = set() if archive.results(latest) else archive.rejected_tables(latest)
    known = sorted({*archive.tables(), *moved})
    runs: dict[int, list[str]] = {}
    for name in wanted.tables:
        for table in matching_tables(name, known, "no run has had a table"):
            runs.setdefault(latest if table in moved else archive.latest_run(table), []).append(table)
    return runs


def _resolve(archive: Archive, runs: Mapping[int, Sequence[str]], wanted: Selection, *, rows: bool) -> list[Selection]:
    """One for each table that they cover, by its full name. Refuses a name that the runs lack."""
    parts = []
    known_rules: set[str] = set()
    for run_id, names in sorted(runs.items()):
        results = archive.results(run_id)
        # Whoever wants just findings may not be let into the quarantine.
        reads_quarantine = rows or (not results and bool(names or wanted.rules))
        rejecting = archive.rejected_tables(run_id) if reads_quarantine else set()
        known_tables = sorted(rejecting | {table.table_name for table in results})
        named = {table for name in names for table in matching_tables(name, known_tables, f"run {run_id} has no table")}
        parts += [replace(wanted, run_id=run_id, tables=[table]) for table in sorted(named or known_tables)]
        known_rules |= {rule.rule for table in results for rule in table.rules}
        if reads_quarantine and wanted.rules:
            known_rules |= archive.rejecting_rules(run_id)
    for name in wanted.rules:
        require_name(name, sorted(known_rules), f"run {' and '.join(map(str, sorted(runs)))} has no rule")
    return parts
