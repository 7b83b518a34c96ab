"""Walks another tool's file, in which any key may be absent or of the wrong shape."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ruleroute.diagnostics import InputError, Place, refusal
from ruleroute.rules.file.document import Entries, Items, Member, Scalar, Value

TEMPLATE = re.compile(r"\{\{.*?}}|\{%.*?%}|\{#.*?#}|\$\{\s*[^\W\d][^}]*}", re.S)
NUMBER = r"[-+]?(?:\d{1,18}\.?\d{0,18}|\.\d{1,18})"


@dataclass(frozen=True)
class Item:
    """It is false where it is absent or null."""

    value: Value | None
    place: Place
    key: str = "this"

    def __bool__(self) -> bool:
        return self.value is not None and not (isinstance(self.value, Scalar) and self.value.is_null)

    def __getitem__(self, key: str) -> "Item":
        if self.is_mapping and key in self:
            assert isinstance(self.value, Entries)
            name, value = self.value.entries[key]
            return Item(value, name.place, key)
        if self and not self.is_mapping:
            raise self.refusal("must have keys with values")
        return Item(None, self.place, key)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, Entries) and key in self.value.entries

    def refusal(self, fault: str, remedy: str = "") -> InputError:
        return refusal(f"`{self.key}` {fault}", self.place, remedy)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, Entries)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, Items)

    @property
    def entries(self) -> dict[str, "Item"]:
        if self and not isinstance(self.value, Entries):
            raise self.refusal("must have keys with values")
        return {key: self[key] for key in self.value.entries} if isinstance(self.value, Entries) else {}

    @property
    def items(self) -> list["Item"]:
        """One value stands for a list of it."""
        if isinstance(self.value, Items):
            return [Item(value, value.place, self.key) for value in self.value.items]
        return [self] if self else []

    @property
    def written(self) -> str:
        if not self:
            raise self.refusal("is missing")
        if not isinstance(self.value, Scalar):
            raise self.refusal("must be one value")
        return self.value.text

    @property
    def text(self) -> str:
        if found := TEMPLATE.search(self.written):
            raise self.refusal(f"holds a template, which is never run: {' '.join(found[0].split())[:60]}")
        return self.written

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, Scalar) and self.value.plain and bool(re.fullmatch(NUMBER, self.value.text))

    @property
    def number(self) -> Decimal:
        if not re.fullmatch(NUMBER, self.text.strip()):
            raise self.refusal(f"must be a number, and is {self.text!r}")
        return Decimal(self.text)

    def flag(self, default: bool = False) -> bool:
        word = self.text.lower() if self else str(default).lower()
        if word not in ("true", "false", "yes", "no", "on", "off"):
            raise self.refusal(f"must be true or false, and is {self.text!r}")
        return word in ("true", "yes", "on")

    def choice(self, *words: str) -> str:
        """The first is the default."""
        word = self.text.lower() if self else words[0]
        if word not in words:
            raise self.refusal(f"is {self.text!r}, and only these are translated: {', '.join(filter(None, words))}")
        return word

    def one_of(self, *words: str) -> str:
        """It has no default."""
        if not self:
            raise self.refusal("is missing")
        return self.choice(*words)

    def only(self, *keys: str) -> None:
        """A key that is not understood may change the meaning."""
        for key, item in self.entries.items():
            if key not in keys:
                raise item.refusal("has no translation here")

    @property
    def data(self) -> Any:
        """As lists, dictionaries and texts."""
        if self.is_mapping:
            return {key: item.data for key, item in self.entries.items()}
        if self.is_list:
            return [item.data for item in self.items]
        return self.written if self else None

    @property
    def as_written(self) -> list[str]:
        """Its lines, or else its value as JSON, for a comment."""
        if self.value is None:
            return []
        line = self.place.line
        (last, column) = self.value.end
        lines = list(self.place.lines[line - 1 : last + bool(column)]) if line else []
        if not lines or len(lines[0]) > 300:
            return [json.dumps(self.data, ensure_ascii=False)]
        margin = len(lines[0]) - len(lines[0].lstrip())
        return [text[:margin].lstrip() + text[margin:] for text in lines if text.strip()]


def item_of(data: object, place: Place, key: str = "this") -> Item:
    """For what was not read as YAML."""

    def value(part: object) -> Value:
        if isinstance(part, dict):
            return Entries(place, True, {k: Member(Scalar(place, k, False), value(v)) for k, v in part.items()})
        if isinstance(part, list):
            return Items(place, True, [value(member) for member in part])
        return Scalar(place, part, False) if isinstance(part, str) else Scalar(place, json.dumps(part), True)

    return Item(value(data), place, key)
