"""Finds where a model and a rule say different things of a NOT NULL, a key or a reference."""

from ruleroute.migrations.plan.changes import PlanState, is_compared
from ruleroute.migrations.plan.existing import added, behaves_otherwise, existing_constraints, is_primary
from ruleroute.migrations.plan.matching import Matching
from ruleroute.migrations.plan.wanted import has_options_of
from ruleroute.model.conditions import ForeignKey, NotNull
from ruleroute.model.routes import Route
from ruleroute.model.steps import Addition, Existing

_REMEDY = "Change the model or the rule, so that they agree."


def report_disagreements(state: PlanState, matching: Matching) -> None:
    if not state.matcher.models.are_migrated or matching.table.name not in state.matcher.models.tables:
        return
    state.changes.taken_over += matching.taken_over
    wanted = set()
    for addition, meaning in matching.wanted.items():
        if is_compared(addition.condition):
            declared = state.declared(matching, meaning)
            wanted.add(declared)
            _compare(state, matching, addition, declared)
    for routed in matching.table.rules:
        if routed.route is Route.PIPELINE and is_compared(routed.condition) and not routed.rule.is_strict:
            declared = state.declared(matching, matching.comparer.meaning(routed.condition, routed.where))
            if declared and declared not in wanted:
                message = (
                    f"the model has {declared.label}, which refuses rows that the rule {routed.rule.name} lets through"
                )
                state.conflict(declared, routed.rule.name, message, _REMEDY, routed.rule.place)


def _compare(state: PlanState, matching: Matching, addition: Addition, declared: Existing | None) -> None:
    existing = matching.served.get(addition)
    changes = state.changes
    rule = addition.mark.rule
    is_dropped = existing is not None and existing.in_models in state.matcher.models.dropped
    counterpart = declared or _counterpart(state, addition, existing)
    # A constraint that is nobody's but the model's is the model's to change, so long as it still does the rule's job.
    is_bound = addition.named or existing in matching.ours
    remedy = _REMEDY
    if declared and (behaves_otherwise(declared, addition) or (is_bound and not has_options_of(declared, addition))):
        message = f"the model gives {declared.label} other options than the rule {rule} does"
    elif declared and is_dropped and addition.named and declared.name != addition.name:
        message = f"the model now calls {addition.name} {declared.name}, and the rule {rule} does not"
        remedy = f"To rename it, give the rule `constraint: {declared.name}`."
    elif declared:
        message = None
    elif counterpart:
        message = f"the model's {counterpart.label} differs from the rule {rule}"
    else:
        message = _omission(state, addition, existing)
    if message:
        state.conflict(existing or added(addition), rule, message, remedy, addition.place)
    if existing and is_dropped and declared and not (message or is_bound):
        changes.claimed = [other for other in changes.claimed if other is not existing]
    elif counterpart and (message or is_dropped):
        changes.taken_over.append(counterpart)


def _counterpart(state: PlanState, addition: Addition, existing: Existing | None) -> Existing | None:
    """What the model has in its place: a constraint of its name, another primary key, a reference to elsewhere."""
    wanted = addition.condition
    names = {addition.name}
    if existing:
        names.add(existing.name)
    for other in existing_constraints(state.matcher.models.tables[addition.table]):
        given = other.condition
        if isinstance(given, NotNull) or isinstance(wanted, NotNull):
            continue
        if other.name in names or (addition.is_primary and is_primary(other)):
            return other
        if isinstance(wanted, ForeignKey) and isinstance(given, ForeignKey) and wanted.columns == given.columns:
            is_pending = any(e.condition == given for e in state.matchings[addition.table].pending)
            if is_pending or existing is None:
                return other
    return None


def _omission(state: PlanState, addition: Addition, existing: Existing | None) -> str | None:
    """A model may leave to the rules what they have made. What it had, or says that it has not, is another matter."""
    is_rules_own = existing is None or bool(existing.mark and not existing.mark.adopted)
    is_lacking = not is_rules_own and existing is not None and existing.in_models in state.matcher.models.dropped
    if isinstance(required := addition.condition, NotNull):
        is_stated = (addition.table, required.column) in state.matcher.models.nullable and addition.where is None
        message = f"the model lets {required.column} be NULL, and the rule {addition.mark.rule} does not"
        return message if is_stated or is_lacking else None
    if existing and is_lacking:
        return f"the model lacks {existing.label}, which the rule {addition.mark.rule} calls for"
    return None
