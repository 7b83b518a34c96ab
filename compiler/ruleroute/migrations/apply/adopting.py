"""Marks existing constraints as this project's."""

from collections.abc import Callable
from dataclasses import replace

from ruleroute.engine.capabilities import Migrates
from ruleroute.engine.rollout import LockPolicy
from ruleroute.migrations.apply.applying import require_rights
from ruleroute.migrations.plan.rollout import Takeover
from ruleroute.model.results import AdoptedConstraint, Adoption
from ruleroute.project import Project


def adopted(takeover: Takeover) -> tuple[AdoptedConstraint, ...]:
    constraints = []
    for marking in takeover.markings:
        if marking.mark:
            table, name = marking.existing.in_models
            constraints.append(AdoptedConstraint(table=str(table), constraint=name, rule=marking.mark.rule))
    return tuple(constraints)


def adopt_constraints(
    project: Project, lock_policy: LockPolicy, confirm: Callable[[Adoption], bool], report: Callable[[str], None]
) -> Adoption:
    session = project.session
    assert session
    takeover = project.planner().adoption()
    require_rights(session, takeover.work.actions, project.schema, None)
    planned = Adoption(
        adopted=adopted(takeover), already_ours=takeover.already_ours, confirmed=True, warnings=project.warnings
    )
    if not confirm(planned):
        return replace(planned, adopted=(), confirmed=False)
    with Migrates.of(session).migrate(project.schema, lock_policy, report) as migrator:
        for step in takeover.work.steps:
            migrator.run(step)
    return planned
