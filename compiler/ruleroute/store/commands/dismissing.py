"""Closes rejected rows without loading them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from ruleroute.diagnostics import refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.closing_results import Dismissal
from ruleroute.model.entries import Entry, with_mates
from ruleroute.model.finding_results import Selection
from ruleroute.store import erasing
from ruleroute.store.commands.names import matching_tables, require_name


def dismiss_rows(
    db: str, store: str, wanted: Selection, row_ids: Collection[int], reason: str, *, dry_run: bool
) -> Dismissal:
    with registry.for_url(db).connect(db) as session:
        with StoresRuns.of(session).stored(store) as archive:
            run_id = archive.require_run(wanted.run_id)
            rows = _chosen(archive.entries_of([run_id]), wanted, row_ids)
            open_rows = archive.open_entries()
            if archive.holds(run_id):  # to give up a batch that never loaded says nothing of the same rows in others
                open_rows = [entry for entry in open_rows if entry.run_id == run_id]
        own = present(rows, open_rows)
        going = with_mates(own, open_rows)
        if going and not dry_run:
            with StoresRuns.of(session).changing(store, "dismiss the rows") as changed:
                changed.require_extended()
                with changed.transaction():
                    erasing.dismiss(changed, (entry[:3] for entry in going), reason)
    return Dismissal(
        run_id=run_id, reason=reason, dry_run=dry_run, dismissed=by_table(own), along=by_table(going - own)
    )


def _chosen(rows: Sequence[Entry], wanted: Selection, row_ids: Collection[int]) -> list[Entry]:
    run = f"run {wanted.run_id}"
    if not rows:
        raise refusal(f"{run} has put no rows into quarantine", remedy="`ruleroute findings --open` lists the runs.")
    known = sorted({entry.table for entry in rows})
    tables = [
        table for name in wanted.tables for table in matching_tables(name, known, f"{run} has rejected no row of")
    ]
    rows = [entry for entry in rows if entry.table in (tables or known)]
    if row_ids and len(names := sorted({entry.table for entry in rows})) > 1:
        raise refusal("each table numbers its own rows", remedy=f"Name one of {', '.join(names)}.")
    for row_id in sorted({*row_ids} - {entry.row_id for entry in rows}):
        raise refusal(f"{run} has rejected no row {row_id}", remedy=f"See `ruleroute findings --rows --{run}`.")
    for name in wanted.rules:
        require_name(name, sorted({rule for entry in rows for rule in entry.rules}), f"no rejected row of {run} breaks")
    rows = [entry for entry in rows if not row_ids or entry.row_id in row_ids]
    return [entry for entry in rows if not wanted.rules or {*entry.rules} & {*wanted.rules}]


def present(rows: Iterable[Entry], open_rows: Sequence[Entry]) -> set[Entry]:
    """The open rows that these have become by replays, and the twins of those in other runs."""
    origins = set()
    arrivals: dict[object, set[int]] = {}
    for entry in rows:
        origins.add(entry.origin)
        arrivals.setdefault(entry.content, set()).add(entry.first_run)
    twins = (e for e in open_rows if e.content in arrivals and e.first_run not in arrivals[e.content])
    return {*twins, *(entry for entry in open_rows if entry.origin in origins)}


def by_table(rows: Collection[Entry]) -> dict[str, int]:
    """Twins count once, as in `findings --open`."""
    latest: dict[object, int] = {}
    for entry in rows:
        latest[entry.content] = max(entry.first_run, latest.get(entry.content, 0))
    return dict(sorted(Counter(entry.table for entry in rows if entry.first_run == latest[entry.content]).items()))
