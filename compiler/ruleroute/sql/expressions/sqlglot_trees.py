"""Restates what sqlglot has parsed as ruleroute's tree. This is what its dialects share."""

import sys
from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from ruleroute.model.expression import Expression, Node, Op, SqlError, clause

ONE_EXPRESSION = "Write one condition, as it would stand in a WHERE clause."
# What stands before an expression, so that it is parsed as a condition is.
PREFIX = "SELECT 1 WHERE "
# sqlglot takes some 25 for each level of nesting, and the default dialect allows 100 levels.
_FRAMES = 3000
_PLAIN: dict[type[exp.Expr], Op] = {
    exp.And: Op.AND,
    exp.Or: Op.OR,
    exp.Not: Op.NOT,
    exp.Between: Op.BETWEEN,
    exp.Exists: Op.EXISTS,
    exp.Null: Op.NULL,
    exp.Star: Op.STAR,
}
_CLAUSES = {"expressions": "select", "from_": "from", "joins": "from", "with_": "with"}


class TreeBuilder(ABC):
    operators: ClassVar[dict[type[exp.Expr], str]] = {
        exp.EQ: "=",
        exp.NEQ: "<>",
        exp.LT: "<",
        exp.LTE: "<=",
        exp.GT: ">",
        exp.GTE: ">=",
        exp.Add: "+",
        exp.Sub: "-",
        exp.Neg: "-",
        exp.Mul: "*",
        exp.Div: "/",
        exp.Mod: "%",
        exp.BitwiseAnd: "&",
        exp.BitwiseOr: "|",
        exp.BitwiseXor: "^",
    }

    @abstractmethod
    def parse(self, text: str) -> exp.Expr | None:
        """The statement that PREFIX makes of the text."""

    @abstractmethod
    def own(self, node: Any) -> Node | None:
        """What the dialect reads in a way of its own."""

    def expression(self, text: str) -> Expression:
        """Raises SqlError unless the text is one expression."""
        try:
            select: Any = self._deeply_parsed(text)
            if not isinstance(select, exp.Select) or {k for k, v in select.args.items() if v} != {
                "expressions",
                "where",
            }:
                raise SqlError("this is more than one expression", 0, ONE_EXPRESSION)
            return Expression(text, self.node(select.args["where"].this))
        except ParseError as error:
            detail = error.errors[0] if error.errors else {}
            near = detail.get("highlight") or ""
            offset = text.find(near)
            if len(text) < 80:  # sqlglot cuts a longer context short
                offset = len(detail.get("start_context") or "") - len(PREFIX)
            raise SqlError(f'syntax error at or near "{near}"', max(offset, 0), ONE_EXPRESSION) from None
        except SqlglotError:
            raise SqlError("a quote or bracket is not closed", 0, ONE_EXPRESSION) from None
        except RecursionError:
            raise SqlError("the SQL is nested too deeply", 0, "Split the rule.") from None

    def _deeply_parsed(self, text: str) -> exp.Expr | None:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES)
        try:
            return self.parse(text)
        finally:
            sys.setrecursionlimit(limit)

    def start(self, node: exp.Expr) -> int:
        starts = [part.meta["start"] for part in node.walk() if "start" in part.meta]
        return max(min(starts, default=0) - len(PREFIX), 0)

    def children(self, value: Any) -> tuple[Node, ...]:
        items = value if isinstance(value, list) else [value]
        return tuple(self.node(item) for item in items if isinstance(item, exp.Expr))

    def parts(self, node: Any) -> tuple[Node, ...]:
        return tuple(chain.from_iterable(self.children(node.args.get(key)) for key in node.arg_types))

    def make(self, node: Any, op: Op, *args: Node, name: tuple[str, ...] = ()) -> Node:
        made = Node(op, name, args, args[0].start if args else self.start(node))
        return Node(Op.NOT, (), (made,), made.start) if node.args.get("negate") else made

    def node(self, node: Any) -> Node:
        return self.own(node) or self._of_query(node) or self._of_value(node)

    def _of_query(self, node: Any) -> Node | None:
        match node:
            case exp.Paren() | exp.Alias() | exp.Where() | exp.From():
                return self.node(node.this)
            case exp.Subquery() if node.alias:
                return self.make(node, Op.DERIVED, self.node(node.this), name=(node.alias,))
            case exp.Subquery():
                return self.node(node.this)
            case exp.Window():
                return self.make(node, Op.WINDOW, self.node(node.this), *self._window_clauses(node))
            case exp.Select():
                return Node(Op.SELECT, (), self._select_clauses(node))
            case exp.Join():
                return clause("join", *self.parts(node))
            case exp.Table() if isinstance(node.this, exp.Identifier) and not node.catalog:
                aliases = (Node(Op.ALIAS, (node.alias,)),) if node.alias else ()
                span = (node.parts[0].meta["start"], node.this.meta["end"] + 1)
                return Node(
                    Op.TABLE, tuple(part.name for part in node.parts), aliases, *(n - len(PREFIX) for n in span)
                )
            case exp.Table() | exp.With():
                raise SqlError("only plain tables of this database can be read here", self.start(node), "Use a view.")
        return None

    def _of_value(self, node: Any) -> Node:
        match node:
            case exp.Cast():
                name: tuple[str, ...] = ("try",) if isinstance(node, exp.TryCast) else ()
                return self.make(node, Op.CAST, self.node(node.this), self.node(node.to), name=name)
            case exp.Case():
                return self._case(node)
            case exp.Collate():
                return self.make(node, Op.SPECIAL, self.node(node.this), name=(node.expression.name.lower(), "collate"))
            case exp.Escape():
                return _with_escape(self.node(node.this), self.node(node.expression))
            case exp.NullSafeNEQ():
                return self.make(node, Op.DISTINCT, *self.parts(node))
            case exp.NullSafeEQ():
                return self.make(node, Op.NOT, self.make(node, Op.DISTINCT, *self.parts(node)))
            case exp.Trim():
                function = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(str(node.args.get("position")), "trim")
                return self.make(node, Op.CALL, *self.parts(node), name=(function,))
            case exp.Column() if not node.is_star:
                return self.make(node, Op.NAME, name=tuple(part.name for part in node.parts))
            case exp.National() | exp.Literal():
                literal = self.make(node, Op.NUMBER if node.is_number else Op.STRING, name=(node.name,))
                return replace(literal, sugared=isinstance(node, exp.National))
            case exp.Neg() if node.this.is_number and isinstance(node.this, exp.Literal):
                return self.make(node, Op.NUMBER, name=(f"-{node.this.name}",))
            case exp.Is() if isinstance(node.expression, exp.Null):
                return self.make(node, Op.IS_NULL, self.node(node.this))
            case exp.In():
                return self.make(node, Op.IN_QUERY if node.args.get("query") else Op.IN, *self.parts(node))
            case exp.Like():
                return self.make(node, Op.LIKE, *self.parts(node))
            case _ if type(node) in _PLAIN:
                return self.make(node, _PLAIN[type(node)], *self.parts(node))
            case _ if type(node) in self.operators:
                return self.make(node, Op.OPERATOR, *self.parts(node), name=(self.operators[type(node)],))
            case exp.Func():
                return self.make(node, Op.CALL, *self.parts(node), name=(node.key,))
        settings = (str(value) for value in node.args.values() if isinstance(value, str | bool))
        return self.make(node, Op.SPECIAL, *self.parts(node), name=(*settings, node.key))

    def _case(self, node: Any) -> Node:
        arms = []
        for arm in node.args["ifs"]:
            arms += [self.node(arm.this), self.node(arm.args["true"])]
        otherwise = self.children(node.args.get("default")) or (Node(Op.NULL),)
        name = ("simple",) if node.this else ()
        return self.make(node, Op.CASE, *self.children(node.this), *arms, *otherwise, name=name)

    def _window_clauses(self, window: Any) -> list[Node]:
        keys = []
        for key in window.args.get("partition_by") or ():
            node = self.node(key)
            end = key.this.meta["end"] + 1 - len(PREFIX) if isinstance(key, exp.Column) else 0
            keys.append(Node(node.op, node.name, node.args, node.start, end))
        found = {
            "partition": tuple(keys),
            "order": self.children(window.args.get("order")),
            "frame": self.children(window.args.get("spec")),
        }
        return [clause(name, *nodes) for name, nodes in found.items() if nodes]

    def _select_clauses(self, select: Any) -> tuple[Node, ...]:
        clauses: dict[str, tuple[Node, ...]] = {}
        for key, value in select.args.items():
            if children := self.children(value):
                name = _CLAUSES.get(key, key)
                clauses[name] = clauses.get(name, ()) + children
        return tuple(clause(name, *children) for name, children in clauses.items())


def _with_escape(like: Node, escape: Node) -> Node:
    if like.op is Op.NOT:
        (negated,) = like.args
        return like.with_args((negated.with_args((*negated.args, escape)),))
    return like.with_args((*like.args, escape))
