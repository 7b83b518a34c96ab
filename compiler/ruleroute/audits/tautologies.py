"""Whether a CHECK can refuse any row. It answers no only where that is certain."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from ruleroute.model.conditions import Predicate
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.reasoning.comparer import Comparer
from ruleroute.reasoning.normal import FALSE

_NULL = r"NULL(?:::[\w ]+)?"
_LISTED_NULL = re.compile(rf"'[^']*'|(,\s*{_NULL}(?=\s*[]),])|(?<=[([])\s*{_NULL},\s*)", re.I)


def why_never_false(test: Predicate, comparer: Comparer) -> str | None:
    for expression in (test.expression, comparer.tidy(test.expression)):
        if reason := _why_never(comparer.normaliser.truth(expression.tree, negated=not test.fails_on)):
            return reason
    return None


def without_listed_null(test: Predicate, comparer: Comparer) -> Expression | None:
    """The test as it was probably meant."""
    sql = _LISTED_NULL.sub(lambda found: "" if found[1] else found[0], comparer.tidy(test.expression).sql)
    try:
        mended = comparer.language.parse(sql)
    except SqlError:
        return None
    return None if why_never_false(Predicate(mended, test.fails_on), comparer) else comparer.tidy(mended)


def conjuncts(node: Node) -> tuple[Node, ...]:
    return node.args if node.op is Op.AND else (node,)


def _why_never(node: Node) -> str | None:
    """Why a tree in normal form cannot be TRUE."""
    match node:
        case Node(Op.OR):
            reasons = [_why_never(arg) for arg in node.args]
            return reasons[0] if all(reasons) else None
        case Node(Op.AND):
            if _contradict(node.args):
                return "whatever the value, one of its alternatives holds"
            for arg in node.args:
                if reason := _why_never(arg):
                    return reason
            return None
        case Node(Op.NOT, _, (Node(Op.IN, _, (_, *items)),)) if any(map(_is_null, items)):
            return "with NULL in the list, any other value gives NULL, which a CHECK accepts"
        case Node(Op.OPERATOR, ("=" | "<>" | "<" | "<=",), (left, right)) if _is_null(left) or _is_null(right):
            return "a comparison with NULL gives NULL, which a CHECK accepts"
        case Node(Op.OPERATOR, ("<>" | "<",), (Node(Op.NAME) as left, right)) if left == right:
            return "it compares a column with itself"
        case Node(
            Op.OPERATOR, ("<",), (Node(Op.CALL, ("length" | "char_length" | "len" | "abs",)), Node(Op.NUMBER, ("0",)))
        ):
            return "that function's result is never below 0"
    return "it is always true" if node == FALSE else None


def _is_null(node: Node) -> bool:
    return node.op is Op.NULL or (node.op is Op.CAST and _is_null(node.args[0]))


def _contradict(tests: Sequence[Node]) -> bool:
    """Whether two of them cannot both be TRUE. Only those with an operand in common are compared."""
    present = set(tests)
    by_operand = defaultdict[Node, list[Node]](list)
    if any(test.op is Op.NOT and test.args[0] in present for test in tests):
        return True
    for test in tests:
        for operand in test.args:
            by_operand[operand].append(test)
    # A long list of values gives only <>, of which no two exclude each other.
    firsts = (
        test for test in tests if test.op is Op.IS_NULL or (test.op is Op.OPERATOR and test.text in ("=", "<", "<="))
    )
    for one in firsts:
        for operand in one.args:
            if any(other is not one and _exclude(one, other) for other in by_operand[operand]):
                return True
    return False


def _exclude(one: Node, other: Node) -> bool:
    """Whether the two cannot both be TRUE."""
    if (one.op, other.op, one.args) == (Op.IS_NULL, Op.IS_NOT_NULL, other.args):
        return True
    if one.op is Op.IS_NULL and other.op is Op.OPERATOR and other.text in ("=", "<>", "<", "<="):
        return one.args[0] in other.args
    if not (one.op is other.op is Op.OPERATOR and len(one.args) == len(other.args) == 2):
        return False
    match one.text, other.text:
        case "=", "<>":
            return one.args == other.args
        case "=", "=":
            constants = {*one.args} ^ {*other.args}
            return len(constants) == 2 and _differ(*constants)
        case "<" | "<=", "<" | "<=" if one.args[1] == other.args[0]:  # low < x AND x < high
            low = one.args[0]
            high = other.args[1]
            is_closed = one.text == other.text == "<="
            if low.op is high.op is Op.NUMBER and _is_plain(low, high):
                return Decimal(low.text) > Decimal(high.text) or (low == high and not is_closed)
            return low == high and not is_closed
    return False


def _is_plain(*numbers: Node) -> bool:
    return all(re.fullmatch(r"-?\d+(\.\d+)?", number.text) for number in numbers)


def _differ(one: Node, other: Node) -> bool:
    """Under any collation, and for a column of any type: 't' and 'true' are one boolean."""
    if one.op is other.op is Op.NUMBER:
        return _is_plain(one, other) and Decimal(one.text) != Decimal(other.text)
    if not one.op is other.op is Op.STRING:
        return False
    first, second = (re.sub(r"[^a-z0-9]", "", node.text.lower()) for node in (one, other))
    return one.text.isascii() and other.text.isascii() and first.isalpha() and not (first in second or second in first)
