"""Reads the health of all tables, or of the chosen ones."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from ruleroute.diagnostics import Diagnostic, Diagnostics, InputError
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.engine.session import Session
from ruleroute.files import RuleFile
from ruleroute.model.calendar import Calendar
from ruleroute.model.history import Span, StoredBreak, StoredTable
from ruleroute.model.rules import TableRules
from ruleroute.model.status_results import STATES
from ruleroute.monitoring.health import RUNS, Health
from ruleroute.output.terminal import counted, first_few
from ruleroute.rules.file.reader import read_rule_set
from ruleroute.store.archive import Archive, DeniedError
from ruleroute.store.commands.names import matching_tables, require_name
from ruleroute.store.commands.screening import has_age, read_screen


@dataclass(frozen=True)
class Choice:
    tables: Sequence[str] = ()
    owners: Sequence[str] = ()


@dataclass(frozen=True)
class Overview:
    now: datetime
    # The gravest first.
    tables: Sequence[Health]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Monitor:
    rules: Sequence[RuleFile]
    db: str
    session: Session
    store: str

    def overview(self, choice: Choice, span: Span, *, is_present: bool) -> Overview:
        """As of the span's end. Without one, as of now; a run with a later clock then counts too.

        The store does not say when a rejected row was closed, so that counts only where the end `is_present`.
        """
        specs, warnings = self._specs()
        now = self.session.clock(span.until)
        span = replace(span, until=now if span.until else None)
        with StoresRuns.of(self.session).stored(self.store) as archive:
            archive.require_store()
            stored = archive.history(replace(span, last=RUNS, of_each_kind=True))
            breaks = archive.breaks(span)
        found, retired = _chosen(self._healths(specs, stored, breaks, now, span, is_present), specs, choice)
        with StoresRuns.of(self.session).stored(self.store) as archive:
            older = archive.last_verdicts(span, [streak for health in found for streak in health.lacking_verdicts()])
        shown, screened = self._screened([*older, *(run for health in found for run in health.stored)])
        found = _with_runs(found, shown)
        with StoresRuns.of(self.session).stored(self.store) as archive:
            _find_beginnings(archive, span, found)
        found.sort(key=lambda health: (STATES.index(health.state), health.table))
        return Overview(now, found, (*warnings, *screened, *retired))

    def _specs(self) -> tuple[dict[str, TableRules], tuple[str, ...]]:
        """A rule file that has gone wrong must not hide what the runs have stored."""
        found = Diagnostics()
        try:
            tables = read_rule_set(self.rules, registry.for_url(self.db), found).tables
            found.raise_errors()
        except InputError as error:
            first = error.diagnostics[0]
            said = f"the rule file cannot be read, so its owners and calendars are not used: {first.message}"
            return {}, (str(Diagnostic(said, first.place, first.remedy, is_error=False)),)
        return {str(spec.name): spec for spec in tables}, ()

    def _screened(self, stored: Sequence[StoredTable]) -> tuple[Sequence[StoredTable], tuple[str, ...]]:
        """Of all that is shown here, only an age can give a value away."""
        with_ages = {run.table_name: run.run_id for run in stored if any(map(has_age, run.rules))}
        if not with_ages:
            return stored, ()
        runs = [(run_id, table) for table, run_id in with_ages.items()]
        screen = read_screen(self.rules, self.db, self.session, self.store, runs)
        return [screen.result(run) for run in stored], screen.warnings

    def _healths(
        self,
        specs: dict[str, TableRules],
        stored: Sequence[StoredTable],
        breaks: Sequence[StoredBreak],
        now: datetime,
        span: Span,
        is_present: bool,
    ) -> list[Health]:
        runs: dict[str, list[StoredTable]] = defaultdict(list)
        broken: dict[str, list[StoredBreak]] = defaultdict(list)
        for run in stored:
            runs[run.table_name].append(run)
        for found in breaks:
            broken[found.of.table].append(found)
        _respell(specs, {*runs, *broken}, registry.for_url(self.db).lexicon.name_key)
        open_rows = self._open_rows(span)
        healths = []
        for name in span.tables or {*runs, *broken, *(name for name, spec in specs.items() if _is_run(spec))}:
            owners = [*((run.run_id, run.owner) for run in runs[name]), *((b.run_id, b.of.owner) for b in broken[name])]
            owner = specs[name].owner if name in specs else max(owners, key=lambda pair: pair[0], default=(0, None))[1]
            calendar = specs[name].calendar if name in specs else Calendar()
            rows = None if open_rows is None else open_rows.get(name, 0)
            healths.append(Health(name, owner, calendar, now, runs[name], broken[name], rows, is_present))
        return healths

    def _open_rows(self, span: Span) -> Mapping[str, int] | None:
        try:
            with StoresRuns.of(self.session).stored(self.store) as archive:
                return archive.open_totals(span)
        except DeniedError:
            return None


def _is_run(spec: TableRules) -> bool:
    """Whether a check of all tables has it for certain."""
    return spec.has_work and not (spec.only_described or spec.optional)


def _respell(specs: dict[str, TableRules], stored: Collection[str], key: Callable[[str], str]) -> None:
    """Runs store a name as the catalog spells it, and some engines ignore case."""
    by_key = {key(name): name for name in stored if name not in specs}
    for name in [name for name in specs if name not in stored and key(name) in by_key]:
        specs[by_key[key(name)]] = specs.pop(name)


def _chosen(found: Sequence[Health], specs: Mapping[str, TableRules], choice: Choice) -> tuple[list[Health], list[str]]:
    """A table that the rules no longer have is left out once it has lapsed, or it would be overdue for ever."""
    warnings = []
    if choice.tables:
        known = sorted(health.table for health in found)
        complaint = "neither the rules nor any run has a table"
        names = {table for name in choice.tables for table in matching_tables(name, known, complaint)}
        found = [health for health in found if health.table in names]
    elif specs:
        lapsed = sorted(health.table for health in found if health.table not in specs and _has_lapsed(health))
        found = [health for health in found if health.table not in lapsed]
        if lapsed:
            said = f"{counted(len(lapsed), 'table')} that the rules do not have, and that no job runs any longer"
            remedy = "Name one to see its state."
            warnings.append(str(Diagnostic(f"left out {said}: {first_few(lapsed, 5)}", None, remedy, is_error=False)))
    if choice.owners:
        owners = {(health.owner or "").casefold() for health in found} - {""}
        for owner in choice.owners:
            require_name(owner.casefold(), sorted(owners), "no table has the owner")
        wanted = {owner.casefold() for owner in choice.owners}
        found = [health for health in found if (health.owner or "").casefold() in wanted]
    return list(found), warnings


def _has_lapsed(health: Health) -> bool:
    """One that has only ever broken is a misspelt name."""
    if health.broken and health.runs and health.due_by:
        return health.now - health.broken[-1].as_of > health.due_by - health.runs[-1].as_of
    return health.is_overdue


def _with_runs(healths: Sequence[Health], stored: Sequence[StoredTable]) -> list[Health]:
    runs: dict[str, dict[int, StoredTable]] = defaultdict(dict)
    for run in sorted(stored, key=lambda run: (run.as_of, run.run_id)):
        runs[run.table_name][run.run_id] = run
    return [replace(health, stored=[*runs[health.table].values()]) for health in healths]


def _find_beginnings(archive: Archive, span: Span, healths: Sequence[Health]) -> None:
    beginnings = archive.beginnings(span, [streak for health in healths for streak in health.long_streaks()])
    for health in healths:
        health.beginnings = beginnings
