"""Reads the files that are given as models: which table each makes, and what dbt says of it."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.engine.capabilities import ReadsDdl
from ruleroute.engine.ddl import open_sql
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile, expand, read_text
from ruleroute.interop.importers.dbt import properties
from ruleroute.interop.importers.dbt.layout import Layout
from ruleroute.interop.importers.dbt.manifest import Manifest, without_jinja
from ruleroute.interop.importers.dbt.relations import REFERENCE, Relations
from ruleroute.interop.importers.importer import GENERATED, MAX_BYTES
from ruleroute.interop.importers.items import Item
from ruleroute.model.names import TableName
from ruleroute.privacy.collector import ModelCollector
from ruleroute.privacy.metadata import Home
from ruleroute.privacy.models import Model, Models
from ruleroute.privacy.templates import Template, hooks_in, is_templated, with_name
from ruleroute.rules.file.document import read_document

_NO_MODELS = ("macros", "tests", "analyses")
_NOT_SQL = "the model is not SQL"


@dataclass
class ModelFiles:
    models: Models
    dialect: Dialect
    # The tables that are described, by the key of their bare name.
    _described: dict[str, list[TableName]] = field(default_factory=dict)

    # Those of the properties files.
    _configs: list[tuple[TableName, Item]] = field(default_factory=list)

    @cached_property
    def collector(self) -> ModelCollector:
        return ModelCollector(self.models, self.dialect)

    def add_path(self, path: Path, encoding: str | None) -> None:
        if path.suffix.lower() == ".json":
            self._add_manifest(read_text(path, MAX_BYTES))
            return
        unwanted = set(GENERATED)
        if (path / "dbt_project.yml").exists():
            unwanted.update(_NO_MODELS)
        suffixes = (".sql", ".yml", ".yaml", ".py")
        paths = [p for p in expand(path, suffixes) if not unwanted.intersection(p.relative_to(path).parts)]
        relations = self.collector.relations()
        metadata = self.models.metadata
        self._add_properties(relations, [p for p in paths if p.suffix.lower() in (".yml", ".yaml")])
        self._described = {}
        sources = {table for key, table in relations.known.items() if len(key) == 2}
        for table in metadata.tables.keys() - sources:
            self._described.setdefault(metadata.names.key(table.name), []).append(table)
        for script in filter(_is_python_model, paths):
            code = read_text(script, MAX_BYTES).text
            self._add(self._table_of(script, script.stem, relations), code, Place(str(script)), _NOT_SQL)
        files = [open_sql(p, encoding, self.dialect) for p in paths if p.suffix.lower() not in suffixes[1:]]
        for file in files:
            self._add_file(file, relations)
        self._add_settings(Layout.around(paths[0]) if paths else None, relations)
        plain = (file for file in files if "{{" not in file.text or not re.search(r"\{\{\s*\w+\(", file.text))
        scripts = [file for file in plain if re.search(r"\bTABLE\b", file.text, re.I)]
        with suppress(InputError):  # the files need not be a whole schema
            schema = ReadsDdl.of(self.dialect).read_ddl(scripts, self.models.engine.default_schema, Diagnostics())
            self.models.add_tables(schema, is_draft=True)

    def _add_settings(self, layout: Layout | None, relations: Relations) -> None:
        """What dbt's YAML says of how the models are built."""
        for table, config in self._configs:
            self._add_hooks(table, hooks_in(config), config.place, relations)
            if config["materialized"].data == "incremental":
                self.models.accumulating.add(self.models.metadata.names.table(table))
        if layout is None:
            return
        for (section, name), definition in layout.definitions.items():
            if isinstance(model := relations.known.get((name,)), TableName):
                names = {section, layout.settings["name"].data, *definition.folders, name}
                self._add_hooks(model, hooks_in(layout.settings, names), layout.settings.place, relations)

    def _add(self, table: TableName, sql: str, place: Place, obstacle: str | None = None) -> None:
        self.models.add(Model(table, sql, place, self.dialect, obstacle=obstacle))

    def _add_properties(
        self, relations: Relations, paths: Sequence[Path], *, located: bool = False
    ) -> set[tuple[str, ...]]:
        """With `located`, a manifest has said where the tables are."""
        models = self.models
        keys = set()
        for path in paths:
            file = read_text(path, MAX_BYTES)
            root = Item(read_document(file, models.found), Place(file.name))
            if not (root.is_mapping and any(root[section].is_list for section in properties.SECTIONS)):
                continue
            sections = {item.place: section for section in properties.SECTIONS for item in root[section].items}
            # The file's guesses must not replace what the manifest has said.
            guesses = self.collector.relations(Diagnostics()) if located else relations
            for node in properties.locate(guesses, root):
                key = node.keys[-1]
                if not isinstance(table := relations.known.get(key), TableName):
                    continue
                section = sections.get(node.written.place, "sources")
                entry = (section, key[0], "tables", key[1]) if node.source else (section, key[0])
                # Only a model's latest version is written to.
                home = Home(file, entry, node.written, is_dbt=True) if key[-1] == node.written["name"].text else None
                models.metadata.add_dbt(table, node.written, node.columns, home, models.sql, group=node.source)
                keys.add(key)
                if not located:
                    models.guessed.add(models.metadata.names.table(table))
                    self._configs.append((table, node.written["config"]))
        return keys

    def _add_file(self, file: TextFile, relations: Relations) -> None:
        found = self.models.found
        path = Path(file.name)
        if is_templated(file.text):
            for template in Template.all_in(path, file.text):
                table = self._table_of(path, template.name, relations, template.code)
                if alias := template.alias:
                    self.models.aliases[self.models.metadata.names.table(table)] = alias
                self._add_templated(table, template, Place(file.name, 1, 1), relations)
            return
        statements = self.collector.add_file(file)
        queries = [statement for statement in statements if not statement.table]
        if len(queries) == len(statements) and not self.collector.is_script(file):
            for query in queries:
                table = self._table_of(path, path.stem, relations, query.query)
                self._add(table, query.query, file.place(query.offset))
            if not queries and any(ReadsDdl.of(self.dialect).statements(file)):
                found.warn(
                    "the file has no query that is understood", Place(file.name), "Start it with SELECT or WITH."
                )

    def _table_of(self, path: Path, name: str, relations: Relations, sql: str = "") -> TableName:
        """That of a file which holds only a query. It is not the namesake that the query reads."""
        models = self.models
        names = self.models.metadata.names
        stem = models.sql.folded(name)
        key = names.key
        read = _namesakes_read(name, sql)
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
        self._add_hooks(table, [template.config], place, relations)
        if template.accumulates:
            self.models.accumulating.add(self.models.metadata.names.table(table))
        for query in template.queries:
            try:
                self._add(table, without_jinja(with_name(query, self._written(table)), relations, bare=True), place)
            except InputError as error:
                said = error.diagnostics[0].message.replace("`the SQL`", "it")
                self._add(table, query, place, f"{said}; give a compiled manifest")

    def _add_hooks(self, table: TableName, hooks: Iterable[str], place: Place, relations: Relations) -> None:
        for hook in hooks:
            named = REFERENCE.sub(lambda call: self._written(relations.called(call[0])), hook)
            self.collector.add_hooks(with_name(named, self._written(table)), place)

    def _written(self, table: TableName) -> str:
        return ".".join(map(self.dialect.language.quote, (table.schema, table.name)))

    def _add_manifest(self, file: TextFile) -> None:
        models = self.models
        manifest = Manifest.read(file)
        relations = self.collector.relations()
        folder = Path(file.name).parent
        nodes = manifest.locate(relations)
        project = folder.parent if folder.name else Path("..")
        written = (_properties_file(located.node) for located in nodes.values())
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
                place = Place(node["original_file_path"].data or file.name)
                code = node["raw_code"].data or ""
                if node["language"].data not in (None, "sql"):
                    self._add(table, code, place, _NOT_SQL)
                elif node["compiled_code"]:
                    self._add(table, node["compiled_code"].written, place)
                else:
                    self._add_templated(table, Template.all_in(Path(name), code)[0], place, relations)
                self._add_hooks(table, hooks_in(node["config"]), place, relations)
                if node["config"]["materialized"].data in ("incremental", "snapshot"):
                    models.accumulating.add(models.metadata.names.table(table))


def _is_python_model(path: Path) -> bool:
    return path.suffix == ".py" and bool(re.search(rb"def model\(\s*dbt", path.read_bytes()))


def _properties_file(node: Item) -> str | None:
    """A source is defined in its properties file, and a model only described there."""
    path: str | None = node["patch_path"].data
    if not path and node["source_name"]:
        path = node["original_file_path"].data
    return path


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
