"""The pieces that the steps of every kind of constraint are made of."""

from dataclasses import dataclass
from typing import Literal

from ruleroute.model.conditions import Condition, Deferrable, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Addition, Effect, Existing, Phase, Renaming, Step
from ruleroute_postgres.rollout.lookups import (
    CommentTest,
    constraint_row,
    has_constraint,
    has_index,
    identifies,
    marked,
)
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
_EFFECTS = {Phase.GUARD: Effect.TIGHTENS, Phase.VALIDATE: Effect.NEUTRAL, Phase.DROP: Effect.LOOSENS}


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
    effect = Effect.NEUTRAL if neutral else _EFFECTS[phase]
    return Step(table, rule, phase, purpose, statements, lock, _BLOCKS[lock], effect, scans, when, atomic, hazards)


def validation(table: TableName, rule: str, name: str, when: str | None = None) -> Step:
    statement = f"ALTER TABLE {qualified(table)} VALIDATE CONSTRAINT {quote(name)}"
    return step(
        table, rule, Phase.VALIDATE, "check the old rows", when, statement, lock=SHARE_UPDATE_EXCLUSIVE, scans=True
    )


def adding(table: TableName, name: str, definition: str, comment: str | None) -> tuple[str, ...]:
    add = f"ALTER TABLE {qualified(table)} ADD CONSTRAINT {quote(name)}\n    {definition}"
    return (add, commenting(table, name, comment)) if comment else (add,)


def dropping(table: TableName, name: str) -> str:
    return f"ALTER TABLE {qualified(table)} DROP CONSTRAINT {quote(name)}"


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
    if not is_bare(existing.condition, existing.constraint.where):
        return has_constraint(existing.table, existing.name, identifies(existing))
    # The index of a constraint has no mark either.
    own = "indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype <> 'f')"
    return has_index(
        existing.table,
        existing.name,
        identifies(existing),
        *[own] * (not existing.mark or existing.evidence == "presumed"),
    )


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

    @property
    def known(self) -> Table | None:
        return self.schema.tables.get(self.addition.table)

    @property
    def rule(self) -> str:
        return self.addition.mark.rule

    @property
    def is_it(self) -> CommentTest | None:
        """What tells the finished constraint from another of its name."""
        addition = self.addition
        if addition.restores:
            return identifies(addition.restores) if addition.succeeds else None
        # What it replaces may have been made for the same rule, and changed by hand since.
        return marked(
            addition.mark.this_rollout if addition.displaces or addition.succeeds else addition.mark.any_rollout
        )

    @property
    def missing(self) -> str:
        addition = self.addition
        has = has_index if is_bare(addition.condition, addition.where) else has_constraint
        formerly = addition.restores and addition.restores.formerly
        return f"NOT {has(addition.table, addition.name, self.is_it)}" + (
            f"\nAND NOT {is_there(formerly)}" if formerly else ""
        )

    @property
    def make_way(self) -> list[str]:
        if not (renaming := self.addition.displaces):
            return []
        statements = renaming_statements(renaming)
        return (
            statements if renaming.existing.evidence == "seen" else [provided(is_there(renaming.existing), *statements)]
        )

    def add(self, definition: str) -> tuple[str, ...]:
        addition = self.addition
        return (*self.make_way, *adding(addition.table, addition.name, definition, addition.comment))

    def guard(
        self, *statements: str, purpose: str = "", lock: str = ACCESS_EXCLUSIVE, hazards: tuple[str, ...] = ()
    ) -> Step:
        lock = ACCESS_EXCLUSIVE if self.addition.displaces else lock
        purpose = purpose or f"guard new rows with {self.addition.name}"
        return step(
            self.addition.table, self.rule, Phase.GUARD, purpose, self.missing, *statements, lock=lock, hazards=hazards
        )

    def validate(self) -> Step:
        table, name = self.addition.table, self.addition.name
        return validation(table, self.rule, name, has_constraint(table, name) if self.addition.restores else None)

    def unvalidate(self, definition: str, name: str | None = None, *unless: str) -> Step:
        """There is no statement for it, so the constraint is made anew."""
        table, name = self.addition.table, name or self.addition.name
        when = has_constraint(table, name, marked(self.addition.mark.this_rollout), "convalidated", *unless)
        statements = dropping(table, name), *adding(table, name, f"{definition} NOT VALID", self.addition.comment)
        return step(table, self.rule, Phase.GUARD, "guard only new rows again", when, *statements, neutral=True)
