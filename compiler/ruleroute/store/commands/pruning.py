"""Deletes old runs. An open rejected row may be the only copy there is, so it goes only when its table is named."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, timedelta

from ruleroute import dialect as dialects
from ruleroute.diagnostics import refusal
from ruleroute.loading.clock import read_moment
from ruleroute.model.batch import seconds_in
from ruleroute.model.history import Quarantine, Span
from ruleroute.model.history_results import Pruning
from ruleroute.session import Session
from ruleroute.store.commands.findings import matching

_LONGEST_AGE = 100 * 365 * 86400


def prune_runs(
    db: str, store: str, before: str | date | None, keep: int | None, tables: Sequence[str], *, dry_run: bool
) -> Pruning:
    if (before is None and keep is None) or (keep or 0) < 0:
        raise refusal("say which runs are old", remedy="Give --before 90d, --before 2030-01-31, or --keep 100.")
    with dialects.for_url(db).connect(db) as session:
        limit = None if before is None else _limit(before, session)
        with session.stored(store) as archive:
            archive.require_store()
            runs, quarantined = sorted(archive.runs(), key=lambda run: run.run_id), archive.quarantined()
            known = {part.table for part in quarantined} | {run.table_name for run in archive.history(Span(last=1))}
        named = {_one(name, sorted(known)) for name in tables}
        # A run that broke off has no results, and must not take the place of one that has.
        latest = [at for at, run in enumerate(runs) if run.status in ("done", "held")][-keep:] if keep else []
        old = {
            run.run_id
            for run in runs[: min([*latest, max(len(runs) - (keep or 0), 0)])]
            if run.status != "running" and (limit is None or run.started_at < limit)
        }
        going = [p for p in sorted(quarantined) if p.run_id in old and (p.table in named or not p.is_open)]
        staying = [p for p in sorted(quarantined) if p.run_id in old and p.is_open and p.table not in named]
        kept = {part.run_id for part in staying}
        if not dry_run:
            session.forget(store, sorted(old - kept), going)

    def by_table(parts: Sequence[Quarantine]) -> dict[str, int]:
        return dict(sum((Counter({part.table: part.rows}) for part in parts), Counter[str]()))

    return Pruning(
        dry_run=dry_run,
        runs=tuple(sorted(old - kept)),
        kept=tuple(sorted(kept)),
        quarantined=by_table(going),
        staying=by_table(staying),
    )


def _limit(before: str | date, session: Session) -> datetime:
    if isinstance(before, str) and before.endswith(("m", "s")):
        raise refusal(f"{before!r} could be taken for months", remedy="Write hours, days or weeks: 12h, 90d or 12w.")
    if isinstance(before, str) and before.isdecimal():
        raise refusal(f"{before!r} has no unit", remedy=f"Write {before}d for days, or a date such as 2030-01-31.")
    if isinstance(before, str) and (seconds := seconds_in(before)):
        return session.clock(None) - timedelta(seconds=min(seconds, _LONGEST_AGE))
    return session.clock(read_moment(before, "--before"))


def _one(name: str, known: Sequence[str]) -> str:
    if len(found := matching(name, known, "no run has had a table")) > 1:
        raise refusal(f"several tables are called {name}", remedy=f"Write {' or '.join(found)}.")
    return found[0]
