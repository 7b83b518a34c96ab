"""What a database or its DDL says. A dialect adds its types and functions in a subclass of Schema."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from ruleroute.diagnostics import Place
from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute.model.value_types import Digits, Limits


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    # The dialect's own name for the type, without modifiers.
    type: str
    # The type as SQL, with length or precision; for a domain, that of its base type.
    storage: str
    not_null: bool = False
    collation: str | None = None
    default: str | None = None
    generated: str | None = None
    # Filled from a sequence when no value is given: its value cannot be known before the load.
    sequenced: bool = False
    # A composite value, for which IS NULL looks at the fields.
    composite: bool = False
    comment: str | None = None
    # The name and the comment of its NOT NULL, where the engine keeps that as a constraint.
    not_null_name: str | None = None
    not_null_comment: str | None = None
    # Only a run without a server has these: what its type demands besides, and how long the numbers in its files are.
    limits: Limits | None = None
    digits: Digits | None = None


@dataclass(frozen=True, slots=True)
class Storage:
    """What the index of a key has that no rule says."""

    options: tuple[tuple[str, str], ...] = ()
    tablespace: str | None = None
    clustered: bool = False
    # On the index of a constraint, which has a comment of its own.
    comment: str | None = None


@dataclass(frozen=True, slots=True)
class Constraint:
    name: str | None
    condition: Condition
    where: Expression | None = None
    # Whether the rows that were there before it have been shown to obey.
    validated: bool = True
    enforced: bool = True
    comment: str | None = None
    # Replication writes around it, so the engine never takes it for validated.
    spares_replication: bool = False
    storage: Storage = field(default=Storage(), compare=False)


@dataclass(frozen=True, slots=True)
class TypeRule:
    """What a column's type demands: a domain's condition, or an enum's labels."""

    column: str
    type: str
    demand: NotNull | Predicate | tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Trigger:
    """Code that runs when rows are written, and that no rule foresees."""

    name: str
    on_insert: bool
    on_update: bool
    on_delete: bool = False
    # The columns that it may set in a new row, before the constraints see that.
    sets: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class WideIndex:
    """An index, unique or not, whose entries can outgrow the engine's limit."""

    name: str
    # In the dialect's SQL: what it needs to tell whether an entry is too large.
    definition: str
    long_columns: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ViewBase:
    """The one table that a plain view writes through to."""

    # With only the columns that the view shows, and what concerns those, under the view's names.
    table: "Table"
    # By the view's name for a column, the table's.
    names: Mapping[str, str]
    hides_rows: bool


@dataclass(frozen=True, slots=True)
class Table:
    name: TableName
    columns: Mapping[str, Column]
    constraints: tuple[Constraint, ...] = ()
    kind: Literal["table", "partitioned", "parent", "view"] = "table"
    # The tables that it inherits from, or the one that it is a partition of.
    parents: tuple[TableName, ...] = ()
    type_rules: tuple[TypeRule, ...] = ()
    # Some of its rows lie in another server.
    remote: bool = False
    # Constraints that a catalog holds and that could not be read, each with the reason.
    unread: tuple[str, ...] = ()
    # The columns by which it is partitioned, with None for an expression.
    partition_key: tuple[str | None, ...] = ()
    # The columns that a trigger may set, on insert or on update, before the constraints see the row.
    rewritten: frozenset[str] = field(default=frozenset(), compare=False, kw_only=True)
    # These are read only from a database. The first is true of the rows that belong in a partition.
    bound: Expression | None = None
    triggers: tuple[Trigger, ...] = ()
    indexes: tuple[WideIndex, ...] = ()
    # For each plain index on expressions, a test that is never FALSE but raises wherever the index would.
    computations: tuple[Constraint, ...] = ()
    # By a key's name: what relies on it, besides foreign keys.
    pinned: Mapping[str, str] = field(default_factory=dict)
    # By a column's name: a view, a policy or the like, for which its type cannot be changed.
    readers: Mapping[str, str] = field(default_factory=dict, compare=False, kw_only=True)
    # The columns that a row security policy reads.
    in_policies: frozenset[str] = field(default=frozenset(), compare=False, kw_only=True)
    # The columns that lead an index which is not unique.
    indexed: frozenset[str] = frozenset()
    # By a foreign key's name: the tables on which the triggers that enforce it are switched off.
    bypassed: Mapping[str, tuple[TableName, ...]] = field(default_factory=dict)
    base: ViewBase | None = None
    # Where the DDL creates it.
    place: Place | None = field(default=None, compare=False)

    @property
    def as_target(self) -> "Table":
        """A plain view takes a row only if its table does."""
        if self.base is None:
            return self
        own = self.base.table
        return replace(self, columns=own.columns, constraints=own.constraints, triggers=own.triggers, unread=own.unread)

    @property
    def set_by_triggers(self) -> set[str]:
        """The columns that would refuse every row which lacks them, if it were not for a trigger."""
        needed = (c for c in self.columns.values() if c.not_null and not (c.default or c.generated or c.sequenced))
        return {column.name for column in needed if any(column.name in trigger.sets for trigger in self.triggers)}

    @property
    def primary_key(self) -> tuple[str, ...]:
        for constraint in self.constraints:
            if isinstance(constraint.condition, Unique) and constraint.condition.primary:
                return constraint.condition.columns or ()
        return ()


