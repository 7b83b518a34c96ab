"""Gathers models from statements: those of a file, of a schema's script, or of a database's views."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ruleroute.diagnostics import Diagnostics, InputError, Place
from ruleroute.engine.capabilities import ReadsDdl, TracesLineage
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.interop.importers.dbt.relations import Relations
from ruleroute.interop.importers.draft import Draft
from ruleroute.model.names import TableName
from ruleroute.privacy.models import UNTRACED_WRITE, Form, Model, Models
from ruleroute.privacy.tracing.statements import Statement, StatementScanner


@dataclass
class ModelCollector:
    """For SQL of one dialect."""

    models: Models
    dialect: Dialect

    @cached_property
    def _scanner(self) -> StatementScanner:
        return StatementScanner(TracesLineage.of(self.dialect).lineage.syntax)

    def is_script(self, file: TextFile) -> bool:
        return self._scanner.is_script(file.text)

    def relations(self, found: Diagnostics | None = None) -> Relations:
        return Relations(Draft(self.dialect, None, None, found or self.models.found))

    def add_file(self, file: TextFile) -> list[Statement]:
        """Of models. Gives its statements, among which a bare query has yet to be named."""
        found = self.models.found
        texts = [*ReadsDdl.of(self.dialect).statements(file)]
        statements = [statement for text, offset in texts for statement in self._scanner.statements_in(text, offset)]
        self.models.functions |= self._scanner.functions_in(file.text)
        if (offset := self._scanner.change_of_path(file.text)) is not None:
            found.warn("the search path is not followed", file.place(offset), "Name tables with their schemas.")
        for statement in statements:
            if statement.table and (model := self._model(statement, file.place(statement.offset))):
                self._add_statement(replace(model, has_own_path=offset is not None))
        for text, start in texts:
            if computed := self._scanner.computed_write(text):
                self._add_computed(computed.names, file.place(start + computed.offset))
        return statements

    def _add_computed(self, names: Iterable[str], place: Place) -> None:
        remedy = "Name the table in the statement, or mark the columns that it fills."
        self.models.found.warn("the table of this write is computed, so it is not traced", place, remedy)
        for name in names:
            if model := self._model(Statement(name, 0, verb="EXECUTE"), place):
                self.models.asides.setdefault(self.models.metadata.names.table(model.table), []).append(model)

    def add_hooks(self, hooks: str, place: Place) -> None:
        for statement in self._scanner.untraced_writes(hooks, 0):
            if model := self._model(statement, place):
                self._add_statement(model)

    def _add_statement(self, model: Model) -> None:
        table = self.models.metadata.names.table(model.table)
        if model.has_own_path:
            self.models.guessed.add(table)
        if model.obstacle:
            self.models.found.warn(model.obstacle, model.place, UNTRACED_WRITE)
        if model.obstacle or model.verb == "DELETE":
            self.models.asides.setdefault(table, []).append(model)
        else:
            self.models.add(model)

    def add_script(self, file: TextFile) -> None:
        """Of a schema, whose routines and seed rows are no models."""
        for text, offset in ReadsDdl.of(self.dialect).statements(file):
            for statement in self._scanner.statements_in(text, offset):
                is_seed = statement.verb and not re.search(r"\b(SELECT|FROM|USING)\b", statement.query, re.I)
                is_model = statement.table and statement.verb != "DELETE" and not is_seed
                if is_model and (model := self._model(statement, file.place(statement.offset))):
                    self.models.add(replace(model, of_schema=True))

    def add_views(self, views: Iterable[tuple[TableName, str | None]]) -> None:
        """A database's. What it has deployed need not be what a file of that name says, so both count."""
        for name, definition in views:
            found = next(self._scanner.statements_in(definition or "", 0), None)
            model = Model(name, definition or "", Place(""), self.dialect, obstacle="its definition cannot be read")
            if found and found.is_view:
                model = replace(model, sql=found.query, columns=self._columns(found), obstacle=None)
            self.models.add(replace(model, is_view=True, of_schema=True), replacing=False)

    def _columns(self, statement: Statement) -> list[str]:
        return [self.relations().draft.parts(column)[-1] for column in statement.columns]

    def _model(self, statement: Statement, place: Place) -> Model | None:
        assert statement.table
        try:
            table = self.relations().draft.table(statement.table, self.models.engine.default_schema)
        except InputError:
            self.models.found.warn(f"{statement.table} is not traced", place, "Name it as schema.table.")
            return None
        model = Model(table, statement.query, place, self.dialect)
        if not statement.verb:
            return replace(model, columns=self._columns(statement), is_view=statement.is_view)
        obstacle = None if statement.query else f"{statement.verb} on {table} is not traced"
        sql = statement.query or " ".join(sorted(statement.words or ()))
        return replace(model, sql=sql, form=Form.WRITE, verb=statement.verb, words=statement.words, obstacle=obstacle)
