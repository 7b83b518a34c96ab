"""A rule file's tables and rules, each with the text that it is written as."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.interop.importers.items import Item
from ruleroute.interop.importers.merge.record import Hashes, hashed, word
from ruleroute.interop.importers.rule_file import UNTRANSLATED
from ruleroute.model.conditions import NotNull
from ruleroute.model.names import TableName
from ruleroute.model.rules import Rule, Severity
from ruleroute.rules.file.document import read_document
from ruleroute.rules.file.overrides import Overrides
from ruleroute.rules.file.reader import read_files
from ruleroute.rules.file.rulebook import Rulebook

# The keys that leave a rule's fingerprint as it is.
OPTIONS = (
    *("name", "message", "severity", "constraint", "route", "tolerate", "tags", "examples", "reject_parent"),
    *("deferrable", "on_delete", "on_update", "enforced", "index", "include", "keep", "using", "inherit"),
)
# Stands among the options for the comment above the rule.
COMMENT = "comment"

Keys = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ListedRule:
    rule: Rule
    entry: Item
    # Of the entry in its list.
    position: int
    # The entry has other columns too.
    is_shared: bool

    @property
    def fingerprint(self) -> str:
        return self.rule.fingerprint[:8]

    @cached_property
    def options(self) -> dict[str, Any]:
        """What can be spelled in several ways is spelled in one."""
        found = {key: item.data for key, item in self.entry.entries.items() if key in OPTIONS}
        if "name" in found:
            found["name"] = self.rule.name
        if found.pop("severity", None) and self.rule.severity is not Severity.ERROR:
            found["severity"] = self.rule.severity.value
        if self.comment:
            found[COMMENT] = self.comment
        return found

    @cached_property
    def hashes(self) -> Hashes:
        return {key: hashed(value) for key, value in self.options.items()}

    @cached_property
    def comment(self) -> list[str]:
        """The lines just above it, but for those about a test that has no rule."""
        lines = self.entry.place.lines
        start = end = self.entry.place.line - 1
        while start and lines[start - 1].lstrip().startswith("#"):
            start -= 1
        above = "".join(f"{line.strip()}\n" for line in lines[start:end])
        return re.sub(rf"(?s).*^# {UNTRANSLATED}[^\n]*\n(#   [^\n]*\n)*", "", above, flags=re.M).splitlines()

    @property
    def has_remark(self) -> bool:
        """Whether there is a comment among its own lines."""
        return "".join(self.entry.as_written).count("#") > json.dumps(self.entry.data).count("#")

    def alone(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The entry's settings, for this rule only."""
        if not (self.is_shared and isinstance(self.rule.condition, NotNull)):
            return dict(settings)
        place = self.rule.place_of(f"column {self.rule.condition.column}")
        own = {"not_null": next(item.written for item in self.entry["not_null"].items if item.place == place)}
        return {**settings, **own, **({"name": self.rule.name} if "name" in settings else {})}


@dataclass(frozen=True)
class ListedTable:
    key: str
    body: Item
    rules: list[ListedRule]

    @property
    def settings(self) -> dict[Keys, Any]:
        """All but the rules, each by the keys that lead to it."""
        return {keys: value for keys, value in leaves(self.body.data) if keys[0] != "rules"}

    @property
    def hashes(self) -> Hashes:
        return {label(keys): hashed(value) for keys, value in self.settings.items()}


def label(keys: Keys) -> str:
    return word(".".join(keys))


def leaves(data: Mapping[str, Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value


@dataclass(frozen=True)
class Listing:
    dialect: str
    root: Item
    tables: dict[TableName, ListedTable]
    rulebook: Rulebook

    @staticmethod
    def read(file: TextFile, engine: Dialect, overrides: Overrides) -> "Listing":
        """Only what a table's own entry says: a pattern or a set is other tables' too."""
        problems = Diagnostics()
        rulebook = read_files([file], engine, problems, overrides, with_ddl=False)
        rulebook.report_unused(overrides, problems)
        rule_set = rulebook.for_tables(rulebook.named)
        problems.raise_errors()
        root = Item(read_document(file, problems), Place(file.name))
        bodies = {body.place: (key, body) for key, body in root["tables"].entries.items()}
        tables = {}
        for spec in rule_set.tables:
            key, body = bodies[spec.place]
            by_place: dict[Place, list[Rule]] = {}
            for rule in (*spec.rules, *spec.batch_rules):
                by_place.setdefault(rule.place, []).append(rule)
            listed: list[ListedRule] = []
            for position, entry in enumerate(body["rules"].items):
                rules = [rule for item in entry.entries.values() for rule in by_place.pop(item.place, ())]
                listed += (ListedRule(rule, entry, position, len(rules) > 1) for rule in rules)
            tables[spec.name] = ListedTable(key, body, listed)
        return Listing(rule_set.dialect, root, tables, rulebook)

    def inherited(self, name: TableName) -> set[tuple[str, Severity]]:
        """The rules that a table has only from patterns and sets."""
        own = {listed.rule.fingerprint for listed in self.tables[name].rules} if name in self.tables else set()
        rules = (rule for spec in self.rulebook.for_tables([name]).tables for rule in (*spec.rules, *spec.batch_rules))
        return {(rule.fingerprint, rule.severity) for rule in rules if rule.fingerprint not in own}
