"""What follows when a run breaks: a check goes on with its other tables, and the broken ones are put on record."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ruleroute.checks.blame import Blame, by_place, by_trial, is_of_usage
from ruleroute.checks.job import Job
from ruleroute.checks.redaction import without_values
from ruleroute.checks.refusals import OtherLoadError
from ruleroute.checks.run import run_checks
from ruleroute.checks.sources import Sources
from ruleroute.diagnostics import Diagnostics, InputError, RulerouteError, RunError
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Break, Run
from ruleroute.model.rules import TableRules
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.rules.file.reader import read_rulebook
from ruleroute.store.breaks import write_breaks


def run_despite_breaks(job: Job) -> Run:
    """Raises what broke, once the rest is done. Its `run` then has the other tables, and lists the broken ones."""
    attempts = _Attempts(job)
    try:
        return attempts.run(job.sources)
    except RulerouteError as error:
        if not job.sources.meant or is_of_usage(error) or isinstance(error, OtherLoadError):
            raise
        run = attempts.go_on(error)
        if not attempts.broken:
            assert run
            return run
        raised = _joined(list(attempts.broken.values())) if run else error
        raised.run = attempts.recorded(run)
        if raised is error:
            raise
    raise raised


def unrecorded(job: Job, error: RulerouteError) -> Run:
    """For an error that is no table's own, such as of the connection. It concerns all that the rules have."""
    sources = job.sources
    specs = [sources.written[name] for name in sources.meant if name in sources.written]
    if not specs:
        return replace(job.empty_run(), broken=of_all_tables(job.rules, job.url, error, sources.tables))
    return replace(job.empty_run(), broken=_breaks(specs, without_values(error, sources.written.values())))


def of_all_tables(rules: RuleFiles, url: str, error: RulerouteError, tables: Sequence[str] = ()) -> tuple[Break, ...]:
    """Or of those that are named, as far as the rules can be read."""
    specs: Sequence[TableRules] = ()
    with suppress(RulerouteError):
        specs = read_rulebook(rules, registry.for_url(url), Diagnostics()).sketch.tables
    named = {name.rpartition(".")[2].casefold() for name in tables}
    chosen = [spec for spec in specs if not spec.only_described and (not named or spec.name.name.casefold() in named)]
    return _breaks(chosen, without_values(error, specs))


def _breaks(specs: Sequence[TableRules], said: str) -> tuple[Break, ...]:
    breaks = tuple(Break(table=str(spec.name), owner=spec.owner, error=said) for spec in specs)
    return breaks or (Break(table="", owner=None, error=said),)


@dataclass
class _Attempts:
    job: Job
    broken: Blame = field(default_factory=dict)
    run_ids: list[int] = field(default_factory=list)

    def run(self, sources: Sources) -> Run:
        return run_checks(replace(self.job, sources=sources, mode=replace(self.job.mode, on_start=self.run_ids.append)))

    def go_on(self, error: RulerouteError) -> Run | None:
        job = self.job
        sound = list(job.sources.meant)
        latest = job.sources
        # What is wrong with the tables of the rules that this run leaves out anyway.
        elsewhere = {name: own for name, own in by_place(error, latest).items() if name not in sound}
        if job.mode.command == "load" and any(self._is_snapshot(name) for name in sound):
            elsewhere = {}  # their references may be what keeps it from deleting a row
        while sound:
            blamed = {name: own for name, own in by_place(error, latest).items() if name in sound}
            is_others_fault = elsewhere and not blamed and latest is job.sources
            if self._may_leave_out and not (blamed or is_others_fault):
                blamed = by_trial(error, sound, self._trial)
            if not (is_others_fault or (blamed and self._may_leave_out)):
                break
            self.broken |= blamed
            if sound := [name for name in sound if name not in blamed]:
                latest = job.sources.only(sound, self.broken)
                try:
                    run = self.run(latest)
                    return replace(run, warnings=(*run.warnings, *_as_warnings(elsewhere)))
                except RulerouteError as again:
                    error = again
        placed = by_place(error, latest)
        self.broken |= {name: placed.get(name, error) for name in sound}
        return None

    @property
    def _may_leave_out(self) -> bool:
        """A load takes all its tables or none, and so does a check that publishes or writes files."""
        return self.job.mode.command == "check" and not (self.job.mode.publishes or self.job.writes_files)

    def _is_snapshot(self, table: TableName) -> bool:
        written = self.job.sources.written
        return table in written and written[table].snapshot is not None

    def _trial(self, tables: Sequence[TableName]) -> RulerouteError | None:
        job = self.job
        try:
            run_checks(
                replace(job, sources=job.sources.only(tables, self.broken), mode=replace(job.mode, records=False))
            )
        except RulerouteError as error:
            return error
        return None

    def recorded(self, run: Run | None) -> Run:
        """A first run that is refused leaves nothing behind, not even a store."""
        job = self.job
        sources = job.sources
        breaks = tuple(
            Break(
                table=str(name),
                owner=sources.owner_of(name),
                error=without_values(error, sources.written.values()),
                staged=sources.is_staged(name),
                rules=job.only.names_in(sources.written.get(name)),
            )
            for name, error in sorted(self.broken.items())
        )
        run = replace(run or job.empty_run(), broken=breaks)
        if not job.mode.records:
            return run
        # Whatever broke the run may well keep this from being stored, and is the error to show.
        with suppress(RulerouteError), registry.for_url(job.url).connect(job.url) as session:
            stores = StoresRuns.of(session)
            clock = session.clock(job.as_of)
            with stores.stored(job.mode.store) as archive:
                if not (archive.exists() and archive.store.is_extended()):
                    return run
                logged = archive.still_logged(self.run_ids)
            with stores.changing(job.mode.store, "record the broken tables") as store:
                if not logged:
                    mode = Mode(job.mode.command, job.mode.store, True, job.mode.batch, clock, partial=bool(job.only))
                    with store.running(mode) as run_id:
                        store.finish_run(run_id, "aborted")
                    logged = [run_id]
                for run_id in logged:
                    write_breaks(store, run_id, breaks if run_id == logged[-1] else ())
            return replace(run, run_id=run.run_id or logged[-1], as_of=run.as_of or clock.isoformat())
        return run


def _as_warnings(blame: Blame) -> list[str]:
    errors = (error for error in blame.values() if isinstance(error, InputError))
    return [str(replace(diagnostic, is_error=False)) for error in errors for diagnostic in error.diagnostics]


def _joined(errors: Sequence[RulerouteError]) -> RulerouteError:
    refusals = [error for error in errors if isinstance(error, InputError)]
    if len(refusals) == len(errors):
        return InputError(*dict.fromkeys(diagnostic for error in refusals for diagnostic in error.diagnostics))
    ordered = sorted(errors, key=lambda error: isinstance(error, InputError))
    return RunError("\n\n".join(dict.fromkeys(map(str, ordered))))
