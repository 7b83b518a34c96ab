"""Says which column of which table a name in a query stands for, where that is certain."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ruleroute.audits.joins.levels import Level, Source
from ruleroute.audits.joins.tokens import Name
from ruleroute.engine.dialect import Dialect
from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute.model.schema import Schema


class Side(NamedTuple):
    source: Source
    table: TableName
    column: str


class Tables:
    """A schema, by names as the engine compares them."""

    def __init__(self, schema: Schema, engine: Dialect) -> None:
        self.schema = schema
        self.key = key = engine.lexicon.name_key
        self._default = engine.default_schema
        self._named: dict[str, dict[str, TableName]] = defaultdict(dict)
        for name in {*schema.names, *schema.tables} - schema.system:
            self._named[key(name.name)][key(name.schema)] = name
        self.columns = {
            name: {key(column): column for column in table.columns}
            for name, table in schema.tables.items()
            if table.kind != "view"
        }

    def find(self, name: Name, path: Sequence[str]) -> TableName | None:
        """A session's search path is not known, so a name that only one schema has is taken to be that one's."""
        named = self._named.get(name[-1], {})
        if len(name) > 1:
            return named.get(name[-2])
        for schema in map(self.key, (*path, self._default)):
            if schema in named:
                return named[schema]
        return next(iter(named.values())) if len(named) == 1 else None


class Names:
    def __init__(self, tables: Tables, query: Query, variables: Collection[str]) -> None:
        self._tables = tables
        self._query = query
        self._variables = variables
        self._rows = {row: Source((row,), None, -1) for row in map(tables.key, query.rows)}
        self._found: dict[Source, TableName | None] = {}

    def outermost(self) -> Level:
        table = self._query.table
        if not (table and self._query.is_condition):
            return Level()
        return Level(sources=[Source((self._tables.key(table.schema), self._tables.key(table.name)), None, -1)])

    def equalities(self, level: Level) -> Iterator[tuple[Side, Side]]:
        for home, left, right in level.equalities:
            if (one := self._side(left, home)) and (other := self._side(right, level)):
                yield one, other
        for column, before, after in level.shared:
            one = self._shared(column, level.sources[before], level)
            if one and (other := self._shared(column, level.sources[after], level)):
                yield one, other

    def _shared(self, column: str, sources: Sequence[Source], level: Level) -> Side | None:
        """If several have it, an earlier USING has made them equal, and the one whose key it is says most."""
        sides = self._having(column, sources, level)
        keys = [side for side in sides if self._tables.schema.tables[side.table].primary_key == (side.column,)]
        return next(iter(keys or sides), None)

    def _side(self, name: Name, home: Level) -> Side | None:
        qualifier, column = name[:-1], name[-1]
        if not qualifier:
            return None if column in self._variables else self._bare(column, home)
        for level in home.outwards():
            if sources := [source for source in level.sources if _goes_by(source, qualifier)]:
                return _only(self._having(column, sources, level)) if len(sources) == 1 else None
        row = self._rows.get(qualifier[0]) if len(qualifier) == 1 else None
        return _only(self._having(column, [row], home)) if row else None

    def _bare(self, column: str, home: Level) -> Side | None:
        for level in home.outwards():
            sides = self._having(column, level.sources, level)
            # A source whose columns are not known may have it.
            if sides or not all(self._table(source, level) for source in level.sources):
                return _only(sides)
        return None

    def _having(self, column: str, sources: Sequence[Source], level: Level) -> list[Side]:
        return [
            Side(source, table, spelled)
            for source in sources
            if (table := self._table(source, level)) and (spelled := self._tables.columns[table].get(column))
        ]

    def _table(self, source: Source, level: Level) -> TableName | None:
        if source not in self._found:
            name = source.name
            if not name or (len(name) == 1 and any(name[0] in outer.ctes for outer in level.outwards())):
                table = None
            elif len(name) == 1 and name[0] in self._rows:
                table = self._query.table
            else:
                table = self._tables.find(name, self._query.path)
            self._found[source] = table if table in self._tables.columns else None
        return self._found[source]


def _goes_by(source: Source, qualifier: Name) -> bool:
    if source.alias is not None:
        return qualifier == (source.alias,)
    return bool(source.name) and all(a == b for a, b in zip(source.name[::-1], qualifier[::-1], strict=False))


def _only(sides: Sequence[Side]) -> Side | None:
    return sides[0] if len(sides) == 1 else None
