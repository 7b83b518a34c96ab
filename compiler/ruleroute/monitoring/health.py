"""One table's state, from its latest runs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from ruleroute.model.calendar import Calendar
from ruleroute.model.history import StoredBreak, StoredRule, StoredTable, Streak
from ruleroute.model.results import FAILS_RULE
from ruleroute.model.status_results import FailingRule, State, TableStatus
from ruleroute.monitoring.schedule import due_by
from ruleroute.output.run_format import measurement

# Of each kind of run, so many are at hand.
RUNS = 30


class Verdict(NamedTuple):
    """A rule's latest."""

    run: StoredTable
    rule: StoredRule

    @property
    def streak(self) -> Streak:
        is_shared = sum(other.fingerprint == self.rule.fingerprint for other in self.run.rules) > 1
        name = self.rule.rule if is_shared else ""
        return Streak("rule", self.run.table_name, self.run.is_staged, self.rule.fingerprint, name)


def is_fault(run: StoredTable, rule: StoredRule) -> bool:
    return rule.findings > 0 and rule.severity != "I" and not run.acceptance_of(rule.rule)


def state_of(run: StoredTable) -> State:
    """As that run alone has it."""
    levels = {rule.level for rule in run.rules if is_fault(run, rule)}
    if run.is_held or "E" in levels:
        return "failing"
    return "warning" if levels else "ok"


@dataclass
class Health:
    table: str
    owner: str | None
    calendar: Calendar
    now: datetime
    # In the order of their clocks.
    stored: Sequence[StoredTable]
    breaks: Sequence[StoredBreak]
    open_rows: int | None
    # Whether that is known for `now`, and not only for today.
    is_present: bool
    # Where those streaks began that reach further back than `stored`.
    beginnings: dict[Streak, datetime] = field(default_factory=dict)

    @cached_property
    def runs(self) -> list[StoredTable]:
        """A replay judges only old rows."""
        return [run for run in self.stored if not run.is_replay]

    @cached_property
    def series(self) -> list[list[StoredTable]]:
        """Checks of the table's own rows say nothing of its deliveries. Either kind counts until it has lapsed."""
        kinds = [[run for run in self.runs if run.is_staged == is_staged] for is_staged in (True, False)]
        return [runs for runs in kinds if runs and self._due_by(runs) >= self.runs[-1].as_of]

    def _due_by(self, runs: Sequence[StoredTable]) -> datetime:
        clocks = sorted({run.as_of for run in runs})[-RUNS:]
        return due_by([clock.astimezone(self.now.tzinfo) for clock in clocks], self.calendar)

    @cached_property
    def due_by(self) -> datetime | None:
        return max((self._due_by(runs) for runs in self.series), default=None)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [verdict for runs in self.series for verdict in _latest_verdicts(runs)]

    def lacking_verdicts(self) -> list[Streak]:
        """The rules whose latest lies before the runs at hand, as for an hourly job on a Sunday."""
        return [v.streak for v in self.verdicts if v.rule.status == "undecided"] if self._horizon else []

    @cached_property
    def faults(self) -> list[Verdict]:
        """The gravest first, and each name once."""
        found = (v for v in self.verdicts if is_fault(v.run, v.rule) and not self._is_dealt_with(v))
        by_name: dict[str, Verdict] = {}
        for verdict in sorted(found, key=lambda v: (v.rule.level, v.rule.detail is None, -v.rule.findings)):
            by_name.setdefault(verdict.rule.rule, verdict)
        return list(by_name.values())

    def _is_dealt_with(self, verdict: Verdict) -> bool:
        """The rows that a load set aside have all been loaded since, or dismissed."""
        run = verdict.run
        has_set_aside = run.command == "load" and not run.is_held and verdict.rule.level == "E"
        return has_set_aside and self.is_present and self.open_rows == 0

    @cached_property
    def held(self) -> StoredTable | None:
        """The latest run of a series, if it was held."""
        for runs in self.series:
            whole = [run for run in runs if not run.partial and (run.is_held or run.accepted or not run.is_empty)]
            if whole and whole[-1].is_held and not _is_released(whole[-1]):
                return whole[-1]
        return None

    @cached_property
    def broken(self) -> list[StoredBreak]:
        """The runs that broke since the last that did not."""
        latest = (self.runs[-1].as_of, self.runs[-1].run_id) if self.runs else None
        return [found for found in self.breaks if latest is None or (found.as_of, found.run_id) > latest]

    @property
    def is_overdue(self) -> bool:
        return self.due_by is None or self.now > self.due_by

    @property
    def state(self) -> State:
        if self.broken:
            return "broken"
        if self.is_overdue:
            return "overdue"
        if self.held or any(verdict.rule.level == "E" for verdict in self.faults):
            return "failing"
        return "warning" if self.faults else "ok"

    # Since when

    def _streaks(self) -> Iterator[Streak]:
        yield from (verdict.streak for verdict in self.faults)
        if self.held:
            yield Streak("held", self.table, self.held.is_staged)
        if self.state == "ok":
            yield Streak("clean", self.table)

    def long_streaks(self) -> list[Streak]:
        return [streak for streak in self._streaks() if not self._walk(streak)[1]]

    def began(self, streak: Streak) -> datetime:
        return self.beginnings.get(streak) or self._walk(streak)[0]

    def _walk(self, streak: Streak) -> tuple[datetime, bool]:
        """Its first run among those at hand, and whether that is certain to be the first."""
        belongs = _membership(streak)
        first = None
        for run in reversed(self.runs):
            if streak.kind != "clean" and run.is_staged != streak.is_staged:
                continue
            answer = belongs(run)
            if answer is False:
                return first or run.as_of, self._horizon is None or run.as_of >= self._horizon
            first = run.as_of if answer else first
        return first or self.runs[-1].as_of, self._horizon is None

    @cached_property
    def _horizon(self) -> datetime | None:
        """From here on, all runs are at hand. None if all are."""
        counts: Counter[object] = Counter()
        for run in reversed(self.runs):
            counts[kind := (run.command, run.partial, run.is_staged, run.is_empty)] += 1
            if counts[kind] == RUNS:
                return run.as_of
        return None

    @property
    def held_since(self) -> datetime | None:
        return self.began(Streak("held", self.table, self.held.is_staged)) if self.held else None

    def _since(self) -> datetime | None:
        match self.state:
            case "broken":
                return self.broken[0].as_of
            case "overdue":
                return self.due_by
            case "ok":
                return self.began(Streak("clean", self.table))
        level = "E" if self.state == "failing" else "W"
        times = [self.began(verdict.streak) for verdict in self.faults if verdict.rule.level == level]
        return min(filter(None, [*times, self.held_since]))

    def reason(self) -> str | None:
        if self.broken:
            return self.broken[-1].of.error
        if not self.runs:
            return "it has never been run"
        if self.is_overdue:
            return f"no run since {self.text(self.runs[-1].as_of)[:16].replace('T', ' ')}"
        return self.why_held

    @property
    def why_held(self) -> str | None:
        if not self.held:
            return None
        if self.held.held_with:
            return f"held because of {self.held.held_with}"
        return f"{'held' if self.held.command == 'load' else 'a load would be held'}: {self.held.blocked_because}"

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
            due_by=self.text(self.due_by) if self.due_by else None,
            accepted=latest.accepted if latest else (),
        )

    def _failing(self, verdict: Verdict) -> FailingRule:
        run, rule = verdict
        return FailingRule(
            name=rule.rule,
            severity=rule.level,
            since=self.text(self.began(verdict.streak)),
            run_id=run.run_id,
            findings=rule.findings,
            message=rule.message,
            detail=measurement(rule.detail, rule.findings, run.input),
            measure=rule.measure,
            expected=rule.expected,
        )


