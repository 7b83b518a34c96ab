"""Plans, and what became of them, as text for people."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from rich.text import Text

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
)
from ruleroute.output.terminal import counted, first_few, show, table, text

_COLOURS = {"tightens": "green", "loosens": "yellow", "neutral": ""}


def show_plan(plan: Plan, *, sql: bool = False, stderr: bool = False) -> None:
    lines: list[Text] = []
    numbered = dict(enumerate(plan.steps, 1))
    by_table: dict[str, dict[int, PlannedStep]] = {}
    for number, step in numbered.items():
        by_table.setdefault(step.table, {})[number] = step
    headers = ("step", "phase", "rule", "effect", "lock", "does")
    for name, steps in sorted(by_table.items()):
        rows = (_row(number, step) for number, step in steps.items())
        lines += [text(name, "bold"), *table(headers, rows, right=("step",)), *_hazards(steps), Text()]
    if sql:
        for number, step in numbered.items():
            lines += [text(f"-- step {number}: {step.purpose}", "dim"), *map(text, step.sql.split("\n")), Text()]
    show(*lines, text(_summary(plan)), stderr=stderr)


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
    for rule in application.waiting:
        lines += _waiting(rule)
    if application.steps or application.waiting:
        summary = f"{counted(len(application.steps), 'step')} done"
        if application.waiting:
            summary += f"; {counted(len(application.waiting), 'rule')} waiting. Clean those rows, and run apply again"
        lines.append(text(f"{summary}.{_conflicts(application.conflicts)}"))
    if lines:
        show(*lines)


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
    show(text(f"{change.file}: the rule {change.rule} of {change.table} {done}."), Text())
    show_plan(change.plan, sql=sql)
    own = [step for step in change.plan.steps if (step.table, step.rule) == (change.table, change.rule)]
    if change.violations:
        query = next(step.violations_sql or "" for step in own if step.violations == change.violations)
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
