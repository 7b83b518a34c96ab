"""What --schema-map does to the name of a schema."""

import re
from dataclasses import dataclass

from ruleroute.model.names import TableName


@dataclass(frozen=True)
class Renames:
    # Each old name with its new one. Either both have one *, which stands for the same text, or neither has.
    pairs: tuple[tuple[str, str], ...] = ()
    ignores_case: bool = False

    def __bool__(self) -> bool:
        return bool(self.pairs)

    def actual(self, schema: str) -> str:
        """For a name as the rules have it. One that is new already stays."""
        return next(iter(self._other_names(schema, self.pairs)), schema)

    def table(self, name: TableName) -> TableName:
        return TableName(self.actual(name.schema), name.name) if self.pairs and name.schema else name

    def written(self, schema: str) -> list[str]:
        """What the rules call it. Several of their schemas may have become one."""
        return self._other_names(schema, tuple((new, old) for old, new in self.pairs)) or [schema]

    def is_given_up(self, schema: str) -> bool:
        """Whether the rules are meant for another in its place."""
        return self.actual(schema) != schema

    def _other_names(self, schema: str, pairs: tuple[tuple[str, str], ...]) -> list[str]:
        names = []
        for this, other in sorted(pairs, key=lambda pair: "*" in pair[0]):
            # tenant_dev_a fits both tenant_* and tenant_dev_*, and is one of the latter.
            if (found := self._match(this, schema)) and not (len(other) > len(this) and self._match(other, schema)):
                names.append(other.replace("*", "".join(found.groups())))
        return names

    def _match(self, name: str, schema: str) -> re.Match[str] | None:
        flags = re.I if self.ignores_case or "*" in name else re.NOFLAG
        return re.fullmatch(re.escape(name).replace(r"\*", "(.*)"), schema, flags)
