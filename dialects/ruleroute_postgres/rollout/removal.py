"""The steps that drop a constraint. Each finds it by its name and its mark, and does nothing if it has gone."""

from dataclasses import replace

from ruleroute.model.conditions import ForeignKey, NotNull, Unique
from ruleroute.model.marks import draft_name
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing, Phase, Removal, Step
from ruleroute_postgres.rollout import not_null, references
from ruleroute_postgres.rollout.keys import part_name
from ruleroute_postgres.rollout.lookups import has_index, identifies
from ruleroute_postgres.rollout.script import as_block
from ruleroute_postgres.rollout.writer import (
    SHARE_UPDATE_EXCLUSIVE,
    adding,
    beside,
    dropping,
    is_bare,
    is_partitioned,
    is_there,
    leaves,
    step,
    validation,
)


def remove(removal: Removal, placing: list[str], schema: Schema) -> list[Step]:
    """`placing` puts the successor, if there is one, in its place."""
    existing, dependents = removal.existing, removal.dependents
    table, rule, condition, where = existing.table, existing.rule, existing.condition, existing.constraint.where
    if isinstance(condition, NotNull) and where is None:
        return not_null.remove(existing, condition, schema)
    bare = is_bare(condition, where)
    if bare and not dependents and not is_partitioned(schema, table):
        drop = _drop_index(table, rule, existing.name, is_there(existing), f"remove {existing.name}")
        return [drop, *_leftovers(existing, schema)]
    statements = [
        *(dropping(reference.table, reference.name) for reference in dependents),
        f"DROP INDEX {beside(table, existing.name)}" if bare else dropping(table, existing.name),
        *placing,
        *(statement for reference in dependents for statement in _anew(reference)),
    ]
    hazards = [f"{r.name} on {r.table} rests on this key, and is made anew in the same transaction" for r in dependents]
    if isinstance(condition, Unique) and condition.primary and not placing and existing.evidence != "added":
        hazards.append("without a primary key, a table that is published for logical replication refuses updates")
    purpose = f"put the new primary key in the place of {existing.name}" if placing else f"remove {existing.name}"
    drop = step(table, rule, Phase.DROP, purpose, is_there(existing), *statements, hazards=tuple(hazards))
    return [
        replace(drop, also_locks=condition.parent) if isinstance(condition, ForeignKey) else drop,
        *(validation(r.table, r.rule or rule, r.name) for r in dependents if r.constraint.validated),
        *(
            references.remove_parts(existing, schema)
            if isinstance(condition, ForeignKey)
            else _leftovers(existing, schema)
        ),
    ]


def _anew(reference: Existing) -> tuple[str, ...]:
    key = reference.condition
    assert isinstance(key, ForeignKey)
    definition = references.definition_of(key) + (" NOT VALID" if key.enforced else " NOT ENFORCED")
    return adding(reference.table, reference.name, definition, reference.constraint.comment)


def _drop_index(table: TableName, rule: str, name: str, when: str | None, purpose: str) -> Step:
    drop = step(
        table,
        rule,
        Phase.DROP,
        purpose,
        when,
        f"DROP INDEX CONCURRENTLY IF EXISTS {beside(table, name)}",
        lock=SHARE_UPDATE_EXCLUSIVE,
    )
    if when is None:
        return drop
    # A rename can be made conditional, and a concurrent drop cannot.
    doomed = draft_name(table, f"drop {name}")
    rename = as_block(when, [f"ALTER INDEX {beside(table, name)} RENAME TO {doomed}"])
    return replace(drop, blind=(rename, f"DROP INDEX CONCURRENTLY IF EXISTS {beside(table, doomed)}"))


def _leftovers(existing: Existing, schema: Schema) -> list[Step]:
    """The indexes of a rollout that was never finished. Where the schema has been seen, they are planned by name."""
    key, mark = existing.condition, existing.mark
    if existing.evidence != "added" or not mark or not isinstance(key, Unique):
        return []
    partitioned, steps = is_partitioned(schema, existing.table), []
    for table in [leaf.name for leaf in leaves(schema, existing.table)] if partitioned else [existing.table]:
        if key.primary or partitioned:
            name = part_name(table, mark.definition)
            when = has_index(table, name, identifies(existing))
            steps.append(_drop_index(table, existing.rule, name, when, "remove the index that was built for it"))
        steps.append(
            _drop_index(
                table, existing.rule, draft_name(table, mark.definition), None, "remove what a failed build left"
            )
        )
    return steps
