"""Runs a plan. A rule that old rows break waits, with what depends on it, and the others are finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ruleroute.diagnostics import RunError
from ruleroute.migrating.review import Review
from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.expression import Op
from ruleroute.model.masks import Masks
from ruleroute.model.results import Application, PlannedStep, Quarantined, WaitingRule
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Action, Addition, Phase
from ruleroute.privacy.marks import masks_of
from ruleroute.session import LockPolicy, Migrator, Moved, Offenders, OldRowsError, Session


def require_rights(session: Session, actions: Sequence[Action], schema: Schema, quarantine_in: str | None) -> None:
    """A plan that stopped half-way for want of a right would have taken its locks for nothing."""
    if any(action.steps for action in actions) and (missing := session.missing_rights(actions, schema, quarantine_in)):
        listed = "".join(f"\n  - {right}" for right in missing)
        raise RunError(
            f"nothing was changed, since this role lacks:{listed}\n"
            "  Connect as the owner of the tables, or ask for those rights."
        )


def apply_plan(
    review: Review, session: Session, lock_policy: LockPolicy, quarantine_in: str | None, report: Callable[[str], None]
) -> Application:
    project = review.project
    moving = (
        t for a in review.subjects for t in (a.table, *(part.name for part in project.schema.descendants(a.table)))
    )
    masks = masks_of(project, dict.fromkeys(moving, ())) if quarantine_in else Masks()
    with session.migrate(review.project.schema, lock_policy, lambda text: report(f"    {text}")) as migrator:
        run = _Run(review, session, migrator, report, dict(review.offenders))
        moved = run.quarantine(quarantine_in, masks) if quarantine_in else None
        for action in review.migration.order.actions:
            run.carry_out(action)
    rows = {addition: count for addition, count in moved.rows.items() if count} if moved else {}
    return Application(
        steps=tuple(run.done),
        waiting=tuple(run.waiting()),
        conflicts=tuple(review.migration.changes.conflicts),
        quarantined=tuple(Quarantined(table=str(a.table), rule=a.mark.rule, rows=count) for a, count in rows.items()),
        quarantine_sql=moved.query if moved and rows else None,
        confirmed=True,
        warnings=review.project.warnings,
    )


def declined(review: Review) -> Application:
    plan = review.plan
    return Application(
        steps=(),
        waiting=(),
        conflicts=plan.conflicts,
        quarantined=(),
        quarantine_sql=None,
        confirmed=False,
        warnings=plan.warnings,
    )


@dataclass
class _Run:
    review: Review
    session: Session
    migrator: Migrator
    report: Callable[[str], None]
    offenders: dict[Addition, Offenders]
    done: list[PlannedStep] = field(default_factory=list)
    # Each unfinished action, with the rule whose old rows are at the root of it.
    unfinished: dict[Action, Addition] = field(default_factory=dict)
    faults: dict[Addition, str] = field(default_factory=dict)
    unmoved: Mapping[Addition, str] = field(default_factory=dict)
    passed: int = 0

    def quarantine(self, store: str, masks: Masks) -> Moved | None:
        suspects = [a for a in self.review.subjects if a not in self.offenders or self.offenders[a].count != 0]
        refused = {a: reason for a in suspects if (reason := _cannot_choose(a, self.review.project.schema))}
        movable = [addition for addition in suspects if addition not in refused]
        self.unmoved = refused
        if not movable:
            return None
        self.report("Moving the rows that break a rule into quarantine.")
        moved = self.migrator.quarantine(movable, self.review.migration.changes.additions, store, masks)
        self.unmoved = {**refused, **moved.refused}
        if total := sum(moved.rows.values()):
            self.report(f"    {total:,} moved: {moved.query}")
            # Rows that went for one rule may have broken others too, so every rule gets its try.
            self.offenders.clear()
        return moved

    def carry_out(self, action: Action) -> None:
        total = sum(len(other.steps) for other in self.review.migration.order.actions)
        first, self.passed = self.passed + 1, self.passed + len(action.steps)
        if cause := next((self.unfinished[need] for need in action.needs if need in self.unfinished), None):
            self.unfinished[action] = cause
            return
        subject = action.proves
        for number, step in enumerate(action.steps, first):
            if subject and step.scans and subject in self.offenders and self.offenders[subject].count:
                self.unfinished[action] = subject
                return
            self.report(f"[{number}/{total}] {step.title}")
            try:
                self.migrator.run(step)
            except OldRowsError as error:
                if subject is None:
                    raise RunError(f"{step.title}: {error}") from None
                self.unfinished[action], self.faults[subject] = subject, str(error)
                self.offenders |= self.session.offenders([subject], self.review.project.schema)
                return
            self.done.append(self.review.shown(step, action))

    def waiting(self) -> list[WaitingRule]:
        waiting: dict[Addition, WaitingRule] = {}
        for action, cause in self.unfinished.items():
            if (subject := action.proves) is None or subject in waiting or not action.steps:
                continue
            found = self.offenders.get(subject) if subject is cause else None
            lingering = (a.removes for a, c in self.unfinished.items() if c is subject and a.removes)
            waiting[subject] = WaitingRule(
                table=str(subject.table),
                rule=subject.mark.rule,
                reason=self._reason(subject, cause, found),
                guarded=all(step.phase is not Phase.GUARD for step in action.steps),
                violations=found.count if found else None,
                violations_sql=found.query if found else None,
                not_quarantined=self.unmoved.get(subject),
                staying=tuple(existing.name for existing in lingering),
            )
        # A primary key that waits for its own NOT NULL is one rule.
        own = {(w.table, w.rule) for w in waiting.values() if w.violations_sql}
        return [w for w in waiting.values() if w.violations_sql or (w.table, w.rule) not in own]

    def _reason(self, subject: Addition, cause: Addition, found: Offenders | None) -> str:
        if subject is not cause:
            return f"it needs the rule {cause.mark.rule} of {cause.table}"
        if found and found.count:
            return f"{found.count:,} old rows break it" if found.count > 1 else "1 old row breaks it"
        return f"old rows are in its way: {self.faults[subject]}"


def _cannot_choose(addition: Addition, schema: Schema) -> str | None:
    for order, _ in addition.condition.keep if isinstance(addition.condition, Unique) else ():
        names = (node.text for node in order.tree.walk() if node.op is Op.OWN)
        if column := next((name for name in names if name not in schema.tables[addition.table].columns), None):
            return f"its `keep` orders by {column}, which only the source has"
    if isinstance(addition.condition, Unique) and not addition.condition.keep:
        return "the rule has no `keep` to say which of the duplicates stays"
    return "nothing says which of two conflicting rows stays" if isinstance(addition.condition, Exclusion) else None
