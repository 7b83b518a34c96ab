"""Adds constraints on SQL Server, renames them and drops them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.marks import PREFIX
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import (
    Addition,
    Code,
    Effect,
    Existing,
    Marking,
    Phase,
    Procedure,
    Removal,
    Renaming,
    Script,
    Step,
)
from ruleroute_sqlserver.conditions import assertion
from ruleroute_sqlserver.rollout import actions, keys, script
from ruleroute_sqlserver.rollout.marks import Part
from ruleroute_sqlserver.rollout.nullability import Nullability
from ruleroute_sqlserver.schema.model import Reference, references
from ruleroute_sqlserver.text import literal, qualified, quote, quote_all

_OFFLINE = "SQL Server builds the index offline, and {} wait until it is done; where the edition can, add --online"
_FILTERED = "with a filtered index, a writer fails unless it has the ANSI SET options that today's drivers set"
_REWRITES = "ALTER COLUMN may rewrite every row; if an index or the like is in its way, the CHECK stays instead"
_CLUSTERED = "if the key is clustered, dropping it rebuilds the table's other indexes; it comes back nonclustered"
_OPTIONS = "a rollback brings the key back without its index options, such as IGNORE_DUP_KEY, and its filegroup"
# "The object is dependent on column", and the error that follows it.
_HAS_DEPENDENTS = "4922, 5074"


@dataclass(frozen=True)
class SqlServerRollout:
    schema: Schema
    online: bool
    discreet: bool
    portable: bool
    # The columns that this plan is going to alter. An index on one must wait for that.
    altered: set[tuple[TableName, str]] = field(default_factory=set)
    # The filtered indexes that this plan is going to make. A column that a filter names cannot be altered.
    filtered: list[Addition] = field(default_factory=list)
    # The references with an action that the schema does not show.
    acting: list[Reference] = field(default_factory=list)

    def add(self, addition: Addition) -> Procedure:
        condition, part = addition.condition, Part(addition.table, "CONSTRAINT", addition.name)
        if isinstance(condition, Unique):
            return self._key(addition, condition)
        if isinstance(condition, ForeignKey) and not addition.restores:
            self._admit(addition, Reference(addition.table, addition.name, condition))
        spares = bool(addition.restores and addition.restores.constraint.spares_replication)
        guard = _guard(addition, part, untrusted(part, condition, addition.where, spares_replication=spares))
        if isinstance(condition, Predicate | ForeignKey) and not condition.enforced:
            statements = (
                *guard.statements,
                f"ALTER TABLE {qualified(part.table)} NOCHECK CONSTRAINT {quote(part.name)}",
            )
            return Procedure(
                (replace(guard, purpose="declare it, switched off", statements=statements, effect=Effect.NEUTRAL),)
            )
        if column := self._column(addition):
            guard = replace(guard, when=f"{guard.when}\n    AND {column.part.exists('is_nullable = 1')}")
        return Procedure((guard,), tuple(self._proof(part, addition)))

    def _admit(self, addition: Addition, reference: Reference) -> None:
        """Those that the plan drops count too, since they go only after the new ones have come."""
        if reference.acts:
            actions.require_possible(addition, [*references(self.schema), *self.acting], self.schema)
            self.acting.append(reference)

    def _column(self, addition: Addition) -> Nullability | None:
        required = addition.condition
        is_plain = isinstance(required, NotNull) and addition.where is None
        return (
            Nullability.of(self.schema, addition.table, required.column)
            if is_plain and isinstance(required, NotNull)
            else None
        )

    def _proof(self, check: Part, addition: Addition) -> list[Step]:
        """A NOT NULL starts as a CHECK, which alone can spare the old rows, and stays one where it must."""
        validation, column = _validation(check, addition.mark.rule, addition.condition), self._column(addition)
        if column is None:
            return [replace(validation, when=check.exists()) if addition.restores else validation]
        validation = replace(validation, when=check.exists())
        if obstacle := column.obstacle(tightening=True):
            return [replace(validation, hazards=(f"the NOT NULL stays a CHECK, since {obstacle}",))]
        self.altered.add((check.table, column.column.name))
        # A column that a CHECK names cannot be altered. The drop holds Sch-M to the end, so ONLINE would gain nothing.
        statements = [dropping(check), column.alteration("NOT NULL")]
        if addition.comment:
            statements += column.part.unlabelling(), *column.part.labelling(addition.comment)
        alter = replace(
            validation,
            purpose=f"declare {column.column.name} NOT NULL",
            statements=(script.attempt(statements, _HAS_DEPENDENTS),),
            when=f"{check.exists()}\n    AND {column.is_as_restated(nullable=True)}",
            hazards=(_REWRITES,),
            atomic=False,
        )
        return [alter, replace(validation, purpose="check the old rows, if the CHECK has stayed")]

    def _key(self, addition: Addition, key: Unique) -> Procedure:
        hazards = []
        for name in key.columns or () if key.primary else ():
            column = Nullability.of(self.schema, addition.table, name)
            if column is None:
                hazards = ["without the columns' types, those of a primary key must be declared NOT NULL already"]
            elif not column.column.not_null and (addition.table, name) not in self.altered:
                reason = column.obstacle(tightening=True) or "so far only a CHECK requires it"
                remedy = "Declare it NOT NULL by hand, or write the key as `unique`."
                raise SqlError(f"a primary key needs {name} declared NOT NULL, but {reason}", remedy=remedy)
        if addition.succeeds:
            return Procedure((), referable=False)
        online = self.online and not addition.displaces  # whose Sch-M would last to the end of the transaction
        part, create = keys.creation(addition, self.schema.tables.get(addition.table), online=online)
        step = replace(_guard(addition, part, create), scans=True)
        if part.kind == "INDEX" and not addition.displaces:
            step = replace(step, lock="S", blocks="writes")
        hazards += [_OFFLINE.format(step.blocks)] * (not self.online) + [_FILTERED] * ("\n        WHERE " in create)
        step = replace(_online(step) if online else step, hazards=tuple(hazards))
        tested = keys.filter_columns(addition)
        if tested and not addition.restores:
            self.filtered.append(addition)
        if any((addition.table, name) in self.altered for name in (*(key.columns or ()), *key.include, *tested)):
            return Procedure((), (step,), referable=False)
        return Procedure((step,))

    def validate(self, existing: Existing, wanted: Addition) -> list[Step]:
        part = keys.part_of(existing)
        if existing.mark and existing.mark.definition == wanted.mark.definition and self._column(wanted):
            return self._proof(part, replace(wanted, mark=existing.mark))
        return [_validation(part, existing.rule, existing.condition)] if existing.name else []

    def rename(self, renaming: Renaming) -> list[Step]:
        old, purpose = renaming.existing, f"rename {renaming.existing.name} to {renaming.name}"
        return [
            _step(
                old.table, old.rule, Phase.ENFORCE, purpose, p.stands_for(old), _renaming(renaming, p), Effect.NEUTRAL
            )
            for p in keys.parts_of(old)
        ]

    def remove(self, removal: Removal) -> list[Step]:
        old, successor, dependents = removal.existing, removal.successor, removal.dependents
        first, statements = [dropping(keys.part_of(reference)) for reference in dependents], list[str]()
        if successor:
            statements += _guard(
                successor, *keys.creation(successor, self.schema.tables.get(old.table), online=False)
            ).statements
        for reference in dependents:
            part = keys.part_of(reference)
            spares = reference.constraint.spares_replication
            statements.append(untrusted(part, reference.condition, None, spares_replication=spares))
            statements += part.labelling(reference.constraint.comment)
        purpose = f"put the new primary key in the place of {old.name}" if successor else f"remove {old.name}"
        drop, *otherwise = (
            _step(
                old.table,
                old.rule,
                Phase.DROP,
                purpose,
                part.stands_for(old),
                (*first, dropping(part), *statements),
                Effect.LOOSENS,
            )
            for part in keys.parts_of(old)
        )
        otherwise = [replace(step, purpose=f"{purpose}, if it is the other kind of key") for step in otherwise]
        if isinstance(old.condition, NotNull) and old.constraint.where is None:
            return self._loosening(old, old.condition.column, drop)
        hazards = [_CLUSTERED, _OPTIONS] * (isinstance(old.condition, Unique) and (not old.mark or old.mark.adopted))
        hazards += ["SQL Server builds the new key's index offline, and the table is locked meanwhile"] * bool(
            successor
        )
        proofs = (
            _validation(keys.part_of(r), r.rule or old.rule, r.condition) for r in dependents if r.constraint.validated
        )
        return [replace(drop, scans=bool(successor), hazards=tuple(hazards)), *otherwise, *proofs]

    def _loosening(self, old: Existing, name: str, drop: Step) -> list[Step]:
        """Unless it has been seen, it may be the column's own or still a CHECK."""
        column = Nullability.of(self.schema, old.table, name)
        if column is None:
            return [
                replace(drop, hazards=(f"this drops a CHECK only; if {name} is declared NOT NULL, give --db or --ddl",))
            ]
        unknown = literal(
            f"{old.table}.{name} is not as this plan takes it to be. Plan again with --db.".replace("%", "%%")
        )
        statements = (
            f"IF NOT {column.is_as_restated(nullable=False)}\n        THROW 50000, {unknown}, 1",
            column.alteration("NULL"),
            column.part.unlabelling(),
        )
        when = f"({column.part.stands_for(old)})\n    AND {column.part.exists('is_nullable = 0')}"
        alter = replace(drop, purpose=f"let {name} be NULL", statements=statements, when=when)
        alters = [*self._around_filters(alter, name), alter] if old.evidence != "added" else [alter]
        obstacle = column.obstacle(tightening=True) or (f"a new index names {name} in its filter" if alters[1:] else "")
        if obstacle and old.evidence != "added":
            alters[0] = replace(
                alters[0], hazards=(f"a rollback brings the NOT NULL back as a CHECK, since {obstacle}",)
            )
        return alters if old.evidence == "seen" else [drop, *alters * (not column.obstacle(tightening=False))]

    def _around_filters(self, alter: Step, column: str) -> list[Step]:
        """The same step, for when the plan's own filtered indexes are in its way."""
        indexes = [a for a in self.filtered if a.table == alter.table and column in keys.filter_columns(a)]
        if not indexes:
            return []
        tests, before, after = [alter.when or ""], list[str](), list[str]()
        for index in indexes:
            part, create = keys.creation(index, self.schema.tables.get(index.table), online=False)
            tests.append(part.has_mark(index.mark.any_rollout))
            before.append(dropping(part))
            after += create, *part.labelling(index.comment)
        purpose = f"{alter.purpose}, and build {', '.join(index.name for index in indexes)} anew"
        statements = (*before, *alter.statements, *after)
        return [replace(alter, purpose=purpose, statements=statements, when="\n    AND ".join(tests), scans=True)]

    def mark(self, markings: Sequence[Marking], purpose: str) -> Step:
        statements: list[str] = []
        for marking in markings:
            existing, part = marking.existing, keys.part_of(marking.existing)
            if isinstance(existing.condition, NotNull):
                part = Part(existing.table, "COLUMN", existing.condition.column)
            if existing.mark:
                statements.append(part.unlabelling(existing.mark.any_rollout))
            # On another database it may have someone else's mark.
            statements += (
                f"IF NOT {part.has_mark(PREFIX)}\n        {add}" for add in part.labelling(str(marking.mark or ""))
            )
        rule = markings[0].existing.rule if len(markings) == 1 else ""
        when = part.exists() if marking.if_there else None
        return _step(part.table, rule, Phase.ADOPT, purpose, when, statements, Effect.NEUTRAL)

    def inherited_from(self, existing: Existing) -> TableName | None:
        return None

    def cannot_remove(self, existing: Existing) -> str | None:
        if isinstance(existing.condition, NotNull) and existing.evidence == "seen":
            column = Nullability.of(self.schema, existing.table, existing.condition.column)
            return column.obstacle(tightening=False) if column else "ALTER COLUMN must restate a type that is not known"
        return None if existing.name else "the DDL does not show the name that the server made up for it"

    def names_clash(self, one: Condition, other: Condition) -> bool:
        return True

    def sql(self, step: Step) -> str:
        return "\n".join(f"{statement};" for statement in step.statements)

    def script(self, name: Script, steps: Sequence[Step]) -> str:
        return script.script(name, steps, discreet=self.discreet)

    def code(self, steps: Sequence[Step], undo: Sequence[Step]) -> Code:
        return script.revision_code(steps, undo, discreet=self.discreet)


