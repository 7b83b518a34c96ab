"""Finds an installed engine by its name or by a URL."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from ruleroute.diagnostics import Place, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.model.schema import Column
from ruleroute.model.value_types import Type

# The dialect of a rule file that names none.
DEFAULT = "postgres"
EMBEDDED = "duckdb"


@cache
def installed() -> dict[str, EntryPoint]:
    """None is imported before it is needed."""
    return {point.name: point for point in sorted(entry_points(group="ruleroute.dialects"), key=lambda p: p.name)}


@cache
def _loaded(name: str) -> Dialect:
    dialect: Dialect = installed()[name].load()()
    return dialect


def named(name: str, place: Place | None = None) -> Dialect:
    if name not in installed():
        raise refusal(f"unknown dialect {name!r}", place, f"Write {_one_of(list(installed()))}.")
    return _loaded(name)


def embedded() -> Dialect:
    """The engine that needs no server."""
    return _loaded(EMBEDDED)


def declared_type(column: Column) -> Type:
    """The name of a type starts with that of its dialect, as in `sqlserver:int`, unless that is the default one."""
    owner = column.type.partition(":")[0]
    return _loaded(owner if owner in installed() else DEFAULT).lexicon.column_type(column)


def type_of(column: Column) -> Type:
    """With the digits that its values have, where those are known."""
    kind = declared_type(column)
    if column.limits:
        kind = replace(kind, ignores_case=column.limits.ignores_case)
    if column.digits is None:
        return kind
    return replace(kind, precision=max(sum(column.digits), 1), scale=column.digits.scale)


@dataclass(frozen=True, slots=True)
class Server:
    """What the user says of the server that is to run the SQL."""

    version: int | None = None
    online: bool = False

    def running(self, dialect: Dialect) -> Dialect:
        if self.version not in (None, *dialect.versions):
            remedy = f"Write --server-version {_one_of([str(version) for version in dialect.versions])}."
            raise refusal(f"ruleroute knows no {dialect.title} {self.version}", remedy=remedy)
        engine = copy(dialect)
        engine.version = self.version or dialect.versions[0]
        engine.online = self.online
        return engine


def _one_of(words: Sequence[str]) -> str:
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} or {words[-1]}"


def name_key(*dialects: Dialect) -> Callable[[str], str]:
    """Case counts for nothing in a name if either the rules' dialect or the engine ignores it."""
    keys = [dialect.lexicon.name_key for dialect in dialects]
    return next((key for key in keys if key("A") == key("a")), keys[0])


def ambient_url() -> str | None:
    """Only the default dialect has variables of its own."""
    return _loaded(DEFAULT).ambient_url()


def for_url(url: str) -> Dialect:
    # "postgresql+psycopg://" names a driver too. A string of keywords has the scheme "".
    scheme = url.partition("://")[0].partition("+")[0] if "://" in url else ""
    # The likeliest first, so that no other need be imported.
    for dialect in map(_loaded, sorted(installed(), key=lambda name: (name != scheme, name != DEFAULT))):
        if dialect.takes(url, scheme):
            return dialect.at(url)
    # The URL is not repeated, since it may hold a password.
    raise refusal(
        "the database is not given as a URL of a supported engine",
        remedy=(
            "Write --db postgresql://user@host:5432/database, mssql+mssqlpython://user@host/database "
            "or duckdb:///file.duckdb. For Spark, write sc://host, spark://host:7077 or local[4]."
        ),
    )
