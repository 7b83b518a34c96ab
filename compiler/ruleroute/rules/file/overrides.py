"""What --var and --schema-map say, before any rule file is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruleroute.diagnostics import refusal
from ruleroute.support.arguments import SchemaMap, Vars, as_texts


class Typed(str):
    """A value from the command line, where 18 may be a number or a text."""


@dataclass(frozen=True)
class Overrides:
    variables: Mapping[str, object] = field(default_factory=dict)
    schemas: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.variables or self.schemas)

    def refuse_to_write(self, option: str) -> None:
        if self.schemas:
            remedy = "Run it where the schemas are called as in the rules, and leave out --schema-map."
            raise refusal(f"with --schema-map, {option} would put the other names into the rule file", remedy=remedy)

    @staticmethod
    def of(variables: Vars | None, schema_map: SchemaMap | None) -> "Overrides":
        return Overrides(_pairs(variables, "--var", "min_age=21"), _pairs(schema_map, "--schema-map", "core=core_dev"))


def _pairs(given: Mapping[str, Any] | str | Sequence[str] | None, option: str, example: str) -> dict[str, Any]:
    pairs: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {}
    for text in () if isinstance(given, Mapping) else as_texts(given):
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise refusal(f"{option} takes a name, `=` and a value", remedy=f"For example: {option} {example}")
        if pairs.setdefault(name, Typed(value)) != value:
            raise refusal(f"{option} gives {name} two values", remedy="Give it once.")
    for name, value in pairs.items():
        if value is None or (isinstance(value, str) and not value.strip()):
            remedy = "Give it a value, or leave it out."
            raise refusal(f"{option} {name} is empty, as from an unset variable", remedy=remedy)
    return pairs
