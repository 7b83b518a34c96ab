"""YAML as a tree of written text with places. Nothing is converted: `NO` and `010` stay as they are."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from ruleroute.diagnostics import Diagnostics, InputError, Place, refusal
from ruleroute.files import TextFile

MAX_BYTES = 16 << 20
MAX_DEPTH = 20
MAX_NODES = 1_000_000

# Stands in `rest` of a value whose fault has been reported, so that no follow-on error is.
REPORTED = "\0"

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTE_IT = "Put the whole value in quotes, or on the next line after `|`."


class Position(NamedTuple):
    """Both count from 0."""

    line: int
    column: int


class Member(NamedTuple):
    """Of a mapping."""

    key: "Scalar"
    value: "Value"


_START = Position(0, 0)


@dataclass(slots=True)
class Scalar:
    place: Place
    text: str
    plain: bool
    # What follows an unquoted value on its last line.
    rest: str = ""
    size: int = 1
    # Just after it; for a block collection, after its last value.
    end: Position = _START

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in _NULLS


@dataclass(slots=True)
class Items:
    place: Place
    flow: bool
    items: list["Value"] = field(default_factory=list)
    size: int = 1
    end: Position = _START


@dataclass(slots=True)
class Entries:
    place: Place
    flow: bool
    entries: dict[str, Member] = field(default_factory=dict)
    size: int = 1
    end: Position = _START


Value = Scalar | Items | Entries


def read_document(file: TextFile, found: Diagnostics) -> Value | None:
    """The file's one document. Raises InputError if it is not YAML or goes beyond the limits."""
    composer = _Composer(file, found)
    try:
        return composer.document(yaml.parse(_without_surrogate_escapes(file.text), Loader=_LOADER))
    except yaml.MarkedYAMLError as error:
        raise composer.syntax_error(error) from None
    except yaml.YAMLError:
        bad = yaml.reader.Reader.NON_PRINTABLE.search(file.text)
        place = file.place(bad.start()) if bad else Place(file.name)
        raise refusal("YAML does not allow this control character", place, "Remove it.") from None


