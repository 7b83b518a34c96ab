"""Changes YAML by putting text in and taking it out, so that comments and layout stay."""

import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.files import TextFile
from ruleroute.rules.derive.diffs import Region
from ruleroute.rules.derive.writing import indented
from ruleroute.rules.file.document import Entries, Items, Scalar, Value, read_document
from ruleroute.rules.file.dumper import scalar

# By key: a value, a patch for what is under the key, or None to take the key out.
Patch = dict[str, Any]


class Listed(Patch):
    """A patch for a list, whose items go by their `name`."""


class _Edit(NamedTuple):
    start: int
    end: int
    # Among those at one place.
    rank: int
    text: str


class Editor:
    """Collects edits. Block collections get YAML lines, and bracketed ones what is YAML in brackets too."""

    def __init__(self, text: str) -> None:
        self.text = text if text.endswith("\n") else text + "\n"
        self.starts = [0, *(found.end() for found in re.finditer("[\n\x85\u2028\u2029]", self.text))]
        self.edits: list[_Edit] = []
        self.opened: set[int] = set()

    @property
    def is_json(self) -> bool:
        return self.text.lstrip().startswith("{")

    def rewrite(self, start: int, end: int, text: str) -> None:
        self.edits.append(_Edit(start, end, 0, text))

    def insert(self, offset: int, text: str, rank: int = 0) -> None:
        self.edits.append(_Edit(offset, offset, rank, text))

    def _in_order(self) -> list[_Edit]:
        return sorted(self.edits, key=lambda edit: (edit.start, edit.end, edit.rank))

    def result(self) -> str:
        pieces: list[str] = []
        position = 0
        for edit in self._in_order():
            pieces += self.text[position : edit.start], edit.text
            position = max(position, edit.end)
        return "".join([*pieces, self.text[position:]])

    def regions(self) -> list[Region]:
        """The lines that the edits touch."""
        line_ends = [found.start() for found in re.finditer("\n", self.text)]
        regions: list[Region] = []
        # How many lines the edits so far have added.
        shift = 0
        position = 0
        for edit in self._in_order():
            old_start = bisect_left(line_ends, edit.start)
            new_start = old_start + shift
            if regions and regions[-1].old_end > old_start:
                overlapping = regions.pop()
                old_start = overlapping.old_start
                new_start = overlapping.new_start
            shift += edit.text.count("\n") - self.text.count("\n", max(position, edit.start), edit.end)
            position = max(position, edit.end)
            old_end = min(bisect_left(line_ends, position) + 1, len(line_ends))
            regions.append(Region(old_start, old_end, new_start, old_end + shift))
        return regions

    def start(self, value: Value) -> int:
        return self.starts[value.place.line - 1] + value.place.column - 1

    def end(self, value: Value) -> int:
        return min(self._line_start(value.end.line) + value.end.column, len(self.text))

    def _line_start(self, line: int) -> int:
        return self.starts[min(line, len(self.starts) - 1)]

    def append(self, collection: Items | Entries, lines: Sequence[str], in_brackets: str, rank: int = 0) -> None:
        if collection.flow:
            self._append_in_brackets(collection, in_brackets, rank)
            return
        next_line = collection.end.line
        if collection.end.column:
            next_line += 1
        indent = " " * _margin(collection)
        self.insert(self._line_start(next_line), "".join(f"{indent}{line}".rstrip() + "\n" for line in lines), rank)

    def _append_in_brackets(self, collection: Items | Entries, text: str, rank: int) -> None:
        children = collection.items if isinstance(collection, Items) else collection.entries
        closing = self.starts[collection.end.line] + collection.end.column - 1
        last = len(self.text[:closing].rstrip())
        offset = last if self.text[last - 1] in ']}"[{,' else closing
        if (children and self.text[last - 1] != ",") or id(collection) in self.opened:
            text = f", {text}"
        self.opened.add(id(collection))
        self.insert(offset, text, rank)


def _margin(block: Items | Entries) -> int:
    """By how many columns its dashes or keys are indented."""
    if isinstance(block, Entries):
        return next(iter(block.entries.values())).key.place.column - 1
    first = block.items[0].place
    # An item may start on the line after its dash.
    above = (first.lines[line] for line in reversed(range(first.line)))
    opening = next((line for line in above if line.lstrip().startswith("-")), first.lines[first.line - 1])
    return len(opening) - len(opening.lstrip())


def patched(file: TextFile, patch: Patch) -> tuple[TextFile, list[Region]]:
    """The result is read again, since through an anchor an edit in one place can turn up in another."""
    root = read_document(file, Diagnostics())
    patcher = Patcher(file.text)
    assert root is not None
    patcher.apply(root, patch, 0)
    if not patcher.edits:
        return file, []
    changed = replace(file, text=patcher.result())
    problems = Diagnostics()
    try:
        is_right = _data(read_document(changed, problems)) == as_patched(_data(root), patch) and not problems.demoted()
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


