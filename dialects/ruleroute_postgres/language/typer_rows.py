"""Spells a test of row values out as tests of their fields."""

from collections.abc import Sequence

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import COMPARISONS
from ruleroute.sql.expressions.typer import infix


def by_fields(node: Node) -> Node | None:
    """None unless it tests nothing but rows, all of one width."""
    if not node.args or not all(_is_row(arg) and len(arg.args) == len(node.args[0].args) for arg in node.args):
        return None
    row, *others = node.args
    if node.op in (Op.IS_NULL, Op.IS_NOT_NULL):
        return _joined(Op.AND, [Node(node.op, (), (field,), node.start) for field in row.args])
    if node.op is Op.IN:
        return _joined(Op.OR, [_compared("=", row.args, other.args) for other in others])
    if node.op is Op.OPERATOR and node.text in COMPARISONS and len(others) == 1:
        return _compared(node.text, row.args, others[0].args)
    return None


def _is_row(node: Node) -> bool:
    is_flat = not any(field.op is Op.SPECIAL and field.name == ("row",) for field in node.args)
    return node.op is Op.SPECIAL and node.name == ("row",) and bool(node.args) and is_flat


def _joined(op: Op, tests: Sequence[Node]) -> Node:
    return tests[0] if len(tests) == 1 else Node(op, (), tuple(tests), tests[0].start)


def _compared(symbol: str, ones: Sequence[Node], others: Sequence[Node]) -> Node:
    tests = [infix(symbol, one, other, one.start) for one, other in zip(ones, others, strict=True)]
    if symbol == "=":
        return _joined(Op.AND, tests)
    if symbol == "<>" or len(tests) == 1:
        return _joined(Op.OR, tests)
    # The first pair that is not equal decides, and one with a NULL leaves it unknown.
    is_equal = infix("=", ones[0], others[0], ones[0].start)
    return Node(Op.CASE, (), (is_equal, _compared(symbol, ones[1:], others[1:]), tests[0]), ones[0].start)
