"""Reads JSON Lines: an object on each line. Numbers keep their digits, and no local custom applies to them."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from ruleroute.diagnostics import Place, refusal
from ruleroute.model.feeds import DataFile, Form, Record, Value, ValueKind
from ruleroute.sources.files.headers import MAX_COLUMNS, Columns, Expected, Heading, too_many_columns
from ruleroute.sources.files.options import FileOptions
from ruleroute.sources.files.snapshots import UNSTORABLE, Snapshot, fault_of, storable

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
# A decimal comma, or the dotted dates that go with one.
_LOCAL = re.compile(r"\d,\d|\d\.\s?\d+\.")
_NUMBERS = (ValueKind.INTEGER, ValueKind.NUMBER)
_SPELLED = (*_NUMBERS, ValueKind.DATE)


class _Number(str):
    """As it is written."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key occurs twice")
    return members


_decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=_Number, parse_int=_Number, parse_constant=_Number)


def is_json_lines(snapshot: Snapshot) -> bool:
    first = next((line for line in snapshot if line.strip()), "")
    return snapshot.has_suffix(".jsonl", ".ndjson", ".json") or bool(re.match(r'\s*(\[\s*)?\{\s*"', first))


@dataclass
class _Profile:
    """What only the whole file shows."""

    # Keys that differ only in case or spacing share a column.
    positions: dict[str, int] = field(default_factory=dict)
    header: list[Heading] = field(default_factory=list)
    # How many objects there are, and how many of them have each key.
    objects: int = 0
    uses: Counter[str] = field(default_factory=Counter)
    blank_lines: int = 0
    has_local_text: bool = False


def _profiled(snapshot: Snapshot, expected: Expected) -> _Profile:
    profile = _Profile()
    columns: dict[str, int] = {}
    # The keys of numbers and dates.
    spelled: set[str] = set()
    for number, line in enumerate(snapshot, 1):
        if not line.strip():
            profile.blank_lines += 1
            continue
        if isinstance(members := _members(line), str):
            continue
        for key in [key for key in members if key not in profile.positions]:
            profile.positions[key] = columns.setdefault(expected.identity(key), len(columns))
            if len(columns) > MAX_COLUMNS:
                raise too_many_columns("its keys make", Place(snapshot.name, number, 1), "Nest the variable ones.")
            if len(columns) > len(profile.header):
                place = Place(snapshot.name, number, max(line.find(f'"{key}"'), 0) + 1)
                profile.header.append(Heading(storable(key), place))
            if expected.kind_of(key) in _SPELLED:
                spelled.add(key)
        if not _has_twins(members, profile.positions):
            profile.objects += 1
            profile.uses.update(members.keys())
        texts = (value for key in spelled if type(value := members.get(key)) is str)
        profile.has_local_text = profile.has_local_text or any(map(_LOCAL.search, texts))
    return profile


@dataclass(frozen=True)
class _JsonLines:
    snapshot: Snapshot
    positions: Mapping[str, int]
    columns: Columns
    nulls: Collection[str]
    decimal: str | None
    # Whether text with local customs is loaded along with these numbers.
    beside_local_text: bool

    def records(self) -> Iterator[Record]:
        for number, line in enumerate(self.snapshot, 1):
            if not line.strip():
                continue
            raw = line.rstrip("\r\n")
            try:
                yield Record(number, raw, None, *self._values(line))
            except (ValueError, RecursionError) as error:
                yield Record(number, storable(raw), str(error), [None] * len(self.columns.names))

    def _values(self, line: str) -> tuple[list[Value], tuple[str, ...]]:
        """And the columns that it has no key for."""
        if isinstance(members := _members(line), str):
            raise ValueError(members)
        if _has_twins(members, self.positions):
            raise ValueError("two of its keys stand for one column")
        if "\\u" in line and UNSTORABLE.search("".join(_strings(members))):
            raise ValueError("it holds a NUL character, or half of a surrogate pair")
        names = self.columns.names
        given = {self.positions[key]: value for key, value in members.items()}
        values = [self._value(given.get(at), kind) for at, kind in enumerate(self.columns.kinds)]
        if len(given) == len(names):
            return values, ()
        return values, tuple(name for at, name in enumerate(names) if at not in given)

    def _value(self, value: Any, kind: ValueKind) -> Value:
        plain = _plain(value, kind)
        if isinstance(plain, str) and plain in self.nulls:
            return None
        if isinstance(value, _Number):
            return unmistakable(value, kind, self.decimal, beside_text=self.beside_local_text)
        return plain


