"""What PostgreSQL's types mean for a check: which values may not convert, and which texts are dates or numbers."""

from collections.abc import Iterator

from ruleroute.model.checks import TableCheck
from ruleroute.model.conventions import Notation
from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Column, Schema
from ruleroute.sources.values.casts import read_as
from ruleroute_postgres.checks.conversions import ALWAYS, conversions
from ruleroute_postgres.checks.exactness import INTEGERS, MOMENTS, element_of
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.language.overloads import category
from ruleroute_postgres.language.parser import parse_expression

_NOTATIONS = {
    **dict.fromkeys(INTEGERS, Notation.INTEGER),
    **dict.fromkeys(("numeric", "float4", "float8"), Notation.NUMBER),
    **dict.fromkeys(MOMENTS, Notation.DATE),
    "money": Notation.MONEY,
}


class PostgresTypes:
    # An entry is compressed first.
    tries_indexes = True

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.library = library_of(schema)

    def fallible(self, check: TableCheck) -> list[str]:
        return [conversion.column.name for conversion in conversions(check, self.schema) if conversion.test != ALWAYS]

    def generated_from(self, check: TableCheck, name: str) -> list[str]:
        assert check.target
        nodes = parse_expression(check.target.columns[name].generated or "").tree.walk()
        names = dict.fromkeys(node.text for node in nodes if node.op is Op.NAME)
        return [name for name in names if name in check.target.columns]

    def is_text(self, column: Column) -> bool:
        return category(self.library, self.library.base(column.type)) == "S"

    def read_as(self, tree: Node, stored_in: Column | None) -> Iterator[tuple[Node, Notation]]:
        notation = self._notation(stored_in.type) if stored_in else None
        return read_as(tree, notation, lambda kind: self._notation(self.library.type_named(kind.name)))

    def _notation(self, name: str) -> Notation | None:
        if notation := _NOTATIONS.get(self.library.base(name)):
            return notation
        return Notation.DATES if element_of(self.library, name) in MOMENTS else None
