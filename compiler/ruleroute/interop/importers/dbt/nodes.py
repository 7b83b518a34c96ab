"""The tables that properties files describe, each under the name that dbt gives it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ruleroute.interop.importers.builds import Build
from ruleroute.interop.importers.dbt import project
from ruleroute.interop.importers.dbt.building import HOOKS, read_build
from ruleroute.interop.importers.dbt.calls import rendered
from ruleroute.interop.importers.dbt.layout import Config, Layout
from ruleroute.interop.importers.dbt.relations import REFERENCE, Relations, default_alias, folded
from ruleroute.interop.importers.items import TEMPLATE, Item, item_of
from ruleroute.model.names import TableName

SECTIONS = ("models", "seeds", "snapshots", "sources")

Key = tuple[str, ...]

_OWN_KINDS = {"seeds": "seed", "snapshots": "snapshot"}
_MANIFEST = "import the manifest"


@dataclass
class Node:
    """A source's table, a seed, a snapshot, or one version of a model."""

    # What ref() or source() calls it; its own key first.
    keys: list[Key]
    written: Item
    config: Config
    columns: Sequence[Item]
    tests: Sequence[Item]
    constraints: Item
    source: Item | None = None
    # Whether a column's name is exact, unless it says otherwise.
    quotes_columns: bool = False
    table: TableName = field(init=False)
    # "" stands for the target's, and None for any.
    database: str | None = None
    # Why `table` is only a guess; why there is none.
    doubt: str | None = None
    absence: str | None = None
    # A source has none.
    build: Build | None = None
    # The keys of the nodes that it reads.
    reads: Sequence[Key] = ()

    @property
    def name(self) -> str:
        own, *_ = self.keys
        return own[-1]


class _Configured(NamedTuple):
    # From the most general. Each one's hooks are run, and otherwise the last one counts.
    levels: list[Config]
    folders: Sequence[str] = ()
    references: Sequence[re.Match[str]] = ()


def tests_of(owner: Item) -> list[Item]:
    return [*owner["tests"].items, *owner["data_tests"].items]


