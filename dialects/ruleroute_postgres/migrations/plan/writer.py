"""The pieces that the steps of every kind of constraint are made of."""

from dataclasses import dataclass, replace
from typing import Literal

from ruleroute.migrations.python_code import call, string
from ruleroute.model.conditions import Condition, Deferrable, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Storage, Table
from ruleroute.model.steps import Addition, ConstraintComment, Effect, Existing, Phase, Renaming, Sql, Step
from ruleroute_postgres.migrations.plan.calls import final_name, negated, operation
from ruleroute_postgres.migrations.plan.comments import mark_as_heir
from ruleroute_postgres.migrations.plan.lookups import constraint_row, has_constraint, has_index, has_marked, identifies
from ruleroute_postgres.sql.text import indent, literal, qualified, quote

ACCESS_EXCLUSIVE = "ACCESS EXCLUSIVE"
SHARE_ROW_EXCLUSIVE = "SHARE ROW EXCLUSIVE"
SHARE_UPDATE_EXCLUSIVE = "SHARE UPDATE EXCLUSIVE"

# SQL conditions that must all hold.
Tests = tuple[Sql, ...]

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
    when: Tests,
    *statements: Sql,
    lock: str = ACCESS_EXCLUSIVE,
    scans: bool = False,
    neutral: bool = False,
    hazards: tuple[str, ...] = (),
) -> Step:
    atomic = not str(statements[0]).startswith("DROP INDEX CONCURRENTLY")
    effect = Effect.NEUTRAL if neutral else _EFFECTS.get(phase, Effect.NEUTRAL)
    return Step(table, rule, phase, purpose, statements, lock, _BLOCKS[lock], effect, scans, when, atomic, hazards)


def validation(table: TableName, rule: str, name: str, when: Tests = ()) -> Step:
    statement = f"ALTER TABLE {qualified(table)} VALIDATE CONSTRAINT {quote(name)}"
    return step(
        table, rule, Phase.VALIDATE, "check the old rows", when, statement, lock=SHARE_UPDATE_EXCLUSIVE, scans=True
    )


def adding(table: TableName, name: str, definition: str) -> str:
    return f"ALTER TABLE {qualified(table)} ADD CONSTRAINT {quote(name)}\n    {definition}"


def add_constraint(
    table: TableName, name: str, definition: str, comment: str | None, python: str | None = None
) -> tuple[Sql, ...]:
    """`python` is the operation of Alembic's that adds it, if there is one."""
    sql = adding(table, name, definition)
    add = operation(sql, python, table, name) if python else sql
    if comment:
        return add, constraint_comment(table, name, comment)
    return (add,)


def dropping(table: TableName, name: str) -> str:
    return f"ALTER TABLE {qualified(table)} DROP CONSTRAINT {quote(name)}"


def drop_constraint(table: TableName, name: str) -> Sql:
    python = call("op.drop_constraint", final_name(name), string(table.name), schema=string(table.schema))
    return operation(dropping(table, name), python, table, name)


def drop_index(table: TableName, name: str, *, concurrently: bool) -> Sql:
    schema = string(table.schema)
    python = call(
        "op.drop_index", final_name(name), schema=schema, postgresql_concurrently=concurrently, if_exists=concurrently
    )
    drop = "DROP INDEX CONCURRENTLY IF EXISTS" if concurrently else "DROP INDEX"
    return operation(f"{drop} {beside(table, name)}", python, table, name)


def constraint_comment(table: TableName, name: str, text: str) -> ConstraintComment:
    return ConstraintComment(commenting(table, name, text), table, name, text)


def commenting(table: TableName, name: str, comment: str | None, *, bare: bool = False) -> str:
    text = literal(comment) if comment else "NULL"
    return f"{_comment_on(table, name, bare=bare)}\n    IS {text}"


def _comment_on(table: TableName, name: str, *, bare: bool) -> str:
    if bare:
        return f"COMMENT ON INDEX {beside(table, name)}"
    return f"COMMENT ON CONSTRAINT {quote(name)} ON {qualified(table)}"


def beside(table: TableName, index: str) -> str:
    return qualified(TableName(table.schema, index))


def provided(condition: Sql, *statements: Sql) -> str:
    body = "\n".join(f"{statement};" for statement in statements)
    return f"IF {condition}\nTHEN\n{indent(body)}\nEND IF"


def raising(message: str) -> str:
    return f"RAISE USING MESSAGE = {literal(message)}"


