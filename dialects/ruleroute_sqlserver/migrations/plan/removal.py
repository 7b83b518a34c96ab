"""The steps that drop a constraint. Each finds it by its name and its mark, and does nothing if it has gone."""

from collections.abc import Sequence
from dataclasses import replace

from ruleroute.model.conditions import NotNull, Unique
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition, Effect, Existing, Phase, Removal, Step
from ruleroute_sqlserver.migrations.plan import keys
from ruleroute_sqlserver.migrations.plan.nullability import Nullability
from ruleroute_sqlserver.migrations.plan.steps import dropping, enforcement, step, untrusted, validation
from ruleroute_sqlserver.sql.text import literal

_CLUSTERED = "if the key is clustered, dropping it rebuilds the table's other indexes; it comes back nonclustered"
_OPTIONS = "a rollback brings the key back without its index options, such as IGNORE_DUP_KEY, and its filegroup"


def remove(removal: Removal, schema: Schema, filtered: Sequence[Addition]) -> list[Step]:
    """`filtered` are the filtered indexes that the same plan makes."""
    old = removal.existing
    drop, *alternatives = _drops(removal, schema)
    if isinstance(old.condition, NotNull) and old.constraint.where is None:
        return _loosening(old, old.condition.column, drop, schema, filtered)
    hazards = []
    if isinstance(old.condition, Unique) and (not old.mark or old.mark.adopted):
        hazards += [_CLUSTERED, _OPTIONS]
    if removal.successor:
        hazards.append("SQL Server builds the new key's index offline, and the table is locked meanwhile")
    steps = [replace(drop, scans=bool(removal.successor), hazards=tuple(hazards))]
    for alternative in alternatives:
        steps.append(replace(alternative, purpose=f"{removal.purpose}, if it is the other kind of key"))
    for reference in removal.dependents:
        if reference.constraint.validated:
            steps.append(validation(keys.part_of(reference), reference.rule or old.rule, reference.condition))
    return steps


def _drops(removal: Removal, schema: Schema) -> list[Step]:
    """One for each kind of object that it may be, the likely one first."""
    old = removal.existing
    before = [dropping(keys.part_of(reference)) for reference in removal.dependents]
    after: list[str] = []
    if removal.successor:
        new = keys.creation(removal.successor, schema.tables.get(old.table), online=False)
        after += map(str, enforcement(removal.successor, new.part, new.sql).statements)
    for reference in removal.dependents:
        part = keys.part_of(reference)
        spares = reference.constraint.spares_replication
        after.append(untrusted(part, reference.condition, None, spares_replication=spares))
        after += part.labelling(reference.constraint.comment)
    steps = []
    for part in keys.parts_of(old):
        when = (part.stands_for(old),)
        statements = [*before, dropping(part), *after]
        steps.append(step(old.table, old.rule, Phase.DROP, removal.purpose, when, statements, Effect.LOOSENS))
    return steps


def _loosening(old: Existing, name: str, drop: Step, schema: Schema, filtered: Sequence[Addition]) -> list[Step]:
    """Unless it has been seen, a NOT NULL may be the column's own or still a CHECK. `drop` is for the CHECK."""
    column = Nullability.of(schema, old.table, name)
    if column is None:
        hazard = f"this drops a CHECK only; if {name} is declared NOT NULL, give --db or --ddl"
        return [replace(drop, hazards=(hazard,))]
    alters = [_altering(old, column, drop)]
    if old.evidence != "added":
        obstacle = column.obstacle(tightening=True)
        if indexes := [a for a in filtered if a.table == old.table and name in keys.filter_columns(a)]:
            alters.insert(0, _around_filters(alters[0], indexes, schema))
            obstacle = obstacle or f"a new index names {name} in its filter"
        if obstacle:
            hazard = f"a rollback brings the NOT NULL back as a CHECK, since {obstacle}"
            alters[0] = replace(alters[0], hazards=(hazard,))
    if old.evidence == "seen":
        return alters
    if column.obstacle(tightening=False):
        return [drop]
    return [drop, *alters]


def _altering(old: Existing, column: Nullability, drop: Step) -> Step:
    name = column.column.name
    message = f"{old.table}.{name} is not as this plan takes it to be. Plan again with --db.".replace("%", "%%")
    statements = (
        f"IF NOT {column.is_as_restated(nullable=False)}\n        THROW 50000, {literal(message)}, 1",
        column.alteration("NULL"),
        column.part.unlabelling(),
    )
    when = f"({column.part.stands_for(old)})", column.part.exists("is_nullable = 0")
    return replace(drop, purpose=f"let {name} be NULL", statements=statements, when=when)


def _around_filters(alter: Step, indexes: Sequence[Addition], schema: Schema) -> Step:
    """The same step, for when the plan's own filtered indexes are in its way."""
    when = list(alter.when)
    before = []
    after = []
    for index in indexes:
        creation = keys.creation(index, schema.tables.get(index.table), online=False)
        when.append(creation.part.has_mark(index.mark.any_rollout))
        before.append(dropping(creation.part))
        after += [creation.sql, *creation.part.labelling(index.comment)]
    purpose = f"{alter.purpose}, and build {', '.join(index.name for index in indexes)} anew"
    return replace(
        alter, purpose=purpose, statements=(*before, *alter.statements, *after), when=tuple(when), scans=True
    )
