"""Writes a stored T-SQL definition as a person would: `Qty >= 0` for `([Qty]>=(0))`."""

import re
from collections.abc import Callable
from dataclasses import replace

from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute_sqlserver.language.parser import parse_expression
from ruleroute_sqlserver.language.tokens import Token, tokenize
from ruleroute_sqlserver.sql.text import quote, quote_if_needed

_KEYWORDS = ("AND", "OR", "NOT", "IN", "IS", "NULL", "LIKE", "BETWEEN", "CASE", "WHEN", "THEN", "ELSE", "END", "ESCAPE")
_CONSTANT = r"(?:N?'(?:[^']|'')*'|-?[\d.]+)"
# Each pair costs a parse.
_MAX_BRACKETS = 200


def tidy(expression: Expression) -> Expression:
    """Every change is kept only if the text still parses to the same tree."""
    tokens = tokenize(expression.sql)

    def attempt(candidate: list[Token], name: Callable[[str], str]) -> Expression | None:
        try:
            parsed = parse_expression(_spaced(expression.sql, candidate, name))
        except SqlError:
            return None
        return parsed if _flat(parsed.tree) == _flat(expression.tree) else None

    for opening, closing in _brackets(tokens):
        without = [token for token in tokens if token is not opening and token is not closing]
        inside = {token.key for token in tokens if opening.start < token.start < closing.start}
        # Around AND within OR they are needless, but help the reader.
        helpful = "AND" in inside and "BETWEEN" not in inside and (opening, closing) != (tokens[0], tokens[-1])
        if not helpful and attempt(without, quote):
            tokens = without
    tidied = attempt(tokens, quote_if_needed) or attempt(tokens, quote) or expression
    return _as_list(tidied)


def renamed(expression: Expression, old: str, new: str) -> Expression:
    sql = expression.sql
    tokens = tokenize(sql)
    for token, after in reversed(list(zip(tokens, [*tokens[1:], tokens[0]], strict=True))):
        if token.kind in ("word", "name") and token.text.lower() == old.lower() and after.key not in ("(", "."):
            sql = sql[: token.start] + quote(new) + sql[token.end :]
    return parse_expression(sql)


def _brackets(tokens: list[Token]) -> list[tuple[Token, Token]]:
    """The pairs that only group, outermost first: not those of a call or of IN."""
    pairs = []
    # None stands for one that does not only group.
    open_ones: list[Token | None] = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.key == "(":
            groups = before is None or before.kind == "symbol" or before.key in set(_KEYWORDS) - {"IN"}
            open_ones.append(token if groups else None)
        elif token.key == ")" and open_ones and (opening := open_ones.pop()):
            pairs.append((opening, token))
    if len(pairs) > _MAX_BRACKETS:
        return []
    return sorted(pairs, key=lambda pair: pair[0].start)


def _spaced(sql: str, tokens: list[Token], name: Callable[[str], str]) -> str:
    text = ""
    glue = True
    for before, token in zip([None, *tokens], tokens, strict=False):
        after_operand = (
            before is not None
            and before.key not in set(_KEYWORDS) - {"END", "NULL"}
            and (before.kind != "symbol" or before.key == ")")
        )
        tight = glue or token.key in (")", ",", ".") or (token.key == "(" and after_operand)
        written = name(token.text) if token.kind == "name" else sql[token.start : token.end]
        if not tight:
            text += " "
        text += token.key if token.key in _KEYWORDS else written
        glue = token.key in ("(", ".", "$") or (token.key in ("-", "+", "~") and not after_operand)
    return text


def _flat(node: Node) -> Node:
    args: list[Node] = []
    for arg in map(_flat, node.args):
        if node.op in (Op.AND, Op.OR) and arg.op is node.op:
            args += arg.args
        else:
            args.append(arg)
    return replace(node, args=tuple(args))


def _as_list(expression: Expression) -> Expression:
    """The server stores `x IN (a, b)` as `x = b OR x = a`, which is how it defines IN."""
    tree = _flat(expression.tree)
    chain = re.fullmatch(rf"(?P<value>[\w\[\]() ]+?) = {_CONSTANT}(?: OR (?P=value) = {_CONSTANT})+", expression.sql)
    if not chain or tree.op is not Op.OR or any(arg.name != ("=",) for arg in tree.args):
        return expression
    constants = re.findall(rf"(?:^| OR ){re.escape(chain['value'])} = ({_CONSTANT})", expression.sql)
    if len(constants) != len(tree.args):
        return expression
    return parse_expression(f"{chain['value']} IN ({', '.join(reversed(constants))})")
