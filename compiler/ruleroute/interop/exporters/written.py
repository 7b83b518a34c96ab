"""The rules together with the keys that they were written with."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.files import RuleFile, read_text
from ruleroute.interop.importers.items import Item
from ruleroute.model.conditions import NotNull
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.rules.file.document import MAX_BYTES, read_document
from ruleroute.rules.file.paths import rule_files


class _Keyed(NamedTuple):
    key: str
    # The table, or the whole rule.
    item: Item


class WrittenRule(NamedTuple):
    routed: RoutedRule
    kind: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Written:
    # By the place of a table's name, and of each key of a rule.
    items: dict[Place, _Keyed]

    @staticmethod
    def read(rules: Sequence[RuleFile]) -> "Written":
        items = {}
        for path in rule_files(rules):
            root = Item(read_document(read_text(path, MAX_BYTES), Diagnostics()), Place(str(path)))
            for name, table in root["tables"].entries.items():
                items[table.place] = _Keyed(name, table)
                for rule in table["rules"].items:
                    items |= {value.place: _Keyed(key, rule) for key, value in rule.entries.items()}
        return Written(items)

    def table(self, table: RoutedTable) -> Item:
        return self.items[table.spec.place].item

    def rules(self, table: RoutedTable) -> Iterator[WrittenRule]:
        """Of several columns under one entry, each stands alone."""
        for routed in sorted((*table.rules, *table.batch_rules), key=lambda routed: routed.rule.place.line):
            rule = routed.rule
            kind, item = self.items[rule.place]
            settings = item.data
            if isinstance(rule.condition, NotNull) and item[kind].is_list:
                place = rule.place_of(f"column {rule.condition.column}")
                settings[kind] = next(column.written for column in item[kind].items if column.place == place)
            if "name" in settings:
                settings["name"] = rule.name
            yield WrittenRule(routed, kind, settings)


def slug(text: str, taken: Collection[str] = ()) -> str:
    """A name that is harmless as a file's, a key's or a test's, also where case is ignored."""
    stem = re.sub(r"^(?=\d|$)", "_", re.sub(r"[^a-z0-9_]+", "_", text.lower()))[:100]
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name
