"""Finds the joins in SQL of any kind. No parser takes routines, dynamic SQL and placeholders alike, so it scans."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ruleroute.audits.joins.levels import Level, Source
from ruleroute.audits.joins.names import Names, Tables
from ruleroute.audits.joins.operands import simplified, variables
from ruleroute.audits.joins.scanner import Scanner
from ruleroute.audits.joins.tokens import Tokenizer
from ruleroute.engine.dialect import Dialect
from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute.model.schema import Schema


@dataclass(frozen=True, slots=True)
class Join:
    """All the equalities between two aliases in one level of a query, in no particular direction."""

    table: TableName
    other: TableName
    # A column of `table` and one of `other`, as the schema spells them.
    pairs: tuple[tuple[str, str], ...]
    origin: str


def joins_in(queries: Iterable[Query], schema: Schema, engine: Dialect) -> list[Join]:
    """Each once for its origin. What is not understood is passed over."""
    tokenizer = Tokenizer(engine)
    tables = Tables(schema, engine)
    found: dict[Join, None] = {}
    for query in queries:
        unknown = {engine.lexicon.name_key(name) for name in query.parameters}
        for index, raw in enumerate(tokenizer.texts(query.sql, is_routine=query.is_routine)):
            tokens = simplified(raw)
            unknown |= variables(tokens)
            names = Names(tables, query, unknown)
            for level in Scanner(tokens, names.outermost(), is_condition=query.is_condition and not index).levels():
                found.update(dict.fromkeys(_joins(level, names, query.origin)))
    return list(found)


def _joins(level: Level, names: Names, origin: str) -> Iterator[Join]:
    between: dict[tuple[Source, Source], set[tuple[str, str]]] = {}
    tables: dict[Source, TableName] = {}
    for sides in names.equalities(level):
        one, other = sorted(sides, key=lambda side: (side.table, side.source.position))
        if one.source is not other.source:
            between.setdefault((one.source, other.source), set()).add((one.column, other.column))
            tables |= {one.source: one.table, other.source: other.table}
    for (left, right), pairs in between.items():
        # A row that is matched with itself, or with its like, refers to nothing.
        if tables[left] != tables[right] or any(mine != theirs for mine, theirs in pairs):
            yield Join(tables[left], tables[right], tuple(sorted(pairs)), origin)
