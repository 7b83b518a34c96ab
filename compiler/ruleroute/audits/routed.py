"""Asks the router about constraints that nobody has written as rules."""

from collections import defaultdict
from collections.abc import Sequence

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.observations import TableConstraint
from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Rule, RuleSet, TableRules
from ruleroute.routing.router import route_rules

_NOWHERE = Place("")


def as_rules(audited: AuditedSchema, constraints: Sequence[TableConstraint]) -> list[RoutedRule | None]:
    """Each as an E rule; None for one that cannot be read as such."""
    rules: dict[TableName, list[Rule]] = defaultdict(list)
    for number, (table, constraint) in enumerate(constraints):
        rules[table].append(Rule(str(number), constraint.condition, _NOWHERE, "", where=constraint.where))
    engine = audited.engine
    rule_set = RuleSet(engine.name, tuple(TableRules(name, _NOWHERE, tuple(listed)) for name, listed in rules.items()))
    tables = route_rules(rule_set, audited.schema, engine, engine, Diagnostics())
    routed = {rule.rule.name: rule for table in tables for rule in table.rules}
    return [routed.get(str(number)) for number in range(len(constraints))]
