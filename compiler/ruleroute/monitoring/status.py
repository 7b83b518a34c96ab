"""Reads the health of all tables, or of the chosen ones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from ruleroute.diagnostics import Diagnostic, Diagnostics, InputError, first_few
from ruleroute.engine import registry
from ruleroute.engine.session import Session
from ruleroute.model.calendar import Calendar
from ruleroute.model.history import Span, StoredBreak, StoredTable
from ruleroute.model.names import fits
from ruleroute.model.patterns import is_pattern
from ruleroute.model.rules import TableRules
from ruleroute.model.status_results import STATES
from ruleroute.monitoring.health import Health
from ruleroute.monitoring.reading import Reading
from ruleroute.monitoring.schedule import next_due
from ruleroute.monitoring.timeline import Event
from ruleroute.output.terminal import counted
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.rules.file.reader import read_rulebook
from ruleroute.store.commands.names import matching_tables, require_name
from ruleroute.store.commands.screening import Screen, has_age, read_screen


@dataclass(frozen=True)
class Choice:
    tables: Sequence[str] = ()
    owners: Sequence[str] = ()
    # Also the tables that the rules no longer have.
    with_retired: bool = False


@dataclass(frozen=True)
class Overview:
    now: datetime
    # The gravest first.
    tables: Sequence[Health]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Monitor:
    rules: RuleFiles
    db: str
    session: Session
    store: str

    def overview(self, choice: Choice, span: Span) -> Overview:
        """As of the span's end. Without one, as of now; a run with a later clock then counts too."""
        now = self.session.clock(span.until)
        reading = Reading(self.session, self.store, replace(span, until=now if span.until else None))
        reading.read()
        specs, warnings = self._specs(reading.events)
        found, retired = _chosen(self._healths(specs, reading, now), specs, choice)
        reading.add_last_verdicts(found)
        found = [replace(health, events=reading.events.get(health.table, ())) for health in found]
        screen = self._screen([run for health in found for run in health.stored])
        beginnings = reading.beginnings(found)
        found = [replace(health, events=_screened(health.events, screen), beginnings=beginnings) for health in found]
        found.sort(key=lambda health: (STATES.index(health.state), health.table))
        return Overview(now, found, (*warnings, *screen.warnings, *retired))

    def _specs(self, stored: Collection[str]) -> tuple[dict[str, TableRules], tuple[str, ...]]:
        """A rule file that has gone wrong must not hide what the runs have stored."""
        found = Diagnostics()
        try:
            rulebook = read_rulebook(self.rules, registry.for_url(self.db), found)
            # A database says which tenants there still are. Of files, only the runs know.
            files = stored if registry.for_url(self.db).name == registry.EMBEDDED else ()
            tables = rulebook.for_runs(rulebook.catalog(self.session), files).tables
            found.raise_errors()
        except InputError as error:
            first = error.diagnostics[0]
            said = f"the rule file cannot be read, so its owners and calendars are not used: {first.message}"
            return {}, (str(Diagnostic(said, first.place, first.remedy, is_error=False)),)
        return {str(spec.name): spec for spec in tables}, ()

    def _screen(self, stored: Sequence[StoredTable]) -> Screen:
        """Of all that is shown here, only an age can give a value away."""
        with_ages = {run.table_name: run.run_id for run in stored if any(map(has_age, run.rules))}
        runs = [(run_id, table) for table, run_id in with_ages.items()]
        return read_screen(self.rules, self.db, self.session, self.store, runs) if runs else Screen()

    def _healths(self, specs: dict[str, TableRules], reading: Reading, now: datetime) -> list[Health]:
        _respell(specs, reading.events, registry.for_url(self.db).lexicon.name_key)
        open_rows = reading.open_rows()
        healths = []
        for name in reading.span.tables or {*reading.events, *(name for name, spec in specs.items() if _is_run(spec))}:
            events = reading.events.get(name, [])
            spec = specs.get(name)
            healths.append(
                Health(
                    table=name,
                    owner=spec.owner if spec else _stored_owner(events),
                    calendar=spec.calendar if spec else Calendar(),
                    written={rule.name for rule in (*spec.rules, *spec.batch_rules)} if spec else None,
                    now=now,
                    events=events,
                    stops=[stop for stop in reading.stops if stop.table == name],
                    open_rows=None if open_rows is None else open_rows.get(name, 0),
                    is_present=name not in reading.past and not reading.span.up_to_run,
                    rule_owners=spec.rule_owners if spec else {},
                )
            )
        return healths


def _screened(events: Sequence[Event], screen: Screen) -> Sequence[Event]:
    if not screen.is_active:
        return events
    return [screen.result(event) if isinstance(event, StoredTable) else event for event in events]


def _stored_owner(events: Sequence[Event]) -> str | None:
    owners = {event.run_id: event.of.owner if isinstance(event, StoredBreak) else event.owner for event in events}
    return owners[max(owners)] if owners else None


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
        names = {
            table
            for name in choice.tables
            for table in _fitting(name, known) or matching_tables(name, known, complaint)
        }
        found = [health for health in found if health.table in names]
    elif specs and not choice.with_retired:
        lapsed = sorted(health.table for health in found if health.table not in specs and _has_lapsed(health))
        found = [health for health in found if health.table not in lapsed]
        if lapsed:
            said = f"{counted(len(lapsed), 'table')} that the rules do not have, and that no job runs any longer"
            remedy = "Name one to see its state."
            warnings.append(str(Diagnostic(f"left out {said}: {first_few(lapsed, 5)}", None, remedy, is_error=False)))
    if choice.owners:
        owners = {
            owner.casefold() for health in found for owner in (health.owner, *health.rule_owners.values()) if owner
        }
        for owner in choice.owners:
            require_name(owner.casefold(), sorted(owners), "no table has the owner")
        wanted = {owner.casefold() for owner in choice.owners}
        found = [own for health in found if (own := _as_owned(health, wanted))]
    return list(found), warnings


def _fitting(name: str, known: Sequence[str]) -> list[str]:
    is_meant = is_pattern(name) and name not in known
    return [table for table in known if is_meant and (fits(name, table) or fits(f"*.{name}", table))]


def _as_owned(health: Health, owners: Collection[str]) -> Health | None:
    if (health.owner or "").casefold() in owners:
        return health
    rules = {rule for rule, owner in health.rule_owners.items() if owner.casefold() in owners}
    return replace(health, only=rules) if rules else None


def _has_lapsed(health: Health) -> bool:
    """Whether no job even tries it any longer. One that has only ever broken is a misspelt name."""
    if not health.runs:
        return True
    due = next_due(health.runs, (), health.calendar, health.now.tzinfo)
    return health.now - health.events[-1].as_of > due.by - due.last.as_of
