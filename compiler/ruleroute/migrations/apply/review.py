"""A plan as the user sees it before anything runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ruleroute.engine.capabilities import Migrates
from ruleroute.engine.rollout import Offenders
from ruleroute.migrations.plan.rollout import Migration
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.results import Plan, PlannedStep, TableEffect, Tenants
from ruleroute.model.steps import Action, Addition, Effect, Phase, Step
from ruleroute.project import Project
from ruleroute.support.grouping import grouped


@dataclass(frozen=True)
class Review:
    project: Project
    migration: Migration
    # The constraints against which old rows are held.
    scanned: Sequence[Addition]
    offenders: Mapping[Addition, Offenders]
    # Those that are proven to change nothing in the rows that the schema accepts.
    neutral: frozenset[Action] = frozenset()
    effects: tuple[TableEffect, ...] = ()

    @staticmethod
    def of(project: Project, migration: Migration, *, count: bool) -> "Review":
        scanning = (action for action in migration.order.actions if any(step.scans for step in action.steps))
        scanned = list(dict.fromkeys(action.proves for action in scanning if action.proves))
        offenders: Mapping[Addition, Offenders] = {}
        if project.session and count:
            offenders = Migrates.of(project.session).offenders(scanned, project.schema)
        return Review(project, migration, scanned, offenders)

    @cached_property
    def plan(self) -> Plan:
        return Plan(
            dialect=self.project.engine.name,
            steps=tuple(self.shown(step, action) for action in self.migration.order.actions for step in action.steps),
            conflicts=tuple(self.migration.changes.conflicts),
            already_enforced=self.migration.changes.already_enforced,
            warnings=self.project.warnings,
            tables=self.effects,
            tenants=tuple(self._tenants()),
        )

    def _tenants(self) -> Iterator[Tenants]:
        specs = (table.spec for table in self.project.tables if table.spec.tenancy not in (None, table.name.schema))
        for (pattern, table), alike in grouped(specs, lambda spec: (spec.tenancy or "", spec.name.name)).items():
            yield Tenants(pattern=pattern, table=table, schemas=tuple(sorted(spec.name.schema for spec in alike)))

    def shown(self, step: Step, action: Action) -> PlannedStep:
        found = self.offenders.get(action.proves) if action.proves else None
        violations = found.count if found else None
        violations_sql = found.query if found else None
        hazards = list(step.hazards)
        if step.locks_another_table:
            hazards.append(f"it locks {step.also_locks} too")
        if action.proves and (old_rows := _old_rows(step, action.proves, found)):
            hazards.append(old_rows)
        return PlannedStep(
            table=str(step.table),
            rule=step.rule,
            phase=step.phase.value,
            purpose=step.purpose,
            sql=self.migration.engine.sql(step),
            lock=step.lock,
            blocks=step.blocks,
            scans=step.scans,
            effect=(Effect.NEUTRAL if action in self.neutral else step.effect).value,
            hazards=tuple(hazards),
            violations=violations,
            violations_sql=violations_sql,
            tenant=self.migration.tenants.get(step.table),
        )


def _old_rows(step: Step, addition: Addition, found: Offenders | None) -> str | None:
    freezes = (
        step.phase is Phase.ENFORCE
        and step.effect is Effect.TIGHTENS
        and isinstance(addition.condition, NotNull | Predicate)
    )
    if found is None or found.count is None:
        if freezes:
            return "an old row that breaks the rule cannot be updated from now on, unless the update mends it"
        if found and step.scans:
            return f"the old rows could not be counted: {found.trouble}"
        return None
    if found.count == 0:
        return None
    rows = f"{found.count:,} old rows break" if found.count > 1 else "1 old row breaks"
    if freezes:
        return f"{rows} the rule, and cannot be updated from now on, unless the update mends that"
    if not step.scans:
        return None
    hazard = f"{rows} the rule, so this waits for cleaning"
    if not isinstance(addition.condition, NotNull | Predicate | ForeignKey):
        hazard += "; until then a key cannot guard new rows"
    return hazard
