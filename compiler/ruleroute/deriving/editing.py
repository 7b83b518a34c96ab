"""Changes YAML by putting text in and taking it out, so that comments and layout stay."""

import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ruleroute.deriving.diffs import Region
from ruleroute.deriving.writing import indented
from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.files import TextFile
from ruleroute.rulefile.document import Entries, Items, Scalar, Value, read_document
from ruleroute.rulefile.dumper import scalar

# By key: a value, a patch for what is under the key, or None to take the key out.
Patch = dict[str, Any]


class Listed(Patch):
    """A patch for a list, whose items go by their `name`."""


class Editor:
    """Collects edits. Block collections get YAML lines, and bracketed ones what is YAML in brackets too."""

    def __init__(self, text: str) -> None:
        self.text = text if text.endswith("\n") else text + "\n"
        self.starts = [0, *(found.end() for found in re.finditer("[\n\x85\u2028\u2029]", self.text))]
        # From, to, rank among those at one place, and the new text.
        self.edits: list[tuple[int, int, int, str]] = []
        self.opened: set[int] = set()

    def result(self) -> str:
        pieces, position = list[str](), 0
        for start, end, _, text in sorted(self.edits, key=lambda edit: edit[:3]):
            pieces += self.text[position:start], text
            position = max(position, end)
        return "".join([*pieces, self.text[position:]])

    def regions(self) -> list[Region]:
        """The lines that the edits touch."""
        ends, found = [found.start() for found in re.finditer("\n", self.text)], list[Region]()
        shift = position = 0
        for start, end, _, text in sorted(self.edits, key=lambda edit: edit[:3]):
            first, last = bisect_left(ends, start), min(bisect_left(ends, max(position, end)) + 1, len(ends))
            before = found.pop() if found and found[-1][1] > first else (first, 0, first + shift, 0)
            shift += text.count("\n") - self.text.count("\n", max(position, start), end)
            found.append((before[0], last, before[2], last + shift))
            position = max(position, end)
        return found

    def start(self, value: Value) -> int:
        return self.starts[value.place.line - 1] + value.place.column - 1

    def end(self, value: Value) -> int:
        return min(self.starts[min(value.end[0], len(self.starts) - 1)] + value.end[1], len(self.text))

    def append(self, collection: Items | Entries, lines: Sequence[str], in_brackets: str, rank: int = 0) -> None:
        children = collection.items if isinstance(collection, Items) else collection.entries
        line, column = collection.end
        if collection.flow:
            closing = self.starts[line] + column - 1
            last = len(self.text[:closing].rstrip())
            offset = last if self.text[last - 1] in ']}"[{,' else closing
            separated = (children and self.text[last - 1] != ",") or id(collection) in self.opened
            self.opened.add(id(collection))
            self.edits.append((offset, offset, rank, ", " * bool(separated) + in_brackets))
            return
        first = (
            collection.items[0].place
            if isinstance(collection, Items)
            else next(iter(collection.entries.values()))[0].place
        )
        opening = first.lines[first.line - 1]
        margin = len(opening) - len(opening.lstrip()) if isinstance(collection, Items) else first.column - 1
        offset = self.starts[min(line + bool(column), len(self.starts) - 1)]
        self.edits.append((offset, offset, rank, "".join(f"{' ' * margin}{text}".rstrip() + "\n" for text in lines)))


def patched(file: TextFile, patch: Patch) -> tuple[TextFile, list[Region]]:
    """The result is read again, since through an anchor an edit in one place can turn up in another."""
    root, patcher = read_document(file, Diagnostics()), _Patcher(file.text)
    assert root is not None
    patcher.apply(root, patch, 0)
    if not patcher.edits:
        return file, []
    changed, problems = replace(file, text=patcher.result()), Diagnostics()
    try:
        is_right = _data(read_document(changed, problems)) == _merged(_data(root), patch) and not problems.demoted()
    except InputError:
        is_right = False
    if not is_right:
        remedy = "Spell out the tables and columns that are shared through an anchor or `<<`."
        raise refusal("the file cannot be changed without changing what else it says", Place(file.name), remedy)
    return changed, patcher.regions()


def _data(value: Value | None) -> Any:
    if isinstance(value, Entries):
        return {key: _data(inner) for key, (_, inner) in value.entries.items()}
    if isinstance(value, Items):
        return [_data(item) for item in value.items]
    return None if value is None or value.is_null else value.text


