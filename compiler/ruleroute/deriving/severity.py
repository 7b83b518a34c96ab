"""Changes one rule's severity in its file, and leaves all else as it was written."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ruleroute.deriving.editing import Editor
from ruleroute.diagnostics import Diagnostics, InputError, closest, refusal
from ruleroute.dialect import Dialect
from ruleroute.files import TextFile
from ruleroute.model.conditions import NotNull
from ruleroute.model.rules import Rule, Severity, TableRules
from ruleroute.rulefile.document import Entries, Items, Scalar, Value, read_document
from ruleroute.rulefile.dumper import scalar
from ruleroute.rulefile.reader import read_files


def find_rule(tables: Sequence[TableRules], name: str) -> tuple[TableRules, Rule]:
    spellings = [
        (spelling, table, rule)
        for table in tables
        for rule in (*table.rules, *table.batch_rules)
        for spelling in (rule.name, f"{table.name.name}.{rule.name}", f"{table.name}.{rule.name}")
    ]
    found = [(t, r) for spelling, t, r in spellings if spelling == name] or [
        (t, r) for spelling, t, r in spellings if spelling.lower() == name.lower()
    ]
    if len(found) > 1:
        choices = " or ".join(f"{table.name}.{rule.name}" for table, rule in found[:5])
        raise refusal(f"{len(found)} tables have a rule {name}", remedy=f"Write one in full, such as {choices}.")
    if not found:
        guess = closest(name, (spelling for spelling, _, _ in spellings))
        remedy = f"Did you mean {guess}?" if guess else "`ruleroute explain` lists the rules' names."
        raise refusal(f"no rule is called {name}", remedy=remedy)
    return found[0]


def with_severity(
    file: TextFile, table: TableRules, rule: Rule, severity: Severity, engine: Dialect | None
) -> TextFile:
    root, editor = read_document(file, Diagnostics()), _SeverityEditor(file.text)
    rules, entry = next(
        pair for pair in _entries(root) if any(k.place == rule.place for k, _ in pair[1].entries.values())
    )
    listed = next(value for key, value in entry.entries.values() if key.place == rule.place)
    siblings = [other for other in (*table.rules, *table.batch_rules) if other.place == rule.place]
    if len(siblings) > 1 and isinstance(listed, Items) and isinstance(rule.condition, NotNull):
        editor.split(rules, entry, listed, siblings.index(rule), rule, severity)
    else:
        editor.set(entry, severity)
    changed = replace(file, text=editor.result())
    expected = {
        key: severity if key[:2] == (table.name, rule.name) else was for key, was in _severities(file, engine).items()
    }
    try:
        is_right = _severities(changed, engine) == expected
    except InputError:
        is_right = False
    if not is_right:
        remedy = "It may be shared through an anchor, or depend on its other keys. Edit it by hand."
        raise refusal(
            f"{rule.name} cannot be made {severity} without changing what else the file says", rule.place, remedy
        )
    return changed


def _entries(value: Value | None) -> Iterator[tuple[Items, Entries]]:
    """Each mapping in a list, with that list."""
    if isinstance(value, Entries):
        for _, inner in value.entries.values():
            yield from _entries(inner)
    elif isinstance(value, Items):
        yield from ((value, item) for item in value.items if isinstance(item, Entries))


def _severities(file: TextFile, engine: Dialect | None) -> dict[tuple[object, ...], Severity]:
    problems = Diagnostics()
    tables = read_files([file], engine, problems, with_ddl=False).tables
    problems.raise_errors()
    return {
        (table.name, r.name, r.fingerprint, r.message, r.tags, r.tolerate, r.route): r.severity
        for table in tables
        for r in (*table.rules, *table.batch_rules)
    }


class _SeverityEditor(Editor):
    @property
    def is_json(self) -> bool:
        return self.text.lstrip().startswith("{")

    def word(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False) if self.is_json else scalar(text, in_list=True)

    def written(self, value: Value) -> str:
        return self.text[self.start(value) : self.end(value)]

    def set(self, entry: Entries, severity: Severity) -> None:
        key, value = entry.entries.get("severity", (None, None))
        # What `<<` brings, or an alias stands for, is written further up.
        if key and value and self.start(entry) <= self.start(key) < self.start(value):
            self.edits.append((self.start(value), self.end(value), 0, self.word(severity.value)))
        else:
            self.add_line(entry, f"{self.word('severity')}: {self.word(severity.value)}")

    def add_line(self, entry: Entries, line: str) -> None:
        own = {name: pair for name, pair in entry.entries.items() if self.start(pair[0]) >= self.start(entry)}
        self.append(replace(entry, entries=own or entry.entries), [line], line)

    def split(self, rules: Items, entry: Entries, columns: Items, index: int, rule: Rule, severity: Severity) -> None:
        """One of several columns leaves the list, for an entry of its own with the same keys."""
        column, others = columns.items[index], [c for n, c in enumerate(columns.items) if n != index]
        remark = ""
        if not columns.flow:
            remark = self.text[self.end(column) : self.starts[column.place.line]].rstrip()
            self.edits.append((self.starts[column.place.line - 1], self.starts[column.place.line], 0, ""))
        else:
            comma = re.compile(r"\s*,[ \t]*").match(self.text, self.end(column))
            before = re.search(r",\s*$", self.text[self.start(columns) : self.start(column)])
            start = self.start(column) - (len(before[0]) if before and not comma else 0)
            self.edits.append((start, comma.end() if comma else self.end(column), 0, ""))
        settings = {name: self.inline(value) for name, (_, value) in entry.entries.items()}
        kind = next(name for name, (_, value) in entry.entries.items() if value is columns)
        settings |= {kind: self.written(column) + remark, "severity": self.word(severity.value)}
        if "name" in entry.entries:  # with several columns it is only the start of each rule's name
            settings["name"], name = self.word(rule.name), entry.entries["name"][1]
            if len(others) == 1 and isinstance(name, Scalar) and isinstance(others[0], Scalar):
                self.edits.append((self.start(name), self.end(name), 0, self.word(f"{name.text}_{others[0].text}")))
        lines = [f"{self.word(name)}: {value}" for name, value in settings.items()]
        block = [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]
        self.append(rules if rules.flow else replace(rules, end=entry.end), block, f"{{{', '.join(lines)}}}")

    def inline(self, value: Value) -> str:
        if isinstance(value, Items):
            return f"[{', '.join(map(self.inline, value.items))}]"
        if isinstance(value, Entries):
            return "{" + ", ".join(f"{self.word(k)}: {self.inline(v)}" for k, (_, v) in value.entries.items()) + "}"
        return self.word(value.text)
