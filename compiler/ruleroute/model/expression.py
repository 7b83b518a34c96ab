"""The tree that every dialect parses its predicates into."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

from ruleroute.diagnostics import InputError, Place, refusal


class Op(StrEnum):
    """What a node is. The values go into stored fingerprints: add to them, never rename them."""

    NAME = "name"  # a column as written; `name` holds its qualifiers too
    OWN = "own"  # after binding: a column of the row under test
    INNER = "inner"  # after binding: (alias, column) of a subquery; the alias is "" when unknown
    STAR = "star"
    NUMBER = "number"
    STRING = "string"
    BOOLEAN = "boolean"
    NULL = "null"
    AND = "and"
    OR = "or"
    NOT = "not"
    IS_NULL = "is null"
    IS_NOT_NULL = "is not null"  # not the negation of IS NULL: a row value can be neither
    IS = "is"  # IS true, false or unknown
    DISTINCT = "distinct"  # IS DISTINCT FROM
    OPERATOR = "operator"  # prefix with one argument, infix with two
    IN = "in"  # the value, then the list
    BETWEEN = "between"
    LIKE = "like"  # value, pattern and perhaps an escape, in the dialect's own pattern syntax
    CASE = "case"  # conditions and results in turn, then the ELSE; named "simple", an operand comes first
    CAST = "cast"  # the value and a TYPE
    TYPE = "type"  # its arguments are the modifiers; an array's name ends in []
    CALL = "call"  # the arguments, then a CLAUSE for each of DISTINCT, FILTER and the like
    WINDOW = "window"  # a CALL, then the CLAUSEs "partition", "order" and "frame" that it has
    CLOCK = "clock"  # a keyword such as current_date
    EXISTS = "exists"
    IN_QUERY = "in query"  # the value and a SELECT
    SELECT = "select"  # a CLAUSE for each of "with", "from", "select", "where" and others that it has
    CLAUSE = "clause"
    TABLE = "table"  # its argument, if any, is an ALIAS
    DERIVED = "derived"  # any other FROM item, named by its alias
    ALIAS = "alias"  # the alias, then any column aliases
    SPECIAL = "special"  # a construct that only its own dialect understands


@dataclass(frozen=True, slots=True)
class Node:
    """Equal nodes mean the same, however they were spaced, bracketed or capitalised."""

    op: Op
    name: tuple[str, ...] = ()
    args: tuple["Node", ...] = ()
    start: int = field(default=0, compare=False)
    # Known only for tables and partition keys, the parts that are lifted out of the user's text.
    end: int = field(default=0, compare=False)
    # A bound column's type, in the dialect's terms.
    type: str | None = field(default=None, compare=False)
    # Written in keywords where there is also a plain way: NOT IN, or trim(x FROM y) for btrim(y, x).
    sugared: bool = field(default=False, compare=False)

    @property
    def text(self) -> str:
        return self.name[-1]

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.args))

    def clauses(self) -> dict[str, tuple["Node", ...]]:
        return {arg.text: arg.args for arg in self.args if arg.op is Op.CLAUSE}

    def with_args(self, args: tuple["Node", ...]) -> "Node":
        return Node(self.op, self.name, args, self.start, self.end, self.type, self.sugared)

    def canonical(self) -> str:
        """Text that is equal exactly for equal nodes, and the same in every release."""
        return f"{_opening(self.op, self.name)}{''.join([arg.canonical() for arg in self.args])})"


@lru_cache(maxsize=4096)
def _opening(op: Op, name: tuple[str, ...]) -> str:
    return f"({op}{json.dumps(name)}" if name else f"({op}"


def clause(name: str, *args: Node) -> Node:
    return Node(Op.CLAUSE, (name,), args)


def negate(node: Node) -> Node:
    return node.args[0] if node.op is Op.NOT else Node(Op.NOT, (), (node,), node.start)


@dataclass(frozen=True, slots=True)
class Expression:
    """SQL text that is exactly one expression and holds no comment, so it is safe between brackets."""

    sql: str = field(compare=False)
    tree: Node
    place: Place | None = field(default=None, compare=False)
    # How the line would read if the YAML comment behind it were meant as SQL's `#` operator.
    uncut: "Expression | None" = field(default=None, compare=False)
    # The dialect of a text that is given for one engine, or of a translation's tree. Otherwise it is the rule file's.
    dialect: str | None = field(default=None, compare=False)

    def place_of(self, offset: int) -> Place | None:
        return self.place.inside(self.sql, offset) if self.place else None

    def cut_at(self, length: int) -> InputError:
        """The error for an expression of which YAML kept only the first `length` characters."""
        quoted = self.sql.replace("'", "''")
        return refusal(
            "YAML takes this `#` for the start of a comment, which cuts the SQL short",
            self.place_of(self.sql.find("#", length)),
            f"Write it as '{quoted}'. If it is a comment, move it to a line of its own.",
        )

    @property
    def column(self) -> str | None:
        """The column's name, if the expression is nothing more than that."""
        return self.tree.text if self.tree.op in (Op.NAME, Op.OWN) else None


def unbound(expression: Expression) -> Expression:
    """With every column of the row as a bare NAME, so that trees from rules and from a schema compare."""

    def plain(node: Node) -> Node:
        if node.op in (Op.OWN, Op.NAME):
            return Node(Op.NAME, (node.text,))
        return node.with_args(tuple(map(plain, node.args))) if node.args else node

    return Expression(expression.sql, plain(expression.tree))


class SqlError(Exception):
    """A dialect's objection to a piece of SQL; the caller knows where that piece stands."""

    def __init__(self, message: str, offset: int = 0, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset
        self.remedy = remedy