def is_bare(condition: Condition, where: Expression | None) -> bool:
    """Whether it is a unique index and no constraint."""
    return isinstance(condition, Unique) and (condition.index or where is not None or condition.columns is None)


def is_there(existing: Existing) -> Sql:
    has = has_index if is_bare(existing.condition, existing.constraint.where) else has_marked
    return has(existing.table, existing.name, identifies(existing))


def renaming_statements(renaming: Renaming) -> list[str]:
    old = renaming.existing
    table = old.table
    name = renaming.name
    bare = is_bare(old.condition, old.constraint.where)
    if bare:
        rename = f"ALTER INDEX {beside(table, old.name)} RENAME TO {quote(name)}"
    else:
        rename = f"ALTER TABLE {qualified(table)} RENAME CONSTRAINT {quote(old.name)} TO {quote(name)}"
    if not renaming.comment:
        return [rename]
    mark = Mark.within(renaming.comment)
    if old.evidence == "seen" or not mark:
        return [rename, commenting(table, name, renaming.comment, bare=bare)]
    return [rename, _renaming_in_mark(table, name, mark, bare=bare)]


def _renaming_in_mark(table: TableName, name: str, mark: Mark, *, bare: bool) -> str:
    """The comment has not been seen, so only the names in its mark are changed."""
    if bare:
        comment = f"obj_description({literal(beside(table, name))}::regclass, 'pg_class')"
    else:
        comment = f"(SELECT obj_description(oid, 'pg_constraint') {constraint_row(table, name)})"
    names = literal("\\1" + str(mark).removeprefix(mark.this_rollout).replace("\\", "\\\\"))
    changed = f"regexp_replace(\n    {comment},\n    '({mark.any_rollout}[a-z0-9]+ ).*', {names}, 'n')"
    return f"EXECUTE {literal(_comment_on(table, name, bare=bare) + ' IS ')} || quote_nullable({changed})"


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
        if addition.displaces or addition.succeeds:
            return addition.mark.this_rollout
        return addition.mark.any_rollout

    @property
    def missing(self) -> Tests:
        addition = self.addition
        if is_bare(addition.condition, addition.where):
            there = has_index(addition.table, addition.name, self.is_it)
        elif self.is_it:
            there = has_marked(addition.table, addition.name, self.is_it)
        else:
            there = has_constraint(addition.table, addition.name)
        if addition.restores and addition.restores.formerly:
            return negated(there), negated(is_there(addition.restores.formerly))
        return (negated(there),)

    @property
    def make_way(self) -> list[str]:
        if not (renaming := self.addition.displaces):
            return []
        statements = renaming_statements(renaming)
        if renaming.existing.evidence == "seen":
            return statements
        return [provided(is_there(renaming.existing), *statements)]

    def add(self, definition: str, python: str | None = None) -> tuple[Sql, ...]:
        add = add_constraint(self.addition.table, self.addition.name, definition, None, python)
        return (*self.make_way, *add, *self.comments())

    @property
    def reads_earlier(self) -> bool:
        """Whether the comment and storage parameters of what it follows are read only when the step runs."""
        earlier = self.addition.follows
        return earlier is not None and not self.addition.succeeds and (self.portable or earlier.evidence != "seen")

    @property
    def storage(self) -> Storage:
        """A revision's other databases may have other tablespaces, so only a downgrade names one."""
        storage = self.addition.storage
        if self.reads_earlier:
            storage = replace(storage, options=(), comment=None)
        if self.portable and not self.addition.restores:
            storage = replace(storage, tablespace=None)
        return storage

    def comments(self) -> list[Sql]:
        """For the constraint once it has its name."""
        addition = self.addition
        text = addition.comment
        if self.reads_earlier and addition.follows:
            return [mark_as_heir(addition.table, addition.name, addition.follows.name, str(Mark.within(text) or ""))]
        if not text:
            return []
        if is_bare(addition.condition, addition.where):
            return [commenting(addition.table, addition.name, text, bare=True)]
        return [constraint_comment(addition.table, addition.name, text)]

    def enforce(
        self, *statements: Sql, purpose: str = "", lock: str = ACCESS_EXCLUSIVE, hazards: tuple[str, ...] = ()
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
        addition = self.addition
        when = (has_constraint(addition.table, addition.name),) if addition.restores else ()
        return validation(addition.table, self.rule, addition.name, when)
