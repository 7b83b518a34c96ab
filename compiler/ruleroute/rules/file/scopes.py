"""Reads the names and patterns of tables, with their schemas as --schema-map has them."""

import re
from collections.abc import Mapping

from ruleroute.diagnostics import Diagnostics, Place, closest, refusal
from ruleroute.model.patterns import ANY, Part, Scope, is_pattern
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.fields import Sql

_QUOTED = r""""[^"]*"|\[[^]]*]|`[^`]*`"""
# One part of a dotted name.
PART = rf"""(?:{_QUOTED}|[^."[`(])+"""
_PATTERN = re.compile(r"[\w$*?-]+")


class Schemas:
    def __init__(self, sql: Sql, given: Mapping[str, str], found: Diagnostics) -> None:
        self.sql = sql
        self.map: dict[str, Part] = {}
        self._given_keys = set()
        for old, new in ((self._given(old), self._given(new)) for old, new in given.items()):
            self._given_keys.add(self._key(old))
            if self._key(old) != self._key(new):
                # A tenant stays one, with the same names and marks, though it is the only one.
                self.map[self._key(old)] = Part(new.text, is_pattern=True) if old.is_pattern else new
        # As the rule files have them.
        self.written: set[str] = set()
        self.patterns: set[str] = set()
        for old, new in self.map.items():
            if (key := self._key(new)) in self.map:
                found.error(f"--schema-map renames {old} to {key}, and that again", remedy="Give each its last name.")

    def _given(self, text: str) -> Part:
        if _PATTERN.fullmatch(text) and is_pattern(text):
            return Part(text, is_pattern=True)
        return self.named(self.sql.folded(text))

    def named(self, name: str) -> Part:
        return Part(name, ignores_case=self.sql.ignores_case)

    def _key(self, part: Part) -> str:
        return part.text.lower() if part.is_pattern or part.ignores_case else part.text

    def renamed(self, schema: Part) -> Part:
        self.written.add(self._key(schema))
        return self.map.get(self._key(schema), schema)

    def is_given_up(self, schema: str) -> bool:
        """Whether the rules are meant for another in its place."""
        return self._key(self.named(schema)) in self.map

    @property
    def plain(self) -> dict[str, str]:
        """Without the patterns."""
        return {old: new.text for old, new in self.map.items() if not new.is_pattern}

    def part(self, text: str, place: Place) -> Part:
        if not is_pattern(re.sub(_QUOTED, "", text)):
            return self.named(self.sql.identifier(text, place, "core"))
        if not _PATTERN.fullmatch(text.strip()):
            remedy = "Write letters, digits, _ and -, with * for any characters and ? for one: tenant_*.member"
            raise refusal(f"{text!r} is not a pattern", place, remedy)
        return Part(text.strip(), is_pattern=True)

    def _parts(self, text: str, place: Place) -> list[Part]:
        if not is_pattern(re.sub(_QUOTED, "", text)):
            return [self.named(name) for name in self.sql.name(text, place, 2, "core.customer")]
        if not (parts := re.fullmatch(rf"({PART})(?:\.({PART}))?", text)):
            raise refusal(f"{text!r} is not a pattern like tenant_*.member", place, "Write a schema and a table.")
        return [self.part(part, place) for part in parts.groups() if part]

    def scope(self, text: str, place: Place) -> Scope:
        *_, schema, table = self.named(self.sql.default_schema), *self._parts(text, place)
        if schema.is_pattern:
            self.patterns.add(schema.text)
        return Scope(self.renamed(schema), table)

    def excluded(self, value: Value) -> list[Scope]:
        """One name may be a table's or a schema's."""
        *schema, name = self._parts(read.text(value), value.place)
        if schema:
            return [Scope(self.renamed(schema[0]), name)]
        return [Scope(ANY, name), Scope(self.map.get(self._key(name), name), ANY)]

    def report_unused(self, others: set[str], found: Diagnostics) -> None:
        """A misspelt one would have the command work on the very schema that it was to keep out of."""
        written = self.written | others
        for old in sorted(self._given_keys - written):
            guess = closest(old, written)
            remedy = f"Did you mean {guess}?" if guess else f"They name: {', '.join(sorted(written)) or 'none'}."
            found.error(f"--schema-map {old}: the rules name no such schema", remedy=remedy)
