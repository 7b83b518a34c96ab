"""Where a project's models, seeds, snapshots and sources are in the database."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ruleroute.diagnostics import refusal
from ruleroute.interop.importers.builds import Build
from ruleroute.interop.importers.draft import Draft
from ruleroute.interop.importers.items import Item
from ruleroute.model.names import TableName

_QUOTED = r"""\s*['"]([^'"]+)['"]\s*"""
_CALL = re.compile(rf"(ref|source)\s*\({_QUOTED}(?:,{_QUOTED})?(?:,\s*(?:v|version)\s*=\s*['\"]?([\w.]+)['\"]?\s*)?\)")
REFERENCE = re.compile(rf"\{{\{{\s*{_CALL.pattern}\s*}}}}")


def folded(draft: Draft, table: TableName, quoting: Mapping[str, Item]) -> TableName:
    """The engine folds what dbt is told not to quote."""

    def part(key: str, name: str) -> str:
        return name if key not in quoting or quoting[key].flag(True) else draft.parts(name)[-1]

    return TableName(part("schema", table.schema), part("identifier", table.name))


def default_alias(name: str, version: str | None = None) -> str:
    return f"{name}_v{version.replace('.', '_')}" if version else name


@dataclass
class Relations:
    draft: Draft
    # By a model's name, with its version behind a dot and perhaps its package before a slash; by a source's and its
    # table's. A text says why there is none.
    known: dict[tuple[str, ...], TableName | str] = field(default_factory=dict)
    # Whether all of the project is known, so that dbt's defaults need not stand in for the rest.
    is_complete: bool = False
    # The target's schema, where a manifest shows it.
    target: str | None = None
    # The project's own macros, by the name that each overrides.
    macros: dict[str, str] = field(default_factory=dict)

    @property
    def schema(self) -> str:
        return self.target or self.draft.default_schema()

    def note_macros(self, names: Iterable[str]) -> None:
        """One such as default__test_unique stands in for test_unique."""
        self.macros |= {name.rpartition("__")[2]: name for name in names}

    def table(self, key: tuple[str, ...]) -> TableName:
        found = self.known.get(key)
        if isinstance(found, str):
            raise refusal(found)
        if found is not None:
            return found
        if self.is_complete:
            raise refusal(f"{'.'.join(key)} is not in this project; for a package's tables, import the manifest")
        if len(key) == 2:
            source = TableName(*key)
            self.draft.unconstrained.add(source)
            return source
        model = TableName(self.schema, default_alias(*key[0].split(".", 1)))
        self.draft.builds.setdefault(model, Build("table", is_assumed=True))
        return model

    def called(self, written: str) -> TableName:
        """ref() and source() are read, not run."""
        bare = re.sub(r"^\{\{\s*(?:get_where_subquery\((.*)\)|(.*?))\s*}}$", r"\1\2", written.strip())
        if not (found := _CALL.fullmatch(bare)):
            if re.fullmatch(r'[\w."\[\] ]+', bare) and bare == written.strip():
                return self.draft.table(bare)
            raise refusal(f"{written} is no plain ref() or source()")
        return self.table(self.key_of(found))

    def key_of(self, found: re.Match[str]) -> tuple[str, ...]:
        if found[1] == "source":
            return found[2], found[3] or ""
        name = ".".join(filter(None, [found[3] or found[2], found[4]]))
        of_package = (f"{found[2]}/{name}",)
        return of_package if of_package in self.known else (name,)