def as_patched(data: Any, patch: Any) -> Any:
    """With every value as text, as a document has it."""
    if isinstance(patch, Listed):
        items = []
        for item in data or ():
            if item.get("name") in patch:
                item = as_patched(item, patch[item["name"]])
            items.append(item)
        present = {item.get("name") for item in items}
        return items + [as_patched({"name": name}, patch[name]) for name in patch if name not in present]
    if isinstance(patch, dict):
        merged = dict(data) if isinstance(data, dict) else {}
        for key, inner in patch.items():
            if inner is None:
                merged.pop(key, None)
            else:
                merged[key] = as_patched(merged.get(key), inner)
        return merged
    return json.dumps(patch) if isinstance(patch, bool) else patch


def _plain(patch: Any) -> Any:
    """What a patch makes of nothing."""
    if isinstance(patch, Listed):
        return [{"name": name, **_plain(inner)} for name, inner in patch.items()]
    if isinstance(patch, dict):
        return {key: _plain(inner) for key, inner in patch.items() if inner is not None}
    return patch


class Patcher(Editor):
    def apply(self, value: Value, patch: Patch, depth: int) -> None:
        """At one place, what is added further inside comes first."""
        if isinstance(value, Items):
            self._apply_to_list(value, patch, depth)
        else:
            assert isinstance(value, Entries)
            self._apply_to_mapping(value, patch, depth)

    def _apply_to_list(self, items: Items, patch: Patch, depth: int) -> None:
        named = {_data(item).get("name"): item for item in items.items if isinstance(item, Entries)}
        for name, inner in patch.items():
            if name in named:
                self.apply(named[name], inner, depth + 1)
            else:
                item = {"name": name, **_plain(inner)}
                self.append(items, self._item_lines(item), self._inline(item), -depth)

    def _apply_to_mapping(self, mapping: Entries, patch: Patch, depth: int) -> None:
        for key, new in patch.items():
            old = mapping.entries.get(key)
            if old is None:
                if new is not None:
                    self.append(mapping, self._lines(key, _plain(new)), self._inline_member(key, _plain(new)), -depth)
            elif new is None:
                self._remove(mapping, key, patch)
            elif isinstance(new, dict) and not isinstance(old.value, Scalar) and (_data(old.value) or mapping.flow):
                self.apply(old.value, new, depth + 1)
            elif _data(old.value) != as_patched(None, new):
                self._set(mapping, key, _plain(new))
        if not mapping.flow and not as_patched(_data(mapping), patch):
            first = next(iter(mapping.entries.values())).key
            self.insert(self.starts[first.place.line - 1], " " * _margin(mapping) + "{}\n")

    def _set(self, mapping: Entries, key: str, new: Any) -> None:
        old = mapping.entries[key]
        if mapping.flow:
            text = self._inline_member(key, new)
        else:
            line_break = "\n" + " " * (old.key.place.column - 1)
            text = line_break.join(self._lines(key, new))
        end = self.end(old.value)
        if self.text[end - 1] == "\n":
            text += "\n"
        self.rewrite(self.start(old.key), end, text)

    def _remove(self, mapping: Entries, key: str, patch: Patch) -> None:
        member = mapping.entries[key]
        start = self.start(member.key)
        end = self.end(member.value)
        if mapping.flow:
            keys = list(mapping.entries)
            at = keys.index(key)
            if any(patch.get(later, True) is not None for later in keys[at + 1 :]):
                end = self.start(mapping.entries[keys[at + 1]].key)
            elif at:
                start = self.end(mapping.entries[keys[at - 1]].value)
            self.rewrite(start, end, "")
            return
        # A block scalar ends after its line break.
        text_end = end - 1 if self.text[end - 1] == "\n" else end
        line_start = self.starts[member.key.place.line - 1]
        rest_of_line = re.match(r"[ \t]*\n", self.text[text_end : end + 200])
        if rest_of_line and self.text[line_start:start].strip():  # a list's dash stays
            self.rewrite(len(self.text[:start].rstrip(" ")), text_end, "")
        elif rest_of_line:
            self.rewrite(line_start, text_end + rest_of_line.end(), "")
        else:  # a comment stays
            following = self.text[end : end + 200]
            blanks = len(following) - len(following.lstrip(" \t"))
            self.rewrite(start, end + blanks, "")

    def _inline(self, value: Any) -> str:
        if isinstance(value, int) or self.is_json:
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict):
            return "{" + ", ".join(self._inline_member(key, inner) for key, inner in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(self._inline, value))}]"
        return scalar(value, in_list=True)

    def _inline_member(self, key: str, value: Any) -> str:
        return f"{self._inline(key)}: {self._inline(value)}"

    def _item_lines(self, item: dict[str, Any]) -> list[str]:
        first, *rest = (line for key, value in item.items() for line in self._lines(key, value))
        return [f"- {first}", *indented(rest, 2)]

    def _lines(self, key: str, value: Any) -> list[str]:
        """Unlike the dumper's, these end in no block, which would take in a comment that stands after the old value."""
        if isinstance(value, str):
            return [f"{scalar(key)}: {scalar(value)}"]
        if value and isinstance(value, dict):
            return [f"{scalar(key)}:", *indented([line for k, v in value.items() for line in self._lines(k, v)], 2)]
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return [f"{scalar(key)}:", *indented([line for item in value for line in self._item_lines(item)], 2)]
        return [f"{scalar(key)}: {self._inline(value)}"]