@dataclass(frozen=True)
class Locator:
    relations: Relations
    layout: Layout | None

    def nodes(self, root: Item) -> Iterator[Node]:
        for source in root["sources"].items:
            for table in source["tables"].items:
                yield self._source(source, table)
        for section in SECTIONS[:3]:
            for model in root[section].items:
                for version in model["versions"].items or [Item(None, model.place)]:
                    yield self.model(section, model, version)

    def _source(self, source: Item, table: Item) -> Node:
        key = (source["name"].text, table["name"].text)
        config = Config()
        if self.layout:
            config = self.layout.config("sources", [*self.layout.folders_of(Path(source.place.file)), *key])
        quoting = {k: v for level in (source, table) for k, v in level["quoting"].entries.items() if v}
        node = Node([key], table, config, _named(table["columns"]), tests_of(table), table["constraints"], source)
        node.quotes_columns = "column" in quoting and quoting["column"].flag()
        schema = self._text(node, source["schema"] or source["name"], key[0])
        name = self._text(node, table["identifier"] or table["name"], key[1])
        self._place(node, schema, name, quoting, source["database"].data)
        self._note_disabled(node, config | source["config"].entries | table["config"].entries)
        self.relations.draft.unconstrained.add(node.table)
        return node

    def model(self, section: str, model: Item, version: Item) -> Node:
        name = model["name"].text
        number = rendered(version["v"]) if version else None
        keys: list[Key] = [(f"{name}.{number}",)] if version else []
        if not version or number == _latest(model):
            keys.append((name,))
        levels, folders, references = self._config(section, model, version, is_latest=(name,) in keys)
        config = {key: item for level in levels for key, item in level.items()}
        has_own_tests = version["tests"].items or version["data_tests"]
        tests = tests_of(version if has_own_tests else model)
        constraints = version["constraints"] if version["constraints"].items else model["constraints"]
        node = Node(keys, model, config, _columns(model, version), tests, constraints)
        alias = default_alias(name, number)
        if config.get("alias"):
            alias = self._text(node, config["alias"], alias).strip()
        database = config.get("target_database") or config.get("database")
        quoting = self.layout.settings["quoting"].entries if self.layout else {}
        database_name = database.data if database else ""
        self._place(node, self._schema(node), alias, quoting, database_name)
        for macro in ("generate_schema_name", "generate_alias_name"):
            if macro in self.relations.macros:
                node.doubt = f"the project's macro {macro} says where {name} is, and is never run; {_MANIFEST}"
        self._note_disabled(node, config)
        kind = config["materialized"].data if config.get("materialized") else _OWN_KINDS.get(section)
        hooks = (level[key] for level in levels for key in HOOKS if key in level)
        # Of all that hold rows, a table keeps the least.
        node.build = read_build(self.relations.draft, kind or "table", config, hooks)
        node.build.is_assumed = not kind
        snapshot_of = REFERENCE.finditer(f"{{{{ {model['relation'].data} }}}}")
        node.reads = [self.relations.key_of(call) for call in (*references, *snapshot_of)]
        if kind == "ephemeral":
            node.absence = f"{name} is ephemeral, and has no table"
        if not node.build.materialized or "staging" in folders or project.is_in_staging(Path(model.place.file)):
            self.relations.draft.unconstrained.add(node.table)
        return node

    def _config(self, section: str, model: Item, version: Item, *, is_latest: bool) -> _Configured:
        """A model's own file outranks its properties, and those dbt_project.yml."""
        described = [model["config"].entries, version["config"].entries]
        if not self.layout:
            return _Configured(described)
        name = model["name"].text
        suffix = [f"v{rendered(version['v'])}"] if version else []
        stems = [version["defined_in"].data or "_".join([name, *suffix])]
        if is_latest:
            stems.append(name)
        definitions = self.layout.definitions
        found = next((definitions[section, stem] for stem in stems if (section, stem) in definitions), None)
        folders = found.folders if found else self.layout.folders_of(Path(model.place.file))
        levels = [*self.layout.levels(section, [*folders, name, *suffix]), *described]
        if not found:
            return _Configured(levels, folders)
        if section == "models":
            levels.insert(0, {"materialized": item_of("table" if found.path.suffix == ".py" else "view", model.place)})
        return _Configured([*levels, found.config], folders, found.references)

    def _schema(self, node: Node) -> str:
        if exact := node.config.get("target_schema"):
            return self._text(node, exact, self.relations.draft.dialect.default_schema)
        if not (custom := node.config.get("schema")):
            return self.relations.schema
        target = self.relations.schema
        name = self._text(node, custom, "").strip()
        if not name:
            return target
        if self.relations.draft.schema:
            return f"{target}_{name}"
        node.doubt = f"dbt puts the target's schema in front of {name}; name that with --schema, or {_MANIFEST}"
        return name

    def _text(self, node: Node, item: Item, guess: str) -> str:
        text = re.sub(r"\{\{\s*target\.schema\s*}}", lambda _: self.relations.schema, item.written)
        if not TEMPLATE.search(text):
            return text
        node.doubt = f"the {item.key.lstrip('+')} of {node.name} is a template, which is never run; {_MANIFEST}"
        return guess

    def _place(self, node: Node, schema: str, name: str, quoting: Config, database: str | None) -> None:
        node.table = folded(self.relations.draft, TableName(schema, name), quoting)
        if isinstance(database, str) and not TEMPLATE.search(database):
            node.database = database

    def _note_disabled(self, node: Node, config: Config) -> None:
        """Packages switch their models by a variable, which is usually on."""
        if "enabled" in config and str(config["enabled"].data).lower() in ("false", "no", "off"):
            node.absence = f"{node.name} is disabled"


def _named(columns: Item) -> list[Item]:
    return [column for column in columns.items if column["name"]]


def _latest(model: Item) -> str:
    if model["latest_version"]:
        return rendered(model["latest_version"])
    numbers = [rendered(version["v"]) for version in model["versions"].items]
    try:
        return max(numbers, key=float)
    except ValueError:
        return max(numbers)


def _columns(model: Item, version: Item) -> list[Item]:
    """A version has the model's that it includes, and its own."""
    columns = _named(model["columns"])
    for choice in version["columns"].items:
        if "include" not in choice and "exclude" not in choice:
            continue
        included = [item.written for item in choice["include"].items]
        excluded = [item.written for item in choice["exclude"].items]
        takes_all = "include" not in choice or choice["include"].data in ("all", "*")
        columns = [c for c in columns if (takes_all or c["name"].data in included) and c["name"].data not in excluded]
    return [*columns, *_named(version["columns"])]
