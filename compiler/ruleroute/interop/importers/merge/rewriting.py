"""Carries out a merge's decisions in the file's text, so that all else in it stays as it was written."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.files import TextFile
from ruleroute.interop.importers.items import Item, item_of
from ruleroute.interop.importers.merge import record
from ruleroute.interop.importers.merge.deciding import Decision
from ruleroute.interop.importers.merge.listing import ListedRule
from ruleroute.rules.derive.editing import Patcher, as_patched
from ruleroute.rules.derive.entries import Entry
from ruleroute.rules.derive.writing import entry_lines, indented, setting_lines
from ruleroute.rules.file.document import Entries, Items, Position, Value, read_document
from ruleroute.rules.file.dumper import scalar

# By the table's key in the file.
Decisions = Mapping[str, Decision]


def rewritten(file: TextFile, decisions: Decisions, kept: record.Record) -> TextFile:
    """In steps, so that no two edits meet. The result is read again, since an anchor spreads an edit."""
    expected = _expected(_root(file).data, decisions, kept)
    steps: tuple[Callable[[_Rewriter], None], ...] = (
        lambda rewriter: rewriter.update(decisions),
        lambda rewriter: rewriter.unset(decisions),
        lambda rewriter: rewriter.add(decisions),
        lambda rewriter: rewriter.remove(decisions),
        lambda rewriter: rewriter.keep_record(kept),
    )
    changed = file
    try:
        for step in steps:
            rewriter = _Rewriter(changed)
            step(rewriter)
            if rewriter.edits:
                changed = replace(file, text=rewriter.result())
        is_right = _root(changed).data == expected
    except InputError:
        is_right = False
    if not is_right:
        remedy = "Spell out the tables and rules that are shared through an anchor or `<<`, or import into a new file."
        raise refusal("the file cannot be merged without changing what else it says", Place(file.name), remedy)
    return changed


def _root(file: TextFile) -> Item:
    problems = Diagnostics()
    root = Item(read_document(file, problems), Place(file.name))
    problems.raise_errors()
    return root


def _expected(data: dict[str, Any], decisions: Decisions, kept: record.Record) -> dict[str, Any]:
    for key, decision in decisions.items():
        if key not in data["tables"] and not (decision.added or decision.settings):
            continue
        body = data["tables"][key] = as_patched(data["tables"].get(key, {"rules": []}), _as_text(decision.settings))
        rules = body.get("rules") or []
        for rule, patch in decision.patches.items():
            rules[rule.position] = as_patched(rules[rule.position], _as_text(patch))
        gone = {rule.position for rule in decision.removed}
        if gone or decision.added:
            body["rules"] = [rule for position, rule in enumerate(rules) if position not in gone]
            body["rules"] += (_as_text(settings) for settings, _ in decision.added)
    if record.as_data(kept) or record.KEY in data:
        data[record.KEY] = record.as_data(kept)
    return data


def _as_text(settings: Mapping[str, Any]) -> Any:
    return item_of(settings, Place("")).data


def _json(value: object) -> str:
    """Without its own brackets."""
    return json.dumps(value, ensure_ascii=False)[1:-1]


def _rule_lines(decision: Decision) -> list[str]:
    return [line for settings, comment in decision.added for line in (*comment, *entry_lines(Entry(settings, [])))]


class _Rewriter(Patcher):
    def __init__(self, file: TextFile) -> None:
        super().__init__(file.text)
        self.root = _root(file)
        self.tables = self.root["tables"]

    def update(self, decisions: Decisions) -> None:
        for key, decision in decisions.items():
            if key not in self.tables:
                continue
            self._set_table(self.tables[key], decision.settings)
            for rule, patch in decision.patches.items():
                self.apply(_value(rule.entry), {name: new for name, new in patch.items() if new is not None}, 1)
            for rule, lines in decision.comments.items():
                self._set_comment(rule, lines)

    def unset(self, decisions: Decisions) -> None:
        for key, decision in decisions.items():
            for rule, patch in decision.patches.items():
                entry = self.tables[key]["rules"].items[rule.position].value
                assert isinstance(entry, Entries)
                gone = {name for name, new in patch.items() if new is None}
                leading = list(takewhile(gone.__contains__, entry.entries))
                starts = [self.start(member.key) for member in entry.entries.values()]
                # The first key that stays moves up to the dash, unless a comment would be lost.
                if leading and "#" not in self.text[starts[0] : starts[len(leading)]]:
                    self.rewrite(starts[0], starts[len(leading)], "")
                    gone.difference_update(leading)
                self.apply(entry, dict.fromkeys(gone), 1)

    def _set_table(self, table: Item, patch: dict[str, Any]) -> None:
        """A new key goes first, where it is seen."""
        body = table.value
        assert isinstance(body, Entries)
        new = {} if body.flow else {key: value for key, value in patch.items() if key not in body.entries}
        lines = [line for key, value in new.items() for line in setting_lines(key, value)]
        if lines:
            margin = next(iter(body.entries.values())).key.place.column - 1
            self.insert(self.starts[table.place.line], "".join(f"{line}\n" for line in indented(lines, margin)))
        self.apply(body, {key: value for key, value in patch.items() if key not in new}, 0)

    def _set_comment(self, rule: ListedRule, lines: Sequence[str]) -> None:
        line = rule.entry.place.line - 1
        margin, dash, _ = rule.entry.place.lines[line].partition("- ")
        if dash and not margin.strip():
            text = "".join(f"{margin}{comment}\n" for comment in lines)
            self.rewrite(self.starts[line - len(rule.comment)], self.starts[line], text)

    def add(self, decisions: Decisions) -> None:
        new = {key: d for key, d in decisions.items() if key not in self.tables and (d.added or d.settings)}
        for key, decision in decisions.items():
            if key in self.tables and decision.added:
                self._add_rules(self.tables[key], decision)
        lines: list[str] = []
        for key, decision in new.items():
            body = [line for name, value in decision.settings.items() for line in setting_lines(name, value)]
            body += ["rules:" if decision.added else "rules: []", *indented(_rule_lines(decision), 2)]
            lines += ["", f"{scalar(key)}:", *indented(body, 2)]
        if new:
            data = {key: d.settings | {"rules": [settings for settings, _ in d.added]} for key, d in new.items()}
            self._extend(self.root, "tables", lines, _json(data), rank=1)

    def _add_rules(self, table: Item, decision: Decision) -> None:
        rules = [settings for settings, _ in decision.added]
        if table["rules"].is_list:
            self._extend(table, "rules", _rule_lines(decision), _json(rules))
        else:
            assert isinstance(table.value, Entries)
            self.append(table.value, ["rules:", *indented(_rule_lines(decision), 2)], _json({"rules": rules}))

    def _extend(self, owner: Item, key: str, lines: Sequence[str], in_brackets: str, rank: int = 0) -> None:
        member = owner[key]
        collection = member.value
        assert isinstance(collection, Items | Entries) and isinstance(owner.value, Entries)
        margin = member.place.column - 1
        if not member.data and not owner.value.flow:  # `[]` or `{}` gives way to a block
            self.rewrite(len(self.text[: self.start(collection)].rstrip()), self.end(collection), "")
            block = "".join(f"{line}".rstrip() + "\n" for line in indented(lines, margin + 2))
            self.insert(self.starts[collection.end.line + 1], block, rank)
            return
        if not collection.flow:
            collection = replace(collection, end=self._after_comments(collection, margin))
        self.append(collection, lines, in_brackets, rank)

    def _after_comments(self, block: Value, margin: int) -> Position:
        """Comments that are indented under its key go with what is there already."""
        lines = self.text.split("\n")
        line = block.end.line + bool(block.end.column)
        while line < len(lines) and lines[line].lstrip().startswith("#") and lines[line].index("#") > margin + 1:
            line += 1
        return Position(line, 0)

    def remove(self, decisions: Decisions) -> None:
        for key, decision in decisions.items():
            if not decision.removed:
                continue
            rules = self.tables[key]["rules"]
            entries = [_value(item) for item in rules.items]
            gone = {rule.position: rule for rule in decision.removed}
            assert isinstance(rules.value, Items)
            if rules.value.flow:
                self._remove_from_brackets(entries, set(gone))
                continue
            for position, rule in gone.items():
                entry = entries[position]
                dash = self.text.rfind("-", 0, self.start(entry))
                first = self.text.count("\n", 0, dash) - len(rule.comment)
                self.rewrite(self.starts[first], self.starts[entry.end.line + bool(entry.end.column)], "")
            if len(gone) == len(entries):
                self.insert(self.text.index(":", self.starts[rules.place.line - 1]) + 1, " []")

    def _remove_from_brackets(self, entries: Sequence[Value], gone: set[int]) -> None:
        """Each with the comma after it, or else the one before it."""
        for position in gone:
            if not gone.issuperset(range(position, len(entries))):
                self.rewrite(self.start(entries[position]), self.start(entries[position + 1]), "")
            else:
                start = self.end(entries[position - 1]) if position else self.start(entries[0])
                self.rewrite(start, self.end(entries[position]), "")

    def keep_record(self, kept: record.Record) -> None:
        root = self.root.value
        assert isinstance(root, Entries)
        data = record.as_data(kept)
        if (self.root[record.KEY].data or []) == data:
            return
        lines = record.as_lines(kept)
        if old := root.entries.get(record.KEY):
            text = _json({record.KEY: data}) if root.flow else ("\n" + " " * (old.key.place.column - 1)).join(lines)
            self.rewrite(self.start(old.key), self.end(old.value), text)
        elif root.flow:
            self.append(root, lines, _json({record.KEY: data}))
        else:
            tables = self.tables.place
            block = indented([record.COMMENT, *lines], tables.column - 1)
            line = tables.line - 1
            while line and tables.lines[line - 1].lstrip().startswith("#"):  # they are about the tables
                line -= 1
            self.insert(self.starts[line], "".join(f"{text}\n" for text in block))


def _value(item: Item) -> Value:
    assert item.value
    return item.value
