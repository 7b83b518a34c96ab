"""What an application's own description of its tables, such as SQLAlchemy's, says to a plan."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Table
from ruleroute.model.steps import Addition


@dataclass(frozen=True)
class Models:
    tables: Mapping[TableName, Table] = field(default_factory=dict)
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
