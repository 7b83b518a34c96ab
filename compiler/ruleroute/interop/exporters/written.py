"""The rules together with the keys that they were written with."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ruleroute.interop.importers.items import Item
from ruleroute.model.conditions import NotNull
from ruleroute.model.routes import RoutedRule, RoutedTable
from ruleroute.model.schema import Schema
from ruleroute.rules.file.rulebook import Rulebook


class WrittenRule(NamedTuple):
    routed: RoutedRule
    kind: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Written:
    rulebook: Rulebook
    schema: Schema

    def table(self, table: RoutedTable) -> Item:
        return Item(self.rulebook.body(table.name, self.schema), table.spec.place)

    def rules(self, table: RoutedTable) -> Iterator[WrittenRule]:
        """Of several columns under one entry, each stands alone."""
        listed = self.table(table)["rules"].items
        by_place = {value.place: (key, item) for item in listed for key, value in item.entries.items()}
        for routed in sorted((*table.rules, *table.batch_rules), key=lambda routed: routed.rule.place.line):
            rule = routed.rule
            kind, item = by_place[rule.place]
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
