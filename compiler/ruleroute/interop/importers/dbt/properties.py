"""dbt's properties files. Where they and their project do not say where a table is, only a manifest does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ruleroute.diagnostics import InputError, Place, refusal
from ruleroute.interop.importers.dbt import generic, project
from ruleroute.interop.importers.dbt.calls import CONFIG
from ruleroute.interop.importers.dbt.declarations import read_constraints, read_freshness
from ruleroute.interop.importers.dbt.layout import Layout
from ruleroute.interop.importers.dbt.nodes import SECTIONS as SECTIONS
from ruleroute.interop.importers.dbt.nodes import Locator, Node, tests_of
from ruleroute.interop.importers.dbt.relations import Relations
from ruleroute.interop.importers.draft import Draft, Test
from ruleroute.interop.importers.items import Item, item_of


def read(draft: Draft, roots: Sequence[Item]) -> None:
    by_project: dict[Layout | None, list[Item]] = defaultdict(list)
    for root in roots:
        by_project[Layout.around(Path(root.place.file))].append(root)
    for layout, files in by_project.items():
        project.refuse_configured(Path(files[0].place.file))
        relations = Relations(draft, is_complete=layout is not None)
        if layout:
            relations.note_macros(layout.macros())
        locator = Locator(relations, layout)
        nodes = [node for root in files for node in locator.nodes(root)]
        for node in nodes:
            _note(relations, node)
        rest = [*_the_rest(locator, layout)] if layout else []
        _note_builds(draft, [*nodes, *rest])
        for node in nodes:
            _read_node(relations, node)


def _note(relations: Relations, node: Node) -> None:
    reason = node.absence or node.doubt
    for key in node.keys:
        relations.known.setdefault(key, reason or node.table)
    if node.database is not None and not reason:
        relations.draft.databases[node.table].add(node.database)


def _note_builds(draft: Draft, nodes: Sequence[Node]) -> None:
    tables = {key: node.table for node in reversed(nodes) for key in node.keys}
    for node in reversed(nodes):
        if node.build:
            node.build.after = {tables[key] for key in node.reads if key in tables}
            # A disabled model may have the name of one that is built.
            if not (node.absence and node.table in draft.builds):
                draft.builds[node.table] = node.build


def _the_rest(locator: Locator, layout: Layout) -> Iterator[Node]:
    """Notes them, since a test may refer to any of the project's tables."""
    relations = locator.relations
    for root in layout.properties():
        with suppress(InputError):
            for node in locator.nodes(root):
                _note(relations, node)
                yield node
    for (section, name), definition in layout.definitions.items():
        if (name,) not in relations.known:
            place = Place(str(definition.path))
            node = locator.model(section, item_of({"name": name}, place), Item(None, place))
            _note(relations, node)
            yield node


def _read_node(relations: Relations, node: Node) -> None:
    key = node.keys[0]
    # A version's column replaces the model's, but only adds to its tests.
    read_constraints(relations, key, node.constraints, [*{c["name"].written: c for c in node.columns}.values()])
    if node.source:
        inherited = item_of({name: item.data for name, item in node.config.items()}, node.source.place)
        read_freshness(relations, key, inherited, node.source, node.written)
    uses = [(use, column) for column in node.columns for use in tests_of(column)]
    for use, column in (*uses, *((use, None) for use in node.tests)):
        with relations.draft.test(use, f"a test on {key[-1]}") as test:
            _read_test(test, relations, node, use, column)


def locate(relations: Relations, root: Item) -> Iterator[Node]:
    """Notes where each table is likely to be."""
    for node in Locator(relations, None).nodes(root):
        relations.known |= dict.fromkeys(node.keys, node.absence or node.table)
        if node.doubt and not node.absence:
            relations.draft.found.warn(f"{node.name} is taken to be {node.table}", node.written.place)
        yield node


def _read_test(test: Test, relations: Relations, node: Node, use: Item, column: Item | None) -> None:
    key = node.keys[0]
    if not use.is_mapping:
        name = use.text
        given: dict[str, Item] = {}
    elif "test_name" in use:
        name = use["test_name"].text
        given = {k: item for k, item in use.entries.items() if k != "test_name"}
    elif len(use.entries) == 1:
        ((name, body),) = use.entries.items()
        given = body.entries
    else:
        raise refusal("it has several keys; its arguments must be indented under its name")
    test.label = f"{name} on {key[-1]}"
    if column:
        test.label += f".{column['name'].written}"
    test.table = relations.table(key)
    absent = Item(None, use.place)
    config = {k: given.pop(k) for k in CONFIG if k in given} | given.pop("config", absent).entries
    named = given.pop("name", absent)
    given.pop("description", None)
    test.name = named.text if named else None
    nested = given.pop("arguments", absent).entries
    if column:
        quote = relations.draft.dialect.language.quote
        is_exact = column["quote"].flag(node.quotes_columns)
        given["column_name"] = item_of(quote(column["name"].text), use.place) if is_exact else column["name"]
    generic.translate(test, name, given | nested, config, relations)
