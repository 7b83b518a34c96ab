"""dbt's manifest.json, in which schemas, aliases and configuration are settled."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ruleroute.diagnostics import InputError, Place, refusal
from ruleroute.engine import registry
from ruleroute.files import TextFile
from ruleroute.interop.importers.dbt import generic
from ruleroute.interop.importers.dbt.building import HOOKS, read_build
from ruleroute.interop.importers.dbt.calls import configured
from ruleroute.interop.importers.dbt.declarations import read_constraints, read_freshness
from ruleroute.interop.importers.dbt.layout import COMMENT, CONFIG_CALL
from ruleroute.interop.importers.dbt.relations import REFERENCE, Relations, folded
from ruleroute.interop.importers.draft import Draft, Test
from ruleroute.interop.importers.forms import Forms
from ruleroute.interop.importers.items import Item, item_of
from ruleroute.model.names import TableName

_TABLES = ("model", "seed", "snapshot", "source")


class Located(NamedTuple):
    # What ref() or source() calls it.
    key: tuple[str, ...]
    node: Item


@dataclass(frozen=True)
class Manifest:
    file: TextFile
    nodes: Mapping[str, Mapping[str, Any]]
    metadata: Item
    # Their ids.
    macros: Sequence[str]

    @staticmethod
    def read(file: TextFile) -> "Manifest":
        try:
            data = json.loads(file.text)
        except json.JSONDecodeError as error:
            raise refusal(f"not valid JSON: {error.msg}", file.place(error.pos), "Have dbt write it again.") from None
        parts = [data.get(part) for part in ("nodes", "sources")] if isinstance(data, dict) else [None]
        if not all(map(_holds_nodes, parts)):
            raise refusal("this is no manifest of dbt's", Place(file.name), "Name target/manifest.json.")
        nodes = {name: node for part in parts for name, node in sorted((part or {}).items())}
        macros = [*data["macros"]] if isinstance(data.get("macros"), dict) else []
        return Manifest(file, nodes, item_of(data.get("metadata"), Place(file.name), "metadata"), macros)

    def items(self, *kinds: str) -> Iterator[tuple[str, Item]]:
        """dbt writes it on one line, so a node goes by its id."""
        for name, node in self.nodes.items():
            if node.get("resource_type") in kinds:
                yield name, item_of(node, Place(self.file.name), name)

    def locate(self, relations: Relations) -> dict[str, Located]:
        """By its id, each node that stands for a table, with its key."""
        found: dict[str, Located] = {}
        root = self.metadata["project_name"].data
        # Packages may have models of the same name. A plain ref() means the project's own.
        nodes = dict(self.items(*_TABLES))
        tables = {name: _relation(relations.draft, node) for name, node in nodes.items()}
        for name in sorted(nodes, key=lambda name: nodes[name]["package_name"].data != root):
            node = nodes[name]
            own = node["name"].written
            version = node["version"]
            kind = node["config"]["materialized"].data
            table = tables[name]
            place = f"{own} is ephemeral, and has no table" if kind == "ephemeral" else table
            if node["source_name"]:
                key: tuple[str, ...] = (node["source_name"].written, own)
                relations.known[key] = place
            else:
                names = [f"{own}.{version.written}" if version else own]
                if version and version.data == node["latest_version"].data:
                    names.append(own)
                package = node["package_name"].data
                key = (f"{package}/{names[0]}",) if (names[0],) in relations.known else (names[0],)
                for called in names:
                    relations.known[f"{package}/{called}",] = place
                    relations.known.setdefault((called,), place)
            build = read_build(relations.draft, kind, node["config"].entries, (node["config"][key] for key in HOOKS))
            build.after = {tables[i.written] for i in node["depends_on"]["nodes"].items if i.written in tables}
            if not node["source_name"]:
                relations.draft.builds[table] = build
            if not build.materialized or "staging" in [part.data for part in node["fqn"].items[1:-1]]:
                relations.draft.unconstrained.add(table)
            if node["database"] and kind != "ephemeral":
                relations.draft.databases[table].add(node["database"].written)
            if node["resource_type"].data == "model" and not node["config"]["schema"]:
                relations.target = relations.target or table.schema
            found[name] = Located(key, node)
        return found


def _holds_nodes(part: object) -> bool:
    return isinstance(part, dict) and all(isinstance(node, dict) for node in part.values())


def _relation(draft: Draft, node: Item) -> TableName:
    """`relation_name` shows what dbt leaves unquoted. A source's tests go by its own quoting instead."""
    if node["relation_name"] and not node["source_name"] and "`" not in node["relation_name"].written:
        parts = draft.parts(node["relation_name"].written)
        if len(parts) > 1:
            return TableName(*parts[-2:])
    name = (node["identifier"] or node["alias"] or node["name"]).written
    return folded(draft, TableName(node["schema"].written, name), node["quoting"].entries)


