"""Decides what owners hear: that something has started to fail, that it still does, and that it has recovered."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from ruleroute.model.alerts import Alert, Kind, Told
from ruleroute.model.batch import HOUR
from ruleroute.model.results import FAILS_RULE, RuleResult, Run
from ruleroute.model.status_results import FailingRule
from ruleroute.monitoring.health import Health
from ruleroute.output.run_format import failures, measurement
from ruleroute.output.terminal import counted

_Key = tuple[Kind, str | None]
_RECOVERED = {"held": "it is no longer held", "broken": "it has run again", "overdue": "it has run again"}


@dataclass(frozen=True)
class News:
    """Of one table, for one owner."""

    table: str
    owner: str | None
    # What goes on failing is among them only beside something that is due.
    alerts: Sequence[Alert]
    # What its owner knows once that has been posted. None where it stays as it is, or is not kept.
    told: Sequence[Told] | None = None
    # What that takes the place of.
    known: Sequence[Told] = ()


def news_of(health: Health, told: Sequence[Told], remind_after: int, *, after_run: bool = False) -> Iterator[News]:
    """`told` is that of this table."""
    if not health.is_present:  # an earlier day says nothing of how the table is today
        return
    if health.written is None:  # without the rule file, a rule's owner is whoever has heard of it
        health = replace(health, rule_owners={item.rule: item.owner for item in told if item.rule and item.owner})
    failing = list(_failing(health))
    now = health.now
    if after_run:  # it may be as of any time, so it cannot tell whether the next is overdue
        failing = [alert for alert in failing if alert.kind != "overdue"]
        told = [item for item in told if item.kind != "overdue" or health.broken]
        now = health.events[-1].as_of if health.events else now
    rules = [None, *health.rule_owners] if health.only is None else sorted(health.only)
    owners = {health.owner, *health.rule_owners.values()}
    current = {alert.rule for alert in failing}

    def listener(item: Told) -> str | None:
        """What has ended or been renamed is the business of whoever has heard of it."""
        return (
            item.owner
            if item.rule and item.rule not in current and item.owner in owners
            else health.owner_of(item.rule)
        )

    for owner in dict.fromkeys(map(health.owner_of, rules)):
        known = [item for item in told if listener(item) == owner]
        alerts = (alert for alert in failing if health.owner_of(alert.rule) == owner)
        yield replace(_news(health, owner, known, alerts, now, remind_after), known=known)


def _news(
    health: Health, owner: str | None, told: Sequence[Told], found: Iterable[Alert], now: datetime, remind_after: int
) -> News:
    failing = {(alert.kind, alert.rule): alert for alert in found}
    known = {(item.kind, item.rule): item for item in (_renamed(item, health, failing, told) for item in told)}
    # A weekly job does not start on the second.
    reminder = timedelta(seconds=remind_after - min(remind_after / 20, HOUR))
    alerts = []
    is_due = False
    for key, alert in failing.items():
        item = known.get(key)
        if item is None or item.owner != owner or (item.severity, alert.severity) == ("W", "E"):
            is_due = True
            alerts.append(alert)
        else:
            is_due |= abs(now - item.told_at) >= reminder
            since = alert.since and health.text(min(item.since, datetime.fromisoformat(alert.since)))
            alerts.append(replace(alert, change="still_failing", since=since))
    gone = {key: item for key, item in known.items() if key not in failing}
    unstopped = _failing(replace(health, stops=())) if gone and health.stops else ()
    stopped = {(alert.kind, alert.rule) for alert in unstopped}
    recovered = [*filter(None, (_recovered(health, item, is_stopped=key in stopped) for key, item in gone.items()))]
    if is_due or recovered:
        return News(health.table, owner, [*alerts, *recovered], [_told(a, owner, now) for a in alerts])
    staying = [known[key] for key in failing]
    return News(health.table, owner, (), None if {*staying} == {*told} else staying)


def _renamed(item: Told, health: Health, failing: Mapping[_Key, Alert], told: Sequence[Told]) -> Told:
    """A rule that has gone, and one that its owner has not heard of that has failed since the same run, are one."""
    if item.kind != "rule" or any(verdict.rule.rule == item.rule for verdict in health.verdicts):
        return item
    unheard = (alert for alert in failing.values() if alert.rule and all(alert.rule != other.rule for other in told))
    return next((item._replace(rule=alert.rule) for alert in unheard if alert.since == health.text(item.since)), item)


def _failing(health: Health) -> Iterator[Alert]:
    status = health.status()

    def alert(kind: Kind, since: str | None, detail: str, rule: str | None = None, severity: str = "E") -> Alert:
        return Alert(
            table=health.table, kind=kind, rule=rule, change="new", severity=severity, since=since, detail=detail
        )

    if status.state == "broken" or status.state == "overdue":
        yield alert(status.state, status.since, status.reason or "")
    if health.held and health.why_held and not _is_by_rules(health.held.blocked_because, health.owner, status.rules):
        yield alert("held", health.text(health.held_since), health.why_held)
    for rule in status.rules:
        yield alert("rule", rule.since, f"{rule.message}: {rule.detail}", rule.name, rule.severity)


def _is_by_rules(because: str | None, owner: str | None, failing: Iterable[FailingRule | RuleResult]) -> bool:
    """Such a hold needs no alert of its own, since the table's owner has one for each of those rules."""
    is_told = all(rule.owner == owner for rule in failing if rule.severity == "E")
    return is_told and all(reason.startswith(FAILS_RULE) for reason in (because or "").split("; "))