def _step(
    table: TableName, rule: str, phase: Phase, purpose: str, when: str | None, statements: Sequence[str], effect: Effect
) -> Step:
    return Step(table, rule, phase, purpose, tuple(statements), "Sch-M", "reads and writes", effect, when=when)


def _online(step: Step) -> Step:
    return replace(step, lock="IS (S and Sch-M for a moment at either end)", blocks="nothing")


def _parent(condition: Condition) -> TableName | None:
    return condition.parent if isinstance(condition, ForeignKey) else None


def _guard(addition: Addition, part: Part, create: str) -> Step:
    mark, statements = addition.mark, [create, *part.labelling(addition.comment)]
    if renaming := addition.displaces:
        for old in reversed(keys.parts_of(renaming.existing)):
            body = "".join(f"        {statement};\n" for statement in _renaming(renaming, old))
            statements.insert(0, f"IF {old.stands_for(renaming.existing)}\n    BEGIN\n{body}    END")
    there = part.has_mark(mark.this_rollout if renaming else mark.any_rollout)
    # Either kind of key is listed among the indexes.
    namesake = part._replace(kind="INDEX") if isinstance(addition.condition, Unique) else part
    when = f"NOT {namesake.exists() if addition.restores else there}"
    if addition.restores and addition.restores.formerly:
        when += f"\n    AND NOT ({_is_there(addition.restores.formerly)})"
    step = _step(
        part.table, mark.rule, Phase.ENFORCE, f"guard new rows with {part.name}", when, statements, Effect.TIGHTENS
    )
    return replace(step, also_locks=_parent(addition.condition))


