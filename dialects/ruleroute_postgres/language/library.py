"""The types, functions, operators and casts that a server has."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Schema

IMMUTABLE = "i"
CATALOG = "pg_catalog"


class Type(NamedTuple):
    # Bare for PostgreSQL's own, and with the schema otherwise. Arrays are not listed: see Library.type.
    name: str
    # As in pg_type: b(ase), c(omposite), d(omain), e(num), p(seudo), r(ange) or m(ultirange).
    kind: str
    category: str
    preferred: bool = False
    # A domain's base type, or what a range is a range of.
    inner: str | None = None
    input_volatility: str = "s"
    output_volatility: str = "s"
    # Of a domain: its base type as SQL, with the modifier.
    base_sql: str | None = None
    # Of a domain that DDL creates. A catalog has these on the columns.
    default: str | None = None
    collation: str | None = None


class Routine(NamedTuple):
    """A function or an operator."""

    schema: str
    name: str
    args: Sequence[str]
    result: str
    volatility: str
    # As in pg_proc: f(unction), a(ggregate) or w(indow); and s for one that returns a set.
    kind: str = "f"
    variadic: str | None = None
    defaults: int = 0
    # The CREATE FUNCTION of a user's function, whose declared volatility is not taken on trust.
    # Empty where it cannot be read, and None for the functions of PostgreSQL and its extensions.
    definition: str | None = None


class Cast(NamedTuple):
    source: str
    target: str
    # As in pg_cast: i(mplicit), a(ssignment) or e(xplicit).
    context: str
    # None where the cast goes through the types' text forms.
    volatility: str | None


@dataclass(eq=False)
class Library:
    types: dict[str, Type] = field(default_factory=dict)
    functions: dict[str, list[Routine]] = field(default_factory=lambda: defaultdict(list))
    operators: dict[str, list[Routine]] = field(default_factory=lambda: defaultdict(list))
    casts: dict[tuple[str, str], Cast] = field(default_factory=dict)
    search_path: tuple[str, ...] = ("public",)
    # By name: the schemas that have a collation of the user's.
    collations: dict[str, list[str]] = field(default_factory=dict)
    # The types for which DDL creates operators. Those are not read.
    overloaded: set[str] = field(default_factory=set)
    # What users' types demand: the labels of enums, and the constraints of domains on their VALUE.
    labels: dict[str, list[str]] = field(default_factory=dict)
    domains: dict[str, list[Constraint]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def of(cls, rows: Mapping[str, Iterable[Sequence[Any]]]) -> "Library":
        """From the rows of schema/library_reader.py."""
        library = cls()
        library.types = {row[0]: Type(*row) for row in rows["types"]}
        library.casts = {(row[0], row[1]): Cast(*row) for row in rows["casts"]}
        for key, routines in (("functions", library.functions), ("operators", library.operators)):
            for row in rows[key]:
                routines[row[1]].append(Routine(*row))
        return library

    def type(self, name: str) -> Type | None:
        if name.endswith("[]"):
            return Type(name, "b", "A", inner=name[:-2]) if name[:-2] in self.types else None
        return self.types.get(name)

    def base(self, name: str) -> str:
        """The type beneath any domains."""
        while (found := self.types.get(name)) and found.kind == "d" and found.inner:
            name = found.inner
        return name

    def is_composite(self, name: str) -> bool:
        found = self.types.get(self.base(name))
        return found is not None and found.kind == "c"

    def storage(self, name: str, sql: str) -> str:
        """The SQL for a type, given as `sql`, once domains are taken away."""
        while (found := self.types.get(name)) and found.kind == "d" and found.inner and found.base_sql:
            name = found.inner
            sql = found.base_sql
        return sql

    def type_named(self, name: Sequence[str], search_path: Sequence[str] | None = None) -> str:
        """The key of a type as it is written. One that is not known is taken to be first on the path."""
        bare = name[-1].removesuffix("[]")
        brackets = name[-1].removeprefix(bare)
        schemas = [name[-2]] if len(name) > 1 else [CATALOG, *(search_path or self.search_path)]
        keys = [bare if schema == CATALOG else f"{schema}.{bare}" for schema in schemas]
        return next((key for key in keys if key in self.types), keys[min(1, len(keys) - 1)]) + brackets

    def collation_named(self, name: Sequence[str]) -> tuple[str, ...]:
        """The user's own with its schema, as the catalog gives it back, and PostgreSQL's without."""
        on_path = (schema for schema in self.search_path if schema in self.collations.get(name[-1], ()))
        schema = name[-2] if len(name) > 1 else next(on_path, CATALOG)
        return (name[-1],) if schema == CATALOG else (schema, name[-1])

    def visible(self, routines: Mapping[str, list[Routine]], name: Sequence[str]) -> list[Routine]:
        """The overloads that a name can mean; of two with equal arguments, the first on the path."""
        found: dict[tuple[str, ...], Routine] = {}
        for schema in [name[-2]] if len(name) > 1 else [CATALOG, *self.search_path]:
            for routine in routines.get(name[-1], ()):
                if routine.schema == schema:
                    found.setdefault(tuple(routine.args), routine)
        return list(found.values())


@cache
def builtin_library() -> Library:
    """PostgreSQL's own objects, as tests/scripts/generate_builtins.py took them from real servers."""
    return Library.of(json.loads((files(__package__) / "builtins.json").read_bytes()))


def new_library() -> Library:
    """A copy of those, which DDL may change."""
    builtin = builtin_library()
    library = Library(types=dict(builtin.types), casts=dict(builtin.casts))
    for copied, routines in ((library.functions, builtin.functions), (library.operators, builtin.operators)):
        copied |= {name: list(overloads) for name, overloads in routines.items()}
    return library


@dataclass(frozen=True)
class PostgresSchema(Schema):
    library: Library = field(default_factory=builtin_library)
    # The server's major version, where there is a server.
    version: int | None = None
    # Names that are in use and appear nowhere else here: of plain indexes, and of partitions' copies of foreign keys.
    taken: frozenset[TableName] = frozenset()

    def has_name(self, name: TableName) -> bool:
        return super().has_name(name) or (name in self.taken and name not in self._key_names)

    @cached_property
    def _key_names(self) -> set[TableName]:
        names = set()
        for table in self.tables.values():
            names |= {TableName(table.name.schema, key.name) for key in table.constraints if key.name}
        return names


def library_of(schema: Schema) -> Library:
    return schema.library if isinstance(schema, PostgresSchema) else builtin_library()


def version_of(schema: Schema) -> int:
    """0 where it is not known, so that only what every version has is used."""
    return (schema.version or 0) if isinstance(schema, PostgresSchema) else 0
