"""The steps that drop a constraint. Each finds it by its name and its mark, and does nothing if it has gone."""

from dataclasses import replace

from ruleroute.model.conditions import ForeignKey, NotNull, Unique
from ruleroute.model.marks import draft_name
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing, Phase, Removal, Step
from ruleroute_postgres.rollout import not_null, partitions, references
from ruleroute_postgres.rollout.keys import part_name
from ruleroute_postgres.rollout.lookups import has_index, identifies
from ruleroute_postgres.rollout.writer import (
    SHARE_UPDATE_EXCLUSIVE,
    adding,
    beside,
    dropping,
    dropping_index,
    is_bare,
    is_partitioned,
    is_there,
    leaves,
    step,
    validation,
)


def remove(removal: Removal, placing: list[str], schema: Schema, *, portable: bool) -> list[Step]:
    """`placing` puts the successor, if there is one, in its place."""
    existing, dependents = removal.existing, removal.dependents
    table, rule, condition, where = existing.table, existing.rule, existing.condition, existing.constraint.where
    if isinstance(condition, NotNull) and where is None:
        return not_null.remove(existing, condition, schema, portable=portable)
    bare, hazards = is_bare(condition, where), []
    if existing.constraint.storage.clustered:
        hazards.append(f"{table} is clustered on {existing.name}, and will be on no index")
    if bare and not dependents and not is_partitioned(schema, table):
        *first, last = _drop_index(
            existing, table, existing.name, is_there(existing), f"remove {existing.name}", portable
        )
        return [*first, replace(last, hazards=tuple(hazards)), *_leftovers(existing, schema, portable)]
    statements = [
        *(dropping(reference.table, reference.name) for reference in dependents),
        dropping_index(table, existing.name, concurrently=False) if bare else dropping(table, existing.name),
        *placing,
        *(statement for reference in dependents for statement in _anew(reference)),
    ]
    hazards += [
        f"{r.name} on {r.table} rests on this key, and is made anew in the same transaction" for r in dependents
    ]
    if isinstance(condition, Unique) and condition.primary and not placing and existing.evidence != "added":
        hazards.append("without a primary key, a table that is published for logical replication refuses updates")
    purpose = f"put the new primary key in the place of {existing.name}" if placing else f"remove {existing.name}"
    drop = step(table, rule, Phase.DROP, purpose, is_there(existing), *statements, hazards=tuple(hazards))
    return [
        replace(drop, also_locks=condition.parent) if isinstance(condition, ForeignKey) else drop,
        *(validation(r.table, r.rule or rule, r.name) for r in dependents if r.constraint.validated),
        *(
            references.remove_parts(existing, schema, portable=portable)
            if isinstance(condition, ForeignKey)
            else _leftovers(existing, schema, portable)
        ),
    ]


def _anew(reference: Existing) -> tuple[str, ...]:
    key = reference.condition
    assert isinstance(key, ForeignKey)
    definition = references.definition_of(key) + (" NOT VALID" if key.enforced else " NOT ENFORCED")
    python = references.creating_reference(reference.table, reference.name, key, not_valid=True)
    return adding(reference.table, reference.name, definition, reference.constraint.comment, python)


def _drop_index(
    existing: Existing, table: TableName, name: str, when: str | None, purpose: str, portable: bool
) -> list[Step]:
    def removal(purpose: str, when: str | None, statement: str) -> Step:
        return step(table, existing.rule, Phase.DROP, purpose, when, statement, lock=SHARE_UPDATE_EXCLUSIVE)

    if not portable:
        return [removal(purpose, when, dropping_index(table, name, concurrently=True))]
    # In a script from --sql a rename can be made conditional, and a concurrent drop cannot.
    doomed = draft_name(table, f"drop {name}")
    return [
        removal(f"set {name} aside", when, f"ALTER INDEX {beside(table, name)} RENAME TO {doomed}"),
        removal(purpose, None, dropping_index(table, doomed, concurrently=True)),
    ]


def _leftovers(existing: Existing, schema: Schema, portable: bool) -> list[Step]:
    """The indexes of a rollout that was never finished. Where the schema has been seen, they are planned by name.

    A revision is downgraded only once it has been finished, and then only a primary key's index can be waiting.
    """
    key, mark = existing.condition, existing.mark
    if existing.evidence != "added" or not mark or not isinstance(key, Unique) or (portable and not key.primary):
        return []
    partitioned, purpose, steps = is_partitioned(schema, existing.table), "remove the index that was built for it", []
    if partitioned and portable:
        drop = partitions.drop_drafts(existing.table, mark.definition)
        return [step(existing.table, existing.rule, Phase.DROP, purpose, None, drop)]
    for table in [leaf.name for leaf in leaves(schema, existing.table)] if partitioned else [existing.table]:
        if key.primary or partitioned:
            name = part_name(table, mark.definition)
            steps += _drop_index(existing, table, name, has_index(table, name, identifies(existing)), purpose, portable)
        if not portable:
            draft = draft_name(table, mark.definition)
            steps += _drop_index(existing, table, draft, None, "remove what a failed build left", portable)
    return steps
