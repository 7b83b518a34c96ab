"""Reads DuckDB's expressions and queries with sqlglot."""

import re
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ruleroute.model.expression import Expression, Node, Op, SqlError, clause
from ruleroute.sql.expressions.sqlglot_trees import ONE_EXPRESSION, PREFIX, TreeBuilder
from ruleroute_duckdb.language.clock import CLOCKS
from ruleroute_duckdb.sql.text import QUOTED

# Those that sqlglot does not know for what they are.
_AGGREGATES = frozenset(
    """arbitrary entropy favg fsum geomean histogram kahan_sum list mad mean product quantile_cont quantile_disc
    reservoir_quantile sem wavg weighted_avg""".split()
)
_ONLY_READS = "Have it return the rows that are wrong."


class _Builder(TreeBuilder):
    operators = {**TreeBuilder.operators, exp.DPipe: "||", exp.IntDiv: "//"}  # noqa: RUF012

    def parse(self, text: str) -> exp.Expr | None:
        return sqlglot.parse_one(PREFIX + text, read="duckdb")

    def own(self, node: Any) -> Node | None:
        match node:
            case exp.Boolean():
                return self.make(node, Op.BOOLEAN, name=(str(node.this).lower(),))
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                return self.make(node, Op.IS, self.node(node.this), name=(str(node.expression.this).lower(),))
            case exp.DataType():
                return Node(Op.TYPE, (node.sql("duckdb").lower(),))
            case (
                exp.CurrentDate() | exp.CurrentTime() | exp.CurrentTimestamp() | exp.Localtime() | exp.Localtimestamp()
            ):
                return self.make(node, Op.CLOCK, name=(node.sql("duckdb").lower(),))
            case exp.Anonymous() if node.name.lower() in CLOCKS:
                return self.make(node, Op.CLOCK, name=(node.name.lower(),))
            case exp.Anonymous() | exp.AggFunc() | exp.List():
                return self._call(node)
            case exp.Table(this=exp.Func()) | exp.Unnest(parent=exp.From() | exp.Join()):
                return self.make(node, Op.DERIVED, *self.children(node.this or node.expressions), name=(node.alias,))
        return None

    def _call(self, node: Any) -> Node:
        name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
        args = self.parts(node)
        if name != "count" and (isinstance(node, exp.AggFunc) or name in _AGGREGATES):
            args += (clause("aggregate"),)
        return self.make(node, Op.CALL, *args, name=(name,))


def _without_comments(text: str) -> str:
    def blanked(found: re.Match[str]) -> str:
        return " " * len(found[0]) if found[0].startswith(("--", "/*")) else found[0]

    return re.sub(QUOTED, blanked, text, flags=re.S).rstrip()


def parse_expression(text: str) -> Expression:
    text = _without_comments(text)
    for found in re.finditer(f"{QUOTED}|;|\0", text, re.S):
        if found[0] in (";", "\0"):
            raise SqlError("this is more than one expression", found.start(), ONE_EXPRESSION)
    return _Builder().expression(text)


def read_query(text: str) -> tuple[str, list[tuple[str, ...]]]:
    sql = _without_comments(text).rstrip("; \t\n")
    try:
        statements = sqlglot.parse(sql, read="duckdb")
    except (SqlglotError, RecursionError) as error:
        raise SqlError(str(error).splitlines()[0], remedy="Write it as DuckDB would take it.") from None
    query = statements[0] if len(statements) == 1 else None
    if not isinstance(query, exp.Query) or query.find(exp.DML, exp.Into):
        raise SqlError("a query rule is one SELECT, which only reads", remedy=_ONLY_READS)
    defined = {(part.alias,) for part in query.find_all(exp.CTE)}
    tables = (table for table in query.find_all(exp.Table) if isinstance(table.this, exp.Identifier))
    return sql, sorted({tuple(part.name for part in table.parts) for table in tables} - defined)
