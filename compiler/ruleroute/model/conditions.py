"""What a rule demands. The constraints that a schema already has are described by the same types."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ruleroute.model.expression import Expression, Node, negate
from ruleroute.model.names import TableName

Deferrable = Literal["immediate", "deferred"]
# A rule may say so, to insist on the default. A schema's foreign key has None for it.
NO_ACTION = "no action"


@dataclass(frozen=True, slots=True)
class NotNull:
    column: str


@dataclass(frozen=True, slots=True)
class Predicate:
    """A finding where the expression is `fails_on`. NULL is never a finding, as in a CHECK."""

    expression: Expression
    fails_on: bool
    # False where the CHECK does not pass to tables that inherit from this one.
    inherit: bool = True
    # False where the schema only declares it, and the gate alone rejects rows.
    enforced: bool = True

    @property
    def violation(self) -> Node:
        """The tree that is TRUE for a bad row."""
        return self.expression.tree if self.fails_on else negate(self.expression.tree)


@dataclass(frozen=True, slots=True)
class Unique:
    keys: tuple[Expression, ...]
    primary: bool = False
    nulls_equal: bool = False
    max_occurrence: int = 1
    index: bool = False
    deferrable: Deferrable | None = None
    # Columns that the index carries along, and what follows each key in it, such as DESC.
    include: tuple[str, ...] = ()
    orderings: tuple[str, ...] = ()
    # An ORDER BY, as expressions and what follows each: of the rows that share a key, the first is kept.
    keep: tuple[tuple[Expression, str], ...] = ()

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The key's columns, or None if a part of it is an expression."""
        columns = tuple(key.column for key in self.keys if key.column is not None)
        return columns if len(columns) == len(self.keys) else None


@dataclass(frozen=True, slots=True)
class ForeignKey:
    columns: tuple[str, ...]
    parent: TableName
    # Empty until routing has looked up the parent's primary key.
    parent_columns: tuple[str, ...]
    on_delete: str | None = None
    on_update: str | None = None
    deferrable: Deferrable | None = None
    # Columns in which NULL is a finding too, as under a NOT EXISTS without IS NOT NULL.
    flags_null: tuple[str, ...] = ()
    # MATCH FULL: a key is either all NULL or has a parent.
    match_full: bool = False
    # The columns that ON DELETE SET NULL or SET DEFAULT changes, if not all.
    on_delete_columns: tuple[str, ...] = ()
    enforced: bool = True

    @property
    def actions(self) -> tuple[str | None, ...]:
        return tuple(None if action == NO_ACTION else action for action in (self.on_delete, self.on_update))


@dataclass(frozen=True, slots=True)
class Exclusion:
    keys: tuple[Expression, ...]
    operators: tuple[str, ...]
    deferrable: Deferrable | None = None
    using: str = "gist"
    include: tuple[str, ...] = ()
    orderings: tuple[str, ...] = ()


Condition = NotNull | Predicate | Unique | ForeignKey | Exclusion


def expressions_of(condition: Condition) -> tuple[Expression, ...]:
    match condition:
        case Predicate(expression):
            return (expression,)
        case Unique(keys) | Exclusion(keys):
            return keys
    return ()


def parent_of(condition: Condition) -> TableName | None:
    return condition.parent if isinstance(condition, ForeignKey) else None


def all_expressions(condition: Condition, where: Expression | None) -> tuple[Expression, ...]:
    if where is None:
        return expressions_of(condition)
    return (*expressions_of(condition), where)


def with_expressions(condition: Condition, change: Callable[[Expression], Expression]) -> Condition:
    match condition:
        case Predicate(expression):
            return replace(condition, expression=change(expression))
        case Unique(keys) | Exclusion(keys):
            return replace(condition, keys=tuple(map(change, keys)))
    return condition


def with_columns(condition: Condition, change: Callable[[str], str]) -> Condition:
    """Changes the names of the table's own columns that stand outside any expression."""
    match condition:
        case NotNull(column):
            return NotNull(change(column))
        case Unique() | Exclusion():
            return replace(condition, include=tuple(map(change, condition.include)))
        case ForeignKey(columns):
            nulled = tuple(map(change, condition.on_delete_columns))
            return replace(condition, columns=tuple(map(change, columns)), on_delete_columns=nulled)
    return condition


def meaning(condition: Condition, where: Expression | None) -> str:
    """Text that is equal for conditions that flag the same rows by the same test. It is hashed and stored."""
    parts: list[object]
    match condition:
        case NotNull(column):
            parts = ["not_null", column]
        case Predicate():
            parts = ["fails", condition.violation.canonical()]
        case Unique(keys, primary, nulls_equal, max_occurrence):
            parts = ["unique", primary, nulls_equal, max_occurrence, *(key.tree.canonical() for key in keys)]
        case ForeignKey(columns, parent, parent_columns):
            parts = ["references", *columns, parent, *parent_columns, "null", *condition.flags_null]
            if condition.match_full:
                parts.append("full")
        case Exclusion(keys, operators):
            parts = ["exclusion", *(key.tree.canonical() for key in keys), *operators]
    parts.append(where.tree.canonical() if where else "")
    return "\0".join(map(str, parts))
