"""Plans, and what became of them, as text for people."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from rich.text import Text

from ruleroute.diagnostics import MOST_NAMED, first_few
from ruleroute.model.results import (
    AdoptedConstraint,
    Adoption,
    Application,
    Conflict,
    Plan,
    PlannedStep,
    Revisions,
    SeverityChange,
    WaitingRule,
    WaitingTenant,
)
from ruleroute.output.tenant_format import Folded, differences, folded, lacking
from ruleroute.output.terminal import counted, show, table, text
from ruleroute.support.grouping import grouped

_COLOURS = {"tightens": "green", "loosens": "yellow", "neutral": ""}


def show_plan(plan: Plan, *, sql: bool = False, stderr: bool = False) -> None:
    lines: list[Text] = []
    absent = lacking(plan)
    numbered = dict(enumerate(folded(plan), 1))
    for name, numbers in sorted(grouped(numbered, lambda number: numbered[number].step.table).items()):
        lines += [*_table(name, {number: numbered[number] for number in numbers}, absent.get(name)), Text()]
    if sql:
        for number, (step, tenants, _) in numbered.items():
            whose = f", as in {tenants[0]}" if tenants else ""
            lines += [text(f"-- step {number}: {step.purpose}{whose}", "dim"), *map(text, step.sql.split("\n")), Text()]
    show(*lines, text(_summary(plan)), stderr=stderr)


def _table(name: str, steps: Mapping[int, Folded], absent: str | None) -> list[Text]:
    headers = ["step", "phase", "rule", "effect", "lock", "does"]
    rows = [_row(number, one.step) for number, one in steps.items()]
    if any(one.among for one in steps.values()):
        headers.insert(1, "tenants")
        for row, one in zip(rows, steps.values(), strict=True):
            row.insert(1, text(one.share))
    notes = [text(f"  {line}") for line in (*differences(steps), absent) if line]
    hazards = _hazards({number: one.step for number, one in steps.items()})
    return [text(name, "bold"), *table(headers, rows, right=("step", "tenants")), *notes, *hazards]


def _hazards(steps: Mapping[int, PlannedStep]) -> list[Text]:
    """Each of a rule's hazards once. It names the first step that has it, and stands in the place of the last."""
    first_steps: dict[tuple[str, str], int] = {}
    for number, step in steps.items():
        for hazard in step.hazards:
            first = first_steps.pop((step.rule, hazard), number)
            first_steps[step.rule, hazard] = first
    return [text(f"  ! step {number}: {hazard}", "yellow") for (_, hazard), number in first_steps.items()]


def _blocks_during_scan(step: PlannedStep) -> bool:
    return step.scans and step.blocks != "nothing"


def _row(number: int, step: PlannedStep) -> list[Text]:
    duration = "during a scan" if step.scans else "briefly"
    lock_colour = "red" if _blocks_during_scan(step) else ""
    effect = "" if step.effect == "neutral" else step.effect
    return [
        text(str(number)),
        text(step.phase),
        text(step.rule),
        text(effect, _COLOURS[step.effect]),
        text(f"{step.lock}, {duration}", lock_colour),
        text(step.purpose),
    ]


def _summary(plan: Plan) -> str:
    stepped = {step.table for step in plan.steps}
    shifts = [f"{one.table} ({one.effect})" for one in plan.tables if one.effect != "same" and one.table not in stepped]
    if not shifts:
        return _of_steps(plan, "No steps." if plan.conflicts else "No changes.")
    return f"{_of_steps(plan, 'No steps.')} Only the pipeline changes for {first_few(shifts, 5)}; see `ruleroute diff`."


def _of_steps(plan: Plan, none: str) -> str:
    if not plan.steps:
        summary = none
        if plan.already_enforced:
            summary += f" {counted(plan.already_enforced, 'constraint')} in place."
        return summary + _conflicts(plan.conflicts)
    phases = ", ".join(f"{count:,} {phase}" for phase, count in Counter(step.phase for step in plan.steps).items())
    summary = f"{counted(len(plan.steps), 'step')}: {phases}."
    if tenants := {schema for own in plan.tenants for schema in own.schemas}:
        changing = tenants.intersection(step.tenant for step in plan.steps)
        summary += f" They change {len(changing):,} of {counted(len(tenants), 'tenant')}."
    if blocking := sum(map(_blocks_during_scan, plan.steps)):
        summary += f" {blocking:,} of them will block a table during a scan."
    elif any(step.scans for step in plan.steps):
        summary += " No scan blocks reads or writes."
    return summary + _conflicts(plan.conflicts)


def _conflicts(conflicts: Sequence[Conflict]) -> str:
    if not conflicts:
        return ""
    return f" {counted(len(conflicts), 'conflict')} left; see the warnings."