def _merged(data: Any, patch: Any) -> Any:
    """With every value as text, as a document has it."""
    if isinstance(patch, Listed):
        items = [_merged(item, patch[item["name"]]) if item.get("name") in patch else item for item in data or ()]
        present = {item.get("name") for item in items}
        new = (name for name in patch if name not in present)
        return [*items, *(_merged({"name": name}, patch[name]) for name in new)]
    if isinstance(patch, dict):
        merged = (data if isinstance(data, dict) else {}) | {key: None for key in patch if not data or key not in data}
        kept = (key for key in merged if key not in patch or patch[key] is not None)
        return {key: _merged(merged[key], patch[key]) if key in patch else merged[key] for key in kept}
    return json.dumps(patch) if isinstance(patch, bool) else patch


def _plain(patch: Any) -> Any:
    """What a patch makes of nothing."""
    if isinstance(patch, Listed):
        return [{"name": name, **_plain(inner)} for name, inner in patch.items()]
    return {key: _plain(v) for key, v in patch.items() if v is not None} if isinstance(patch, dict) else patch


class _Patcher(Editor):
    def apply(self, value: Value, patch: Patch, depth: int) -> None:
        """At one place, what is added further inside comes first."""
        if isinstance(value, Items):
            named = {_data(item).get("name"): item for item in value.items if isinstance(item, Entries)}
            for called, inner in patch.items():
                if called in named:
                    self.apply(named[called], inner, depth + 1)
                else:
                    item = {"name": called, **_plain(inner)}
                    self.append(value, self._item_lines(item), self._inline(item), -depth)
            return
        assert isinstance(value, Entries)
        for key, new in patch.items():
            name, old = value.entries.get(key, (None, None))
            if name is None or old is None:
                if new is not None:
                    self.append(value, self._lines(key, _plain(new)), self._inline({key: _plain(new)})[1:-1], -depth)
            elif new is None:
                self._remove(value, key, patch)
            elif isinstance(new, dict) and not isinstance(old, Scalar) and (_data(old) or value.flow):
                self.apply(old, new, depth + 1)
            elif _data(old) != _merged(None, new):
                margin, end = "\n" + " " * (name.place.column - 1), self.end(old)
                text = (
                    self._inline({key: _plain(new)})[1:-1] if value.flow else margin.join(self._lines(key, _plain(new)))
                )
                self.edits.append((self.start(name), end, 0, text + "\n" * (self.text[end - 1] == "\n")))
        if not value.flow and not _merged(_data(value), patch):
            first = next(iter(value.entries.values()))[0]
            start = self.starts[first.place.line - 1]
            self.edits.append((start, start, 0, " " * (first.place.column - 1) + "{}\n"))

    def _remove(self, mapping: Entries, key: str, patch: Patch) -> None:
        keys, (name, value) = [*mapping.entries], mapping.entries[key]
        start, end, at = self.start(name), self.end(value), keys.index(key)
        if mapping.flow:
            if any(patch.get(later, True) is not None for later in keys[at + 1 :]):
                end = self.start(mapping.entries[keys[at + 1]][0])
            elif at:
                start = self.end(mapping.entries[keys[at - 1]][1])
        elif rest := re.match(r"[ \t]*\n", self.text[end - (self.text[end - 1] == "\n") : end + 200]):
            start, end = self.starts[name.place.line - 1], end - (self.text[end - 1] == "\n") + rest.end()
        else:  # a comment stays
            end += len(self.text[end : end + 200]) - len(self.text[end : end + 200].lstrip(" \t"))
        self.edits.append((start, end, 0, ""))

    def _inline(self, value: Any) -> str:
        if isinstance(value, bool) or self.text.lstrip().startswith("{"):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self._inline(key)}: {self._inline(v)}" for key, v in value.items()) + "}"
        return f"[{', '.join(map(self._inline, value))}]" if isinstance(value, list) else scalar(value, in_list=True)

    def _item_lines(self, item: dict[str, Any]) -> list[str]:
        first, *rest = (line for key, value in item.items() for line in self._lines(key, value))
        return [f"- {first}", *indented(rest, 2)]

    def _lines(self, key: str, value: Any) -> list[str]:
        if value and isinstance(value, dict):
            return [f"{scalar(key)}:", *indented([line for k, v in value.items() for line in self._lines(k, v)], 2)]
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return [f"{scalar(key)}:", *indented([line for item in value for line in self._item_lines(item)], 2)]
        return [f"{scalar(key)}: {scalar(value) if isinstance(value, str) else self._inline(value)}"]
