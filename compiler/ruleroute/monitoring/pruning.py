"""Deletes old runs. An open rejected row may be the only copy there is, so it goes only when its table is named."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, timedelta

from ruleroute.checks.clock import read_moment
from ruleroute.diagnostics import refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.engine.session import Session
from ruleroute.model.batch import seconds_in
from ruleroute.model.history import LoggedRun, Quarantine
from ruleroute.model.history_results import Pruning
from ruleroute.monitoring.digesting import remains_of
from ruleroute.monitoring.status import Monitor
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.store.commands.names import one_table

_LONGEST_AGE = 100 * 365 * 86400


def prune_runs(
    rules: RuleFiles,
    db: str,
    store: str,
    before: str | date | None,
    keep: int | None,
    tables: Sequence[str],
    *,
    dry_run: bool,
) -> Pruning:
    if (before is None and keep is None) or (keep or 0) < 0:
        raise refusal("say which runs are old", remedy="Give --before 90d, --before 2030-01-31, or --keep 100.")
    with registry.for_url(db).connect(db) as session:
        limit = None if before is None else _limit(before, session)
        with StoresRuns.of(session).stored(store) as archive:
            archive.require_store()
            has_digest = archive.store.is_extended()
            runs = sorted(archive.runs(), key=lambda run: run.run_id)
            quarantined = sorted(archive.quarantined())
            known = {part.table for part in quarantined} | {*archive.tables()}
        named = {one_table(name, sorted(known)) for name in tables}
        old = _old_runs(runs, keep, limit)
        going = []
        staying = []
        for part in quarantined:
            if part.run_id not in old:
                continue
            if part.is_open and part.table not in named:
                staying.append(part)
            else:
                going.append(part)
        kept = {part.run_id for part in staying}
        if not dry_run:
            remains = [*remains_of(Monitor(rules, db, session, store), old - kept)] if has_digest and old - kept else []
            with StoresRuns.of(session).changing(store, f"prune the schema {store}") as changed, changed.transaction():
                for own in remains:
                    own.write(changed)
                changed.prune(sorted(old - kept), going)
    return Pruning(
        dry_run=dry_run,
        runs=tuple(sorted(old - kept)),
        kept=tuple(sorted(kept)),
        quarantined=_rows_by_table(going),
        staying=_rows_by_table(staying),
    )


def _old_runs(runs: Sequence[LoggedRun], keep: int | None, limit: datetime | None) -> set[int]:
    """`runs` are in the order of their ids."""
    if keep:
        first_kept = max(len(runs) - keep, 0)
        # A run that broke off has no results, and must not take the place of one that has.
        finished = [position for position, run in enumerate(runs) if run.status in ("done", "held")]
        runs = runs[: min([first_kept, *finished[-keep:]])]
    return {run.run_id for run in runs if run.status != "running" and (limit is None or run.started_at < limit)}


def _rows_by_table(parts: Sequence[Quarantine]) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for part in parts:
        rows[part.table] += part.rows
    return dict(rows)


def _limit(before: str | date, session: Session) -> datetime:
    if isinstance(before, str) and before.endswith(("m", "s")):
        raise refusal(f"{before!r} could be taken for months", remedy="Write hours, days or weeks: 12h, 90d or 12w.")
    if isinstance(before, str) and before.isdecimal():
        raise refusal(f"{before!r} has no unit", remedy=f"Write {before}d for days, or a date such as 2030-01-31.")
    if isinstance(before, str) and (seconds := seconds_in(before)):
        return session.clock(None) - timedelta(seconds=min(seconds, _LONGEST_AGE))
    return session.clock(read_moment(before, "--before"))
