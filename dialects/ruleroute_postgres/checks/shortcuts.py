"""Quicker ways to tell that a row passes a rule. The other rows are left to the rule itself."""

from collections.abc import Sequence
from typing import NamedTuple

from ruleroute.model.check_plan import Check
from ruleroute.model.conditions import Predicate
from ruleroute.model.expression import Node, Op, negate
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Table
from ruleroute.support.grouping import grouped
from ruleroute_postgres.checks.patterns import surely_matches
from ruleroute_postgres.sql.text import quote


class _Listed(NamedTuple):
    column: str
    values: frozenset[Node]


def without_wider_lists(checks: Sequence[Check]) -> list[Check]:
    """A value that is in one rule's list is also in any other that has all of that."""
    lists = {check.number: listed for check in checks if (listed := _accepted(check.rule))}
    by_column = grouped(lists.values(), lambda listed: listed.column)

    def is_wider(own: _Listed) -> bool:
        return any(other.values < own.values for other in by_column[own.column])

    return [check for check in checks if not (check.number in lists and is_wider(lists[check.number]))]


def _accepted(routed: RoutedRule) -> _Listed | None:
    if routed.where or not isinstance(routed.condition, Predicate):
        return None
    demand = negate(routed.condition.violation)
    if demand.op is not Op.IN or demand.args[0].op is not Op.OWN:
        return None
    column, *values = demand.args
    # Such constants take the column's type, whatever stands beside them.
    return _Listed(column.text, frozenset(values)) if all(value.op is Op.STRING for value in values) else None


def surely_passes(routed: RoutedRule, table: Table) -> str | None:
    """For a database in UTF-8."""
    condition = routed.condition
    if routed.where or routed.reads.behaviour.unstable or not isinstance(condition, Predicate):
        return None
    match = _demanded_match(condition.violation)
    if match is None or [arg.op for arg in match.args] != [Op.OWN, Op.STRING]:
        return None
    column = table.columns.get(match.args[0].text)
    if column is None or column.type not in ("text", "varchar") or column.collation:
        return None
    return surely_matches(quote(column.name), match.args[1].text)


def _demanded_match(violation: Node) -> Node | None:
    if violation.op is Op.NOT:
        demands = violation.args[0].args if violation.args[0].op is Op.OR else violation.args
        others = [node for node in demands if not (node.op is Op.IS_NULL and node.args[0].op is Op.OWN)]
        return others[0] if [(node.op, node.name) for node in others] == [(Op.OPERATOR, ("~",))] else None
    return violation if (violation.op, violation.name) == (Op.OPERATOR, ("!~",)) else None
