"""The steps that drop a constraint. Each finds it by its name and its mark, and does nothing if it has gone."""

from dataclasses import replace

from ruleroute.model.conditions import ForeignKey, NotNull, Unique
from ruleroute.model.marks import draft_name
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing, Phase, Removal, Sql, Step
from ruleroute_postgres.migrations.plan import not_null, partitions, references
from ruleroute_postgres.migrations.plan.keys import part_name
from ruleroute_postgres.migrations.plan.lookups import has_index, identifies
from ruleroute_postgres.migrations.plan.writer import (
    SHARE_UPDATE_EXCLUSIVE,
    Tests,
    add_constraint,
    beside,
    drop_constraint,
    drop_index,
    is_bare,
    is_partitioned,
    is_there,
    leaves,
    step,
    validation,
)


def remove(removal: Removal, placing: list[Sql], schema: Schema, *, portable: bool) -> list[Step]:
    """`placing` puts the successor, if there is one, in its place."""
    existing = removal.existing
    table = existing.table
    condition = existing.condition
    if isinstance(condition, NotNull) and existing.constraint.where is None:
        return not_null.remove(existing, condition, schema, portable=portable)
    bare = is_bare(condition, existing.constraint.where)
    when = (is_there(existing),)
    if bare and not removal.dependents and not is_partitioned(schema, table):
        *first, last = _index_removal(existing, table, existing.name, when, f"remove {existing.name}", portable)
        return [*first, replace(last, hazards=_hazards(removal)), *_leftovers(existing, schema, portable)]

    statements = [drop_constraint(reference.table, reference.name) for reference in removal.dependents]
    if bare:
        statements.append(drop_index(table, existing.name, concurrently=False))
    else:
        statements.append(drop_constraint(table, existing.name))
    statements += placing
    proofs = []
    for reference in removal.dependents:
        statements += _anew(reference)
        if reference.constraint.validated:
            proofs.append(validation(reference.table, reference.rule or existing.rule, reference.name))
    drop = step(table, existing.rule, Phase.DROP, removal.purpose, when, *statements, hazards=_hazards(removal))
    if isinstance(condition, ForeignKey):
        parts = references.remove_parts(existing, schema, portable=portable)
        return [replace(drop, also_locks=condition.parent), *proofs, *parts]
    return [drop, *proofs, *_leftovers(existing, schema, portable)]


def _hazards(removal: Removal) -> tuple[str, ...]:
    existing = removal.existing
    hazards = []
    if existing.constraint.storage.clustered:
        hazards.append(f"{existing.table} is clustered on {existing.known_as}, and will be on no index")
    for key in removal.dependents:
        hazards.append(f"{key.known_as} on {key.table} rests on this key, and is made anew in the same transaction")
    is_primary = isinstance(existing.condition, Unique) and existing.condition.primary
    if is_primary and not removal.successor and existing.evidence != "added":
        hazards.append("without a primary key, a table that is published for logical replication refuses updates")
    return tuple(hazards)


def _anew(reference: Existing) -> tuple[Sql, ...]:
    key = reference.condition
    assert isinstance(key, ForeignKey)
    state = "NOT VALID" if key.enforced else "NOT ENFORCED"
    definition = f"{references.definition_of(key)} {state}"
    python = references.creating_reference(reference.table, reference.name, key, not_valid=True)
    return add_constraint(reference.table, reference.name, definition, reference.constraint.comment, python)


def _index_removal(
    existing: Existing, table: TableName, name: str, when: Tests, purpose: str, portable: bool
) -> list[Step]:
    def removal(purpose: str, when: Tests, statement: Sql) -> Step:
        return step(table, existing.rule, Phase.DROP, purpose, when, statement, lock=SHARE_UPDATE_EXCLUSIVE)

    if not portable:
        return [removal(purpose, when, drop_index(table, name, concurrently=True))]
    # In a script from --sql a rename can be made conditional, and a concurrent drop cannot.
    doomed = draft_name(table, f"drop {name}")
    return [
        removal(f"set {name} aside", when, f"ALTER INDEX {beside(table, name)} RENAME TO {doomed}"),
        removal(purpose, (), drop_index(table, doomed, concurrently=True)),
    ]


def _leftovers(existing: Existing, schema: Schema, portable: bool) -> list[Step]:
    """The indexes of a rollout that was never finished. Where the schema has been seen, they are planned by name.

    A revision is downgraded only once it has been finished, and then only a primary key's index can be waiting.
    """
    key = existing.condition
    mark = existing.mark
    if existing.evidence != "added" or not mark or not isinstance(key, Unique) or (portable and not key.primary):
        return []
    partitioned = is_partitioned(schema, existing.table)
    purpose = "remove the index that was built for it"
    if partitioned and portable:
        drop = partitions.drop_drafts(existing.table, mark.definition)
        return [step(existing.table, existing.rule, Phase.DROP, purpose, (), drop)]
    tables = [existing.table]
    if partitioned:
        tables = [leaf.name for leaf in leaves(schema, existing.table)]
    steps = []
    for table in tables:
        if key.primary or partitioned:
            name = part_name(table, mark.definition)
            when = (has_index(table, name, identifies(existing)),)
            steps += _index_removal(existing, table, name, when, purpose, portable)
        if not portable:
            draft = draft_name(table, mark.definition)
            steps += _index_removal(existing, table, draft, (), "remove what a failed build left", portable)
    return steps
