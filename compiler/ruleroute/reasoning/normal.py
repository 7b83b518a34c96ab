"""One tree for the many ways to write a test. Only rewrites that hold in three-valued logic are made."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from ruleroute.model.expression import Node, Op

TRUE = Node(Op.BOOLEAN, ("true",))
FALSE = Node(Op.BOOLEAN, ("false",))

OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "=": "<>", "<>": "="}
_MIRRORED = {">": "<", ">=": "<="}
# A `real` holds whole numbers exactly up to this length. Beyond it, IN and = may round them differently.
_EXACT_DIGITS = 7


@dataclass(frozen=True)
class Normaliser:
    name_key: Callable[[str], str]
    # Columns for which IS NULL and IS NOT NULL are not opposites.
    composite: Collection[str] = ()

    def truth(self, node: Node, *, negated: bool = False) -> Node:
        """A tree that is TRUE exactly where `node` is TRUE, or if `negated`, where it is FALSE."""
        is_binary = node.op is Op.OPERATOR and len(node.args) == 2 and len(node.name) == 1
        if is_binary and node.text in OPPOSITE:
            symbol = OPPOSITE[node.text] if negated else node.text
            return self._comparison(symbol, *node.args)
        match node:
            case Node(Op.NOT, _, (inner,)):
                return self.truth(inner, negated=not negated)
            case Node(Op.AND | Op.OR):
                op = Op.AND if (node.op is Op.AND) != negated else Op.OR
                return joined(op, (self.truth(arg, negated=negated) for arg in node.args))
            case Node(Op.BOOLEAN | Op.NULL):
                wanted = FALSE if negated else TRUE
                return TRUE if node == wanted else FALSE
            case Node(Op.IS, ("true" | "false" as word,), (inner,)):
                holds = self.truth(inner, negated=word == "false")
                return _not_true(holds) if negated else holds
            case Node(Op.BETWEEN, _, (value, low, high)):
                both = (_operator(">=", value, low), _operator("<=", value, high))
                return self.truth(Node(Op.AND, (), both), negated=negated)
            case Node(Op.IN, _, (value, *items)) if len(items) == 1 or all(map(_is_exact, items)):
                return self.truth(Node(Op.OR, (), tuple(_operator("=", value, i) for i in items)), negated=negated)
            case Node(Op.IS_NULL, _, (Node(Op.CASE, (), (test, result, Node(Op.NULL))),)) if negated:
                # How a dialect says "and then", where AND keeps no order.
                rest = TRUE
                if result.op is not Op.NUMBER:
                    rest = self.truth(Node(Op.IS_NULL, (), (result,)), negated=True)
                return joined(Op.AND, [self.truth(test), rest])
            case Node(Op.IS_NULL | Op.IS_NOT_NULL, _, (Node(Op.NAME | Op.OWN) as column,)) if (
                column.text not in self.composite
            ):
                op = Op.IS_NULL if (node.op is Op.IS_NULL) != negated else Op.IS_NOT_NULL
                return Node(op, (), (self.value(column),))
        return Node(Op.NOT, (), (self.value(node),)) if negated else self.value(node)

    def value(self, node: Node) -> Node:
        if node.op in (Op.NAME, Op.OWN):
            return Node(Op.NAME, (self.name_key(node.text),))
        if not node.args:
            return node
        tests = range(0, len(node.args) - 1, 2) if node.op is Op.CASE and not node.name else ()
        args = tuple(self.truth(arg) if at in tests else self.value(arg) for at, arg in enumerate(node.args))
        if node.op is Op.IN:
            args = (args[0], *_sorted(args[1:]))
        return Node(node.op, node.name, args)

    def _comparison(self, symbol: str, left: Node, right: Node) -> Node:
        if symbol in ("=", "<>") and right.op is Op.BOOLEAN and left.op in (Op.NAME, Op.OWN):
            return self.truth(left, negated=(symbol == "=") != (right == TRUE))
        sides = [_plain_number(self.value(side)) for side in (left, right)]
        if symbol in _MIRRORED:
            return _operator(_MIRRORED[symbol], *reversed(sides))
        if symbol in ("=", "<>"):
            sides.sort(key=Node.canonical)
        return _operator(symbol, *sides)


def joined(op: Op, operands: Iterable[Node]) -> Node:
    """AND or OR over normal trees."""
    neutral, decisive = (TRUE, FALSE) if op is Op.AND else (FALSE, TRUE)
    parts: set[Node] = set()
    for operand in operands:
        if operand.op is op:
            parts.update(operand.args)
        else:
            parts.add(operand)
    parts.discard(neutral)
    if decisive in parts:
        return decisive
    if len(parts) > 1:
        return Node(op, (), _sorted(parts))
    return parts.pop() if parts else neutral


def conjuncts(node: Node) -> tuple[Node, ...]:
    return node.args if node.op is Op.AND else (node,)


def _not_true(holds: Node) -> Node:
    if holds in (TRUE, FALSE):
        return FALSE if holds == TRUE else TRUE
    return Node(Op.NOT, (), (Node(Op.IS, ("true",), (holds,)),))


def _sorted(nodes: Iterable[Node]) -> tuple[Node, ...]:
    return tuple(sorted(set(nodes), key=Node.canonical))


def _operator(symbol: str, *args: Node) -> Node:
    return Node(Op.OPERATOR, (symbol,), args)


def _is_exact(item: Node) -> bool:
    digits = item.text.lstrip("-") if item.op is Op.NUMBER else ""
    return item.op is Op.STRING or (digits.isdecimal() and len(digits) <= _EXACT_DIGITS)


def _plain_number(node: Node) -> Node:
    """Compared with anything, 0.50 is 0.5."""
    if node.op is not Op.NUMBER or "." not in node.text:
        return node
    written = re.fullmatch(r"(-?)(\d*)\.(\d*?)0*", node.text)
    if not written:
        return node
    sign, whole, fraction = written.groups()
    return Node(Op.NUMBER, (f"{sign}{whole or 0}.{fraction}".removesuffix("."),))
