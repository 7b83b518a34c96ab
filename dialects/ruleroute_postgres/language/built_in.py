"""Tells the rules that rest on PostgreSQL's own immutable functions. Any other can be replaced under a CHECK."""

from ruleroute.model.conditions import all_expressions
from ruleroute.model.expression import Node, Op
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Table
from ruleroute_postgres.language.library import CATALOG, Library


def is_built_in(routed: RoutedRule, table: Table, library: Library) -> bool:
    behaviour = routed.reads.behaviour
    if behaviour.clock or behaviour.unstable or behaviour.assumed or routed.reads.subquery:
        return False
    types = (library.base(table.columns[name].type) for name in routed.reads.columns)
    nodes = (node for part in all_expressions(routed.condition, routed.where) for node in part.tree.walk())
    return all("." not in name or name in library.labels for name in types) and all(
        _is_own(node, library) for node in nodes
    )


def _is_own(node: Node, library: Library) -> bool:
    if node.op is Op.TYPE:  # a cast to a domain runs its constraints
        name = library.type_named(node.name)
        return "." not in name or name in library.labels
    if node.op is Op.CALL:
        return all(routine.schema == CATALOG for routine in library.visible(library.functions, node.name))
    operators = library.visible(library.operators, node.name) if node.op is Op.OPERATOR else []
    return all(operator.definition is None for operator in operators)
