"""Whether the database enforces each rule today."""

from collections.abc import Sequence

from ruleroute.diagnostics import Diagnostic, InputError
from ruleroute.engine import registry
from ruleroute.engine.capabilities import HoldsConstraints
from ruleroute.engine.ddl import Ddl
from ruleroute.engine.registry import Server
from ruleroute.migrations.plan.matching import Matching
from ruleroute.model.history import StoredTable
from ruleroute.model.routes import Route, RoutedRule
from ruleroute.model.schema import Constraint
from ruleroute.project import open_project
from ruleroute.rules.file.paths import RuleFiles


def constraint_states(
    rules: RuleFiles, db: str, server: Server, tables: Sequence[StoredTable]
) -> tuple[dict[tuple[str, str], str], tuple[str, ...]]:
    """As the schema is now, by table and fingerprint. A rule file that has gone wrong since costs only these."""
    if not (rules and isinstance(registry.for_url(db), HoldsConstraints)):
        return {}, ()
    names = {table.table_name for table in tables}
    states = {}
    try:
        with open_project(rules, db, Ddl(), server=server) as project:
            for table in project.tables:
                if str(table.name) not in names:
                    continue
                matching = project.matcher.match(table, None)
                for routed in table.rules:
                    if routed.route is not Route.PIPELINE:
                        states[str(table.name), routed.rule.fingerprint] = _state(_constraint_of(routed, matching))
    except InputError as error:
        said = f"the report does not show the state of the constraints: {error.diagnostics[0].message}"
        return {}, (str(Diagnostic(said, error.diagnostics[0].place, is_error=False)),)
    return states, ()


def _constraint_of(routed: RoutedRule, matching: Matching) -> Constraint | None:
    """The one that serves the rule; or else one that says the same, if the rule shares it or it is switched off."""
    served = {addition.mark.rule: existing for addition, existing in matching.served.items() if not addition.implied}
    if routed.rule.name in served:
        return served[routed.rule.name].constraint
    is_shared = all(addition.mark.rule != routed.rule.name for addition in matching.wanted)
    for existing, _ in matching.alike(matching.comparer.meaning(routed.condition, routed.where)):
        if is_shared or not existing.constraint.enforced:
            return existing.constraint
    return None


def _state(constraint: Constraint | None) -> str:
    if constraint is None:
        return "missing"
    if not constraint.enforced:
        return "switched off"
    return "enforced" if constraint.validated else "new rows only"
