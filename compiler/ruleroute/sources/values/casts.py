"""Finds the text that a `from` takes for a date or a number, so that it is read as it would be without one."""

import re
from collections.abc import Callable, Iterator

from ruleroute.model.conventions import Notation
from ruleroute.model.expression import Node, Op

_TRIMS = ("trim", "btrim", "ltrim", "rtrim")
# The texts with digits that no respelling changes: a plain zero, and a date of zeros.
_ZEROS = {
    Notation.INTEGER: r"-?0+",
    Notation.NUMBER: r"-?0*\.?0+",
    Notation.MONEY: r"-?0*\.?0+",
    Notation.DATE: r"[-0./: TZ+]+",
    Notation.DATES: r"[-0./: TZ+]+",
}


def read_as(
    tree: Node, notation: Notation | None, notation_of: Callable[[Node], Notation | None]
) -> Iterator[tuple[Node, Notation]]:
    """The columns whose text reaches a cast, or else the target with its `notation`, without being taken apart.

    `notation_of` gives that of a cast's type.
    """
    if tree.op in (Op.NAME, Op.OWN) and notation:
        yield tree, notation
    elif tree.op is Op.CAST:
        yield from read_as(tree.args[0], notation_of(tree.args[1]), notation_of)
    elif tree.op is not Op.SELECT:
        for position, argument in enumerate(tree.args):
            is_day = notation is Notation.DATE and tree.name == ("||",) and position == 0  # a time is joined to it
            if notation and (is_day or _hands_on(tree, position, notation)):
                yield from read_as(argument, notation, notation_of)
            else:
                yield from read_as(argument, None, notation_of)


def _hands_on(node: Node, position: int, notation: Notation) -> bool:
    if node.op is Op.CASE:
        conditions = len(node.args) - 1
        return position == conditions or (position > 0 and (conditions - position) % 2 == 1)
    if node.op is not Op.CALL:
        return False
    if node.text == "nullif":  # a date or number that stands for NULL must be seen as it is written
        return position == 0 and node.args[1].op is Op.STRING and _is_never_respelled(node.args[1].text, notation)
    return node.text == "coalesce" or (node.text in _TRIMS and len(node.args) == 1)


def _is_never_respelled(text: str, notation: Notation) -> bool:
    return bool(re.fullmatch(rf"\D*|{_ZEROS[notation]}", text))
