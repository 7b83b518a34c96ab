"""Marks existing constraints as this project's."""

from collections.abc import Callable
from dataclasses import replace

from ruleroute.migrating.applying import require_rights
from ruleroute.model.results import AdoptedConstraint, Adoption
from ruleroute.planning.rollout import Takeover
from ruleroute.project import Project
from ruleroute.session import LockPolicy


def adopted(takeover: Takeover) -> tuple[AdoptedConstraint, ...]:
    return tuple(
        AdoptedConstraint(table=str(m.existing.table), constraint=m.existing.in_models[1], rule=m.mark.rule)
        for m in takeover.markings
        if m.mark
    )


def adopt_constraints(
    project: Project, lock_policy: LockPolicy, confirm: Callable[[Adoption], bool], report: Callable[[str], None]
) -> Adoption:
    session, takeover = project.session, project.planner().adoption()
    assert session
    require_rights(session, takeover.work.actions, project.schema, None)
    planned = Adoption(
        adopted=adopted(takeover), already_ours=takeover.already_ours, confirmed=True, warnings=project.warnings
    )
    if not confirm(planned):
        return replace(planned, adopted=(), confirmed=False)
    with session.migrate(project.schema, lock_policy, report) as migrator:
        for step in takeover.work.steps:
            migrator.run(step)
    return planned
