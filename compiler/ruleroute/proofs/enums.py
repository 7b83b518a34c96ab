"""An enum is typed as text, but has an order of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Column
from ruleroute.model.typed import Cast, ColumnRef, Comparison, Constant, Opaque, Operation, Typed
from ruleroute.model.value_types import BOOLEAN, INTEGER, TEXT, TEXTS, UNKNOWN


def with_enums_ordered(node: Typed, columns: Mapping[str, Column]) -> Typed:
    """With places in its list compared, where labels were."""
    if not (isinstance(node, Comparison) and node.symbol not in ("=", "<>") and node.args[0].family in TEXTS):
        args = tuple(with_enums_ordered(arg, columns) for arg in node.args)
        return node if all(new is old for new, old in zip(args, node.args, strict=True)) else replace(node, args=args)
    limits = (columns[part.name].limits for part in node.walk() if isinstance(part, ColumnRef))
    labels = next((own.labels for own in limits if own and own.labels), None)
    if labels is None:
        return node
    if all(isinstance(arg, ColumnRef | Constant) for arg in node.args):
        return replace(node, args=tuple(_place(arg, labels) for arg in node.args))
    # The tree does not tell whether an expression has made text of it.
    return Opaque(Operation.OPAQUE, BOOLEAN, (), node.origin, Node(Op.SPECIAL, (repr(node),)))


def _place(label: Typed, labels: Sequence[str]) -> Typed:
    def number(place: int) -> Constant:
        return Constant(Operation.CONSTANT, INTEGER, (), label.origin, Decimal(place), str(place))

    if isinstance(label, Constant) and label.text in labels:
        return number(labels.index(label.text))
    arms: list[Typed] = []
    for place, text in enumerate(labels):
        known = Constant(Operation.CONSTANT, TEXT, (), label.origin, text, text, quoted=True)
        arms += (Comparison(Operation.COMPARE, BOOLEAN, (label, known), label.origin, "="), number(place))
    null = Typed(Operation.NULL, UNKNOWN, (), label.origin)
    otherwise = Cast(Operation.CAST, INTEGER, (null,), label.origin, implicit=True)
    return Typed(Operation.CASE, INTEGER, (*arms, otherwise), label.origin)
