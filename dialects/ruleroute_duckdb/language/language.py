"""DuckDB's SQL as the language of a rule file. Its rules run on DuckDB alone, as they are written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from ruleroute.engine.language import Language
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.routes import Behaviour
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.typed import TypedExpression, Untranslatable
from ruleroute.model.value_types import Type
from ruleroute_duckdb.language.clock import pin_clock
from ruleroute_duckdb.language.types import type_named
from ruleroute_duckdb.sql import text

_PART = r'"(?:[^"]|"")+"|[^\W\d][\w$]*'
_ORDERING = re.compile(r"(\s+(ASC|DESC))?(\s+NULLS\s+(FIRST|LAST))?$", re.I)
_PHRASES = {
    "length": "length({0})",
    "not_empty": "{0} <> ''",
    "cardinality": "len({0})",
    "matches": "regexp_matches({0}, {1})",
    "matches_any_case": "regexp_matches({0}, {1}, 'i')",
    "now": "now()",
    "ago": "now() - INTERVAL '{0} {1}'",
    "later": "{0} + INTERVAL '{1} {2}'",
}


class DuckDbLanguage(Language):
    title = "DuckDB"
    nulls_sort_low = None

    def parse(self, sql: str, /) -> Expression:
        from ruleroute_duckdb.language import parser  # sqlglot is slow to import

        return parser.parse_expression(sql)

    def read_query(self, sql: str, /) -> tuple[str, list[tuple[str, ...]]]:
        from ruleroute_duckdb.language import parser

        return parser.read_query(sql)

    def parse_name(self, sql: str, /) -> tuple[str, ...]:
        if not re.fullmatch(rf"({_PART})(\.({_PART}))*", sql):
            raise SqlError(f"{sql!r} is not a name")
        return tuple(part[1:-1].replace('""', '"') if part[0] == '"' else part for part in re.findall(_PART, sql))

    def name_key(self, name: str) -> str:
        return name.lower()

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def column_type(self, column: Column) -> Type:
        return type_named(column.type.partition(":")[2])

    def key_caveat(self, types: Sequence[Type], other: str) -> None:
        """Its keys compare exactly."""

    def split_key(self, sql: str, /) -> tuple[str, str]:
        ordering = _ORDERING.search(sql)
        assert ordering
        return sql[: ordering.start()], " ".join(ordering[0].split())

    def phrase(self, name: str, /, *arguments: str) -> str:
        if name not in _PHRASES:
            raise SqlError(f"it needs `{name.replace('_', ' ')}`, which ruleroute does not write for DuckDB")
        return _PHRASES[name].format(*arguments)

    def judge(self, tree: Node, schema: Schema, *, boolean: bool) -> Behaviour:
        """No rule becomes a constraint here, so only the clock and aggregates matter."""
        clock = next((node for node in tree.walk() if node.op is Op.CLOCK or _is_age_today(node)), None)
        return Behaviour(
            clock=f"reads the clock through {clock.text}" if clock else None,
            aggregate=any(_aggregates(tree)),
        )

    def check_script(self, sql: str, /) -> None:
        raise SqlError("on DuckDB, ruleroute cannot publish rows", remedy="Leave out `publish`.")

    def pin_clock(self, sql: str, moment: datetime, /) -> str:
        return pin_clock(sql, moment)

    def tidy(self, expression: Expression, table: Table, schema: Schema) -> Expression:
        return expression

    def outline(self, expression: Expression, table: Table, schema: Schema) -> None:
        """There is no telling how the catalog respells it."""

    def typed(
        self, tree: Node, row: Mapping[str, Column], schema: Schema, *, boolean: bool, lenient: bool = False
    ) -> TypedExpression:
        if lenient:
            from ruleroute_duckdb.language.typer import DuckDbTyper

            return DuckDbTyper(row, schema, lenient=True).expression(tree, boolean=boolean)
        raise Untranslatable("SQL in the dialect duckdb", 0, "Write it in the dialect postgres, which runs on both.")


def _is_age_today(node: Node) -> bool:
    return node.op is Op.CALL and node.name == ("age",) and len(node.args) == 1


def _aggregates(node: Node) -> Iterator[Node]:
    """Of the rule's own rows: neither in a subquery nor under a window."""
    if node.op is Op.CALL and (node.text == "count" or "aggregate" in node.clauses()):
        yield node
    elif node.op not in (Op.SELECT, Op.WINDOW):
        for arg in node.args:
            yield from _aggregates(arg)
