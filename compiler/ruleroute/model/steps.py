"""Changes to a schema, and the steps that make them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from ruleroute.diagnostics import Place
from ruleroute.model.conditions import Condition, NotNull, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.marks import Mark, with_mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint, Storage

# How the purpose of a step starts that brings a dropped constraint back.
RESTORES = "restore "


class Phase(StrEnum):
    ADOPT = "adopt"  # only marks change
    ENFORCE = "guard"  # new rows must obey; the value is fixed, since programs read it from a plan's JSON
    VALIDATE = "validate"  # old rows are shown to obey
    DROP = "drop"


class Effect(StrEnum):
    """What a step does to the set of rows that the schema accepts."""

    TIGHTENS = "tightens"
    LOOSENS = "loosens"
    NEUTRAL = "neutral"


class Script(StrEnum):
    CONSTRAINTS = "constraints.sql"
    VALIDATE = "validate.sql"
    ROLLBACK = "rollback.sql"

    @property
    def heading(self) -> str:
        """The script's first sentence, which a dialect ends."""
        purposes = {
            Script.CONSTRAINTS: "from here on, new rows must obey the rules",
            Script.VALIDATE: "proves that the old rows obey the rules too, and drops what has been replaced",
            Script.ROLLBACK: "undoes what constraints.sql and validate.sql did",
        }
        return f"{self}, written by ruleroute: {purposes[self]}"


@dataclass(frozen=True, slots=True, eq=False)
class Existing:
    """A constraint that a step starts from. Steps find it by its name and its mark, so they can be run again."""

    table: TableName
    constraint: Constraint
    # The rule that it is for, as far as that is known.
    rule: str
    mark: Mark | None
    # seen: it is in the catalog or the DDL. presumed: older rules call for it, and only its mark proves it ours.
    # allowed: likewise, but the user has named it, so it needs no mark. added: the plan that is being undone made it.
    evidence: Literal["seen", "presumed", "allowed", "added"] = "seen"
    # For a key that is not seen: its columns that are never NULL.
    mandatory: frozenset[str] = frozenset()
    # False where ruleroute derived the name, which a NOT NULL then does not bear.
    named: bool = True
    # The definitions of the other constraints that bear its name before or after the plan.
    namesakes: tuple[str, ...] = ()
    # Itself under the name that it had before this plan set it aside.
    formerly: "Existing | None" = None

    @property
    def condition(self) -> Condition:
        return self.constraint.condition

    @property
    def name(self) -> str:
        """A NOT NULL without a name goes by its column's."""
        if self.constraint.name:
            return self.constraint.name
        return self.condition.column if isinstance(self.condition, NotNull) else ""

    @property
    def known_as(self) -> str:
        """Its name before the plan, by which the user knows it."""
        return (self.formerly or self).name

    @property
    def in_models(self) -> tuple[TableName, str]:
        """There a NOT NULL goes by its column's name, whatever the engine calls it."""
        if isinstance(self.condition, NotNull):
            return self.table, self.condition.column
        return self.table, self.name

    @property
    def label(self) -> str:
        if isinstance(self.condition, NotNull) and self.constraint.where is None:
            return f"the NOT NULL on {self.condition.column}"
        return self.name or "a constraint without a name"


@dataclass(frozen=True, slots=True)
class Renaming:
    existing: Existing
    name: str
    # Its comment afterwards, or None to leave that as it is.
    comment: str | None = None

    @property
    def purpose(self) -> str:
        return f"rename {self.existing.name} to {self.name}"


@dataclass(frozen=True, slots=True)
class Marking:
    """Gives a constraint this mark, or none, and keeps the rest of its comment."""

    existing: Existing
    mark: Mark | None
    # Whether it may be missing. Such a one has a step to itself.
    if_there: bool = False

    def reversed(self) -> "Marking":
        return Marking(replace(self.existing, mark=self.mark), self.existing.mark)


@dataclass(frozen=True, slots=True, eq=False)
class Addition:
    """A constraint that the schema should have."""

    table: TableName
    name: str
    condition: Condition
    where: Expression | None
    mark: Mark
    place: Place | None = None
    columns: frozenset[str] = frozenset()
    # Routed without column types, so the engine should confirm that it may be a constraint.
    assumed: bool = False
    # The columns of a key that the same rollout or the schema keeps from being NULL.
    mandatory: frozenset[str] = frozenset()
    # The name is the user's choice, and not a derived one.
    named: bool = False
    # A NOT NULL that only a primary key asks for.
    implied: bool = False
    # What an interrupted rollout has made of it so far.
    begun: tuple[Existing, ...] = ()
    # The constraint that has its name, and gives that up in the same transaction.
    displaces: Renaming | None = None
    # A primary key that is only prepared, since the removal of the old one puts it in place.
    succeeds: bool = False
    # The dropped constraint that it brings back, with the comment that it had.
    restores: Existing | None = None
    # The constraint whose place it takes for the same rule, and whose comment and storage it takes over.
    follows: Existing | None = None

    @property
    def comment(self) -> str | None:
        if self.restores:
            return self.restores.constraint.comment
        return with_mark(self.follows.constraint.comment if self.follows else None, self.mark)

    @property
    def storage(self) -> Storage:
        earlier = self.restores or self.follows
        return earlier.constraint.storage if earlier else Storage()

    @property
    def is_primary(self) -> bool:
        return isinstance(self.condition, Unique) and self.condition.primary


