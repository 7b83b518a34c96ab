"""SQL Server is left to make most implicit casts, so it may hold a value in a narrower type than the tree's."""

from collections.abc import Sequence

from ruleroute.model.typed import Constant, Interval, Operation, Typed
from ruleroute.model.value_types import MOMENTS, NUMBERS, Family, widest

ARITHMETIC = (
    *(Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.DIVIDE, Operation.INTEGER_DIVIDE),
    *(Operation.REMAINDER, Operation.NEGATE, Operation.UNARY_PLUS),
    *(Operation.BIT_AND, Operation.BIT_OR, Operation.BIT_XOR),
)
_LIKE_FIRST = (Operation.ABS, Operation.MIN, Operation.MAX, Operation.WINDOW, Operation.QUERY)
# Likewise, but the printer widens an integer to the tree's type.
_WIDENING = (Operation.SIGN, Operation.FLOOR, Operation.CEILING, Operation.SUM, Operation.AVERAGE, Operation.NULL_IF)


def held(node: Typed) -> Family:
    """The family of the T-SQL that is printed for the node."""
    node = node.uncast
    if node.family not in (*NUMBERS, *MOMENTS):
        return node.family
    match node.operation:
        case Operation.EXTRACT | Operation.ROUND | Operation.TRUNCATE:
            return Family.DECIMAL
        case _ if node.operation in _WIDENING:
            given = held(node.args[0])
            return node.family if given is Family.INTEGER else given
        case Operation.COALESCE | Operation.GREATEST | Operation.LEAST:
            return widest(map(held, node.args))
        case Operation.CASE:
            return widest(map(held, [*node.args[1::2], node.args[-1]]))
        case Operation.ADD_INTERVAL if not interval_of(node.args[1]).seconds:
            return held(node.args[0])
        case _ if node.operation in _LIKE_FIRST:
            return held(node.args[0])
        case _ if node.operation in ARITHMETIC:
            families = [held(arg) for arg in node.args]
            return Family.FLOAT if mixes_real(families) else widest(families)
    return node.family


def interval_of(node: Typed) -> Interval:
    assert isinstance(node, Constant) and isinstance(node.value, Interval)
    return node.value


def mixes_real(families: Sequence[Family]) -> bool:
    """SQL Server would narrow the others to a real, where the tree widens the real."""
    return Family.REAL in families and len(set(families)) > 1
