"""Opens the files of --file with the columns that a table and its rules expect of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ruleroute.diagnostics import Diagnostics
from ruleroute.model.conditions import Unique
from ruleroute.model.expression import Op
from ruleroute.model.feeds import FileFeed, ValueKind
from ruleroute.model.routes import RoutedTable
from ruleroute.model.rules import TableRules
from ruleroute.sources.files.reader import FileOptions, open_data_files


def file_feed(
    files: Sequence[Path], options: FileOptions, table: RoutedTable, kinds: Mapping[str, ValueKind], found: Diagnostics
) -> FileFeed:
    """`kinds` are those of the target's columns."""
    spec = table.spec
    options = replace(options, ignored=(*options.ignored, *spec.ignored_columns))
    if options.encoding is None:
        options = replace(options, encoding=spec.encoding)
    return open_data_files(files, options, _expected(spec, kinds), str(table.name), found)


def _expected(spec: TableRules, kinds: Mapping[str, ValueKind]) -> dict[str, ValueKind]:
    """A file's columns. One that goes into an expression is left as it is written."""
    kinds = {name: ValueKind.TEXT if kind is ValueKind.STRING else kind for name, kind in kinds.items()}
    texts = list(spec.key)
    copied = {name: kind for name, kind in kinds.items() if name not in spec.mapping}
    for name, expression in spec.mapping.items():
        if not expression.column:
            texts += (node.text for node in expression.tree.walk() if node.op is Op.NAME)
        elif name in kinds:
            copied[expression.column] = kinds[name]
    texts += (name for name in _ordering_columns(spec) if name not in kinds)
    return dict.fromkeys(texts, ValueKind.TEXT) | copied


def _ordering_columns(spec: TableRules) -> list[str]:
    """Those that `keep` reads."""
    names: list[str] = []
    for rule in spec.rules:
        if isinstance(rule.condition, Unique):
            for order, _ in rule.condition.keep:
                names += (node.text for node in order.tree.walk() if node.op in (Op.NAME, Op.OWN))
    return names