def unmistakable(number: str, kind: ValueKind, decimal: str | None, *, beside_text: bool) -> str:
    """A typed number, spelled so that whatever reads the other values' numbers cannot take it for another."""
    if kind not in _NUMBERS:
        return number
    if kind is ValueKind.INTEGER:
        number = _as_integer(number)
    if decimal:
        return number.replace(".", decimal)
    if (kind is ValueKind.INTEGER or beside_text) and _LIKE_THOUSANDS.fullmatch(number):
        return f"{number}0"
    return number


def array_of(written: str) -> Value:
    """From a list in JSON."""
    return _plain(_decoder.decode(written), ValueKind.ARRAY)


def open_json_lines(snapshot: Snapshot, options: FileOptions, expected: Expected, *, beside_text: bool) -> DataFile:
    """`beside_text` says that delimited files are loaded with it."""
    profile = _profiled(snapshot, expected)
    if not profile.header:
        remedy = "JSON Lines has one object on each line, and no [ ]."
        raise refusal("no line of it is a JSON object", Place(snapshot.name), remedy)
    uses = Counter[int]()
    for key, count in profile.uses.items():
        uses[profile.positions[key]] += count
    rare = {at for at in range(len(profile.header)) if 2 * uses[at] <= profile.objects}
    columns = expected.columns(profile.header, rare)
    source = _JsonLines(
        snapshot, profile.positions, columns, options.nulls, options.decimal, beside_text or profile.has_local_text
    )
    return DataFile(
        snapshot.name,
        columns.names,
        source.records,
        form=Form.JSON_LINES,
        omitted=frozenset(name for at, name in enumerate(columns.names) if uses[at] < profile.objects),
        skipped=profile.blank_lines,
        ignored=columns.ignored,
        places=columns.places,
        header=columns.header,
    )


def _members(line: str) -> dict[str, Any] | str:
    """The line's object, or what is wrong with it."""
    if fault := fault_of(line):
        return fault
    try:
        value = _decoder.decode(line.removeprefix("\ufeff"))  # files that are joined end to end have several
    except (ValueError, RecursionError) as error:
        return f"it is not valid JSON: {getattr(error, 'msg', error)}"
    return value if isinstance(value, dict) else "it is not a JSON object"


def _has_twins(members: Mapping[str, Any], positions: Mapping[str, int]) -> bool:
    return len({positions[key] for key in members}) < len(members)


def _as_integer(written: str) -> str:
    """7.0 and 7e0 are 7. What is no integer of a size that a column can hold stays as it is."""
    if written.isdigit() or not re.fullmatch(r"-?[\d.]+(e[-+]?\d{1,3})?", written, re.I):
        return written
    number = Decimal(written)
    if number.adjusted() < 40 and number == number.to_integral_value():
        return str(int(number))
    return written


def _plain(value: Any, kind: ValueKind) -> Value:
    if value is None:
        return None
    if isinstance(value, list) and kind is ValueKind.ARRAY:
        return [_plain(item, kind) for item in value]
    if isinstance(value, str) and kind is not ValueKind.JSON:
        return value
    return _written(value)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_written(key)}: {_written(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_written, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _strings([*value, *value.values()])
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member)
    elif isinstance(value, str):
        yield value
