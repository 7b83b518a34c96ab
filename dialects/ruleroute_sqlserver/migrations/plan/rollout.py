"""Adds constraints on SQL Server, renames them and drops them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.marks import PREFIX
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import (
    Addition,
    Around,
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
from ruleroute_sqlserver.migrations.plan import actions, keys, script
from ruleroute_sqlserver.migrations.plan.marks import Part
from ruleroute_sqlserver.migrations.plan.nullability import Nullability
from ruleroute_sqlserver.migrations.plan.removal import remove
from ruleroute_sqlserver.migrations.plan.steps import (
    dropping,
    enforcement,
    renaming_statements,
    step,
    untrusted,
    validation,
)
from ruleroute_sqlserver.schema.model import Reference, references
from ruleroute_sqlserver.sql.text import qualified, quote

_OFFLINE = "SQL Server builds the index offline, and {} wait until it is done; where the edition can, add --online"
_FILTERED = "with a filtered index, a writer fails unless it has the ANSI SET options that today's drivers set"
_REWRITES = "ALTER COLUMN may rewrite every row; if an index or the like is in its way, the CHECK stays instead"


# "The object is dependent on column", and the error that follows it.
_HAS_DEPENDENTS = "4922, 5074"
_ONLINE_LOCK = "IS (S and Sch-M for a moment at either end)"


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
        condition = addition.condition
        if isinstance(condition, Unique):
            return self._key(addition, condition)
        if isinstance(condition, ForeignKey) and not addition.restores:
            self._admit(addition, Reference(addition.table, addition.name, condition))
        part = Part(addition.table, "CONSTRAINT", addition.name)
        spares = bool(addition.restores and addition.restores.constraint.spares_replication)
        add = enforcement(addition, part, untrusted(part, condition, addition.where, spares_replication=spares))
        if isinstance(condition, Predicate | ForeignKey) and not condition.enforced:
            statements = (*add.statements, f"ALTER TABLE {qualified(part.table)} NOCHECK CONSTRAINT {quote(part.name)}")
            declare = replace(add, purpose="declare it, switched off", statements=statements, effect=Effect.NEUTRAL)
            return Procedure((declare,))
        if column := self._column(addition):
            add = replace(add, when=(*add.when, column.part.exists("is_nullable = 1")))
        return Procedure((add,), tuple(self._proof(part, addition)))

    def _admit(self, addition: Addition, reference: Reference) -> None:
        """Those that the plan drops count too, since they go only after the new ones have come."""
        if reference.acts:
            actions.require_possible(addition, [*references(self.schema), *self.acting], self.schema)
            self.acting.append(reference)

    def _column(self, addition: Addition) -> Nullability | None:
        if isinstance(addition.condition, NotNull) and addition.where is None:
            return Nullability.of(self.schema, addition.table, addition.condition.column)
        return None

    def _proof(self, check: Part, addition: Addition) -> list[Step]:
        """A NOT NULL starts as a CHECK, which alone can spare the old rows, and stays one where it must."""
        proof = validation(check, addition.mark.rule, addition.condition)
        column = self._column(addition)
        if column or addition.restores:
            proof = replace(proof, when=(check.exists(),))
        if column is None:
            return [proof]
        if obstacle := column.obstacle(tightening=True):
            return [replace(proof, hazards=(f"the NOT NULL stays a CHECK, since {obstacle}",))]
        self.altered.add((check.table, column.column.name))
        # A column that a CHECK names cannot be altered. The drop holds Sch-M to the end, so ONLINE would gain nothing.
        statements = [dropping(check), column.alteration("NOT NULL")]
        if addition.comment:
            statements += [column.part.unlabelling(), *column.part.labelling(addition.comment)]
        alter = replace(
            proof,
            purpose=f"declare {column.column.name} NOT NULL",
            statements=(script.attempt(statements, _HAS_DEPENDENTS),),
            when=(check.exists(), column.is_as_restated(nullable=True)),
            hazards=(_REWRITES,),
            atomic=False,
        )
        return [alter, replace(proof, purpose="check the old rows, if the CHECK has stayed")]

    def _key(self, addition: Addition, key: Unique) -> Procedure:
        hazards = self._require_not_null(addition, key) if key.primary else []
        if addition.succeeds:
            return Procedure((), referable=False)
        online = self.online and not addition.displaces  # whose Sch-M would last to the end of the transaction
        creation = keys.creation(addition, self.schema.tables.get(addition.table), online=online)
        build = enforcement(addition, creation.part, creation.sql)
        if online:
            build = replace(build, lock=_ONLINE_LOCK, blocks="nothing")
        elif creation.part.kind == "INDEX" and not addition.displaces:
            build = replace(build, lock="S", blocks="writes")
        if not self.online:
            hazards.append(_OFFLINE.format(build.blocks))
        if creation.is_filtered:
            hazards.append(_FILTERED)
        build = replace(build, scans=True, hazards=tuple(hazards))
        tested = keys.filter_columns(addition)
        if tested and not addition.restores:
            self.filtered.append(addition)
        if any((addition.table, name) in self.altered for name in (*(key.columns or ()), *key.include, *tested)):
            return Procedure((), (build,), referable=False)
        return Procedure((build,))

    def _require_not_null(self, addition: Addition, key: Unique) -> list[str]:
        """Of a primary key's columns. Where that cannot be told, it gives a hazard."""
        hazards = []
        for name in key.columns or ():
            column = Nullability.of(self.schema, addition.table, name)
            if column is None:
                hazards = ["without the columns' types, those of a primary key must be declared NOT NULL already"]
            elif not column.column.not_null and (addition.table, name) not in self.altered:
                obstacle = column.obstacle(tightening=True)
                if not obstacle and (addition.restores or name in _old_key_columns(addition)):
                    continue  # older rules have declared it NOT NULL for their key, which the DDL does not show
                reason = obstacle or "so far only a CHECK requires it"
                remedy = "Declare it NOT NULL by hand, or write the key as `unique`."
                raise SqlError(f"a primary key needs {name} declared NOT NULL, but {reason}", remedy=remedy)
        return hazards

    def validate(self, existing: Existing, wanted: Addition) -> list[Step]:
        part = keys.part_of(existing)
        if existing.mark and existing.mark.definition == wanted.mark.definition and self._column(wanted):
            return self._proof(part, replace(wanted, mark=existing.mark))
        return [validation(part, existing.rule, existing.condition)] if existing.name else []

    def rename(self, renaming: Renaming) -> list[Step]:
        old = renaming.existing
        steps = []
        for part in keys.parts_of(old):
            when = (part.stands_for(old),)
            statements = renaming_statements(renaming, part)
            steps.append(step(old.table, old.rule, Phase.ENFORCE, renaming.purpose, when, statements, Effect.NEUTRAL))
        return steps

    def remove(self, removal: Removal) -> list[Step]:
        return remove(removal, self.schema, self.filtered)

    def mark(self, markings: Sequence[Marking], purpose: str) -> Step:
        statements: list[str] = []
        for marking in markings:
            existing = marking.existing
            part = keys.part_of(existing)
            if isinstance(existing.condition, NotNull):
                part = Part(existing.table, "COLUMN", existing.condition.column)
            if existing.mark:
                statements.append(part.unlabelling(existing.mark.any_rollout))
            # On another database it may have someone else's mark.
            statements += (
                f"IF NOT {part.has_mark(PREFIX)}\n        {add}" for add in part.labelling(str(marking.mark or ""))
            )
        rule = markings[0].existing.rule if len(markings) == 1 else ""
        when = (part.exists(),) if marking.if_there else ()
        return step(part.table, rule, Phase.ADOPT, purpose, when, statements, Effect.NEUTRAL)

    def inherited_from(self, existing: Existing) -> TableName | None:
        return None

    def cannot_remove(self, existing: Existing) -> str | None:
        if isinstance(existing.condition, NotNull) and existing.evidence == "seen":
            column = Nullability.of(self.schema, existing.table, existing.condition.column)
            if column is None:
                return "ALTER COLUMN must restate a type that is not known"
            return column.obstacle(tightening=False)
        if not existing.name:
            return "the DDL does not show the name that the server made up for it"
        return None

    def names_clash(self, one: Condition, other: Condition) -> bool:
        return True

    def sql(self, planned: Step) -> str:
        return "\n".join(f"{statement};" for statement in planned.statements)

    def script(self, name: Script, steps: Sequence[Step]) -> str:
        return script.script(name, steps, discreet=self.discreet)

    def code(self, steps: Sequence[Step], undo: Sequence[Step], around: Around) -> Code:
        return script.revision_code(steps, undo, around, discreet=self.discreet)


def _old_key_columns(addition: Addition) -> Sequence[str]:
    """Of the primary key that it succeeds. It is built only where that one exists, so they are NOT NULL by then."""
    old = addition.follows.condition if addition.follows else None
    if addition.succeeds and isinstance(old, Unique) and old.primary:
        return old.columns or ()
    return ()