def _refuse_other_engine(draft: Draft, manifest: Manifest) -> None:
    adapter = manifest.metadata["adapter_type"]
    try:
        name = registry.named(adapter.written).name
    except InputError:  # an engine that ruleroute does not have: its tests may well hold on this one
        return
    if name != draft.dialect.name:
        raise refusal(f"the manifest's SQL is written for {name}", adapter.place, f"Add --dialect {name}.")


def read(draft: Draft, file: TextFile) -> None:
    manifest = Manifest.read(file)
    relations = Relations(draft, is_complete=True)
    _refuse_other_engine(draft, manifest)
    draft.origins[file.name] = f"the manifest of {manifest.metadata['project_name'].data or 'dbt'}"
    own = f"macro.{manifest.metadata['project_name'].data}."
    relations.note_macros(name.removeprefix(own) for name in manifest.macros if name.startswith(own))
    tables = manifest.locate(relations)
    by_name = {node["relation_name"].data: key for key, node in tables.values()}
    for key, node in tables.values():
        read_constraints(relations, key, node["constraints"], list(node["columns"].entries.values()))
        if node["source_name"]:
            read_freshness(
                relations,
                key,
                item_of({k: node[k].data for k in ("freshness", "loaded_at_field", "loaded_at_query")}, node.place),
            )
    for name, node in manifest.items("test"):
        with draft.test(item_of({"id": name, "file": node["original_file_path"].data}, node.place), name) as test:
            test.name = node["name"].written
            metadata = node["test_metadata"]
            if metadata:
                arguments = metadata["kwargs"].entries
                model = arguments.pop("model", metadata["kwargs"]["model"])
                attached = tables.get(node["attached_node"].data)
                test.table = relations.table(attached.key) if attached else relations.called(model.written)
                called = ".".join(part.written for part in (metadata["namespace"], metadata["name"]) if part)
                generic.translate(test, called, arguments, node["config"].entries, relations)
            else:
                read_from = [tables[i.written].key for i in node["depends_on"]["nodes"].items if i.written in tables]
                if not read_from:
                    raise refusal("it reads no model or source")
                test.table = relations.table(read_from[0])
                _singular(test, node, relations, by_name)


def _singular(test: Test, node: Item, relations: Relations, by_name: Mapping[str | None, tuple[str, ...]]) -> None:
    assert test.table
    test.schema = None
    forms = Forms(relations.draft.dialect, test.table)
    if node["compiled_code"]:
        sql = node["compiled_code"].written
        for name in sorted((name for name in by_name if name and name in sql), key=len, reverse=True):
            sql = sql.replace(name, forms.qualified(relations.table(by_name[name])))
    else:
        sql = without_jinja(node["raw_code"].written, relations)
    test.rules = configured(test, forms, forms.query(forms.on_source(sql)), node["config"].entries)


def without_jinja(sql: str, relations: Relations, *, bare: bool = False) -> str:
    """Only ref(), source(), config() and comments are understood. With `bare`, an unknown model has no schema."""

    def table(call: re.Match[str]) -> str:
        name = relations.called(call[0])
        quote = relations.draft.dialect.language.quote
        is_unknown = bare and call[1] == "ref" and name not in relations.known.values()
        return quote(name.name) if is_unknown else f"{quote(name.schema)}.{quote(name.name)}"

    sql = CONFIG_CALL.sub("", COMMENT.sub("", sql))
    return item_of(REFERENCE.sub(table, sql), Place(""), "the SQL").text
