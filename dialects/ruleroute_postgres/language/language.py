import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

from ruleroute.engine.language import Language
from ruleroute.model.expression import Expression, Node, SqlError
from ruleroute.model.routes import Behaviour
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.typed import TypedExpression
from ruleroute.model.value_types import Type
from ruleroute_postgres.language import parser, statements
from ruleroute_postgres.language.bodies import Inspector
from ruleroute_postgres.language.judge import Judge
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.language.phrases import PHRASES
from ruleroute_postgres.language.tidy import outline, tidy
from ruleroute_postgres.language.value_types import column_type
from ruleroute_postgres.sql import text

# Operator classes are told from mistakes by their customary ending.
_ORDERING = re.compile(
    r"(?<=[\w\")])(?=\s)(\s+(\w+\.)?\w+_ops\w*(\s*\([\w\s=,']*\))?)?(\s+(ASC|DESC))?(\s+NULLS\s+(FIRST|LAST))?$", re.I
)
_inspector = lru_cache(maxsize=4)(Inspector)


class PostgresLanguage(Language):
    title = "PostgreSQL"
    nulls_sort_low = False

    def parse(self, sql: str, /) -> Expression:
        return parser.parse_expression(sql)

    def tokens(self, sql: str, /) -> list[tuple[int, int]]:
        return parser.tokens(sql)

    def parse_name(self, sql: str, /) -> tuple[str, ...]:
        return parser.parse_name(sql)

    def split_key(self, sql: str, /) -> tuple[str, str]:
        ordering = _ORDERING.search(sql)
        if not ordering:
            return sql, ""
        return sql[: ordering.start()], " ".join(ordering[0].split())

    def read_query(self, sql: str, /) -> tuple[str, list[tuple[str, ...]]]:
        return statements.read_query(sql)

    def check_script(self, sql: str, /) -> None:
        statements.check_script(sql)

    def pin_clock(self, sql: str, moment: datetime, /) -> str:
        return statements.pin_clock(sql, moment)

    def tidy(self, expression: Expression, table: Table, schema: Schema) -> Expression:
        return tidy(expression, table, library_of(schema))

    def outline(self, expression: Expression, table: Table, schema: Schema) -> Node | None:
        return outline(expression, table, library_of(schema))

    def column_type(self, column: Column) -> Type:
        return column_type(column)

    def typed(
        self, tree: Node, row: Mapping[str, Column], schema: Schema, *, boolean: bool, lenient: bool = False
    ) -> TypedExpression:
        from ruleroute_postgres.language.typer import PostgresTyper

        return PostgresTyper(row, schema, lenient=lenient).expression(tree, boolean=boolean)

    def key_caveat(self, types: Sequence[Type], other: str) -> str | None:
        return None

    def name_key(self, name: str) -> str:
        return name

    def quote(self, name: str) -> str:
        return text.quote(name)

    def literal(self, value: str, /) -> str:
        return text.literal(value)

    def phrase(self, name: str, /, *arguments: str) -> str:
        return PHRASES[name].format(*arguments)

    def judge(self, tree: Node, schema: Schema, *, boolean: bool) -> Behaviour:
        library = library_of(schema)
        judge = Judge(library, _inspector(library))
        if boolean:
            judge.truth_value(tree)
        else:
            judge.visit(tree)
        if judge.aggregate and judge.loose:
            raise SqlError(
                f"{judge.loose[0].text} is a value of one row, but an aggregate makes one value of all rows",
                judge.loose[0].start,
                "To compare each row with the aggregate, write it as a window: avg(price) OVER ().",
            )
        return judge.behaviour