def _latest_verdicts(runs: Sequence[StoredTable]) -> Iterator[Verdict]:
    """Of the rules of the latest whole run, and of the partial ones since. One without a verdict keeps its last."""
    current: dict[str, Verdict] = {}
    has_all_written = False
    for run in reversed(runs):
        for rule in run.rules:
            if rule.implied or not has_all_written:
                current.setdefault(rule.rule, Verdict(run, rule))
        has_all_written |= not run.partial
        if not (run.partial or run.is_empty):
            break
    for verdict in current.values():
        earlier = (Verdict(run, rule) for run in reversed(runs) for rule in _results(run, verdict.streak))
        yield verdict if _has_say(*verdict) else next((v for v in earlier if _has_say(*v)), verdict)


def _has_say(run: StoredTable, rule: StoredRule) -> bool:
    """Only a rule that measures the batch has a detail."""
    return rule.status == "failed" or (rule.status == "passed" and not (run.is_empty and rule.detail is None))


def _results(run: StoredTable, streak: Streak) -> list[StoredRule]:
    return [rule for rule in run.rules if rule.fingerprint == streak.fingerprint and streak.rule in ("", rule.rule)]


def _is_released(run: StoredTable) -> bool:
    """Whether only levels held it that have been accepted since. A load is held all the same, until it is run again."""
    reasons = (run.blocked_because or "").split("; ")
    return run.command == "check" and all(run.acceptance_of(reason.removeprefix(FAILS_RULE)) for reason in reasons)


def _membership(streak: Streak) -> Callable[[StoredTable], bool | None]:
    """Whether a run belongs to the streak. None for one that has no say. `store/streaks.py` asks the same in SQL."""

    def of_rule(run: StoredTable) -> bool | None:
        results = _results(run, streak)
        if not results:
            return None if run.partial or run.is_empty else False
        return results[0].status == "failed" if _has_say(run, results[0]) else None

    def of_hold(run: StoredTable) -> bool | None:
        return True if run.blocked_because else None if run.partial or run.is_empty else False

    def of_clean(run: StoredTable) -> bool | None:
        if run.held or any(rule.findings and rule.severity != "I" for rule in run.rules):
            return False
        return None if run.is_empty else True

    return {"rule": of_rule, "held": of_hold, "clean": of_clean}[streak.kind]
