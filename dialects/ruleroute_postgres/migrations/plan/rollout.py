"""PostgreSQL's way to change the constraints of tables that are in use."""

from collections.abc import Sequence

from ruleroute.model.conditions import Condition, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import (
    Addition,
    Around,
    Code,
    Existing,
    Marking,
    Phase,
    Procedure,
    Removal,
    Renaming,
    Script,
    Step,
)
from ruleroute.rules.draft import columns_of
from ruleroute_postgres.migrations.plan import checks, keys, marking, not_null, references, removal, revision, script
from ruleroute_postgres.migrations.plan.names import IndexNames
from ruleroute_postgres.migrations.plan.writer import Writer, is_there, renaming_statements, step, validation


class PostgresRollout:
    def __init__(self, schema: Schema, *, discreet: bool, portable: bool) -> None:
        self.schema = schema
        self.discreet = discreet
        self.portable = portable
        self.names = IndexNames(schema)

    def add(self, addition: Addition) -> Procedure:
        writer = Writer(addition, self.schema, self.portable)
        match addition.condition:
            case NotNull() as condition if addition.where is None:
                return not_null.not_null(writer, condition)
            case NotNull() | Predicate() as condition:
                return checks.check(writer, condition)
            case Unique() as key:
                return keys.Key(writer, key, self.names).procedure()
            case Exclusion() as exclusion:
                return keys.exclusion(writer, exclusion)
            case ForeignKey() as reference:
                return references.foreign_key(writer, reference)

    def validate(self, existing: Existing, wanted: Addition) -> list[Step]:
        if isinstance(existing.condition, NotNull):
            return [not_null.validate(existing, existing.condition)]
        return [validation(existing.table, existing.rule, existing.name)]

    def rename(self, renaming: Renaming) -> list[Step]:
        old = renaming.existing
        statements = renaming_statements(renaming)
        return [step(old.table, old.rule, Phase.ENFORCE, renaming.purpose, (is_there(old),), *statements, neutral=True)]

    def remove(self, planned: Removal) -> list[Step]:
        placing = []
        if (successor := planned.successor) and isinstance(successor.condition, Unique):
            placing = keys.Key(Writer(successor, self.schema, self.portable), successor.condition, self.names).placing()
        return removal.remove(planned, placing, self.schema, portable=self.portable)

    def mark(self, markings: Sequence[Marking], purpose: str) -> Step:
        return marking.marking_step(markings, purpose, self.schema)

    def cannot_remove(self, existing: Existing) -> str | None:
        table = self.schema.tables.get(existing.table)
        condition = existing.condition
        if table is None or existing.evidence != "seen":
            return None
        if parent := self.inherited_from(existing):
            return f"it is inherited from {parent}"
        if not isinstance(condition, NotNull):
            return table.pinned.get(existing.name)
        column = table.columns[condition.column]
        if column.sequenced and not column.default and self.schema.origin == "database":
            return "an identity column must have it"
        keys = (c for c in table.constraints if c.name in table.pinned and isinstance(c.condition, Unique))
        return next((f"{key.name} needs it" for key in keys if column.name in columns_of(key)), None)

    def inherited_from(self, existing: Existing) -> TableName | None:
        table = self.schema.tables.get(existing.table)
        condition = existing.condition
        if table is None:
            return None
        for parent in self.schema.ancestors(table):
            if isinstance(condition, NotNull):
                inherited = condition.column in parent.columns and parent.columns[condition.column].not_null
            else:
                passes_down = (isinstance(condition, Predicate) and condition.inherit) or parent.kind == "partitioned"
                copied = any(
                    (c.condition, c.where) == (condition, existing.constraint.where) for c in parent.constraints
                )
                inherited = passes_down and copied and not existing.mark
            if inherited:
                return parent.name
        return None

    def names_clash(self, one: Condition, other: Condition) -> bool:
        """A bare index and a constraint without an index may have the same name."""
        indexed = [key for key in (one, other) if isinstance(key, Unique | Exclusion)]
        return len(indexed) != 1 or not (isinstance(indexed[0], Unique) and indexed[0].index)

    def sql(self, planned: Step) -> str:
        return "\n".join(f"{statement};" for statement in script.plain(planned))

    def script(self, name: Script, steps: Sequence[Step]) -> str:
        return script.script(name, steps, discreet=self.discreet)

    def code(self, steps: Sequence[Step], undo: Sequence[Step], around: Around) -> Code:
        return revision.revision_code(steps, undo, around, discreet=self.discreet)
