"""One table's state, from its latest runs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from ruleroute.diagnostics import first_few
from ruleroute.model.calendar import Calendar
from ruleroute.model.history import RUNS, SERIES, Series, StoredBreak, StoredTable, Streak
from ruleroute.model.status_results import FailingRule, State, Stop, TableStatus
from ruleroute.monitoring.breaks import outstanding
from ruleroute.monitoring.schedule import Due, next_due
from ruleroute.monitoring.timeline import Event
from ruleroute.monitoring.verdicts import (
    Verdict,
    by_latest_names,
    is_accepted,
    is_fault,
    latest_hold,
    latest_verdicts,
    left_behind,
)
from ruleroute.output.run_format import measurement


@dataclass
class Health:
    table: str
    owner: str | None
    calendar: Calendar
    # The names of its rules, if the rule file has it.
    written: Collection[str] | None
    now: datetime
    # In the order in which they count.
    events: Sequence[Event]
    stops: Sequence[Stop]
    open_rows: int | None
    # Whether none has followed those events. Only then do open rows and alerts go with them.
    is_present: bool
    # Of its `streaks`.
    beginnings: Mapping[Streak, datetime] = field(default_factory=dict)
    # By their names, of the rules that have one of their own.
    rule_owners: Mapping[str, str] = field(default_factory=dict)
    # Where it is shown to those who own only some of its rules: these.
    only: Collection[str] | None = None

    def owner_of(self, rule: str | None) -> str | None:
        return self.rule_owners.get(rule or "", self.owner)

    @cached_property
    def stored(self) -> list[StoredTable]:
        return [event for event in self.events if isinstance(event, StoredTable)]

    @cached_property
    def breaks(self) -> list[StoredBreak]:
        return [event for event in self.events if isinstance(event, StoredBreak)]

    @cached_property
    def runs(self) -> list[StoredTable]:
        """A replay judges only old rows."""
        return [run for run in self.stored if not run.is_replay]

    @cached_property
    def series(self) -> dict[Series, list[StoredTable]]:
        """A check does not clear what a load has found, and nor does a delivery clear the table's own rows."""
        counted = [run for run in self.runs if not self.stop_of(run)]
        found = {name: [run for run in counted if run.kind in kinds] for name, kinds in SERIES.items()}
        return {name: runs for name, runs in found.items() if runs}

    def stop_of(self, event: Event) -> Stop | None:
        return next((stop for stop in self.stops if stop.kind == event.kind and event.run_id <= stop.run_id), None)

    # Failing

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The latest first."""
        found = [v for name, runs in self.series.items() for v in latest_verdicts(name, runs, self.written)]
        places = {run.run_id: place for place, run in enumerate(self.runs)}
        return list(by_latest_names(sorted(found, key=lambda verdict: -places[verdict.run.run_id])))

    def lacking_verdicts(self) -> set[str]:
        """The rules whose latest may lie before the runs at hand: after many on a day off, or of other rules."""
        if len(self.runs) < RUNS:
            return set()
        names = {verdict.rule.rule for verdict in self.verdicts if verdict.rule.status == "undecided"}
        if sum(run.partial for run in self.runs) >= RUNS:
            names |= {*(self.written or ()), *(verdict.rule.rule for verdict in self.verdicts)}
        return names

    @cached_property
    def _faults(self) -> list[Verdict]:
        verdicts = (v for v in self.verdicts if self.only is None or v.rule.rule in self.only)
        return [v for v in verdicts if is_fault(v.run, v.rule) and not self._is_dealt_with(v)]

    @cached_property
    def faults(self) -> list[Verdict]:
        """The gravest first, and each name once."""
        by_name: dict[str, Verdict] = {}
        for verdict in sorted(self._faults, key=lambda v: v.rule.level):
            by_name.setdefault(verdict.rule.rule, verdict)
        return sorted(by_name.values(), key=lambda v: (v.rule.level, v.rule.detail is None, -v.rule.findings))

    def _is_dealt_with(self, verdict: Verdict) -> bool:
        """The rows that a load set aside have all been loaded since, or dismissed."""
        run = verdict.run
        has_set_aside = run.command == "load" and not run.is_held and verdict.rule.level == "E"
        return has_set_aside and self.is_present and self.open_rows == 0

    @cached_property
    def _holds(self) -> dict[Series, StoredTable]:
        if self.only is not None and not any(verdict.rule.level == "E" for verdict in self._faults):
            return {}
        return {name: held for name, runs in self.series.items() if (held := latest_hold(runs))}

    @property
    def held(self) -> StoredTable | None:
        return next(iter(self._holds.values()), None)

    @cached_property
    def _level(self) -> str | None:
        return "E" if self.held else min((verdict.rule.level for verdict in self.faults), default=None)

    # Broken and overdue

    @cached_property
    def broken(self) -> list[StoredBreak]:
        return [found for found in outstanding(self.events) if not self.stop_of(found)]

    @cached_property
    def due(self) -> Due | None:
        return next_due(self.runs, self.series.values(), self.calendar, self.now.tzinfo) if self.runs else None

    @property
    def is_overdue(self) -> bool:
        return self.due is None or self.now.timestamp() > self.due.by.timestamp()

    @property
    def state(self) -> State:
        if self.broken:
            return "broken"
        if self.is_overdue:
            return "overdue"
        return "ok" if self._level is None else "failing" if self._level == "E" else "warning"

    # Since when

    @cached_property
    def streaks(self) -> dict[Streak, StoredTable]:
        """Those that its state rests on, each with its latest run."""
        if self._level is None:
            return {Streak("clean", self.table, "all", "W"): self.runs[-1]} if self.runs else {}
        streaks = {verdict.streak: verdict.run for verdict in self._faults}
        streaks |= {Streak("held", self.table, name, "E"): run for name, run in self._holds.items()}
        # A table goes on failing when a rule is edited, or when one fault follows another.
        gravest = [(streak, run) for streak, run in streaks.items() if streak.level == self._level]
        return streaks | {Streak("fault", self.table, streak.series, streak.level): run for streak, run in gravest}

    def began(self, streaks: Sequence[Streak]) -> datetime:
        return min(self.beginnings.get(streak) or self.streaks[streak].as_of for streak in streaks)

    @property
    def held_since(self) -> datetime:
        return self.began([streak for streak in self.streaks if streak.kind == "held"])

    def _since(self) -> datetime | None:
        if self.broken:
            return self.broken[0].as_of
        if self.is_overdue:
            return self.due.by if self.due else None
        return self.began([streak for streak in self.streaks if streak.level == (self._level or "W")])

    # In words

    def reason(self) -> str | None:
        if self.broken:
            return self.broken[-1].of.error
        if self.due is None:
            return "it has never been run"
        if not self.is_overdue:
            return self.why_held or self._found_elsewhere or self.left_behind
        last = self.due.last
        since = self.text(last.as_of)[:16].replace("T", " ")
        if last is self.runs[-1]:
            return f"no run since {since}"
        has_partial = any(run.kind == last.kind for run in self.runs[self.runs.index(last) + 1 :])
        missing = f"{last.kind} of all rules" if has_partial else last.kind
        return f"no {missing} since {since}; if that is meant, run `accept --stopped {last.kind}`"

    @property
    def _found_elsewhere(self) -> str | None:
        """The table's latest run may show nothing of a fault."""
        run = next((verdict.run for verdict in self.faults if verdict.run.kind != self.runs[-1].kind), None)
        return f"found by run {run.run_id}, a {run.kind} of {run.source_name}" if run else None

    @property
    def why_held(self) -> str | None:
        if not self.held:
            return None
        if self.held.held_with:
            return f"held because of {self.held.held_with}"
        if is_accepted(self.held):
            return "held at a level that has been accepted since: load its batch again"
        return f"{'held' if self.held.command == 'load' else 'a load would be held'}: {self.held.blocked_because}"

    @property
    def left_behind(self) -> str | None:
        runs = [f"run {run.run_id}" for run in left_behind(self.series.get("loads", [])[-RUNS:])]
        return f"held earlier, and not seen to load since: {first_few(runs, 5)}" if runs else None

    def text(self, moment: datetime) -> str:
        return moment.astimezone(self.now.tzinfo).isoformat(timespec="seconds")

    def status(self) -> TableStatus:
        latest = self.runs[-1] if self.runs else None
        since = self._since()
        return TableStatus(
            table=self.table,
            state=self.state,
            owner=self.owner,
            since=self.text(since) if since else None,
            reason=self.reason(),
            rules=tuple(map(self._failing, self.faults)),
            open_rows=self.open_rows,
            run_id=latest.run_id if latest else None,
            last_run=self.text(latest.as_of) if latest else None,
            due_by=self.text(self.due.by) if self.due else None,
            accepted=latest.accepted if latest else (),
        )

    def _failing(self, verdict: Verdict) -> FailingRule:
        _, run, rule = verdict
        alike = [
            other.streak for other in self._faults if (other.rule.rule, other.rule.level) == (rule.rule, rule.level)
        ]
        return FailingRule(
            name=rule.rule,
            severity=rule.level,
            since=self.text(self.began(alike)),
            run_id=run.run_id,
            findings=rule.findings,
            message=rule.message,
            detail=measurement(rule.detail, rule.findings, run.input),
            measure=rule.measure,
            expected=rule.expected,
            owner=self.owner_of(rule.rule),
        )
