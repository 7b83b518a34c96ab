"""The gate rules that keep rows together: those of `together` and of `reject_parent`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from ruleroute.checks.tables.gate_rules import gate_rule
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.gate_rules import FELL_ALONG, Bond, BreaksParent, GateRule, IsBound
from ruleroute.model.names import TableName
from ruleroute.model.routes import Reads, RoutedRule, RoutedTable
from ruleroute.model.rules import Origin


def bond_rules(
    checks: Mapping[TableName, TableCheck], written: Mapping[TableName, RoutedTable]
) -> Iterator[tuple[TableName, GateRule]]:
    """Each with its table. `written` has all tables of the rule file, since a parent need not be in the run."""
    staged = {name: check for name, check in checks.items() if check.staged and check.target}
    numbers = count()
    for name, check in staged.items():
        if columns := check.table.spec.together:
            message = f"a row with the same ({', '.join(columns)}) {FELL_ALONG}"
            yield name, _bound(check, "together", message, IsBound(Bond(next(numbers), name, columns)), columns)
        for routed in check.rules:
            key = routed.condition
            if not (routed.rule.reject_parent and isinstance(key, ForeignKey)):
                continue
            bond = Bond(next(numbers), name, key.columns, key, routed.where)
            message = f"its parent in {key.parent}, or another child of that, {FELL_ALONG}"
            yield name, _bound(check, f"{routed.rule.name}_together", message, IsBound(bond), key.columns)
            if parent := staged.get(key.parent):
                message = f"a row of {name} that belongs to it {FELL_ALONG}"
                test = IsBound(bond, as_parent=True)
                yield parent.name, _bound(parent, f"{name.name}_together", message, test, key.parent_columns)
            for demand in written[key.parent].rules if key.parent in written else ():
                if _is_on_children(demand, name):
                    yield name, _of_parent(check, key, demand)


def _bound(check: TableCheck, name: str, message: str, test: IsBound, columns: tuple[str, ...]) -> GateRule:
    """A parent reads its children, which puts the two tables into one group."""
    rule = gate_rule(check, name, message, test, columns, Origin.TARGET)
    other = test.bond.key.parent if test.bond.key and not test.as_parent else test.bond.table
    return replace(rule, reads=Reads(columns, tables=(other,)))


def _is_on_children(routed: RoutedRule, child: TableName) -> bool:
    reads = routed.reads
    is_of_row = isinstance(routed.condition, Predicate) and not (reads.window or reads.behaviour.aggregate)
    return is_of_row and routed.rule.is_strict and reads.subquery and child in reads.tables


def _of_parent(check: TableCheck, key: ForeignKey, demand: RoutedRule) -> GateRule:
    """The parent's own checks see only the parents that the batch brings. This is for the others."""
    assert isinstance(demand.condition, Predicate)
    name = demand.rule.name
    message = f"its parent in {key.parent} would then break the rule {name}"
    rule = gate_rule(check, f"{key.parent.name}_{name}", message, BreaksParent(key, demand), key.columns, Origin.TARGET)
    # With the demand's trees, the plan knows what its subqueries look up.
    trees = tuple(part.tree for part in (demand.condition.expression, demand.where) if part)
    condition = Predicate(Expression("", Node(Op.SPECIAL, (name,), trees)), fails_on=True)
    return replace(rule, condition=condition, reads=Reads(key.columns, demand.reads.tables, subquery=True))
