"""Reduces what is still just a column, such as `(a.x)::text`, to its name, and reads lists of names."""

from collections.abc import Sequence
from itertools import pairwise

from ruleroute.audits.joins.tokens import STATEMENT, Name, Token

_NOTHING = Token("symbol", ";")
# After these, a bracket only groups.
_BEFORE_GROUP = frozenset("( , = AND OR NOT ON WHERE SELECT DISTINCT".split())
_TYPE_WORDS = frozenset(("VARYING", "PRECISION", "WITH", "WITHOUT", "TIME", "ZONE"))
# No type takes more tokens.
_LONGEST_TYPE = 8


def token_at(tokens: Sequence[Token], at: int) -> Token:
    """Beyond either end, a statement is over."""
    return tokens[at] if 0 <= at < len(tokens) else _NOTHING


def simplified(tokens: Sequence[Token]) -> list[Token]:
    kept: list[Token] = []
    opened: list[int] = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        at += 1
        if token.key in ("::", "COLLATE") and token_at(tokens, at).kind == "name":
            at = _after_type(tokens, at)
        elif token.key == "IS" and (keys := [t.key for t in tokens[at : at + 3]]) and "DISTINCT" in keys[:2]:
            is_equal = keys[0] == "NOT"
            kept.append(Token("symbol", "=" if is_equal else "<>"))
            at += 2 + is_equal
        elif token.key == "TOP" and (after := _after_top(tokens, at)):
            at = after
        else:
            kept.append(token)
            if token.key == "(":
                opened.append(len(kept) - 1)
            elif token.key == ")" and opened:
                _unwrap(kept, opened.pop())
    return kept


def _after_type(tokens: Sequence[Token], at: int) -> int:
    at += 1
    while token_at(tokens, at).key in _TYPE_WORDS:
        at += 1
    keys = [token.key for token in tokens[at : at + _LONGEST_TYPE]]
    return at + keys.index(")") + 1 if keys[:1] == ["("] and ")" in keys else at


def _after_top(tokens: Sequence[Token], at: int) -> int | None:
    if token_at(tokens, at).kind == "value":
        at += 1
    elif (token_at(tokens, at).key, token_at(tokens, at + 2).key) == ("(", ")"):
        at += 3
    else:
        return None
    return at + (token_at(tokens, at).key == "PERCENT")


def _unwrap(kept: list[Token], start: int) -> None:
    """The bracket that opens at `start` has just been closed."""
    inner = kept[start + 1]
    before = token_at(kept, start - 1).key
    if inner.kind != "name":
        return
    if len(kept) - start == 3 and before in _BEFORE_GROUP:
        kept[start:] = [inner]
    elif before in ("CAST", "TRY_CAST") and kept[start + 2].key == "AS":
        kept[start - 1 :] = [inner]


def names_from(tokens: Sequence[Token], at: int, step: int = 1) -> tuple[list[Name], int]:
    """Names with commas between them, forwards or backwards, and the position beyond them."""
    names = []
    while (token := token_at(tokens, at)).kind == "name":
        names.append(token.name)
        at += step
        if step > 0 and token_at(tokens, at).key == "AS":
            at += 2
        if token_at(tokens, at).key != ",":
            return names[::step], at
        at += step
    return [], at


def operand(tokens: Sequence[Token], at: int, step: int) -> tuple[list[Name], int]:
    """A column or a row of columns, forwards or backwards, and the position beyond it."""
    token = token_at(tokens, at)
    if token.kind == "name" and token.key != "ROW":
        return [token.name], at + step
    at += step > 0 and token.key == "ROW"
    first, last = ("(", ")") if step > 0 else (")", "(")
    if token_at(tokens, at).key == first:
        names, at = names_from(tokens, at + step, step)
        if token_at(tokens, at).key == last:
            return names, at + step - (step < 0 and token_at(tokens, at - 1).key == "ROW")
    return [], at


def variables(tokens: Sequence[Token]) -> set[str]:
    """Those that a block declares."""
    found = set()
    declares = False
    for before, token in pairwise(tokens):
        if before.key == "DECLARE":
            declares = token.kind == "name"
        elif before.key == STATEMENT:
            declares = False
        if declares and before.key in ("DECLARE", ";") and token.kind == "name":
            found.add(token.name[0])
    return found
