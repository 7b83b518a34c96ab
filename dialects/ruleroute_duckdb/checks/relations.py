"""Keeps a run's relations: those that are worth it as temporary tables, and the others as parts of a WITH."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ruleroute.sql.graph.relations import Relation, as_one_query
from ruleroute_duckdb.connection import Connection
from ruleroute_duckdb.sql.syntax import SYNTAX

_NAME = re.compile(r"\bruleroute_\d+_\w+")


class Relations:
    """A view would be bound when it is created, which takes longer than a small run."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._views: dict[str, Relation] = {}
        self._tables: list[str] = []

    def create(self, relation: Relation) -> None:
        if not relation.materialized:
            self._views[relation.name] = relation
            return
        self.connection.rows(f"CREATE TEMPORARY TABLE {relation.name} AS {self.whole(relation.sql)}")
        self._tables.append(relation.name)

    def whole(self, query: str) -> str:
        """With the definitions that it needs."""
        needed = set(_NAME.findall(query))
        parts: list[Relation] = []
        for name, view in reversed(self._views.items()):
            if name in needed:
                parts.insert(0, view)
                needed.update(_NAME.findall(view.sql))
        return as_one_query(parts, f"SELECT * FROM (\n{query}\n)", SYNTAX) if parts else query

    def rows(self, query: str) -> list[Any]:
        return self.connection.rows(self.whole(query))

    def stream(self, query: str) -> Iterator[Any]:
        return self.connection.stream(self.whole(query))

    def type_of(self, value: str, rows: str) -> str:
        ((_, storage),) = self.connection.columns(self.whole(f"SELECT {value} FROM {rows}"))
        return storage

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        views = dict(self._views)
        tables = len(self._tables)
        try:
            yield
        except Exception:
            self._views = views
            while len(self._tables) > tables:
                self.connection.rows(f"DROP TABLE {self._tables.pop()}")
            raise
