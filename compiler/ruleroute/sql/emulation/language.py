"""The SQL of an engine as the language of a rule file whose rules run only there, as they are written."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ruleroute.engine.language import Language
from ruleroute.model.expression import Expression, Node, Op, SqlError
from ruleroute.model.routes import Behaviour
from ruleroute.model.schema import Column, Schema, Table
from ruleroute.model.typed import TypedExpression, Untranslatable
from ruleroute.model.value_types import Type

if TYPE_CHECKING:
    from ruleroute.sql.emulation.parser import Parser

_ORDERING = re.compile(r"(\s+(ASC|DESC))?(\s+NULLS\s+(FIRST|LAST))?$", re.I)


class OwnLanguage(Language):
    # Of the dialect.
    name: str
    name_quote: str
    phrases: Mapping[str, str]

    @abstractmethod
    def parser(self) -> "Parser": ...

    def parse(self, sql: str, /) -> Expression:
        return self.parser().read_expression(sql)

    def tokens(self, sql: str, /) -> list[tuple[int, int]]:
        return self.parser().tokens(sql)

    def read_query(self, sql: str, /) -> tuple[str, list[tuple[str, ...]]]:
        return self.parser().read_query(sql)

    def parse_name(self, sql: str, /) -> tuple[str, ...]:
        mark = self.name_quote
        part = rf"{mark}(?:[^{mark}]|{mark}{mark})+{mark}|[^\W\d][\w$]*"
        if not re.fullmatch(rf"({part})(\.({part}))*", sql):
            raise SqlError(f"{sql!r} is not a name")
        return tuple(one[1:-1].replace(mark * 2, mark) if one[0] == mark else one for one in re.findall(part, sql))

    def phrase(self, name: str, /, *arguments: str) -> str:
        if name not in self.phrases:
            raise SqlError(f"it needs `{name.replace('_', ' ')}`, which ruleroute does not write for {self.title}")
        return self.phrases[name].format(*arguments)

    def reads_clock(self, node: Node) -> bool:
        return node.op is Op.CLOCK

    def judge(self, tree: Node, schema: Schema, *, boolean: bool) -> Behaviour:
        """No rule becomes a constraint here, so only the clock and aggregates matter."""
        clock = next(filter(self.reads_clock, tree.walk()), None)
        return Behaviour(
            clock=f"reads the clock through {clock.text}" if clock else None,
            aggregate=any(_aggregates(tree)),
        )

    def check_script(self, sql: str, /) -> None:
        raise SqlError(f"on {self.title}, ruleroute cannot publish rows", remedy="Leave out `publish`.")

    def name_key(self, name: str) -> str:
        return name.lower()

    def key_caveat(self, types: Sequence[Type], other: str) -> None:
        """Its keys compare exactly."""

    def split_key(self, sql: str, /) -> tuple[str, str]:
        ordering = _ORDERING.search(sql)
        assert ordering
        return sql[: ordering.start()], " ".join(ordering[0].split())

    def tidy(self, expression: Expression, table: Table, schema: Schema) -> Expression:
        return expression

    def outline(self, expression: Expression, table: Table, schema: Schema) -> None:
        """There is no telling how the catalog respells it."""

    def typed(
        self, tree: Node, row: Mapping[str, Column], schema: Schema, *, boolean: bool, lenient: bool = False
    ) -> TypedExpression:
        if not lenient:
            remedy = "Write it in the dialect postgres, which runs on both."
            raise Untranslatable(f"SQL in the dialect {self.name}", 0, remedy)
        from ruleroute.sql.emulation.typer import ComparisonTyper

        typer = ComparisonTyper(row, schema, lenient=True)
        typer.dialect = self.name
        return typer.expression(tree, boolean=boolean)


def _aggregates(node: Node) -> Iterator[Node]:
    """Of the rule's own rows: neither in a subquery nor under a window."""
    if node.op is Op.CALL and (node.text == "count" or "aggregate" in node.clauses()):
        yield node
    elif node.op not in (Op.SELECT, Op.WINDOW):
        for arg in node.args:
            yield from _aggregates(arg)
