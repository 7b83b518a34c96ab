"""What an application's own description of its tables, such as SQLAlchemy's, says to a plan."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Table
from ruleroute.model.steps import Addition, Existing


@dataclass(frozen=True)
class Models:
    tables: Mapping[TableName, Table] = field(default_factory=dict)
    # Whether the same revision brings the schema in line with them. Otherwise they only tell what is shared with them.
    are_migrated: bool = False
    # The tables that they create, and the columns that they add to others.
    new_tables: Collection[TableName] = ()
    new_columns: Collection[tuple[TableName, str]] = ()
    # The constraints that the models are about to give to tables which exist. The schema shows them already.
    pending: Collection[tuple[TableName, Constraint]] = ()
    # The constraints that the models would drop, by name; a NOT NULL by its column's.
    dropped: Collection[tuple[TableName, str]] = ()
    # The columns that are declared nullable in so many words.
    nullable: Collection[tuple[TableName, str]] = ()
    # The name that the project's convention gives to a constraint, if any.
    convention: Callable[[Addition], str | None] = lambda addition: None
    # Whether one of the project's revisions has this name in it.
    has_used: Callable[[str], bool] = lambda name: False

    def is_pending(self, existing: Existing) -> bool:
        return bool(self.pending) and (existing.table, existing.constraint) in self.pending  # hashing a tree is slow
