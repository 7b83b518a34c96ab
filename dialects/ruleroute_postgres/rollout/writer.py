"""The pieces that the steps of every kind of constraint are made of."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from ruleroute.model.conditions import Condition, Deferrable, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Storage, Table
from ruleroute.model.steps import Addition, Effect, Existing, Phase, Renaming, Step
from ruleroute.python_code import call, string
from ruleroute_postgres.rollout.calls import Conjunction, final_name, negated, operation
from ruleroute_postgres.rollout.comments import mark_as_heir
from ruleroute_postgres.rollout.lookups import constraint_row, has_constraint, has_index, has_marked, identifies
from ruleroute_postgres.text import indent, literal, qualified, quote

ACCESS_EXCLUSIVE = "ACCESS EXCLUSIVE"
SHARE_ROW_EXCLUSIVE = "SHARE ROW EXCLUSIVE"
SHARE_UPDATE_EXCLUSIVE = "SHARE UPDATE EXCLUSIVE"

DEFERRABLE: dict[Deferrable | None, str] = {
    None: "",
    "immediate": " DEFERRABLE",
    "deferred": " DEFERRABLE INITIALLY DEFERRED",
}

_BLOCKS: dict[str, Literal["reads and writes", "writes", "nothing"]] = {
    ACCESS_EXCLUSIVE: "reads and writes",
    SHARE_ROW_EXCLUSIVE: "writes",
    SHARE_UPDATE_EXCLUSIVE: "nothing",
}
_EFFECTS = {Phase.ENFORCE: Effect.TIGHTENS, Phase.DROP: Effect.LOOSENS}


def step(
    table: TableName,
    rule: str,
    phase: Phase,
    purpose: str,
    when: str | None,
    *statements: str,
    lock: str = ACCESS_EXCLUSIVE,
    scans: bool = False,
    neutral: bool = False,
    hazards: tuple[str, ...] = (),
) -> Step:
    atomic = not statements[0].startswith("DROP INDEX CONCURRENTLY")
    effect = Effect.NEUTRAL if neutral else _EFFECTS.get(phase, Effect.NEUTRAL)
    return Step(table, rule, phase, purpose, statements, lock, _BLOCKS[lock], effect, scans, when, atomic, hazards)


def validation(table: TableName, rule: str, name: str, when: str | None = None) -> Step:
    statement = f"ALTER TABLE {qualified(table)} VALIDATE CONSTRAINT {quote(name)}"
    return step(
        table, rule, Phase.VALIDATE, "check the old rows", when, statement, lock=SHARE_UPDATE_EXCLUSIVE, scans=True
    )


def adding(
    table: TableName, name: str, definition: str, comment: str | None, python: str | None = None
) -> tuple[str, ...]:
    """`python` is the operation of Alembic's that adds it, if there is one."""
    add = f"ALTER TABLE {qualified(table)} ADD CONSTRAINT {quote(name)}\n    {definition}"
    add = operation(add, python, table, name) if python else add
    return (add, Commenting(table, name, comment)) if comment else (add,)


def dropping(table: TableName, name: str) -> str:
    python = call("op.drop_constraint", final_name(name), string(table.name), schema=string(table.schema))
    return operation(f"ALTER TABLE {qualified(table)} DROP CONSTRAINT {quote(name)}", python, table, name)


def dropping_index(table: TableName, name: str, *, concurrently: bool) -> str:
    options = {"postgresql_concurrently": concurrently, "if_exists": concurrently}
    python = call("op.drop_index", final_name(name), schema=string(table.schema), **options)
    sql = f"DROP INDEX {'CONCURRENTLY IF EXISTS ' if concurrently else ''}{beside(table, name)}"
    return operation(sql, python, table, name)


class Commenting(str):
    """The comment of a constraint that has just been added."""

    subject: tuple[TableName, str, str]

    def __new__(cls, table: TableName, name: str, comment: str) -> Self:
        self = super().__new__(cls, commenting(table, name, comment))
        self.subject = table, name, comment
        return self


def commenting(table: TableName, name: str, comment: str | None, *, bare: bool = False) -> str:
    return f"{_comment_on(table, name, bare=bare)}\n    IS {literal(comment) if comment else 'NULL'}"


def _comment_on(table: TableName, name: str, *, bare: bool) -> str:
    return (
        f"COMMENT ON INDEX {beside(table, name)}"
        if bare
        else f"COMMENT ON CONSTRAINT {quote(name)} ON {qualified(table)}"
    )


def beside(table: TableName, index: str) -> str:
    return qualified(TableName(table.schema, index))


def provided(condition: str, *statements: str) -> str:
    body = "\n".join(f"{statement};" for statement in statements)
    return f"IF {condition}\nTHEN\n{indent(body)}\nEND IF"


def raising(message: str) -> str:
    return f"RAISE USING MESSAGE = {literal(message)}"


def is_bare(condition: Condition, where: Expression | None) -> bool:
    """Whether it is a unique index and no constraint."""
    return isinstance(condition, Unique) and (condition.index or where is not None or condition.columns is None)


def is_there(existing: Existing) -> str:
    has = has_index if is_bare(existing.condition, existing.constraint.where) else has_marked
    return has(existing.table, existing.name, identifies(existing))


