"""Lists and exports what a run has found and rejected."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ruleroute import dialect as dialects
from ruleroute.diagnostics import closest, refusal
from ruleroute.model.results import Findings, Selection
from ruleroute.output.export import export, finding_table, row_table
from ruleroute.store.commands.screening import RunScreen, read_screen


def review(
    rules: Sequence[Path],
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
    with dialects.for_url(db).connect(db) as session:
        with session.stored(store) as archive:
            run_id = archive.require_run(wanted.run_id)
            results = archive.results(run_id)
            # Only `apply` stores rows without results. Whoever wants just findings may not be let into the quarantine.
            is_moved = rows or bool(not results and (wanted.tables or wanted.rules))
            rejecting = archive.rejected_tables(run_id) if is_moved else set()
            known = sorted({*rejecting, *(table.table_name for table in results)})
            tables = [full for name in wanted.tables for full in matching(name, known, f"run {run_id} has no table")]
            names = {rule.rule for table in results for rule in table.rules}
            names |= archive.rejecting_rules(run_id) if is_moved and wanted.rules else set()
        for name in wanted.rules:
            matching(name, sorted(names), f"run {run_id} has no rule", qualified=False)
        if out and rows and len(several := [name for name in tables or known if name in rejecting]) > 1:
            raise refusal("a file of rows holds those of one table", remedy=f"Name one of {', '.join(several)}.")
        chosen = replace(wanted, run_id=run_id, tables=tables)
        screen = read_screen(
            () if unmasked else rules, db, session, store, [(run_id, name) for name in tables or known]
        )
        with session.stored(store) as archive:
            total = archive.count(chosen, rows=rows)
            shown = RunScreen(screen, archive, run_id, results)
            rejected = (row if unmasked else shown.row(row) for row in (archive.rejected_rows(chosen) if rows else ()))
            found = map(shown.finding, () if rows else archive.findings(chosen))
            if out:
                export(out, row_table(rejected, unmasked=unmasked) if rows else finding_table(found), private=unmasked)
            return Findings(
                run_id=run_id,
                total=total,
                findings=() if out else tuple(islice(found, limit)),
                rows=() if out else tuple(islice(rejected, limit)),
                warnings=screen.warnings,
            )


def matching(name: str, known: Sequence[str], complaint: str, *, qualified: bool = True) -> list[str]:
    def among(key: Callable[[str], str]) -> list[str]:
        return [
            other for other in known if key(other) == key(name) or (qualified and key(other).endswith(key(f".{name}")))
        ]

    if not (found := among(str) or among(str.casefold) * qualified):
        guess = closest(name, known)
        raise refusal(
            f"{complaint} {name}", remedy=f"Did you mean {guess}?" if guess else f"It has: {', '.join(known[:30])}."
        )
    return found
