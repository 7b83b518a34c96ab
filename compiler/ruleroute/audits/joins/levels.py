"""What a scan finds in one level of a query, before any name is looked up."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ruleroute.audits.joins.tokens import Name

# Looking a name up must take a bounded time, whatever the text.
_DEEPEST = 32
MOST_SOURCES = 256


@dataclass(frozen=True, eq=False, slots=True)
class Source:
    """An item of a FROM."""

    # Empty for a derived table or a placeholder.
    name: Name
    alias: str | None
    position: int


@dataclass(eq=False, slots=True)
class Level:
    outer: "Level | None" = None
    verb: str = ""
    sources: list[Source] = field(default_factory=list)
    ctes: set[str] = field(default_factory=set)
    # The first name is looked up in the level that comes with it: that of `x IN (SELECT y ...)` in the outer one.
    equalities: list[tuple["Level", Name, Name]] = field(default_factory=list)
    # A column of a USING, with the sources on its left and on its right.
    shared: list[tuple[str, slice, slice]] = field(default_factory=list)

    def outwards(self) -> Iterator["Level"]:
        level: Level | None = self
        for _ in range(_DEEPEST):
            if level is None:
                return
            yield level
            level = level.outer

    def add(self, source: Source) -> None:
        # An UPDATE or a DELETE may name an item of its FROM as its target.
        if self.verb in ("UPDATE", "DELETE") and len(self.sources) < MOST_SOURCES and self.sources:
            target = self.sources[0]
            if target.alias is None and target.name in (source.name, (source.alias,)) and source.alias is None:
                return
            if target.alias is None and target.name == (source.alias,):
                del self.sources[0]
        if len(self.sources) < MOST_SOURCES:
            self.sources.append(source)
