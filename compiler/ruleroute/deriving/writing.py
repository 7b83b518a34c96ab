"""Writes entries as YAML."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import yaml

from ruleroute.deriving.entries import Entry, Setting
from ruleroute.diagnostics import printable
from ruleroute.model.names import TableName

_WIDTH = 116
_RESOLVER = yaml.resolver.Resolver()


@dataclass(frozen=True)
class Section:
    """One table of the file."""

    table: TableName
    key: str
    source: str | None
    entries: Sequence[Entry]


def document(dialect: str, sections: Sequence[Section]) -> str:
    tables = "\n".join("\n".join(indented(section_lines(section), 2)) + "\n" for section in sections)
    return f"version: 1\ndialect: {dialect}\ntables:\n{tables}"


def indented(lines: Sequence[str], columns: int) -> list[str]:
    return [" " * columns + line for line in lines]


def section_lines(section: Section) -> list[str]:
    lines = [f"source: {scalar(section.source)}"] if section.source else []
    return [f"{scalar(section.key)}:", *indented([*lines, *rules_lines(section.entries)], 2)]


def rules_lines(entries: Sequence[Entry]) -> list[str]:
    return ["rules:" if entries else "rules: []", *indented([line for e in entries for line in entry_lines(e)], 2)]


def entry_lines(entry: Entry) -> list[str]:
    lines = [line for key, value in entry.settings.items() for line in setting_lines(key, value)]
    comments = [comment_line(text[0].upper() + text[1:]) for text in entry.comments]
    return [*comments, f"- {lines[0]}", *indented(lines[1:], 2)]


def comment_line(text: str) -> str:
    return "# " + printable(text)


def setting_lines(key: str, value: Setting) -> list[str]:
    key = scalar(key)
    if isinstance(value, int):
        return [f"{key}: {json.dumps(value)}"]
    if isinstance(value, Mapping):
        return [
            f"{key}:" + " {}" * (not value),
            *indented([line for name, text in value.items() for line in setting_lines(name, text)], 2),
        ]
    if isinstance(value, str):
        # In a block, SQL's own quotes need no doubling.
        parts = value.split("\n")
        is_tidy = value == value.strip() and all(part.isprintable() and part == part.rstrip() for part in parts)
        as_block = scalar(value) != value and ("'" in value or len(parts) > 1) and is_tidy
        return [f"{key}: |-", *indented(parts, 2)] if as_block else [f"{key}: {scalar(value)}"]
    lines = [f"{key}: ["]
    for item in ("null" if item is None else scalar(item, in_list=True) for item in value):
        if len(lines[-1]) + len(item) > _WIDTH - 10 and not lines[-1].endswith("["):
            lines[-1:] = [lines[-1].rstrip(), " " * (len(key) + 3)]
        lines[-1] += f"{item}, "
    return [*lines[:-1], lines[-1].removesuffix(", ") + "]"]


@lru_cache(maxsize=4096)
def scalar(text: str, *, in_list: bool = False) -> str:
    """Unquoted where every YAML reader would take it for this same text."""
    if not text.isprintable():
        return '"' + "".join(c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text) + '"'
    plain = re.fullmatch(r"[\w(](.*[^\s:])?", text) and not re.search(r"[][{},:?]|\s#" if in_list else r":\s|\s#", text)
    if plain and _RESOLVER.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str"):  # type: ignore[no-untyped-call, unused-ignore]
        return text
    return (
        json.dumps(text, ensure_ascii=False) if "'" in text and '"' not in text else "'" + text.replace("'", "''") + "'"
    )
