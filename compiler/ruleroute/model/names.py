import hashlib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeVar

# In which migration tools note how far they have come. Each tool changes its own as it likes.
MIGRATION_TABLES = """
    alembic_version alembic_version_* *_alembic_version migrate_version django_migrations
    flyway_schema_history databasechangelog databasechangeloglock schema_migrations
    ar_internal_metadata __efmigrationshistory __migrationhistory _prisma_migrations
    knex_migrations knex_migrations_lock sequelizemeta goose_db_version _sqlx_migrations
    __diesel_schema_migrations atlas_schema_revisions doctrine_migration_versions _yoyo_* yoyo_lock
""".split()


@dataclass(frozen=True, slots=True, order=True)
class TableName:
    """A table as the catalog spells it: folded, unquoted, and with its schema. Only a file or a replay has none."""

    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    @staticmethod
    def stored(text: str) -> "TableName":
        """Of a target, from the text that a run has stored."""
        schema, _, name = text.partition(".")
        return TableName(schema, name)


Name = TypeVar("Name", str, TableName)


def spelled(name: Name, known: Collection[Name], key: Callable[[str], str]) -> Name:
    """The name as it is spelled among the known ones, for engines that ignore case; or as it is."""
    if name in known:
        return name
    return next((other for other in known if key(str(other)) == key(str(name))), name)


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


@lru_cache(maxsize=1 << 16)
def words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(re.sub(r"(?<=[A-Z]{2})s\b", "S", name)))


def digest(text: str, length: int = 16) -> str:
    """A short hash. Users store these in constraint names, marks and history: never change it."""
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def shortened(name: str, fits: Callable[[str], bool]) -> str:
    """The name, or as much of it as fits together with a hash of the whole."""
    if fits(name):
        return name
    stem = name[:200]
    suffix = "_" + digest(name, 8)
    while not fits(stem + suffix):
        stem = stem[:-1]
    return stem.rstrip("_") + suffix


def fits(pattern: str, name: str) -> bool:
    """A shell pattern, in any case."""
    return name.lower() == pattern.lower() or fnmatchcase(name.lower(), pattern.lower())
