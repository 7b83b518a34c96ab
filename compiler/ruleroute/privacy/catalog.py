"""Reads from a database what some tables' values may come from, and no more: a catalog can be large, and locked."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema, Table
from ruleroute.privacy.models import Models
from ruleroute.session import Session


class Upstream:
    """Goes by the words of each statement, since it can be traced only once its tables are known."""

    def __init__(self, models: Models, specs: Sequence[TableRules], names: Iterable[TableName]) -> None:
        self.models = models
        self.tables = set[TableName]()
        self.views: dict[TableName, str | None] = {}
        self._by_word: dict[str, set[TableName]] = {}
        self._others: dict[str, set[TableName]] = {}
        for name in {*names, *models.by_table, *models.asides}:
            self._by_word.setdefault(max(_words(name.name), key=len, default=""), set()).add(name)
        for word, table in models.stems.items():
            self._by_word.setdefault(word.casefold(), set()).add(table)
        for table in models.guessed:
            self._others.setdefault(table.name.casefold(), set()).add(table)
        for spec in specs:
            keys = (rule.condition for rule in spec.rules if isinstance(rule.condition, ForeignKey))
            read = (table for expression in spec.mapping.values() for table in self._named_in(expression.sql))
            self._link(spec.name, [*(key.parent for key in keys), *read, *filter(None, [spec.source])])
            if spec.source:
                self._link(spec.source, [spec.name])

    def _link(self, table: TableName, others: Iterable[TableName]) -> None:
        self._others.setdefault(str(table).casefold(), set()).update(others)

    def _named_in(self, sql: str) -> Iterator[TableName]:
        return (table for word in _words(sql) for table in self._by_word.get(word, ()))

    def read(self, tables: Iterable[TableName], known: Schema, session: Session | None) -> Schema:
        """Gives a schema that has them all. `known` is one that has been read with what is related."""
        schema, pending, names = known, {*tables}, self.models.metadata.names
        present = {str(name).casefold(): name for name in known.names}
        while pending:
            while pending := {present.get(str(name).casefold(), name) for name in pending} - self.tables:
                self.tables |= pending
                unread = {n for n in pending & known.names if n not in schema.tables or schema.tables[n].kind == "view"}
                views = session.views(unread) if session and unread else {}
                self.views |= views
                texts = [*views.values(), *(m.sql for name in pending for m in self.models.of(names.table(name)))]
                linked = (self._others.get(key.casefold(), ()) for name in pending for key in (str(name), name.name))
                pending = {*(t for text in texts for t in self._named_in(text or "")), *set[TableName]().union(*linked)}
            if session and not (self.tables & known.names) - known.system <= schema.tables.keys():
                schema = session.read_schema(self.tables.__contains__, related=True)
            pending = {*self._kin(schema)} - self.tables
        return schema

    def _kin(self, schema: Schema) -> Iterator[TableName]:
        """The schema has a key's parent already. That is followed further only if its key may come from elsewhere."""
        names = self.models.metadata.names
        for table in (schema.tables[name] for name in self.tables & schema.tables.keys()):
            yield from table.parents
            yield from (child.name for child in schema.descendants(table.name))
            for key in _references(table):
                parent = schema.tables.get(key.parent)
                is_plain = parent and not (parent.parents or self.models.of(names.table(key.parent)))
                if not (parent and is_plain and _owns(parent, key.parent_columns or parent.primary_key)):
                    yield key.parent
                yield from self._others.get(str(key.parent).casefold(), ()) and [key.parent]


def _references(table: Table) -> list[ForeignKey]:
    return [c.condition for c in table.constraints if isinstance(c.condition, ForeignKey)]


def _owns(table: Table, columns: Sequence[str]) -> bool:
    referring = {name for key in _references(table) for name in key.columns}
    generated: Mapping[str, object] = {name: c for name, c in table.columns.items() if c.generated}
    return not any(name in referring or name in generated for name in columns)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
