"""Reads the expressions and queries of an engine whose rules run only there, as they are written."""

import re
from collections.abc import Collection
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ruleroute.model.expression import Expression, Node, Op, SqlError, clause
from ruleroute.sql.expressions.sqlglot_trees import ONE_EXPRESSION, PREFIX, TreeBuilder

_CLOCKS = (exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp, exp.Localtime, exp.Localtimestamp)
_ONLY_READS = "Have it return the rows that are wrong."


class Parser(TreeBuilder):
    operators = {**TreeBuilder.operators, exp.DPipe: "||", exp.IntDiv: "//"}  # noqa: RUF012
    # sqlglot's name for the engine, and its own.
    dialect: ClassVar[str]
    title: ClassVar[str]
    # A regular expression for names, texts and comments.
    quoted: ClassVar[str]
    # The functions that sqlglot does not know for what they are.
    clocks: ClassVar[Collection[str]]
    aggregates: ClassVar[Collection[str]]

    def parse(self, text: str) -> exp.Expr | None:
        return sqlglot.parse_one(PREFIX + text, read=self.dialect)

    def own(self, node: Any) -> Node | None:
        match node:
            case exp.Boolean():
                return self.make(node, Op.BOOLEAN, name=(str(node.this).lower(),))
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                return self.make(node, Op.IS, self.node(node.this), name=(str(node.expression.this).lower(),))
            case exp.DataType():
                return Node(Op.TYPE, (node.sql(self.dialect).lower(),))
            case _ if isinstance(node, _CLOCKS):
                return self.make(node, Op.CLOCK, name=(node.sql(self.dialect).lower(),))
            case exp.Anonymous() if node.name.lower() in self.clocks:
                return self.make(node, Op.CLOCK, name=(node.name.lower(),))
            case exp.Anonymous() | exp.AggFunc() | exp.List():
                return self._call(node)
            case exp.Table(this=exp.Func()) | exp.Unnest(parent=exp.From() | exp.Join()):
                return self.make(node, Op.DERIVED, *self.children(node.this or node.expressions), name=(node.alias,))
        return None

    def _call(self, node: Any) -> Node:
        name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
        args = self.parts(node)
        if name != "count" and (isinstance(node, exp.AggFunc) or name in self.aggregates):
            args += (clause("aggregate"),)
        return self.make(node, Op.CALL, *args, name=(name,))

    def _without_comments(self, text: str) -> str:
        def blanked(found: re.Match[str]) -> str:
            return " " * len(found[0]) if found[0].startswith(("--", "/*")) else found[0]

        return re.sub(self.quoted, blanked, text, flags=re.S).rstrip()

    def tokens(self, text: str) -> list[tuple[int, int]]:
        found = re.finditer(rf"{self.quoted}|\w+|::|\S", text, re.S)
        return [token.span() for token in found if not token[0].startswith(("--", "/*"))]

    def read_expression(self, text: str) -> Expression:
        text = self._without_comments(text)
        for found in re.finditer(f"{self.quoted}|;|\0", text, re.S):
            if found[0] in (";", "\0"):
                raise SqlError("this is more than one expression", found.start(), ONE_EXPRESSION)
        return self.expression(text)

    def read_query(self, text: str) -> tuple[str, list[tuple[str, ...]]]:
        sql = self._without_comments(text).rstrip("; \t\n")
        return sql, sorted({tuple(part.name for part in table.parts) for table in self.tables_in(sql)})

    def tables_in(self, sql: str) -> list[exp.Table]:
        """Of a query, without those that it defines itself."""
        try:
            statements = sqlglot.parse(sql, read=self.dialect)
        except (SqlglotError, RecursionError) as error:
            raise SqlError(str(error).splitlines()[0], remedy=f"Write it as {self.title} would take it.") from None
        query = statements[0] if len(statements) == 1 else None
        if not isinstance(query, exp.Query) or query.find(exp.DML, exp.Into):
            raise SqlError("a query rule is one SELECT, which only reads", remedy=_ONLY_READS)
        defined = {part.alias for part in query.find_all(exp.CTE)}
        tables = (table for table in query.find_all(exp.Table) if isinstance(table.this, exp.Identifier))
        return [table for table in tables if table.db or table.name not in defined]
