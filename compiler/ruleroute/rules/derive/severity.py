"""Changes one rule's severity in its file, and leaves all else as it was written."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, InputError, Place, closest, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.model.conditions import NotNull
from ruleroute.model.names import TableName
from ruleroute.model.rules import Rule, Severity, TableRules
from ruleroute.rules.derive.editing import Editor
from ruleroute.rules.file.document import Entries, Items, Scalar, Value, read_document
from ruleroute.rules.file.dumper import scalar
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.rules.file.reader import read_rulebook
from ruleroute.rules.file.variables import USE


class _Spelling(NamedTuple):
    """One way to name a rule."""

    text: str
    table: TableRules
    rule: Rule


class _Identity(NamedTuple):
    """What must stay as it is when a severity changes."""

    table: TableName
    name: str
    settings: tuple[object, ...]


def find_rule(tables: Sequence[TableRules], name: str) -> tuple[TableRules, Rule]:
    """One that is written once for several tables can only be meant for all of them."""
    spellings: list[_Spelling] = []
    for table in tables:
        for rule in (*table.rules, *table.batch_rules):
            texts = (rule.name, f"{table.name.name}.{rule.name}", f"{table.name}.{rule.name}")
            spellings += (_Spelling(text, table, rule) for text in texts)
    found = [spelling for spelling in spellings if spelling.text == name]
    if not found:
        found = [spelling for spelling in spellings if spelling.text.lower() == name.lower()]
    if len({one.rule.place for one in found}) > 1:
        choices = " or ".join(f"{one.table.name}.{one.rule.name}" for one in found[:5])
        raise refusal(f"{len(found)} tables have a rule {name}", remedy=f"Write one in full, such as {choices}.")
    if not found:
        guess = closest(name, (spelling.text for spelling in spellings))
        remedy = f"Did you mean {guess}?" if guess else "`ruleroute explain` lists the rules' names."
        raise refusal(f"no rule is called {name}", remedy=remedy)
    table, rule = found[0].table, found[0].rule
    meant = {one.table.name for one in found}
    if other := next((o for o in spellings if o.rule.place == rule.place and o.table.name not in meant), None):
        remedy = f"To change it for all of them, write only {rule.name}. For one table, give that a rule of its own."
        raise refusal(f"{table.name} shares {rule.name} with {other.table.name}", rule.place, remedy)
    return table, rule


def with_severity(
    file: TextFile, table: TableRules, rule: Rule, severity: Severity, rules: RuleFiles, engine: Dialect | None
) -> TextFile:
    editor = _SeverityEditor(file.text)
    items, entry, listed = next(_written_at(read_document(file, Diagnostics()), rule.place))
    old = entry.entries.get("severity")
    if old and isinstance(old.value, Scalar) and USE.search(old.value.text):
        raise refusal(f"a variable gives {rule.name} its severity", old.value.place, "Change that, or give --var.")
    siblings = [other for other in (*table.rules, *table.batch_rules) if other.place == rule.place]
    if len(siblings) > 1 and isinstance(listed, Items) and isinstance(rule.condition, NotNull):
        editor.split(items, entry, listed, siblings.index(rule), rule, severity)
    else:
        editor.set(entry, severity)
    changed = replace(file, text=editor.result())
    expected = {
        identity: severity if (own.place, own.name) == (rule.place, rule.name) else own.severity
        for identity, own in _rules(file, rules, engine).items()
    }
    try:
        is_right = {identity: new.severity for identity, new in _rules(changed, rules, engine).items()} == expected
    except InputError:
        is_right = False
    if not is_right:
        remedy = "It may be shared through an anchor, or depend on its other keys. Edit it by hand."
        raise refusal(
            f"{rule.name} cannot be made {severity} without changing what else the file says", rule.place, remedy
        )
    return changed


class _WrittenRule(NamedTuple):
    rules: Items
    entry: Entries
    # Of the key that gives its kind.
    value: Value


def _written_at(value: Value | None, place: Place) -> Iterator[_WrittenRule]:
    """The mappings in a list that have a key at this place."""
    if isinstance(value, Entries):
        for member in value.entries.values():
            yield from _written_at(member.value, place)
    elif isinstance(value, Items):
        for entry in (item for item in value.items if isinstance(item, Entries)):
            for member in entry.entries.values():
                if member.key.place == place:
                    yield _WrittenRule(value, entry, member.value)


def _rules(file: TextFile, files: RuleFiles, engine: Dialect | None) -> dict[_Identity, Rule]:
    problems = Diagnostics()
    tables = read_rulebook(files, engine, problems, file).sketch.tables
    problems.raise_errors()
    rules = {}
    for table in tables:
        for rule in (*table.rules, *table.batch_rules):
            settings = (rule.fingerprint, rule.message, rule.tags, rule.owner, rule.tolerate, rule.route)
            rules[_Identity(table.name, rule.name, settings)] = rule
    return rules


class _SeverityEditor(Editor):
    def word(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False) if self.is_json else scalar(text, in_list=True)

    def written(self, value: Value) -> str:
        return self.text[self.start(value) : self.end(value)]

    def set(self, entry: Entries, severity: Severity) -> None:
        old = entry.entries.get("severity")
        # What `<<` brings, or an alias stands for, is written further up.
        if old and self.start(entry) <= self.start(old.key) < self.start(old.value):
            self.rewrite(self.start(old.value), self.end(old.value), self.word(severity.value))
        else:
            self.add_line(entry, f"{self.word('severity')}: {self.word(severity.value)}")

    def add_line(self, entry: Entries, line: str) -> None:
        own = {name: member for name, member in entry.entries.items() if self.start(member.key) >= self.start(entry)}
        self.append(replace(entry, entries=own or entry.entries), [line], line)

    def split(self, rules: Items, entry: Entries, columns: Items, index: int, rule: Rule, severity: Severity) -> None:
        """One of several columns leaves the list, for an entry of its own with the same keys."""
        column = columns.items[index]
        others = [other for at, other in enumerate(columns.items) if at != index]
        remark = ""
        if columns.flow:
            self.remove_from_brackets(columns, column)
        else:
            remark = self.text[self.end(column) : self.starts[column.place.line]].rstrip()
            self.rewrite(self.starts[column.place.line - 1], self.starts[column.place.line], "")
        settings = {name: self.inline(value) for name, (_, value) in entry.entries.items()}
        kind = next(name for name, (_, value) in entry.entries.items() if value is columns)
        settings |= {kind: self.written(column) + remark, "severity": self.word(severity.value)}
        if "name" in entry.entries:  # with several columns it is only the start of each rule's name
            settings["name"] = self.word(rule.name)
            name = entry.entries["name"].value
            if len(others) == 1 and isinstance(name, Scalar) and isinstance(others[0], Scalar):
                self.rewrite(self.start(name), self.end(name), self.word(f"{name.text}_{others[0].text}"))
        lines = [f"{self.word(name)}: {value}" for name, value in settings.items()]
        block = [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]
        if not rules.flow:
            rules = replace(rules, end=entry.end)  # right after the entry that it leaves
        self.append(rules, block, f"{{{', '.join(lines)}}}")

    def remove_from_brackets(self, items: Items, item: Value) -> None:
        """With the comma after it, or else the one before it."""
        start = self.start(item)
        end = self.end(item)
        if comma_after := re.compile(r"\s*,[ \t]*").match(self.text, end):
            end = comma_after.end()
        elif comma_before := re.search(r",\s*$", self.text[self.start(items) : start]):
            start -= len(comma_before[0])
        self.rewrite(start, end, "")

    def inline(self, value: Value) -> str:
        if isinstance(value, Items):
            return f"[{', '.join(map(self.inline, value.items))}]"
        if isinstance(value, Entries):
            return "{" + ", ".join(f"{self.word(k)}: {self.inline(v)}" for k, (_, v) in value.entries.items()) + "}"
        return self.word(value.text)
