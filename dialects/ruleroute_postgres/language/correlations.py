"""How the subqueries of an expression depend on the row under test."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pglast import ast, parse_sql
from pglast.enums import A_Expr_Kind, SubLinkType
from pglast.stream import RawStream

from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.names import TableName
from ruleroute_postgres.language.parser import tokens

_PREFIX = "SELECT "
_ORDERING = ("<", "<=", ">", ">=", "BETWEEN")


class Scalar(NamedTuple):
    """A subquery that gives one value, with its brackets."""

    start: int
    end: int


def is_correlated(expression: Expression) -> bool:
    queries = (node for node in expression.tree.walk() if node.op is Op.SELECT)
    return any(node.op is Op.OWN for query in queries for node in query.walk())


def scalar_subqueries(sql: str) -> list[Scalar]:
    """Those that stand in no other, in their order."""
    links = (node for node in _walk(_parsed(sql), into_queries=False) if _is(node, "SubLink"))
    starts = sorted(link.location - len(_PREFIX) for link in links if link.subLinkType == SubLinkType.EXPR_SUBLINK)
    return [Scalar(start, _closing(sql, start)) for start in starts]


def _closing(sql: str, opening: int) -> int:
    depth = 0
    for start, end in tokens(sql):
        if start >= opening:
            depth += {"(": 1, ")": -1}.get(sql[start:end], 0)
            if not depth:
                return end
    return len(sql)


def sought_by(expression: Expression) -> dict[TableName, list[tuple[str, ...]]]:
    """For each table that a subquery reads: the keys of the indexes that would find its rows."""
    nodes = list(expression.tree.walk())
    columns = {node.start + len(_PREFIX): node for node in nodes if node.op in (Op.INNER, Op.OWN)}
    tables = {
        (n.args[0].name[0] if n.args else n.text): TableName(*n.name) for n in nodes if n.op is Op.TABLE and n.end
    }
    # By alias, each expression with whether it is tested for equality.
    sought: dict[str, dict[str, bool]] = defaultdict(dict)
    for node in _walk(_parsed(expression.sql)):
        if not _is(node, "A_Expr") or node.kind not in (A_Expr_Kind.AEXPR_OP, A_Expr_Kind.AEXPR_BETWEEN):
            continue
        operator = node.name[-1].sval
        others = node.rexpr if isinstance(node.rexpr, tuple) else (node.rexpr,)
        pairs = [pair for other in others for pair in ((node.lexpr, other), (other, node.lexpr))]
        for side, other in pairs if operator in ("=", *_ORDERING) else ():
            own, theirs = _aliases(side, columns), _aliases(other, columns)
            if len(own) == 1 and theirs and own.isdisjoint(theirs) and (alias := own.pop()) in tables:
                key = _unqualified(side)
                sought[alias][key] = sought[alias].get(key, False) or operator == "="
    indexes: dict[TableName, list[tuple[str, ...]]] = defaultdict(list)
    for alias, keys in sought.items():
        equal = [key for key, is_equal in keys.items() if is_equal]
        ordered = [key for key in keys if key not in equal]
        indexes[tables[alias]] += [(*equal, *ordered[:1]), *((key,) for key in equal[1:])]
    return indexes


def _aliases(side: Any, columns: dict[int, Node]) -> set[str]:
    """Of the columns in it. The row under test has none."""
    nodes = (columns.get(node.location) for node in _walk(side) if _is(node, "ColumnRef"))
    return {node.name[0] if node and node.op is Op.INNER else "" for node in nodes}


def _unqualified(side: Any) -> str:
    for node in _walk(side):
        if _is(node, "ColumnRef"):
            node.fields = node.fields[-1:]
    return str(RawStream()(side))


def _parsed(sql: str) -> Any:
    select: Any = parse_sql(_PREFIX + sql)[0].stmt
    return select.targetList


def _is(node: object, kind: str) -> bool:
    """Unlike isinstance it does not narrow to pglast's classes, whose fields are all typed as optional."""
    return type(node).__name__ == kind


def _walk(node: Any, *, into_queries: bool = True) -> Iterator[Any]:
    if isinstance(node, tuple):
        for item in node:
            yield from _walk(item, into_queries=into_queries)
    elif isinstance(node, ast.Node) and (into_queries or not isinstance(node, ast.SelectStmt)):
        yield node
        for name in node:
            yield from _walk(getattr(node, name), into_queries=into_queries)
