"""Plans the steps from a schema, or from older rules, to the constraints that the rules call for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ruleroute.diagnostics import Diagnostics
from ruleroute.dialect import Rollout
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.expression import SqlError
from ruleroute.model.routes import Route, RoutedTable
from ruleroute.planning.adding import Adder
from ruleroute.planning.changes import Changes, Deliberation
from ruleroute.planning.consent import Consent
from ruleroute.planning.dropping import Dropper
from ruleroute.planning.existing import existing_constraints
from ruleroute.planning.matching import Matcher
from ruleroute.planning.sequence import Sequenced, sequence


@dataclass(frozen=True, slots=True)
class Migration:
    changes: Changes
    order: Sequenced
    engine: Rollout

    def warn_of_hazards(self, found: Diagnostics) -> None:
        """For the commands that do not list the steps."""
        for action in self.order.actions:
            for hazard in (hazard for step in action.steps for hazard in step.hazards):
                found.warn(hazard, action.proves.place if action.proves else None)


def plan_rollout(
    tables: Sequence[RoutedTable],
    older: Sequence[RoutedTable],
    matcher: Matcher,
    allow_drop: Sequence[str],
    found: Diagnostics,
    discreet: bool,
) -> Migration:
    schema, before = matcher.schema, {table.name: table for table in older}
    matchings = [matcher.match(t, before.pop(t.name, None)) for t in sorted(tables, key=lambda table: table.name)]
    for table in before.values():
        if any(rule.route is not Route.PIPELINE for rule in table.rules):
            remedy = "To drop them, list the table with `rules: []`."
            found.warn(f"{table.name} is only in the older rules, so its constraints stay", table.spec.place, remedy)
    projects = {table.name: table.spec.project for table in tables}
    neighbours = (e for name, t in schema.tables.items() if name not in projects for e in existing_constraints(t))
    droppable = [
        *(e for m in matchings for e in m.existing),
        *(e for e in neighbours if isinstance(e.condition, ForeignKey)),
    ]
    engine = matcher.engine.rollout(schema, discreet=discreet)
    # An engine may refuse a reference because of others, so it hears of those that are only presumed.
    for reference in (a for m in matchings for a in m.unseen if isinstance(a.condition, ForeignKey)):
        with suppress(SqlError):
            engine.add(reference)
    by_table = {matching.table.name: matching for matching in matchings}
    changes = _decide(Deliberation(by_table, matcher, engine, Consent(allow_drop, droppable), found))
    return Migration(changes, sequence(changes, projects, engine, matcher.engine.language, found), engine)


def _decide(state: Deliberation) -> Changes:
    adder, dropper = Adder(state), Dropper(state)
    for matching in state.matchings.values():
        adder.propose(matching)
    for matching in state.matchings.values():
        dropper.propose(matching)
    # A drop that is withheld can block an addition, which in turn withholds the drop of what it replaces.
    while dropper.withhold() | adder.withhold():
        pass
    adder.settle_renames()
    state.consent.report_unused(state.found)
    return state.changes