class _Composer:
    """Builds from the event stream, because only there can a limit stop the parser in time."""

    def __init__(self, file: TextFile, found: Diagnostics) -> None:
        self.name = file.name
        self.lines = re.split("[\n\x85\u2028\u2029]", file.text)  # what YAML counts as a line break
        self.found = found
        self.anchors: dict[str, Value] = {}
        self.nodes = 0
        self.reached = _START

    def place(self, mark: Any) -> Place:
        return Place(self.name, mark.line + 1, mark.column + 1, self.lines)

    def reach(self, event: Any) -> None:
        self.reached = Position(event.end_mark.line, event.end_mark.column)

    def document(self, events: Iterator[Any]) -> Value | None:
        root = None
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                value = self.value(event, events, 1)
                if isinstance(value, Scalar) and value.is_null:
                    continue
                if root is not None:
                    remedy = "Remove the `---`, or put each document in a file of its own and name the folder."
                    raise refusal("a second YAML document starts here", value.place, remedy)
                root = value
        return root

    def value(self, event: Any, events: Iterator[Any], depth: int) -> Value:
        place = self.place(event.start_mark)
        self.reach(event)
        if depth > MAX_DEPTH:
            raise _too_deep(place)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise refusal(f"no anchor &{event.anchor} is complete before this alias", place, _QUOTE_IT)
            self.count(self.anchors[event.anchor].size, place)
            return self.anchors[event.anchor]
        if tagged := event.tag not in (None, "tag:yaml.org,2002:str"):
            self.found.error("YAML takes a leading `!` for a tag", place, f"In SQL, write NOT. {_QUOTE_IT}")
        before = self.nodes
        # Long text counts for more, so that aliases cannot multiply it either.
        self.count(1 + len(getattr(event, "value", "")) // 64, place)
        value: Value
        if not isinstance(event, yaml.ScalarEvent):
            value = self.collection(event, events, place, depth)
        elif tagged:
            value = Scalar(place, "", plain=False, rest=REPORTED)
        else:
            value = self.scalar(event, place)
        value.size = self.nodes - before
        value.end = self.reached
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def collection(self, event: Any, events: Iterator[Any], place: Place, depth: int) -> Value:
        children = []
        while not isinstance(child := next(events), yaml.CollectionEndEvent):
            children.append(self.value(child, events, depth + 1))
        flow = bool(event.flow_style)
        if flow:
            self.reach(child)
            if split := _split_in_brackets(children):
                self.report_split(split)
                return Scalar(place, "", plain=False, rest=REPORTED)
        if isinstance(event, yaml.SequenceStartEvent):
            return Items(place, flow, children)
        return Entries(place, flow, self.entries(children))

    def count(self, nodes: int, place: Place) -> None:
        self.nodes += nodes
        if self.nodes > MAX_NODES:
            raise refusal(
                f"with its aliases expanded, the file has more than the limit of {MAX_NODES:,} values",
                place,
                "Use fewer nested aliases, or split the file.",
            )

    def scalar(self, event: Any, place: Place) -> Scalar:
        if event.style in ("|", ">"):
            place = Place(self.name, place.line + 1, 1, self.lines)
        plain = not event.style and not event.tag
        end = event.end_mark
        rest = ""
        if plain and end.line < len(self.lines):
            # A slice of bounded length: a JSON file can be one long line.
            rest = self.lines[end.line][end.column : end.column + 500]
        if "\0" in event.value:
            self.found.error("no database can store a NUL character in text", place, "Remove the \\0.")
        return Scalar(place, event.value.replace("\0", ""), plain, rest)

    def entries(self, children: list[Value]) -> dict[str, Member]:
        entries: dict[str, Member] = {}
        merged: dict[str, Member] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                is_placeholder = isinstance(key, Entries) and key.flow
                remedy = 'Put a value that starts with {{ in quotes, as in "{{file}}".' if is_placeholder else _QUOTE_IT
                self.found.error("a key must be plain text", key.place, remedy)
            elif key.plain and key.text == "<<":
                bases = value.items if isinstance(value, Items) else [value]
                for base in bases:
                    if isinstance(base, Entries):
                        merged = {**base.entries, **merged}
                    else:
                        self.found.error("`<<` merges only mappings", key.place, "Write `<<: *anchor`.")
            elif key.text in entries:
                first = entries[key.text].key.place.line
                remedy = "Keep one of them. A new rule starts with `- `."
                self.found.error(f"duplicate key {key.text!r}, first on line {first}", key.place, remedy)
            else:
                entries[key.text] = Member(key, value)
        return {**merged, **entries}

    def report_split(self, pieces: list[Scalar]) -> None:
        whole = ", ".join(piece.text for piece in pieces if piece.text)
        self.found.error(
            "YAML split this item at a comma inside its brackets",
            pieces[0].place,
            f"Put the item in quotes: {json.dumps(whole, ensure_ascii=False)}",
        )

    def syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        if "nesting" in (error.problem or ""):
            return _too_deep(self.place(error.problem_mark))
        # An unclosed quote or bracket is noticed late; the place where it opened is the one to show.
        late = any(word in (error.context or "") for word in ("quoted", "flow", "simple key"))
        place = self.place(error.context_mark if late else error.problem_mark)
        line = self.lines[place.line - 1] if place.line <= len(self.lines) else ""
        if re.match(r" *\t", line):
            remedy = "Indent with spaces, not tabs."
        elif line.startswith("```"):
            remedy = "Remove the Markdown fence."
        elif odd := next((n for n, text in enumerate(self.lines, 1) if re.match(r"[ -]*(\w+:)?\xa0", text)), None):
            remedy = f"Line {odd} has a no-break space where YAML needs a plain one."
        elif "{{" in line:
            remedy = (
                "YAML takes {{ for its own at the start of a value, and between braces. Put the whole value in quotes."
            )
        elif re.match(r" *\*\S*:", line):
            remedy = 'Put a pattern that starts with * in quotes: "*.member":'
        elif value := re.match(r"""\s*(?:- +)?\w+: +(["@`%*&].*|'.*'.+|\[\w.*\] *[^\s#].*|[^[{'].*: .*)""", line):
            quoted = value[1].strip().replace("'", "''")
            remedy = f"YAML reads part of this value as its own syntax. Write it as '{quoted}'"
        else:
            remedy = "Check the indentation, and that every quote and bracket is closed."
        return refusal(f"not valid YAML: {error.problem}", place, remedy)


def _too_deep(place: Place) -> InputError:
    return refusal(f"nested deeper than the limit of {MAX_DEPTH} levels", place, "Flatten the file.")


def _split_in_brackets(children: list[Value]) -> list[Scalar]:
    """The run of unquoted items from one that opens a bracket to the one that closes it."""
    run: list[Scalar] = []
    depth = 0
    for child in children:
        if not isinstance(child, Scalar):
            continue
        if child.plain:
            bare = re.sub(r"'[^']*'", "", child.text)
            depth = max(0, depth + bare.count("(") - bare.count(")"))
        if run or depth:
            run.append(child)
            if not depth:
                return run
    return []


def _without_surrogate_escapes(text: str) -> str:
    """JSON writes an emoji as two \\u escapes, which YAML refuses."""
    if not text.lstrip().startswith("{"):
        return text
    pair = r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}"
    return re.sub(pair, lambda m: m[0] if len(m[0]) == 2 else json.loads(f'"{m[0]}"'), text, flags=re.I)