@dataclass(frozen=True)
class Schema:
    tables: Mapping[TableName, Table] = field(default_factory=dict)
    # Every table that exists, read in detail or not.
    names: frozenset[TableName] = frozenset()
    origin: Literal["none", "ddl", "database"] = "none"
    # Those of `names` that belong to the engine or to its extensions.
    system: frozenset[TableName] = field(default=frozenset(), kw_only=True)
    # Those of views, routines, triggers and policies. Only DDL gives them; a database is asked when they are needed.
    queries: tuple[Query, ...] = field(default=(), compare=False, kw_only=True)

    def has_name(self, name: TableName) -> bool:
        """Whether something other than a constraint has it."""
        return name in self.names

    def ancestors(self, table: Table) -> list[Table]:
        parents = [self.tables[name] for name in table.parents if name in self.tables]
        return [*parents, *(ancestor for parent in parents for ancestor in self.ancestors(parent))]

    def own_constraints(self, table: Table) -> list[Constraint]:
        """Without the copies that a partition or a child has from its ancestors."""
        ancestors = self.ancestors(table)
        partition = any(ancestor.kind == "partitioned" for ancestor in ancestors)
        above = [constraint for ancestor in ancestors for constraint in ancestor.constraints]

        def is_copy(constraint: Constraint) -> bool:
            if isinstance(constraint.condition, Predicate | NotNull):
                inherited = (c for c in above if not isinstance(c.condition, Predicate) or c.condition.inherit)
                return any(
                    c.name == constraint.name and type(c.condition) is type(constraint.condition) for c in inherited
                )
            return partition and any((c.condition, c.where) == (constraint.condition, constraint.where) for c in above)

        return [constraint for constraint in table.constraints if not is_copy(constraint)]

    def bounds(self, table: Table) -> tuple[Expression, ...] | None:
        """A row must be within one of them. None if some partition takes any row, or there is no telling."""
        members = [table, *(self.descendants(table.name) if table.kind == "partitioned" else ())]
        leaves = [member for member in members if member.kind != "partitioned"]
        bounds = tuple(leaf.bound for leaf in leaves if leaf.bound)
        return bounds if len(bounds) == len(leaves) and self.origin == "database" else None

    def descendants(self, name: TableName) -> list[Table]:
        """Each before its own descendants."""
        return [table for child in self._children[name] for table in (child, *self.descendants(child.name))]

    @cached_property
    def referring(self) -> Mapping[TableName, list[TableName]]:
        """By a table: those that have a foreign key to it."""
        referring = defaultdict(list)
        for table in self.tables.values():
            for parent in {c.condition.parent for c in table.constraints if isinstance(c.condition, ForeignKey)}:
                referring[parent].append(table.name)
        return dict(referring)

    @cached_property
    def _children(self) -> dict[TableName, list[Table]]:
        children = defaultdict(list)
        for _, table in sorted(self.tables.items()):
            for parent in table.parents:
                children[parent].append(table)
        return children