def _validation(part: Part, rule: str, condition: Condition) -> Step:
    statement = f"ALTER TABLE {qualified(part.table)} WITH CHECK CHECK CONSTRAINT {quote(part.name)}"
    step = _step(part.table, rule, Phase.VALIDATE, "check the old rows", None, [statement], Effect.NEUTRAL)
    return replace(step, scans=True, also_locks=_parent(condition))


def untrusted(part: Part, condition: Condition, where: Expression | None, *, spares_replication: bool = False) -> str:
    sparing = " NOT FOR REPLICATION" * spares_replication
    match condition:
        case NotNull() | Predicate():
            definition = f"CHECK{sparing} ({assertion(condition, where)})"
        case ForeignKey(columns, parent, parent_columns, on_delete, on_update):
            # Nothing is deferred here, so RESTRICT is the same as the default.
            actions = {"DELETE": on_delete, "UPDATE": on_update}
            definition = f"FOREIGN KEY ({quote_all(columns)}) "
            definition += f"REFERENCES {qualified(parent)} ({quote_all(parent_columns)})"
            definition += "".join(f" ON {e} {a.upper()}" for e, a in actions.items() if a and a != "restrict")
            definition += sparing
        case _:
            raise AssertionError(f"{condition} is not routed to SQL Server's schema")
    return f"ALTER TABLE {qualified(part.table)} WITH NOCHECK ADD CONSTRAINT {quote(part.name)}\n        {definition}"


def dropping(part: Part) -> str:
    table, name = qualified(part.table), quote(part.name)
    return f"DROP INDEX {name} ON {table}" if part.kind == "INDEX" else f"ALTER TABLE {table} DROP CONSTRAINT {name}"


def _renaming(renaming: Renaming, old: Part) -> list[str]:
    new = old._replace(name=renaming.name)
    owner, sort = (qualified(old.table), "INDEX") if old.kind == "INDEX" else (quote(old.table.schema), "OBJECT")
    rename = f"EXEC sys.sp_rename {literal(f'{owner}.{quote(old.name)}')}, {literal(new.name)}, N'{sort}'"
    return [
        rename,
        *(f"IF {new.has_mark(PREFIX)}\n        {update}" for update in new.labelling(renaming.comment, "update")),
    ]


def _is_there(existing: Existing) -> str:
    return "\n    OR ".join(part.stands_for(existing) for part in keys.parts_of(existing))
