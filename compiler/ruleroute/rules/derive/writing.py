"""Lays out entries as a rule file, with the comments and blank lines that a dumper cannot write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ruleroute.diagnostics import printable
from ruleroute.model.names import TableName
from ruleroute.rules.derive.entries import Entry, Setting
from ruleroute.rules.file.dumper import Bracketed, dump, scalar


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
    lines = _mapping_lines(entry.settings)
    comments = [comment_line(text[0].upper() + text[1:]) for text in entry.comments]
    return [*comments, f"- {lines[0]}", *indented(lines[1:], 2)]


def comment_line(text: str) -> str:
    return "# " + printable(text)


def setting_lines(key: str, value: Setting) -> list[str]:
    return _mapping_lines({key: value})


def _mapping_lines(settings: Mapping[str, Setting]) -> list[str]:
    return dump(_with_brackets(settings)).splitlines()


def _with_brackets(value: Setting) -> object:
    if isinstance(value, Mapping):
        return {key: _with_brackets(inner) for key, inner in value.items()}
    if isinstance(value, str | int):
        return value
    return Bracketed(value)
