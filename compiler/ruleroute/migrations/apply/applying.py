"""Runs a plan. A rule that old rows break waits, with what depends on it, and the others are finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ruleroute.diagnostics import RunError
from ruleroute.engine.capabilities import Migrates
from ruleroute.engine.rollout import LockPolicy, Migrator, Offenders, OldRowsError
from ruleroute.engine.session import Session
from ruleroute.migrations.apply.quarantining import in_moving_order
from ruleroute.migrations.apply.review import Review
from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.expression import Op
from ruleroute.model.masks import Masks
from ruleroute.model.results import Application, PlannedStep, Quarantined, WaitingRule
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Action, Addition, Phase
from ruleroute.privacy.marks import masks_of


def require_rights(session: Session, actions: Sequence[Action], schema: Schema, quarantine_in: str | None) -> None:
    """A plan that stopped half-way for want of a right would have taken its locks for nothing."""
    if not any(action.steps for action in actions):
        return
    if missing := Migrates.of(session).missing_rights(actions, schema, quarantine_in):
        listed = "".join(f"\n  - {right}" for right in missing)
        raise RunError(
            f"nothing was changed, since this role lacks:{listed}\n"
            "  Connect as the owner of the tables, or ask for those rights."
        )


def apply_plan(
    review: Review, session: Session, lock_policy: LockPolicy, quarantine_in: str | None, report: Callable[[str], None]
) -> Application:
    masks = _masks(review) if quarantine_in else Masks()
    with Migrates.of(session).migrate(
        review.project.schema, lock_policy, lambda text: report(f"    {text}")
    ) as migrator:
        run = _Run(review, session, migrator, report, dict(review.offenders))
        if quarantine_in:
            run.quarantine(quarantine_in, masks)
        for action in review.migration.order.actions:
            run.carry_out(action)
    return Application(
        steps=tuple(run.done),
        waiting=tuple(run.waiting()),
        conflicts=tuple(review.migration.changes.conflicts),
        quarantined=tuple(run.quarantined),
        quarantine_sql=run.quarantine_sql,
        confirmed=True,
        warnings=review.project.warnings,
    )


def _masks(review: Review) -> Masks:
    """Of the tables whose rows may be moved into quarantine."""
    tables = []
    for addition in review.scanned:
        tables.append(addition.table)
        tables += (child.name for child in review.project.schema.descendants(addition.table))
    return masks_of(review.project, dict.fromkeys(tables, ()))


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
    quarantined: list[Quarantined] = field(default_factory=list)
    quarantine_sql: str | None = None
    # How many steps have been run or left out.
    passed: int = 0

    def quarantine(self, store: str, masks: Masks) -> None:
        suspects = [a for a in self.review.scanned if a not in self.offenders or self.offenders[a].count != 0]
        refused = {a: reason for a in suspects if (reason := _cannot_choose(a, self.review.project.schema))}
        movable = in_moving_order([addition for addition in suspects if addition not in refused])
        self.unmoved = refused
        if not movable:
            return
        self.report("Moving the rows that break a rule into quarantine.")
        moved = self.migrator.quarantine(movable, self.review.migration.changes.additions, store, masks)
        self.unmoved = {**refused, **moved.refused}
        for addition, rows in moved.rows.items():
            if rows:
                self.quarantined.append(Quarantined(table=str(addition.table), rule=addition.mark.rule, rows=rows))
        if total := sum(moved.rows.values()):
            self.quarantine_sql = moved.query
            self.report(f"    {total:,} moved: {moved.query}")
            # Rows that went for one rule may have broken others too, so every rule gets its try.
            self.offenders.clear()

    def carry_out(self, action: Action) -> None:
        total = sum(len(other.steps) for other in self.review.migration.order.actions)
        first = self.passed + 1
        self.passed += len(action.steps)
        for need in action.needs:
            if need in self.unfinished:
                self.unfinished[action] = self.unfinished[need]
                return
        addition = action.proves
        for number, step in enumerate(action.steps, first):
            if addition and step.scans and addition in self.offenders and self.offenders[addition].count:
                self.unfinished[action] = addition
                return
            self.report(f"[{number}/{total}] {step.title}")
            try:
                self.migrator.run(step)
            except OldRowsError as error:
                if addition is None:
                    raise RunError(f"{step.title}: {error}") from None
                self.unfinished[action] = addition
                self.faults[addition] = str(error)
                self.offenders |= Migrates.of(self.session).offenders([addition], self.review.project.schema)
                return
            self.done.append(self.review.shown(step, action))

    def waiting(self) -> list[WaitingRule]:
        waiting: dict[Addition, WaitingRule] = {}
        for action, cause in self.unfinished.items():
            if (addition := action.proves) is None or addition in waiting or not action.steps:
                continue
            found = self.offenders.get(addition) if addition is cause else None
            violations = found.count if found else None
            violations_sql = found.query if found else None
            lingering = (a.removes for a, c in self.unfinished.items() if c is addition and a.removes)
            waiting[addition] = WaitingRule(
                table=str(addition.table),
                rule=addition.mark.rule,
                reason=self._reason(addition, cause, found),
                guarded=all(step.phase is not Phase.ENFORCE for step in action.steps),
                violations=violations,
                violations_sql=violations_sql,
                not_quarantined=self.unmoved.get(addition),
                staying=tuple(existing.name for existing in lingering),
            )
        # A primary key that waits for its own NOT NULL is one rule.
        own = {(w.table, w.rule) for w in waiting.values() if w.violations_sql}
        return [w for w in waiting.values() if w.violations_sql or (w.table, w.rule) not in own]

    def _reason(self, addition: Addition, cause: Addition, found: Offenders | None) -> str:
        if addition is not cause:
            return f"it needs the rule {cause.mark.rule} of {cause.table}"
        if found and found.count:
            return f"{found.count:,} old rows break it" if found.count > 1 else "1 old row breaks it"
        return f"old rows are in its way: {self.faults[addition]}"


def _cannot_choose(addition: Addition, schema: Schema) -> str | None:
    """Why it is not known which rows to move."""
    condition = addition.condition
    if isinstance(condition, Exclusion):
        return "nothing says which of two conflicting rows stays"
    if not isinstance(condition, Unique):
        return None
    if not condition.keep:
        return "the rule has no `keep` to say which of the duplicates stays"
    for order, _ in condition.keep:
        for node in order.tree.walk():
            if node.op is Op.OWN and node.text not in schema.tables[addition.table].columns:
                return f"its `keep` orders by {node.text}, which only the source has"
    return None
