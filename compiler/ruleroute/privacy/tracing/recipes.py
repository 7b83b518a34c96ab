"""An expression as a row of words, the same whether its author or a catalog has spelled it.

Fingerprints are made from these, and users store those: never change a word.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from ruleroute.privacy.tracing.steps import Recipe, Step

_OPPOSITES = {"eq": "neq", "lt": "gte", "gt": "lte", "and": "or"}
_OPPOSITES |= {other: one for one, other in _OPPOSITES.items()}
# A catalog adds casts of its own, but hardly any to these, which cut a value down.
_NARROW = ("DATE", "TIME", "SMALLINT", "INT", "BIGINT", "BOOLEAN")
_SETTINGS = ("desc", "nulls_first", "position", "kind", "start", "start_side", "end", "end_side", "symmetric")


class _Unit(NamedTuple):
    # An interval is kept as so many months, days and seconds.
    base: str
    size: int


_UNITS = {
    "year": _Unit("months", 12),
    "mon": _Unit("months", 1),
    "week": _Unit("days", 7),
    "day": _Unit("days", 1),
    "hour": _Unit("seconds", 3600),
    "min": _Unit("seconds", 60),
    "sec": _Unit("seconds", 1),
}
_SPAN = re.compile(rf"(?:(\d{{1,9}}) ?({'|'.join(_UNITS)})(?:th|ute|ond)?s?|(\d{{2,9}}):(\d\d):(\d\d))")
_TEXTS = (exp.Literal, exp.RawString, exp.ByteString, exp.National)


class _Operand(NamedTuple):
    node: exp.Expr
    is_negated: bool = False
    # The AND or OR that it stands in.
    within: str = ""


class _Comparison(NamedTuple):
    operator: str
    left: exp.Expr
    right: exp.Expr


_Part = str | Step | _Operand


@dataclass(frozen=True)
class RecipeWriter:
    # By the id of their nodes: what the columns and subqueries stand for, and the clauses of each window.
    reads: Mapping[int, Step]
    clauses: Mapping[int, Sequence[exp.Expr]]
    called: Callable[[exp.Expr], str]

    def recipe(self, expression: exp.Expr) -> Recipe:
        """Empty for a plain column. An expression can be too deep for recursion."""
        words: list[str | Step] = []
        pending = list[_Part]([_Operand(expression)])
        while pending:
            if isinstance(part := pending.pop(), _Operand):
                pending += reversed([*self._parts(*part)])
            else:
                words.append(part)
        return () if len(words) == 1 and isinstance(words[0], Step) else tuple(words)

    def _parts(self, node: exp.Expr, is_negated: bool, within: str) -> Iterator[_Part]:
        """NOT is moved inwards, and IN and BETWEEN are written out."""
        node = self._bare(node)
        is_negated ^= bool(node.args.get("negate"))
        connective, comparisons = self._comparisons(node)
        if isinstance(node, exp.Not):
            yield _Operand(node.this, not is_negated, within)
        elif connective:
            word = _spelled(connective, is_negated)
            is_own = word != within and len(comparisons) != 1
            if is_own:
                yield f"({word}"
            for operator, left, right in comparisons:
                yield from (f"({_spelled(operator, is_negated)}", _Operand(left), _Operand(right), ")")
            if not comparisons:
                yield from (_Operand(side, is_negated, word) for side in node.iter_expressions())
            if is_own:
                yield ")"
        else:
            if is_negated:
                yield "not"
            yield from self._value(node)

    def _bare(self, node: exp.Expr) -> exp.Expr:
        while id(node) not in self.reads:
            if isinstance(node, exp.Alias | exp.Paren | exp.Collate) or (type(node) is exp.Cast and not _cuts(node)):
                node = node.this
            elif isinstance(node, exp.Dot) and isinstance(node.this, exp.Identifier) and node.expression.expressions:
                node = node.expression  # its schema is a part of its name
            else:
                break
        return node

    def _comparisons(self, node: exp.Expr) -> tuple[str | None, list[_Comparison]]:
        """With the word that connects them. AND and OR have only that."""
        if isinstance(node, exp.In) and node.expressions:
            return "or", [_Comparison("eq", node.this, item) for item in node.expressions]
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            bounds = (("gte", node.args["low"]), ("lte", node.args["high"]))
            return "and", [_Comparison(operator, node.this, bound) for operator, bound in bounds]
        if node.key not in _OPPOSITES:
            return None, []
        if node.key in ("and", "or"):
            return node.key, []
        right = node.expression
        quantifier = right.name.lower() if isinstance(right, exp.Anonymous) else right.key
        if quantifier in ("any", "all"):
            listed = self._bare(right.expressions[0] if right.expressions else right.this)
            if isinstance(listed, exp.Array) and listed.expressions and id(listed.expressions[0]) not in self.reads:
                each = [_Comparison(node.key, node.this, item) for item in listed.expressions]
                return "or" if quantifier == "any" else "and", each
        return "and", [_Comparison(node.key, node.this, right)]

    def _value(self, node: exp.Expr) -> Iterator[_Part]:
        if id(node) in self.reads:
            yield self.reads[id(node)]
        elif (text := _constant(node)) is not None:
            yield f"'{text}"
        elif isinstance(node, exp.Column | exp.Identifier | exp.Boolean | exp.JSONPathKey):
            yield (node.name or str(node.this)).lower()
        elif isinstance(node, exp.DataType):
            yield f"{node.this.name} {[part.name.lower() for part in node.expressions]}"
        elif isinstance(node, exp.Anonymous):
            yield f"({self.called(node)}"
            yield from (_Operand(argument) for argument in node.expressions)
            yield ")"
        else:
            yield f"({node.key}"
            below = [node.this, *self.clauses[id(node)]] if id(node) in self.clauses else node.iter_expressions()
            for inner in sorted(below, key=lambda inner: inner.arg_key or ""):
                if not (inner.arg_key == "default" and isinstance(self._bare(inner), exp.Null)):
                    yield inner.arg_key or ""
                    yield _Operand(inner)
            for key in _SETTINGS:
                if (value := node.args.get(key)) and isinstance(value, str | bool) and value != "BOTH":
                    yield f"{key}={value}".lower()
            yield ")"


def _spelled(operator: str, is_negated: bool) -> str:
    return _OPPOSITES[operator] if is_negated else operator


def _cuts(cast: exp.Expr) -> bool:
    to = cast.args["to"]
    inner = cast.this.unnest()
    if isinstance(inner, exp.Null) or not isinstance(to, exp.DataType) or to.args.get("nested"):
        return False
    return bool(to.expressions) or (getattr(to.this, "name", "") in _NARROW and _constant(inner) is None)


def _constant(node: exp.Expr) -> str | None:
    """A catalog quotes some numbers, and has its own words for times."""
    if isinstance(node, exp.Neg) and node.this.is_number:
        return f"-{node.this.name}"
    if isinstance(node, exp.Interval) and isinstance(node.this, exp.Literal):
        text = f"{node.this.name} {node.text('unit').lower()}".strip()
    elif isinstance(node, exp.Var):  # the part of a date, which may stand in quotes too
        text = node.name.lower()
    elif isinstance(node, _TEXTS):
        text = node.name
    else:
        return None
    if re.fullmatch(rf"(?:{_SPAN.pattern} ?)+", text):
        return _interval(text)
    return re.sub(r"^(\d{4}-\d\d-\d\d) 00:00:00(?:[+-]\d\d)?$", r"\1", text)


def _interval(text: str) -> str:
    """As months, days and seconds."""
    sums = {"months": 0, "days": 0, "seconds": 0}
    for count, name, hours, minutes, seconds in _SPAN.findall(text):
        counts = {name: count} if name else {"hour": hours, "min": minutes, "sec": seconds}
        for called, number in counts.items():
            unit = _UNITS[called]
            sums[unit.base] += int(number) * unit.size
    return str(list(sums.values()))
