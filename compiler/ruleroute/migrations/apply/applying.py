"""Runs a plan. A rule that old rows break waits, with what depends on it, and the others are finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ruleroute.diagnostics import RunError
from ruleroute.engine.capabilities import Migrates
from ruleroute.engine.rollout import LockPolicy, Migrator, Offenders, OldRowsError
from ruleroute.engine.session import Session
from ruleroute.migrations.apply.failures import GaveUpError
from ruleroute.migrations.apply.quarantining import in_moving_order
from ruleroute.migrations.apply.review import Review
from ruleroute.migrations.plan.turns import tenant_of
from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.expression import Op
from ruleroute.model.masks import Masks
from ruleroute.model.results import Application, PlannedStep, Quarantined, WaitingRule, WaitingTenant
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Action, Addition, Phase
from ruleroute.privacy.marks import masks_of
from ruleroute.support.grouping import grouped

# Of tenants that did not get a lock. Each has taken all of --max-wait.
_MOST_IN_A_ROW = 3
_MOST_RIGHTS = 100


def require_rights(session: Session, actions: Sequence[Action], schema: Schema, quarantine_in: str | None) -> None:
    """A plan that stopped half-way for want of a right would have taken its locks for nothing."""
    if not any(action.steps for action in actions):
        return
    if missing := Migrates.of(session).missing_rights(actions, schema, quarantine_in):
        listed = "".join(f"\n  - {right}" for right in missing[:_MOST_RIGHTS])
        if others := missing[_MOST_RIGHTS:]:
            listed += f"\n  - {len(others):,} more"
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
        run.in_turns()
    return Application(
        steps=tuple(run.done),
        waiting=tuple(run.waiting()),
        waiting_tenants=tuple(WaitingTenant(tenant=name, reason=reason) for name, reason in run.held_up.items()),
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
    # The tenants that did not get a lock, each with the reason, and the actions that were left out for them.
    held_up: dict[str, str] = field(default_factory=dict)
    left_out: set[Action] = field(default_factory=set)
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

    def in_turns(self) -> None:
        """A tenant gets one line, and one that does not get a lock keeps no other waiting."""
        migration = self.review.migration
        actions = migration.order.actions
        total = sum(len(action.steps) for action in actions)
        turns = [(name, list(own)) for name, own in groupby(actions, lambda a: tenant_of(a, migration.tenants))]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(name for name, _ in turns if name), 1)}
        in_a_row = 0
        for tenant, own in turns:
            if tenant is None:
                for action in own:
                    self.carry_out(action, "{title}" if numbers else f"[{{number}}/{total}] {{title}}")
                continue
            self.report(f"[{numbers[tenant]}/{len(numbers)}] {tenant}")
            self._take_turn(tenant, own)
            in_a_row = in_a_row + 1 if tenant in self.held_up else 0
            if in_a_row == _MOST_IN_A_ROW and numbers[tenant] < len(numbers):
                raise RunError(
                    f"{in_a_row} tenants in a row did not get a lock, the last at {self.held_up[tenant]}\n"
                    "  What they share may be locked. The steps before are done. Run apply again to go on."
                )

    def _take_turn(self, tenant: str, actions: Sequence[Action]) -> None:
        for action in actions:
            try:
                if tenant not in self.held_up:
                    self.carry_out(action)
            except GaveUpError as error:
                self.held_up[tenant] = str(error).partition("\n")[0]
            if tenant in self.held_up:
                self.left_out.add(action)

    def carry_out(self, action: Action, line: str = "") -> None:
        """`line` is reported for each step, with its `number` and its `title`."""
        first = self.passed + 1
        self.passed += len(action.steps)
        if not self.left_out.isdisjoint(action.needs):
            self.left_out.add(action)
            return
        for need in action.needs:
            if need in self.unfinished:
                self.unfinished[action] = self.unfinished[need]
                return
        addition = action.proves
        for number, step in enumerate(action.steps, first):
            if addition and step.scans and addition in self.offenders and self.offenders[addition].count:
                self.unfinished[action] = addition
                return
            if line:
                self.report(line.format(number=number, title=step.title))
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
        caused = grouped(self.unfinished, self.unfinished.__getitem__)
        for action, cause in self.unfinished.items():
            if (addition := action.proves) is None or addition in waiting or not action.steps:
                continue
            found = self.offenders.get(addition) if addition is cause else None
            violations = found.count if found else None
            violations_sql = found.query if found else None
            lingering = (other.removes for other in caused[addition] if other.removes)
            waiting[addition] = WaitingRule(
                table=str(addition.table),
                rule=addition.mark.rule,
                reason=self._reason(addition, cause, found),
                guarded=all(step.phase is not Phase.ENFORCE for step in action.steps),
                violations=violations,
                violations_sql=violations_sql,
                not_quarantined=self.unmoved.get(addition),
                staying=tuple(existing.name for existing in lingering),
                tenant=self.review.migration.tenants.get(addition.table),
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
