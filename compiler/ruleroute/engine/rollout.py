"""How an engine changes constraints: the steps that it writes, and how it runs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ruleroute.model.conditions import Condition, ForeignKey
from ruleroute.model.masks import Masks
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint, Schema, Table
from ruleroute.model.steps import Addition, Around, Code, Existing, Marking, Procedure, Removal, Renaming, Script, Step


class Rollout(Protocol):
    """How an engine changes the constraints of one schema. Every step can be run again."""

    @property
    def schema(self) -> Schema: ...

    @property
    def portable(self) -> bool:
        """Whether the steps are for any database of this schema, whatever its partitions and its unfinished work."""

    def add(self, addition: Addition) -> Procedure:
        """Raises SqlError if it cannot be done."""

    def validate(self, existing: Existing, wanted: Addition) -> list[Step]: ...

    def rename(self, renaming: Renaming) -> list[Step]: ...

    def remove(self, removal: Removal) -> list[Step]: ...

    def mark(self, markings: Sequence[Marking], purpose: str) -> Step:
        """For constraints of one table. It neither scans nor rebuilds."""

    def cannot_remove(self, existing: Existing) -> str | None: ...

    def inherited_from(self, existing: Existing) -> TableName | None:
        """The table whose constraint it is a copy of."""

    def names_clash(self, one: Condition, other: Condition) -> bool:
        """Whether two such constraints of one table need different names."""

    def sql(self, step: Step) -> str:
        """As a plan shows it and `apply` runs it, once `when` has been found true."""

    def script(self, script: Script, steps: Sequence[Step]) -> str: ...

    def code(self, steps: Sequence[Step], undo: Sequence[Step], around: Around) -> Code: ...


class Retyping(Protocol):
    """What the engine's types hold. A column that is passed as `like` stands only for its type."""

    def holds(self, column: Column, other: Column) -> bool:
        """Whether every value of the other's type is sure to fit."""

    def holding(self, columns: Sequence[Column]) -> Column | None:
        """A type to which they can all be widened."""

    def joins(self, column: Column, parent: Column) -> bool:
        """Whether a foreign key can have these two types."""

    def obstacle(self, table: Table, column: Column, like: Column) -> str | None:
        """Why `retype` would fail or lose something, as far as the schema shows."""

    def retype(self, table: Table, column: Column, like: Column) -> list[str]:
        """They fail rather than change a value."""

    def together(self, statements: Sequence[str]) -> list[str]:
        """So that all of them take effect, or none."""


class Repairs(Protocol):
    """Plain statements for a person to run. There are none where the DDL does not tell enough."""

    def add(self, addition: Addition) -> list[str]: ...

    def drop(self, table: TableName, constraint: Constraint) -> list[str]: ...

    def enforce(self, table: TableName, constraint: Constraint) -> list[str]:
        """Switch it on, and have it hold for the old rows too."""

    def add_once(self, addition: Addition) -> list[str]:
        """A key for references to rest on. Several fixes may have these statements, and only the first run acts."""

    def remake(self, addition: Addition, old: Constraint) -> list[str]:
        """Put it in the place of its namesake."""

    def beside(self, key: ForeignKey) -> ForeignKey | None:
        """As it can be added while a key with the same actions joins the same tables, on fewer columns."""

    @property
    def types(self) -> Retyping: ...


@dataclass(frozen=True, slots=True)
class Offenders:
    """The old rows that a new constraint refuses."""

    # None if they cannot be counted, for the reason in `trouble`.
    count: int | None
    query: str
    trouble: str = ""


@dataclass(frozen=True, slots=True)
class LockPolicy:
    """In seconds: how long one attempt at a step may hold up other sessions, and how long to keep trying."""

    lock_timeout: float
    max_wait: float


@dataclass(frozen=True, slots=True)
class Moved:
    rows: Mapping[Addition, int]
    # Why the rows that the others refuse have stayed.
    refused: Mapping[Addition, str]
    query: str


class OldRowsError(Exception):
    """A step failed because of rows that are in the table. It has left nothing behind."""


class Migrator(Protocol):
    """Changes a live schema."""

    def run(self, step: Step) -> None:
        """Raises OldRowsError."""

    def quarantine(self, additions: Sequence[Addition], planned: Sequence[Addition], store: str, masks: Masks) -> Moved:
        """Move the rows that these refuse, in one transaction. No reference among `planned` may lose its parent."""
