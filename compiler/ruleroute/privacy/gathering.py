"""Gathers models from files of SQL, from a dbt project, and from a schema's statements."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ruleroute.ddl import open_sql
from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.dialect import Dialect
from ruleroute.files import TextFile, expand, read_text
from ruleroute.importing.dbt import properties
from ruleroute.importing.dbt.manifest import Manifest, without_jinja
from ruleroute.importing.dbt.relations import Relations
from ruleroute.importing.draft import Draft
from ruleroute.importing.importer import GENERATED, MAX_BYTES
from ruleroute.importing.items import Item
from ruleroute.model.names import TableName
from ruleroute.privacy.metadata import Home
from ruleroute.privacy.models import UNTRACED_WRITE, Form, Model, Models
from ruleroute.privacy.templates import Template, is_templated, with_name
from ruleroute.privacy.tracing.statements import Scanner, Statement
from ruleroute.rulefile.document import read_document

_SCRIPT = re.compile(r"(?im)^\s*(?:CREATE|ALTER|DROP|GRANT|REVOKE|COMMENT|INSERT|COPY|DELETE|TRUNCATE)\s")
_NO_MODELS = ("macros", "tests", "analyses")
_NOT_SQL = "the model is not SQL"


@dataclass
class Gatherer:
    """For SQL of one dialect."""

    models: Models
    dialect: Dialect
    # The tables that are described, by the key of their bare name.
    _described: dict[str, list[TableName]] = field(default_factory=dict)

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self.dialect.lineage.syntax)

    def add_path(self, path: Path, encoding: str | None) -> None:
        if path.suffix.lower() == ".json":
            self._add_manifest(read_text(path, MAX_BYTES))
            return
        unwanted = {*GENERATED, *_NO_MODELS * (path / "dbt_project.yml").exists()}
        suffixes = (".sql", ".yml", ".yaml", ".py")
        paths = [p for p in expand(path, suffixes) if not unwanted.intersection(p.relative_to(path).parts)]
        relations, metadata = self._relations(), self.models.metadata
        self._add_properties(relations, [p for p in paths if p.suffix.lower() in (".yml", ".yaml")])
        self._described = {}
        sources = {table for key, table in relations.known.items() if len(key) == 2}
        for table in metadata.tables.keys() - sources:
            self._described.setdefault(metadata.names.key(table.name), []).append(table)
        for script in (p for p in paths if p.suffix == ".py" and re.search(rb"def model\(\s*dbt", p.read_bytes())):
            code = read_text(script, MAX_BYTES).text
            self._add(self._table_of(script, script.stem, relations), code, Place(str(script)), _NOT_SQL)
        files = [open_sql(p, encoding, self.dialect) for p in paths if p.suffix.lower() not in suffixes[1:]]
        for file in files:
            self._add_file(file, relations)
        plain = (file for file in files if "{{" not in file.text or not re.search(r"\{\{\s*\w+\(", file.text))
        scripts = [file for file in plain if re.search(r"\bTABLE\b", file.text, re.I)]
        with suppress(InputError):  # the files need not be a whole schema
            schema = self.dialect.read_ddl(scripts, self.models.engine.default_schema, Diagnostics())
            self.models.add_tables(schema, is_draft=True)

    def _add(self, table: TableName, sql: str, place: Place, obstacle: str | None = None) -> None:
        self.models.add(Model(table, sql, place, self.dialect, obstacle=obstacle))

    def _relations(self, found: Diagnostics | None = None) -> Relations:
        return Relations(Draft(self.dialect, None, None, found or self.models.found))

    def _add_properties(
        self, relations: Relations, paths: Sequence[Path], *, located: bool = False
    ) -> set[tuple[str, ...]]:
        """With `located`, a manifest has said where the tables are."""
        models, keys = self.models, set()
        for file in (read_text(path, MAX_BYTES) for path in paths):
            root = Item(read_document(file, models.found), Place(file.name))
            if not (root.is_mapping and any(root[section].is_list for section in properties.SECTIONS)):
                continue
            sections = {item.place: section for section in properties.SECTIONS for item in root[section].items}
            for node in properties.locate(self._relations(Diagnostics()) if located else relations, root):
                if not isinstance(table := relations.known.get(key := node.keys[-1]), TableName):
                    continue
                section = sections.get(node.written.place, "sources")
                path = (section, key[0], "tables", key[1]) if node.source else (section, key[0])
                # Only a model's latest version is written to.
                home = Home(file, path, node.written, is_dbt=True) if key[-1] == node.written["name"].text else None
                models.metadata.add_dbt(table, node.written, node.columns, home, models.sql, group=node.source)
                models.guessed.update([models.metadata.names.table(table)] * (not located))
                keys.add(key)
        return keys

    def _add_file(self, file: TextFile, relations: Relations) -> None:
        found, path = self.models.found, Path(file.name)
        if is_templated(file.text):
            for template in Template.all_in(path, file.text):
                table = self._table_of(path, template.name, relations, template.code)
                if alias := template.alias:
                    self.models.aliases[self.models.metadata.names.table(table)] = alias
                self._add_templated(table, template, Place(file.name, 1, 1), relations)
            return
        texts = [*self.dialect.statements(file)]
        statements = [statement for text, offset in texts for statement in self._scanner.statements_in(text, offset)]
        self.models.functions |= self._scanner.functions_in(file.text)
        if (offset := self._scanner.change_of_path(file.text)) is not None:
            found.warn("the search path is not followed", file.place(offset), "Name tables with their schemas.")
        for statement in (statement for statement in statements if statement.table):
            if model := self._model(statement, file.place(statement.offset)):
                self._add_statement(replace(model, has_own_path=offset is not None))
        queries = [statement for statement in statements if not statement.table]
        if len(queries) == len(statements) and not _SCRIPT.search(file.text):
            for query in queries:
                self._add(
                    self._table_of(path, path.stem, relations, query.query), query.query, file.place(query.offset)
                )
            if texts and not queries:
                found.warn(
                    "the file has no query that is understood", Place(file.name), "Start it with SELECT or WITH."
                )

    def _add_statement(self, model: Model) -> None:
        table = self.models.metadata.names.table(model.table)
        self.models.guessed.update([table] * model.has_own_path)
        if model.obstacle:
            self.models.found.warn(model.obstacle, model.place, UNTRACED_WRITE)
        if model.obstacle or model.verb == "DELETE":
            self.models.asides.setdefault(table, []).append(model)
        else:
            self.models.add(model)

    def add_script(self, file: TextFile) -> None:
        """Of a schema, whose routines and seed rows are no models."""
        for text, offset in self.dialect.statements(file):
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
        return [self._relations().draft.parts(column)[-1] for column in statement.columns]

    def _model(self, statement: Statement, place: Place) -> Model | None:
        assert statement.table
        try:
            table = self._relations().draft.table(statement.table, self.models.engine.default_schema)
        except InputError:
            self.models.found.warn(f"{statement.table} is not traced", place, "Name it as schema.table.")
            return None
        model = Model(table, statement.query, place, self.dialect)
        if not statement.verb:
            return replace(model, columns=self._columns(statement), is_view=statement.is_view)
        obstacle = None if statement.query else f"{statement.verb} on {table} is not traced"
        sql = statement.query or " ".join(sorted(statement.words or ()))
        return replace(model, sql=sql, form=Form.WRITE, verb=statement.verb, words=statement.words, obstacle=obstacle)

    def _table_of(self, path: Path, name: str, relations: Relations, sql: str = "") -> TableName:
        """That of a file which holds only a query. It is not the namesake that the query reads."""
        models, names = self.models, self.models.metadata.names
        stem, key, read = models.sql.folded(name), names.key, _namesakes_read(name, sql)
        if (name,) not in relations.known and "." not in stem:
            described = [t for t in sorted(self._described.get(key(stem), ())) if not {"", t.schema.casefold()} & read]
            described = [t for t in described if key(t.schema) == key(path.parent.name)] or described
            relations.known[name,] = described[0] if len(described) == 1 else relations.draft.table(name)
        table = relations.known.get((name,))
        table = table if isinstance(table, TableName) else relations.draft.table(name)
        if {"", table.schema.casefold()} & read:
            table = TableName(path.resolve().parent.name, table.name)
            said = f"the model is named after a table that it reads, and is taken to be {table}"
            models.found.warn(said, Place(str(path)), "Rename the file, or start it with CREATE VIEW and its name.")
        else:
            models.stems[key(stem)] = table
            models.guessed.add(names.table(table))
        relations.known[name,] = table
        return table

    def _add_templated(self, table: TableName, template: Template, place: Place, relations: Relations) -> None:
        self._add_hooks(table, template.config, place)
        for query in template.queries:
            try:
                self._add(table, without_jinja(with_name(query, self._written(table)), relations, bare=True), place)
            except InputError as error:
                said = error.diagnostics[0].message.replace("`the SQL`", "it")
                self._add(table, query, place, f"{said}; give a compiled manifest")

    def _add_hooks(self, table: TableName, hooks: str, place: Place) -> None:
        for statement in self._scanner.writes_in(with_name(hooks, self._written(table)), 0):
            if model := self._model(statement, place):
                self._add_statement(model)

    def _written(self, table: TableName) -> str:
        return ".".join(map(self.dialect.language.quote, (table.schema, table.name)))

    def _add_manifest(self, file: TextFile) -> None:
        models = self.models
        manifest, relations, folder = Manifest.read(file), self._relations(), Path(file.name).parent
        nodes = manifest.locate(relations)
        project = folder.parent if folder.name else Path("..")
        written = (
            node["patch_path"].data or (node["source_name"] and node["original_file_path"].data)
            for _, node in nodes.values()
        )
        paths = sorted({project / name.rpartition("://")[2] for name in written if name})
        described = self._add_properties(relations, [path for path in paths if path.is_file()], located=True)
        catalog = _catalog(folder / "catalog.json")
        for name, (key, node) in nodes.items():
            if not isinstance(table := relations.known[key], TableName):
                continue
            if key not in described:
                models.metadata.add_dbt(table, node, [*node["columns"].entries.values()], None, models.sql)
            if name in catalog and models.metadata.names.table(table) not in models.columns:
                models.know(table, catalog[name])
            if node["resource_type"].data in ("model", "snapshot"):
                place, code = Place(node["original_file_path"].data or file.name), node["raw_code"].data or ""
                if node["language"].data not in (None, "sql"):
                    self._add(table, code, place, _NOT_SQL)
                elif node["compiled_code"]:
                    self._add(table, node["compiled_code"].written, place)
                else:
                    self._add_templated(table, Template.all_in(Path(name), code)[0], place, relations)
                hooks = (hook["sql"].data for key in ("pre-hook", "post-hook") for hook in node["config"][key].items)
                self._add_hooks(table, ";".join(filter(None, hooks)), place)


def _namesakes_read(name: str, sql: str) -> set[str]:
    """The schemas in which a query reads a table of this name, in lower case. That of a bare name is empty."""
    plain = re.sub(r"--.*|[]\"[]", "", sql.casefold())
    called = re.escape(name.casefold())
    is_cte = re.search(rf"(?<![\w.]){called}\s+as\s*\(", plain)
    schemas = {*re.findall(rf"\b(?:from|join)\s+(?:(\w+)\.)*{called}(?![\w.(])", plain)}
    schemas |= {*re.findall(rf"\bsource\(\s*'?(\w+)'?\s*,\s*'?{called}'?\s*\)", plain)}
    return schemas - {""} if is_cte else schemas


def _catalog(path: Path) -> dict[str, list[str]]:
    """By a node's id, the columns that `dbt docs generate` has seen."""
    try:
        data = json.loads(read_text(path, MAX_BYTES).text) if path.is_file() else {}
        return {name: [*node["columns"]] for part in ("nodes", "sources") for name, node in data.get(part, {}).items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise refusal(
            "this is not a catalog of dbt's", Place(str(path)), "Have dbt write it again, or remove it."
        ) from None
