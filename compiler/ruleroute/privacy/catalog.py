"""Reads from a database what some tables' values may come from, and no more: a catalog can be large, and locked."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ruleroute.engine.capabilities import ReadsViews
from ruleroute.engine.session import Session
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema, Table
from ruleroute.privacy.models import Form, Models

# A word, with any that stands before it and a dot.
_NAME = re.compile(r"""\b(?:(?P<before>\w++)["\]]?\s*\.\s*["\[]?)?(?P<word>\w++)(?!["\]]?\s*\.)""")


class Upstream:
    """Goes by the words of each statement, since it can be traced only once its tables are known."""

    def __init__(self, models: Models, specs: Sequence[TableRules], names: Iterable[TableName]) -> None:
        self.models = models
        self.tables = set[TableName]()
        self.views: dict[TableName, str | None] = {}
        self._by_word: dict[str, dict[str, set[TableName]]] = {}
        self._others: dict[str, set[TableName]] = {}
        for name in {*names, *models.by_table, *models.asides}:
            namesakes = self._by_word.setdefault(max(_words(name.name), key=len, default=""), {})
            namesakes.setdefault(name.name.casefold(), set()).add(name)
        for table in models.guessed:
            self._others.setdefault(models.aliases.get(table, table.name).casefold(), set()).add(table)
        for spec in specs:
            self._link(
                spec.name, (rule.condition.parent for rule in spec.rules if isinstance(rule.condition, ForeignKey))
            )
            for expression in spec.mapping.values():
                self._link(spec.name, self._named_in(expression.sql, spec.name))
            if spec.source:
                self._link(spec.name, [spec.source])
                self._link(spec.source, [spec.name])

    def _link(self, table: TableName, others: Iterable[TableName]) -> None:
        self._others.setdefault(str(table).casefold(), set()).update(others)

    def _named_in(self, sql: str, reader: TableName) -> Iterator[TableName]:
        """A bare name that several schemas have is in the default one or the reader's own, or is not resolved."""
        models = self.models
        near = (models.engine.default_schema.casefold(), reader.schema.casefold())
        for before, word in {(found["before"], found["word"]) for found in _NAME.finditer(sql.casefold())}:
            if word in models.stems:
                yield models.stems[word]
            for name, tables in self._by_word.get(word, {}).items():
                if before and name == word:
                    yield from (table for table in tables if before in _words(table.schema))
                else:
                    is_plain = len(tables) == 1 or name != word
                    yield from (table for table in tables if is_plain or table.schema.casefold() in near)

    def written_views(self, known: Schema, session: Session | None) -> set[TableName]:
        """What a model writes to these may land in any table."""
        models = self.models
        written = {table for table in (*models.by_table, *models.asides) if Form.WRITE in models.forms(table)}
        views = {table for table in written if models.is_view(table)}
        if session and (deployed := written & known.names):
            views.update(ReadsViews.of(session).views(deployed))
        return views

    def marked_readers(self) -> set[TableName]:
        """The models' files between the tables that have been read and any marks further down. No more is read."""
        models = self.models
        names = self.models.metadata.names
        readers: dict[TableName, set[TableName]] = {}
        for table, each in models.by_table.items():
            for model in each:
                if model.form is not Form.QUERY or model.of_schema:
                    continue
                for source in self._named_in(model.sql, table):
                    readers.setdefault(names.table(source), set()).add(table)
        below = _closure(map(names.table, self.tables), readers)
        sources: dict[TableName, set[TableName]] = {}
        for source in below:
            for reader in readers.get(source, ()):
                sources.setdefault(reader, set()).add(source)
        marked = (c.table for c, said in models.metadata.columns.items() if said.is_mark and c.table in below)
        return _closure(marked, sources)

    def read(self, tables: Iterable[TableName], known: Schema, session: Session | None) -> Schema:
        """Gives a schema that has them all. `known` is one that has been read with what is related."""
        schema = known
        pending = {*tables}
        present = {str(name).casefold(): name for name in known.names}
        while pending:
            while pending := {present.get(str(name).casefold(), name) for name in pending} - self.tables:
                self.tables |= pending
                unread = {n for n in pending & known.names if n not in schema.tables or schema.tables[n].kind == "view"}
                views = ReadsViews.of(session).views(unread) if session and unread else {}
                self.views |= views
                pending = self._read_by(pending, views)
            if session and not (self.tables & known.names) - known.system <= schema.tables.keys():
                schema = session.read_schema(self.tables.__contains__, related=True)
                described = {name: table for name, table in known.tables.items() if name not in schema.names}
                schema = replace(schema, tables={**described, **schema.tables}, names=schema.names | described.keys())
            pending = {*self._related(schema)} - self.tables
        return schema

    def _read_by(self, tables: set[TableName], views: Mapping[TableName, str | None]) -> set[TableName]:
        found: set[TableName] = set()
        for name, definition in views.items():
            found.update(self._named_in(definition or "", name))
        for name in tables:
            for model in self.models.of(self.models.metadata.names.table(name)):
                found.update(self._named_in(model.sql, name))
            found.update(self._others.get(str(name).casefold(), ()))
            found.update(self._others.get(name.name.casefold(), ()))
        return found

    def _related(self, schema: Schema) -> Iterator[TableName]:
        """The schema has a key's parent already. That is followed further only if its key may come from elsewhere."""
        names = self.models.metadata.names
        for name in self.tables & schema.tables.keys():
            table = schema.tables[name]
            yield from table.parents
            yield from (child.name for child in schema.descendants(table.name))
            for key in _references(table):
                parent = schema.tables.get(key.parent)
                is_plain = parent and not (parent.parents or self.models.of(names.table(key.parent)))
                if not (parent and is_plain and _owns(parent, key.parent_columns or parent.primary_key)):
                    yield key.parent
                if self._others.get(str(key.parent).casefold()):
                    yield key.parent


def _closure(start: Iterable[TableName], links: Mapping[TableName, set[TableName]]) -> set[TableName]:
    pending = {*start}
    seen = {*pending}
    while pending := {other for table in pending for other in links.get(table, ())} - seen:
        seen |= pending
    return seen


def _references(table: Table) -> list[ForeignKey]:
    return [c.condition for c in table.constraints if isinstance(c.condition, ForeignKey)]


def _owns(table: Table, columns: Sequence[str]) -> bool:
    referring = {name for key in _references(table) for name in key.columns}
    generated: Mapping[str, object] = {name: c for name, c in table.columns.items() if c.generated}
    return not any(name in referring or name in generated for name in columns)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