def _recovered(health: Health, item: Told, *, is_stopped: bool) -> Alert | None:
    """None for what has not recovered but gone: a rule that was removed or made I, or a state that got worse."""
    if (item.kind == "overdue" and health.broken) or (item.kind == "held" and health.held):
        return None
    detail = _RECOVERED.get(item.kind)
    if is_stopped:
        detail = f"accepted: {max(health.stops, key=lambda stop: stop.at).reason}"
    elif item.kind == "rule":
        verdict = next((verdict for verdict in health.verdicts if verdict.rule.rule == item.rule), None)
        if verdict is None:
            # An implied rule is stored only where it fails.
            was_implied = any(rule.implied and rule.rule == item.rule for run in health.runs for rule in run.rules)
            detail = "no row breaks it" if was_implied else None
        elif accepted := verdict.run.acceptance_of(verdict.rule.rule):
            detail = f"accepted: {accepted.reason}"
        elif verdict.rule.status == "passed":
            detail = verdict.rule.detail or "no row breaks it"
        elif verdict.rule.status == "failed" and verdict.rule.severity != "I":
            detail = "none of its rejected rows is open"
    if detail is None:
        return None
    if item.kind in ("rule", "held") and item.severity == "E":
        rows = f"{counted(health.open_rows, 'rejected row')} of the table still open" if health.open_rows else None
        detail = "; ".join(filter(None, [detail, rows, health.left_behind]))
    since = health.text(item.since)
    return Alert(
        table=health.table,
        kind=item.kind,
        rule=item.rule,
        change="recovered",
        severity=item.severity,
        since=since,
        detail=detail,
    )


def _told(alert: Alert, owner: str | None, now: datetime) -> Told:
    since = datetime.fromisoformat(alert.since) if alert.since else now
    return Told(alert.table, alert.kind, alert.rule, alert.severity, owner, since, now)


def all_failures(run: Run) -> Iterator[News]:
    """For a run that is not stored. Nothing says what is known already, so all is new."""

    def alert(table: str, kind: Kind, detail: str, rule: str | None = None, severity: str = "E") -> Alert:
        return Alert(table=table, kind=kind, rule=rule, change="new", severity=severity, since=run.as_of, detail=detail)

    for broken in run.broken:
        yield News(broken.table, broken.owner, [alert(broken.table, "broken", broken.error)])
    for table in run.tables:
        is_held = table.blocked if run.command == "load" else table.holds
        if is_held and not _is_by_rules(table.blocked_because, table.owner, failures(table)):
            yield News(table.table, table.owner, [alert(table.table, "held", f"held: {table.blocked_because}")])
        for rule in failures(table):
            detail = f"{rule.message}: {measurement(rule.detail, rule.findings, table.rows.input)}"
            severity = "W" if rule.tolerated else rule.severity
            yield News(table.table, rule.owner, [alert(table.table, "rule", detail, rule.name, severity)])