@dataclass(frozen=True, slots=True)
class Removal:
    existing: Existing
    # The primary key that takes its place in the same transaction.
    successor: Addition | None = None
    # Foreign keys that rest on it, and are made anew in that transaction on another key of the same columns.
    dependents: tuple[Existing, ...] = ()

    @property
    def purpose(self) -> str:
        if self.successor:
            return f"put the new primary key in the place of {self.existing.name}"
        return f"remove {self.existing.name}"


@dataclass(frozen=True, slots=True)
class Call:
    """SQL that a revision can say more briefly: as one of Alembic's operations, or by a function of its own."""

    sql: str
    python: str

    def __str__(self) -> str:
        return self.sql


@dataclass(frozen=True, slots=True)
class ConstraintComment:
    """SQL that comments on a constraint which has just been added. A revision can do the two as one."""

    sql: str
    table: TableName
    constraint: str
    text: str

    def __str__(self) -> str:
        return self.sql


# A statement, a query or a condition. `str` gives the text of each.
Sql = str | Call | ConstraintComment


@dataclass(frozen=True, slots=True)
class Step:
    """Statements that succeed or fail together, unless `atomic` is off."""

    table: TableName
    rule: str
    phase: Phase
    purpose: str
    statements: tuple[Sql, ...]
    lock: str
    # What that lock keeps other sessions from doing.
    blocks: Literal["reads and writes", "writes", "nothing"]
    effect: Effect
    scans: bool = False
    # SQL conditions that all hold while the step is still to be done. They make scripts safe to run again.
    when: tuple[Sql, ...] = ()
    atomic: bool = True
    hazards: tuple[str, ...] = ()
    # In a revision: a query for the partitions that it is repeated for.
    partitions: Sql | None = None
    # Removes what the step leaves behind if it fails, or if it was run needlessly.
    cleanup: Sql | None = None
    # For a scan that is not atomic: an SQL condition, true if old rows would make it fail.
    obstacle: str | None = None
    # The other table of a foreign key.
    also_locks: TableName | None = None

    @property
    def locking(self) -> str:
        duration = "during a scan" if self.scans else "for a moment"
        blocks = "neither reads nor writes" if self.blocks == "nothing" else self.blocks
        return f"{self.lock} {duration}{self._other_lock}; blocks {blocks}."

    @property
    def summary(self) -> str:
        """One line, for a reviewer."""
        scan = "scans" if self.scans else "no scan"
        return f"{self.title} ({self.lock}{self._other_lock}; {scan})"

    @property
    def locks_another_table(self) -> bool:
        return self.also_locks not in (None, self.table)

    @property
    def _other_lock(self) -> str:
        return f", on {self.also_locks} too" if self.locks_another_table else ""

    @property
    def masked_error(self) -> str:
        """What is said in place of an error that may quote a row."""
        return (
            f"{self.title}: it failed, probably on old rows such as duplicates. The server's words are left out, "
            "since they may quote PII; `ruleroute plan` gives a query for those rows."
        )

    @property
    def title(self) -> str:
        if self.rule:
            return f"{self.table}, rule {self.rule}: {self.purpose}"
        return f"{self.table}: {self.purpose}"


@dataclass(frozen=True, slots=True)
class Procedure:
    """How an engine adds one constraint."""

    # After these, new rows must obey.
    enforce: tuple[Step, ...]
    validate: tuple[Step, ...] = ()
    # For a key: whether a foreign key can refer to it once `enforce` is done.
    referable: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class Action:
    """Steps that serve one constraint, and are left out together if an action that they need is unfinished."""

    steps: tuple[Step, ...]
    needs: tuple["Action", ...] = field(default=(), repr=False)
    # What its scans hold the old rows against.
    proves: Addition | None = None
    removes: Existing | None = None


# Gives the lines of a revision for those of one step on a table, which may stand for that of every tenant.
Around = Callable[[TableName, Sequence[str]], list[str]]


@dataclass(frozen=True, slots=True)
class Code:
    """Steps as the Python of a revision, which needs only Alembic's `op` and SQLAlchemy as `sa`."""

    # The functions that the two bodies call.
    helpers: str
    upgrade: tuple[str, ...]
    downgrade: tuple[str, ...]
