"""What a W or I rule already watches is not proposed again.

Such a rule is no evidence either. It may be an earlier proposal, and `--write` must not change what else is found.
"""

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.observations import Observation
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.rules import Severity
from ruleroute.model.schema import Constraint, Table


def is_watched(audited: AuditedSchema, table: Table, seen: Observation) -> bool:
    routed = audited.rules.get(table.name)
    wanted = seen.constraint.condition
    columns = {*audited.columns(table, seen.constraint)}
    for rule in (rule for rule in routed.rules if rule.rule.severity is not Severity.ERROR) if routed else ():
        theirs = {*audited.columns(table, Constraint(None, rule.condition))}
        match wanted, rule.condition:
            case Unique(primary=True), Unique(primary=primary):
                is_same = primary
            case Unique(), Unique(max_occurrence=1):
                is_same = theirs <= columns and rule.where is None
            case NotNull(), Unique(primary=True):
                is_same = columns <= theirs
            case (NotNull(), NotNull()) | (ForeignKey(), ForeignKey()) | (Predicate(), Predicate()):
                is_same = columns <= theirs
            case _:
                is_same = False
        if is_same:
            return True
    return False
