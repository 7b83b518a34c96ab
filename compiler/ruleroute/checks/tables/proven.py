"""Finds the rules that a table's own constraints prove, so that a check of its rows need not run them."""

from ruleroute.engine.capabilities import VouchesForConstraints
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.routes import RuleClass
from ruleroute.project import Project
from ruleroute.reasoning.comparer import Comparer, Meaning, Verdict
from ruleroute.reasoning.index import MeaningIndex


def proofs_of(check: TableCheck, project: Project) -> dict[str, str]:
    """By a rule's name, the validated constraint that says the same.

    Only rules on single rows: a foreign key stays marked as valid after a load with its triggers off.
    """
    table = check.target
    session = project.session
    # A table that inherits may lack its parent's constraints, and another server enforces none of them.
    if check.staged or table is None or table.kind not in ("table", "partitioned") or table.remote:
        return {}
    if not isinstance(session, VouchesForConstraints):
        return {}
    comparer = Comparer(table, project.schema, project.schema_dialect.language, session)
    validated: MeaningIndex[tuple[str, Meaning]] = MeaningIndex()
    for constraint in table.constraints:
        if isinstance(constraint.condition, Predicate) and constraint.validated and constraint.enforced:
            meaning = comparer.meaning(constraint.condition, constraint.where)
            validated.add((constraint.name or "CHECK", meaning), meaning)
    proofs = {}
    for routed in check.rules:
        condition = routed.condition
        if routed.rule_class is not RuleClass.SINGLE_ROW or not isinstance(condition, NotNull | Predicate):
            continue
        if isinstance(condition, NotNull) and not routed.where and table.columns[condition.column].not_null:
            proofs[routed.rule.name] = "NOT NULL"
            continue
        own = comparer.meaning(condition, routed.where)
        same = (name for name, other in validated.candidates(own) if own.compare(other) is Verdict.SAME)
        if (name := next(same, None)) and session.cannot_change(routed, table, project.schema):
            proofs[routed.rule.name] = name
    return proofs