def show_application(application: Application) -> None:
    if not application.confirmed:
        show(text("Nothing was changed."))
        return
    lines = [
        text(f"{moved.table}, rule {moved.rule}: {counted(moved.rows, 'row')} moved into quarantine.")
        for moved in application.quarantined
    ]
    if application.quarantine_sql:
        lines.append(text(f"  {application.quarantine_sql}"))
    for first, *others in grouped(application.waiting, _across_tenants).values():
        lines += _waiting(first)
        if others:
            rows = [f"{rule.tenant} ({rule.violations:,})" if rule.violations else f"{rule.tenant}" for rule in others]
            lines.append(text(f"  It waits in {first_few(rows, MOST_NAMED)} too.", "red"))
    lines += (text(f"{one.tenant} waits for a lock: {one.reason}.", "red") for one in application.waiting_tenants)
    if application.steps or application.waiting or application.waiting_tenants:
        summary = f"{counted(len(application.steps), 'step')} done"
        if application.waiting:
            summary += f"; {counted(len(application.waiting), 'rule')} waiting"
        parts: list[WaitingRule | WaitingTenant] = [*application.waiting, *application.waiting_tenants]
        if tenants := sorted({part.tenant for part in parts if part.tenant}):
            summary += f"; {counted(len(tenants), 'tenant')} not finished: {first_few(tenants, MOST_NAMED)}"
        if parts:
            summary += ". Clean those rows, and run apply again" if application.waiting else ". Run apply again"
        lines.append(text(f"{summary}.{_conflicts(application.conflicts)}"))
    if lines:
        show(*lines)


def _across_tenants(rule: WaitingRule) -> object:
    return (rule.table.removeprefix(rule.tenant), rule.rule, rule.guarded) if rule.tenant else id(rule)


def _waiting(rule: WaitingRule) -> list[Text]:
    state = "It cannot guard new rows before that."
    if rule.guarded:
        state = "New rows are held to it already."
    lines = [text(f"{rule.table}, rule {rule.rule} waits: {rule.reason}. {state}", "red")]
    lines += [text(f"  {line}") for line in (rule.violations_sql or "").splitlines()]
    if rule.not_quarantined:
        lines.append(text(f"  They were not moved into quarantine: {rule.not_quarantined}."))
    for name in rule.staying:
        line = f"  {name} stays until then."
        if rule.guarded:
            line += f" If it is in the way of the cleaning, add --allow-drop {shlex.quote(name)}."
        lines.append(text(line))
    return lines


def show_candidates(adopted: Sequence[AdoptedConstraint], *, stderr: bool) -> None:
    for name, members in groupby(adopted, key=lambda one: one.table):
        rows = ([text(one.rule), text(one.constraint)] for one in members)
        show(text(name, "bold"), *table(("rule", "constraint, or NOT NULL column"), rows), Text(), stderr=stderr)


def show_adoption(adoption: Adoption) -> None:
    ours = ""
    if adoption.already_ours:
        ours = f" {counted(adoption.already_ours, 'constraint')} adopted or made before."
    if not adoption.confirmed:
        show(text("Nothing was changed."))
    elif adoption.adopted:
        show(text(f"Adopted {counted(len(adoption.adopted), 'constraint')}.{ours} Only comments were changed."))
    else:
        show(text(f"Nothing to adopt.{ours}"))


def show_severity_change(change: SeverityChange, *, sql: bool) -> None:
    if change.before == change.after:
        done = f"is {change.after} already"
    else:
        done = f"is now {change.after}, not {change.before}"
    whose = counted(len(change.tables), "table") if len(change.tables) > 1 else change.table
    show(text(f"{change.file}: the rule {change.rule} of {whose} {done}."), Text())
    show_plan(change.plan, sql=sql)
    tables = set(change.tables)
    own = [step for step in change.plan.steps if step.table in tables and step.rule == change.rule]
    if change.violations:
        query = max(own, key=lambda step: step.violations or 0).violations_sql or ""
        stand = "stands" if change.violations == 1 else "stand"
        show(
            text(f"{counted(change.violations, 'row')} {stand} in the way:", "red"),
            *(text(f"  {line}") for line in query.splitlines()),
        )
    elif change.violations == 0:
        show(text("No row stands in the way."))
    elif any(step.scans for step in own):
        show(text("The rows that stand in the way were not counted. With --db they are."))
    if change.plan.steps:
        show(text("The database is as it was. To change it, run `ruleroute apply`, or write a revision."))


def show_revisions(result: Revisions) -> None:
    if not result.revisions:
        show(text(f"No changes, so no revision.{_conflicts(result.conflicts)}"))
        return
    rows = ([text(r.revision), text(f"{r.steps:,}"), text(r.path)] for r in result.revisions)
    lines = [text(f"Wrote {counted(len(result.revisions), 'revision')}.{_conflicts(result.conflicts)}")]
    lines += table(("revision", "steps", "file"), rows, ("steps",))
    if result.adopted:
        lines.append(
            text(f"It adopts {counted(len(result.adopted), 'constraint')}. Upgrade before you write the next.")
        )
    if len(result.revisions) > 1:
        lines.append(
            text(f"To clean old rows between them, stop with `alembic upgrade {result.revisions[0].revision}`.")
        )
    show(*lines)
