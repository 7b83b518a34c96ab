"""Patterns for tables, and the tenants that they make of schemas."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from ruleroute.model.names import TableName


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    """It is held against other patterns too, and ? is narrower than *."""
    return re.compile(re.sub(r"(\\\*)+", ".*", re.escape(pattern)).replace(r"\?", "[^*]"), re.I | re.S)


@dataclass(frozen=True, slots=True)
class Part:
    """A schema's or a table's name, or a pattern for it. In a pattern, case does not count."""

    text: str
    is_pattern: bool = False
    ignores_case: bool = False

    def fits(self, name: str) -> bool:
        if self.is_pattern:
            return bool(_compiled(self.text).fullmatch(name))
        return name.lower() == self.text.lower() if self.ignores_case else name == self.text


ANY = Part("*", is_pattern=True)


@dataclass(frozen=True, slots=True)
class Scope:
    """The tables that one entry of a rule file is for."""

    schema: Part
    table: Part
    excluded: tuple["Scope", ...] = ()

    def __str__(self) -> str:
        return f"{self.schema.text}.{self.table.text}"

    @property
    def is_pattern(self) -> bool:
        return self.schema.is_pattern or self.table.is_pattern

    @property
    def name(self) -> TableName:
        """For a pattern, that of a table which stands in for those that it may match."""
        return TableName(self.schema.text, self.table.text)

    def fits(self, name: TableName) -> bool:
        is_within = self.table.fits(name.name) and self.schema.fits(name.schema)
        return is_within and not any(other.fits(name) for other in self.excluded)

    def is_narrower_than(self, other: "Scope") -> bool:
        def holds(outer: Scope, inner: Scope) -> bool:
            return outer.schema.fits(inner.schema.text) and outer.table.fits(inner.table.text)

        return not self.is_pattern or (holds(other, self) and not holds(self, other))


def widest(scopes: Iterable[Scope]) -> str | None:
    """Of the patterns for schemas among them."""
    patterns = [scope.schema for scope in scopes if scope.schema.is_pattern]
    best = max(patterns, key=lambda one: sum(one.fits(other.text) for other in patterns), default=None)
    return best.text if best else None


def without_tenant(meaning: str, tenant: str | None) -> str:
    """A rule's `meaning` as it is for every tenant. It is hashed and stored: never change it."""
    if tenant is None:
        return meaning
    return meaning.replace(f"[{json.dumps(tenant)}, ", '["*", ').replace(f"\0{tenant}.", "\0*.")
