"""What the runs of one series say of each rule, and of the batch."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.model.history import Series, StoredRule, StoredTable, Streak
from ruleroute.model.results import FAILS_RULE
from ruleroute.model.status_results import State


class Verdict(NamedTuple):
    """A rule's latest."""

    series: Series
    run: StoredTable
    rule: StoredRule

    @property
    def streak(self) -> Streak:
        rule = self.rule
        is_shared = sum(other.fingerprint == rule.fingerprint for other in self.run.rules) > 1
        name = rule.rule if is_shared else ""
        return Streak(
            "implied rule" if rule.implied else "rule",
            self.run.table_name,
            self.series,
            rule.level,
            rule.fingerprint,
            name,
        )


def is_fault(run: StoredTable, rule: StoredRule) -> bool:
    return rule.findings > 0 and rule.severity != "I" and not run.acceptance_of(rule.rule)


def state_of(run: StoredTable) -> State:
    """As that run alone has it."""
    levels = {rule.level for rule in run.rules if is_fault(run, rule)}
    if run.is_held or "E" in levels:
        return "failing"
    return "warning" if levels else "ok"


def latest_verdicts(series: Series, runs: Sequence[StoredTable], written: Collection[str] | None) -> Iterator[Verdict]:
    """Of the rules that the table still has. One without a verdict keeps its last.

    `written` has their names, if a rule file says.
    """
    current: dict[str, Verdict] = {}
    fingerprints: set[str] = set()
    has_all_written = has_all_implied = False
    kept = {*(written or ()), *_of_other_jobs(runs)}
    for run in reversed(runs):
        for rule in run.rules:
            if rule.rule in current or (rule.fingerprint in fingerprints and not rule.implied):
                continue
            if rule.implied:
                counts = not has_all_implied
            elif has_all_written:
                counts = rule.rule in kept
            else:
                counts = not run.partial or run is runs[-1] or written is None or rule.rule in written
            if counts:
                current[rule.rule] = Verdict(series, run, rule)
        fingerprints |= {rule.fingerprint for rule in run.rules}
        has_all_written |= not run.partial
        has_all_implied |= not (run.partial or run.is_empty)
    for verdict in current.values():
        yield verdict if _has_say(verdict) else next(filter(_has_say, _earlier(verdict, runs)), verdict)


def _of_other_jobs(runs: Sequence[StoredTable]) -> Iterator[str]:
    """The rules that have been missing for as long before, and have come back: two rule files have the table."""
    whole = [{rule.rule for rule in run.rules} for run in runs if not run.partial]
    for name in set().union(*whole):
        marks = "".join("x" if name in names else "-" for names in whole)
        *earlier, latest = marks.lstrip("-").split("x")
        if 0 < len(latest) <= max(map(len, earlier)):
            yield name


def _earlier(verdict: Verdict, runs: Sequence[StoredTable]) -> Iterator[Verdict]:
    streak = verdict.streak
    for run in reversed(runs):
        own = (rule for rule in run.rules if rule.fingerprint == streak.fingerprint and streak.rule in ("", rule.rule))
        yield from (Verdict(verdict.series, run, rule) for rule in own)


def _has_say(verdict: Verdict) -> bool:
    """Only a rule that measures the batch has a detail."""
    _, run, rule = verdict
    return rule.status == "failed" or (rule.status == "passed" and not (run.is_empty and rule.detail is None))


def latest_hold(runs: Sequence[StoredTable]) -> StoredTable | None:
    """The latest whole run, if it was held."""
    whole = [run for run in runs if not run.partial and (run.is_held or run.accepted or not run.is_empty)]
    return whole[-1] if whole and whole[-1].is_held and not _is_released(whole[-1]) else None


def _is_released(run: StoredTable) -> bool:
    """Whether only levels held it that have been accepted since. A load is held all the same, until it is run again."""
    return run.command == "check" and is_accepted(run)


def is_accepted(held: StoredTable) -> bool:
    reasons = (held.blocked_because or "").split("; ")
    return all(held.acceptance_of(reason.removeprefix(FAILS_RULE)) for reason in reasons)


def left_behind(loads: Sequence[StoredTable]) -> list[StoredTable]:
    """The held loads whose batch no later load has, as far as labels, days and numbers of rows tell."""

    def is_same(held: StoredTable, later: StoredTable) -> bool:
        if held.batch is not None and later.batch is not None:
            return held.batch == later.batch
        return held.input == later.input or held.as_of.date() == later.as_of.date()

    return [
        run
        for place, run in enumerate(loads)
        if run.is_held and run.input and not any(is_same(run, later) for later in loads[place + 1 :])
    ]


def by_latest_names(verdicts: Sequence[Verdict]) -> Iterator[Verdict]:
    """The latest come first. A rule may have been renamed since the last run of one series."""
    names: dict[Streak, str] = {}
    for verdict in verdicts:
        name = names.setdefault(verdict.streak._replace(series="all", level=""), verdict.rule.rule)
        is_kept = verdict.rule.implied or verdict.run.acceptance_of(verdict.rule.rule)
        yield verdict if is_kept else verdict._replace(rule=replace(verdict.rule, rule=name))
