"""Reads the names and patterns of tables, and what --schema-map says of their schemas."""

import re
from collections.abc import Mapping

from ruleroute.diagnostics import Diagnostics, Place, closest, refusal
from ruleroute.model.patterns import ANY, Part, Scope, is_pattern
from ruleroute.model.renames import Renames
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.entries import Exclusion
from ruleroute.rules.file.fields import Sql

_QUOTED = r""""[^"]*"|\[[^]]*]|`[^`]*`"""
# One part of a dotted name.
PART = rf"""(?:{_QUOTED}|[^."[`(])+"""
_PATTERN = re.compile(r"[\w$*?-]+")


class Schemas:
    def __init__(self, sql: Sql, given: Mapping[str, str], found: Diagnostics) -> None:
        self.sql = sql
        pairs = []
        for old, new in given.items():
            if not (old.count("*") == new.count("*") <= 1) or "?" in old + new:
                remedy = "Write one * on each side or on neither. To check or load one tenant, name it: 'tenant_a.*'."
                found.error(f"--schema-map {old}={new} does not give each schema one new name", remedy=remedy)
            else:
                pairs.append((old, new) if "*" in old else (sql.folded(old), sql.folded(new)))
        self.renames = Renames(tuple(pairs), sql.ignores_case)
        for old, new in pairs:
            if self.renames.is_given_up(new) and new.lower() != old.lower():
                found.error(f"--schema-map renames {old} to {new}, and that again", remedy="Give each its last name.")
        # The schemas, and the patterns for them, that the rule files have been seen to name.
        self.written: set[Part] = set()
        # The patterns among them, since each value of a rule file asks for these.
        self.patterns: set[str] = set()

    def named(self, name: str) -> Part:
        return Part(name, ignores_case=self.sql.ignores_case)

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
        self.written.add(schema)
        if schema.is_pattern:
            self.patterns.add(schema.text)
        return Scope(schema, table)

    def excluded(self, value: Value) -> Exclusion:
        """One name may be a table's or a schema's."""
        *schema, name = self._parts(read.text(value), value.place)
        scopes = (Scope(schema[0], name),) if schema else (Scope(ANY, name), Scope(name, ANY))
        return Exclusion(read.text(value), value.place, scopes)

    def report_unused(self, others: set[Part], found: Diagnostics) -> None:
        """A misspelt one would have the command work on the very schema that it was to keep out of."""
        written = self.written | others
        for old, _ in self.renames.pairs:
            given = Part(old, is_pattern(old), self.sql.ignores_case)
            if not any(given.fits(schema.text) or schema.fits(old) for schema in written):
                names = sorted(schema.text for schema in written)
                guess = closest(old, names)
                remedy = f"Did you mean {guess}?" if guess else f"They name: {', '.join(names) or 'none'}."
                found.error(f"--schema-map {old}: the rules name no such schema", remedy=remedy)