def renaming_statements(renaming: Renaming) -> list[str]:
    old, name = renaming.existing, renaming.name
    table, bare = old.table, is_bare(old.condition, old.constraint.where)
    if bare:
        statements = [f"ALTER INDEX {beside(table, old.name)} RENAME TO {quote(name)}"]
    else:
        statements = [f"ALTER TABLE {qualified(table)} RENAME CONSTRAINT {quote(old.name)} TO {quote(name)}"]
    if old.evidence == "seen" or not (mark := Mark.within(renaming.comment)):
        return statements + [commenting(table, name, renaming.comment, bare=bare)] * bool(renaming.comment)
    # The comment has not been seen, so only the names in its mark are changed.
    said = f"obj_description({literal(beside(table, name))}::regclass, 'pg_class')"
    said = said if bare else f"(SELECT obj_description(oid, 'pg_constraint') {constraint_row(table, name)})"
    names = literal("\\1" + str(mark).removeprefix(mark.this_rollout).replace("\\", "\\\\"))
    changed = f"regexp_replace(\n    {said},\n    '({mark.any_rollout}[a-z0-9]+ ).*', {names}, 'n')"
    return [
        *statements,
        f"EXECUTE {literal(_comment_on(table, name, bare=bare) + ' IS ')} || quote_nullable({changed})",
    ]


def leaves(schema: Schema, table: TableName) -> list[Table]:
    return [partition for partition in schema.descendants(table) if partition.kind != "partitioned"]


def is_partitioned(schema: Schema, table: TableName) -> bool:
    return table in schema.tables and schema.tables[table].kind == "partitioned"


@dataclass(frozen=True)
class Writer:
    """For one addition."""

    addition: Addition
    schema: Schema
    portable: bool

    @property
    def begun(self) -> tuple[Existing, ...]:
        """The work that the steps can leave out."""
        return () if self.portable else self.addition.begun

    @property
    def known(self) -> Table | None:
        return self.schema.tables.get(self.addition.table)

    @property
    def rule(self) -> str:
        return self.addition.mark.rule

    @property
    def is_it(self) -> str:
        """A pattern for the comment that tells the finished constraint from another of its name."""
        addition = self.addition
        if addition.restores:
            return identifies(addition.restores) if addition.succeeds else ""
        # What it replaces may have been made for the same rule, and changed by hand since.
        return addition.mark.this_rollout if addition.displaces or addition.succeeds else addition.mark.any_rollout

    @property
    def missing(self) -> str:
        addition = self.addition
        if is_bare(addition.condition, addition.where):
            there = has_index(addition.table, addition.name, self.is_it)
        elif self.is_it:
            there = has_marked(addition.table, addition.name, self.is_it)
        else:
            there = has_constraint(addition.table, addition.name)
        formerly = addition.restores and addition.restores.formerly
        return Conjunction(negated(there), negated(is_there(formerly))) if formerly else negated(there)

    @property
    def make_way(self) -> list[str]:
        if not (renaming := self.addition.displaces):
            return []
        statements = renaming_statements(renaming)
        return (
            statements if renaming.existing.evidence == "seen" else [provided(is_there(renaming.existing), *statements)]
        )

    def add(self, definition: str, python: str | None = None) -> tuple[str, ...]:
        addition = self.addition
        return (*self.make_way, *adding(addition.table, addition.name, definition, None, python), *self.comments())

    @property
    def reads_earlier(self) -> bool:
        """Whether the comment and storage parameters of what it follows are read only when the step runs."""
        earlier = self.addition.follows
        return earlier is not None and not self.addition.succeeds and (self.portable or earlier.evidence != "seen")

    @property
    def storage(self) -> Storage:
        """A revision's other databases may have other tablespaces, so only a downgrade names one."""
        addition, storage = self.addition, self.addition.storage
        if self.reads_earlier:
            storage = replace(storage, options=(), comment=None)
        return replace(storage, tablespace=None) if self.portable and not addition.restores else storage

    def comments(self) -> list[str]:
        """For the constraint once it has its name."""
        addition = self.addition
        table, name, text = addition.table, addition.name, addition.comment
        if self.reads_earlier and addition.follows:
            return [mark_as_heir(table, name, addition.follows.name, str(Mark.within(text) or ""))]
        if text and is_bare(addition.condition, addition.where):
            return [commenting(table, name, text, bare=True)]
        return [Commenting(table, name, text)] if text else []

    def guard(
        self, *statements: str, purpose: str = "", lock: str = ACCESS_EXCLUSIVE, hazards: tuple[str, ...] = ()
    ) -> Step:
        lock = ACCESS_EXCLUSIVE if self.addition.displaces else lock
        purpose = purpose or f"guard new rows with {self.addition.name}"
        return step(
            self.addition.table,
            self.rule,
            Phase.ENFORCE,
            purpose,
            self.missing,
            *statements,
            lock=lock,
            hazards=hazards,
        )

    def validate(self) -> Step:
        table, name = self.addition.table, self.addition.name
        return validation(table, self.rule, name, has_constraint(table, name) if self.addition.restores else None)
