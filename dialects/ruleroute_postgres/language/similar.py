"""SIMILAR TO as the regular expression that PostgreSQL makes of it."""

import re

from ruleroute.model.expression import Node, Op
from ruleroute.sql.expressions.nodes import refused

_PIECES = {"%": ".*", "_": ".", "(": "(?:", ".": r"\.", "^": r"\^", "$": r"\$"}


def similar_as_regex(test: Node, call: Node) -> Node:
    """`call` is the one that the parser puts in the pattern's place. An escape has other rules inside a class."""
    pattern, *escape = call.args
    if escape or pattern.op is not Op.STRING or "\\" in pattern.text or re.search(r"\[\^?]|\[[^]]*\[", pattern.text):
        raise refused(test, "SIMILAR TO with an escape, a named class or a pattern that is not a constant")
    regex = re.sub(r"\[[^]]*]|.", lambda piece: _PIECES.get(piece[0], piece[0]), pattern.text)
    return Node(Op.STRING, (f"^(?:{regex})$",), (), pattern.start)
