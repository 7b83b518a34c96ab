"""The columns that the models declare nullable in so many words. `Column.nullable` is True by default as well."""

from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapper


def declared_nullable(tables: Collection[sa.Table]) -> list[sa.Column[Any]]:
    columns = [column for table in tables for column in _by_argument(table)]
    known = set(tables)
    return columns + [column for column in _by_annotation(DeclarativeBase) if column.table in known]


def _by_argument(table: sa.Table) -> list[sa.Column[Any]]:
    """A primary key makes its columns NOT NULL unless they say `nullable=True`. So a copy gets one on all of them."""
    copy = table.to_metadata(sa.MetaData())
    for column in copy.columns:
        column.primary_key = True  # or SQLAlchemy warns that the two keys differ
    copy.append_constraint(sa.PrimaryKeyConstraint(*copy.columns))
    return [table.columns[column.key] for column in copy.columns if column.nullable]


def _by_annotation(base: type) -> Iterator[sa.Column[Any]]:
    """The columns of the ORM's classes that an annotation such as `Mapped[int | None]` has made nullable."""
    models: list[type] = base.__subclasses__()
    for model in models:
        annotated = {name for parent in model.__mro__ for name in getattr(parent, "__annotations__", ())}
        mapper: Mapper[Any] | None = sa.inspect(model, raiseerr=False)
        if mapper:
            columns = (column for name, column in mapper.columns.items() if name in annotated)
            yield from (column for column in columns if isinstance(column, sa.Column) and column.nullable)
        yield from _by_annotation(model)
