"""Finds an installed engine by its name or by a URL."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from ruleroute.diagnostics import Place, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Language
from ruleroute.model.schema import Column
from ruleroute.model.value_types import Type

# The dialect of a rule file that names none.
DEFAULT = "postgres"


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
        raise refusal(f"unknown dialect {name!r}", place, f"Write {' or '.join(installed())}.")
    return _loaded(name)


def of_constraints(engine: Dialect) -> Dialect:
    """The dialect in which the engine's schema gives its constraints: its own, if it can read that."""
    return engine if isinstance(engine.lexicon, Language) else _loaded(DEFAULT)


def type_of(column: Column) -> Type:
    """The name of a type starts with that of its dialect, as in `sqlserver:int`, unless that is the default one."""
    owner = column.type.partition(":")[0]
    return _loaded(owner if owner in installed() else DEFAULT).lexicon.column_type(column)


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
    for engine in map(_loaded, installed()):
        if url := engine.ambient_url():
            return url
    return None


def for_url(url: str) -> Dialect:
    # "postgresql+psycopg://" names a driver too. A string of keywords has the scheme "".
    scheme = url.partition("://")[0].partition("+")[0] if "://" in url else ""
    for dialect in map(_loaded, installed()):
        if scheme in dialect.url_schemes and (scheme or "=" in url):
            return dialect
    # The URL is not repeated, since it may hold a password.
    raise refusal(
        "the database is not given as a URL of a supported engine",
        remedy="Write --db postgresql://user@host:5432/database, or mssql+mssqlpython://user@host/database.",
    )
