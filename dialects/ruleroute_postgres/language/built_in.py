"""Tells the rules whose verdict on a row is sure to be that of a CHECK which says the same.

They rest on PostgreSQL's own immutable functions, since any other can be replaced under a CHECK. And they need no
guard, since the CHECK may have its parts in another order.
"""

from ruleroute.model.conditions import all_expressions
from ruleroute.model.expression import Node, Op
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Table
from ruleroute_postgres.language.library import CATALOG, Library
from ruleroute_postgres.language.overloads import category

_NEVER_RAISE = ("=", "<>", "<", "<=", ">", ">=", "lower", "upper", "length", "char_length", "btrim", "coalesce")
_MATCHING = ("~", "!~", "~*", "!~*")


def is_built_in(routed: RoutedRule, table: Table, library: Library) -> bool:
    behaviour = routed.reads.behaviour
    if behaviour.clock or behaviour.unstable or behaviour.assumed or routed.reads.subquery:
        return False
    nodes = [node for part in all_expressions(routed.condition, routed.where) for node in part.tree.walk()]
    may_skip = routed.where or any(node.op in (Op.AND, Op.OR, Op.BETWEEN, Op.IN) for node in nodes)
    if may_skip and any(map(_may_raise, nodes)):
        return False
    types = (library.base(table.columns[name].type) for name in routed.reads.columns)
    return all(_is_own_type(name, library) for name in types) and all(_is_own(node, library) for node in nodes)


def _may_raise(node: Node) -> bool:
    if all(part.op is not Op.OWN for part in node.walk()):
        return False
    if node.op is Op.LIKE or (node.op is Op.OPERATOR and node.text in _MATCHING):
        return any(part.op is not Op.STRING for part in node.args[1:])
    return node.op in (Op.CAST, Op.SPECIAL) or (node.op in (Op.OPERATOR, Op.CALL) and node.text not in _NEVER_RAISE)


def _is_own_type(name: str, library: Library) -> bool:
    return "." not in name or name in library.labels


def _is_own(node: Node, library: Library) -> bool:
    if node.op is Op.CAST:
        value, kind = node.args
        name = library.type_named(kind.name)
        # A cast to a domain runs its constraints. The text of a float or of bytes follows the session's settings.
        is_text = value.op is Op.STRING or (value.type and category(library, library.base(value.type)) == "S")
        return _is_own_type(name, library) and bool(is_text or category(library, name) != "S")
    if node.op is Op.CALL:
        return all(routine.schema == CATALOG for routine in library.visible(library.functions, node.name))
    operators = library.visible(library.operators, node.name) if node.op is Op.OPERATOR else []
    return all(operator.definition is None for operator in operators)
