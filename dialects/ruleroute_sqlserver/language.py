"""T-SQL as the language of a rule file. Only what is on a list here counts as deterministic."""

import re
from collections.abc import Iterator

from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.routes import Behaviour
from ruleroute.model.schema import Schema, Table
from ruleroute_sqlserver import text

# Functions go by sqlglot's names for them, where it has one.
_CLOCKS = frozenset(
    """currenttimestamp currenttimestampltz currentdate getutcdate sysutcdatetime sysdatetime sysdatetimeoffset
    utctimestamp""".split()
)
_AGGREGATES = frozenset("count sum avg min max stddev stdev stdevp var varp variance groupconcat".split())
_DETERMINISTIC = frozenset(
    """abs ascii case cast ceil coalesce collate concat convert datalength dateadd datediff datefromparts day escape
    floor if isjson left length ln log lower month nullif pow replace reverse right round sign sqrt strposition
    substring timestrtotime trim trycast tsordstodate unicode upper var year""".split()
)
_CONVERSIONS = ("cast", "trycast", "convert")
_CONDITIONS = (Op.AND, Op.OR, Op.NOT, Op.IS_NULL, Op.IN, Op.IN_QUERY, Op.BETWEEN, Op.LIKE, Op.EXISTS)
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")


class TransactSql:
    def parse(self, sql: str, /) -> Expression:
        from ruleroute_sqlserver import parser  # sqlglot is slow to import

        return parser.parse_expression(sql)

    def parse_name(self, sql: str, /) -> tuple[str, ...]:
        from ruleroute_sqlserver import parser

        return parser.parse_name(sql)

    def split_key(self, sql: str, /) -> tuple[str, str]:
        ordering = re.search(r"(?i)\s+(ASC|DESC)$", sql)
        return (sql[: ordering.start()], ordering[1]) if ordering else (sql, "")

    def tidy(self, expression: Expression, table: Table, schema: Schema) -> Expression:
        from ruleroute_sqlserver.tidy import tidy

        return tidy(expression)

    def outline(self, expression: Expression, table: Table, schema: Schema) -> Node | None:
        """The catalog keeps constants as they were written, but restates functions: CAST comes back as CONVERT."""
        return (
            None
            if any(node.op in (Op.CALL, Op.SPECIAL, Op.CASE) for node in expression.tree.walk())
            else expression.tree
        )

    def name_key(self, name: str) -> str:
        return name.lower()

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def judge(self, tree: Node, schema: Schema, *, boolean: bool) -> Behaviour:
        if boolean:
            _require_condition(tree)
        calls = [node for node in tree.walk() if node.op in (Op.CALL, Op.SPECIAL)]
        clock = any(node.text in _CLOCKS for node in calls)
        return Behaviour(
            clock="reads the clock" if clock else None,
            unstable=next(filter(None, map(_doubt, calls)), None),
            aggregate=any(node.op is Op.CALL and node.text in _AGGREGATES for node in _own_level(tree)),
        )


def _require_condition(node: Node) -> None:
    if node.op in (Op.AND, Op.OR, Op.NOT):
        for arg in node.args:
            _require_condition(arg)
    elif node.op not in _CONDITIONS and node.name[-1:] not in [(name,) for name in (*_COMPARISONS, "escape")]:
        raise SqlError("this is a value, not a condition", node.start, "Compare it with something: `active = 1`.")


def _doubt(node: Node) -> str | None:
    if len(node.name) > 1 and node.op is Op.CALL:
        return f"the function {'.'.join(node.name)}() could read other rows or tables"
    if node.text in _CONVERSIONS and any(
        arg.op is Op.TYPE and ("date" in arg.text or "char" in arg.text) for arg in node.args
    ):
        return "converting to or from a date can depend on the session's language and DATEFORMAT"
    return (
        None
        if node.text in _DETERMINISTIC | _AGGREGATES
        else "it calls a function that is not known to be deterministic"
    )


def _own_level(node: Node) -> Iterator[Node]:
    """The nodes that are neither in a subquery nor the function of a window."""
    if node.op is not Op.SELECT:
        yield node
        for arg in (*node.args[0].args, *node.args[1:]) if node.op is Op.WINDOW else node.args:
            yield from _own_level(arg)
