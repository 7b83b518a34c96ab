"""The steps for a foreign key."""

from collections.abc import Sequence
from dataclasses import replace

from ruleroute.migrations.python_code import call, string
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName, shortened
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Existing, Phase, Procedure, Sql, Step
from ruleroute_postgres.language.library import PostgresSchema, version_of
from ruleroute_postgres.migrations.plan import partitions
from ruleroute_postgres.migrations.plan.calls import final_name, is_ordinary, negated, string_list
from ruleroute_postgres.migrations.plan.checks import declared
from ruleroute_postgres.migrations.plan.lookups import has_constraint, has_marked, identifies, regclass
from ruleroute_postgres.migrations.plan.writer import (
    DEFERRABLE,
    SHARE_ROW_EXCLUSIVE,
    SHARE_UPDATE_EXCLUSIVE,
    Writer,
    add_constraint,
    commenting,
    drop_constraint,
    is_partitioned,
    leaves,
    provided,
    raising,
    step,
    validation,
)
from ruleroute_postgres.sql.text import fits, qualified, quote_all


def definition_of(key: ForeignKey) -> str:
    sql = f"FOREIGN KEY ({quote_all(key.columns)}) REFERENCES {qualified(key.parent)} ({quote_all(key.parent_columns)})"
    if key.match_full:
        sql += " MATCH FULL"
    if key.on_delete:
        sql += f" ON DELETE {key.on_delete.upper()}"
        if key.on_delete_columns:
            sql += f" ({quote_all(key.on_delete_columns)})"
    if key.on_update:
        sql += f" ON UPDATE {key.on_update.upper()}"
    return sql + DEFERRABLE[key.deferrable]


def creating_reference(table: TableName, name: str, key: ForeignKey, *, not_valid: bool) -> str | None:
    names = key.parent.schema, key.parent.name, *key.columns, *key.parent_columns
    if key.on_delete_columns or not key.enforced or not is_ordinary(*names):
        return None
    keywords: dict[str, object] = {"source_schema": string(table.schema), "referent_schema": string(key.parent.schema)}
    if key.match_full:
        keywords["match"] = string("FULL")
    if key.on_delete:
        keywords["ondelete"] = string(key.on_delete.upper())
    if key.on_update:
        keywords["onupdate"] = string(key.on_update.upper())
    if key.deferrable:
        keywords["deferrable"] = True
    if key.deferrable == "deferred":
        keywords["initially"] = string("DEFERRED")
    tables = string(table.name), string(key.parent.name)
    columns = string_list(key.columns), string_list(key.parent_columns)
    return call(
        "op.create_foreign_key", final_name(name), *tables, *columns, **keywords, postgresql_not_valid=not_valid
    )


def foreign_key(writer: Writer, key: ForeignKey) -> Procedure:
    definition = definition_of(key)
    table = writer.addition.table
    if not key.enforced:
        return declared(writer, definition, SHARE_ROW_EXCLUSIVE)
    if _goes_by_partition(writer.schema, table):
        return _by_any_partition(writer, key) if writer.portable else _by_partition(writer, key)
    add = writer.add(f"{definition} NOT VALID", creating_reference(table, writer.addition.name, key, not_valid=True))
    if is_partitioned(writer.schema, table):
        add = partitions.beside_own_references(table, key, writer.addition.mark, *add)
    enforce = writer.enforce(*add, lock=SHARE_ROW_EXCLUSIVE)
    return Procedure((replace(enforce, also_locks=key.parent),), (writer.validate(),))


def _goes_by_partition(schema: Schema, table: TableName) -> bool:
    return is_partitioned(schema, table) and version_of(schema) < 18


def _part_names(name: str, definition: str) -> partitions.PartNames:
    return partitions.PartNames(name, shortened(f"{name}_{definition[:6]}", fits))


def _free_part_name(writer: Writer, partition: Table) -> str:
    addition = writer.addition
    schema = writer.schema
    names = _part_names(addition.name, addition.mark.definition)
    if addition.displaces or any(constraint.name == addition.name for constraint in partition.constraints):
        return names.spare
    if isinstance(schema, PostgresSchema) and TableName(partition.name.schema, addition.name) in schema.taken:
        return names.spare
    return names.usual


def _setting_aside(writer: Writer) -> list[Step]:
    if not writer.addition.displaces:
        return []
    old = writer.addition.displaces.existing
    when = (*writer.missing, has_constraint(old.table, old.name))
    return [step(old.table, writer.rule, Phase.ENFORCE, f"set {old.name} aside", when, *writer.make_way, neutral=True)]


def _join(writer: Writer, key: ForeignKey, precondition: Sql, afterwards: Sequence[Sql]) -> Step:
    """Adds the table's foreign key, which takes over those of the partitions."""
    table = writer.addition.table
    name = writer.addition.name
    add = add_constraint(table, name, definition_of(key), None, creating_reference(table, name, key, not_valid=False))
    joining = partitions.beside_own_references(table, key, writer.addition.mark, *add, *writer.comments())
    purpose = "join the partitions' foreign keys into one"
    join = step(table, writer.rule, Phase.VALIDATE, purpose, writer.missing, precondition, *joining, *afterwards)
    return replace(join, also_locks=key.parent)


def _by_partition(writer: Writer, key: ForeignKey) -> Procedure:
    """Before 18 it cannot be NOT VALID here. Each partition gets its own, and those are taken over without a scan."""
    addition = writer.addition
    rule = writer.rule
    begun = {part.table: part.name for part in addition.begun}
    members = leaves(writer.schema, addition.table)
    enforce = _setting_aside(writer)
    proofs = []
    unmark = []
    for partition in members:
        table = partition.name
        name = begun.get(table) or _free_part_name(writer, partition)
        if table not in begun:
            when = (*writer.missing, negated(has_marked(table, name, addition.mark.any_rollout)))
            add = add_constraint(table, name, f"{definition_of(key)} NOT VALID", str(replace(addition.mark, part=True)))
            purpose = f"guard new rows with {name}"
            enforce.append(step(table, rule, Phase.ENFORCE, purpose, when, *add, lock=SHARE_ROW_EXCLUSIVE))
        proofs.append(validation(table, rule, name, writer.missing))
        unmark.append(commenting(table, name, None))
    known = ", ".join(regclass(partition.name) for partition in members)
    others = (
        f"EXISTS (SELECT FROM pg_partition_tree({regclass(addition.table)})\n"
        f"    WHERE pg_relation_size(relid) > 0 AND relid <> ALL (ARRAY[{known}]::regclass[]))"
    )
    refusal = provided(others, raising(f"{addition.table} has partitions that this plan does not know; plan again"))
    join = _join(writer, key, refusal, unmark)
    return Procedure(tuple(replace(planned, also_locks=key.parent) for planned in enforce), (*proofs, join))


def _by_any_partition(writer: Writer, key: ForeignKey) -> Procedure:
    """The same for the partitions that there are when each step runs."""
    addition = writer.addition
    table = addition.table
    rule = writer.rule
    when = writer.missing
    mark = replace(addition.mark, part=True)
    add = partitions.adding_references(table, _part_names(addition.name, mark.definition), definition_of(key), mark)
    purpose = "guard the new rows of each partition"
    enforce = step(table, rule, Phase.ENFORCE, purpose, when, add, lock=SHARE_ROW_EXCLUSIVE)
    enforce = replace(enforce, also_locks=key.parent)
    check = partitions.validate_parts(table, mark.any_rollout)
    proof = step(
        table, rule, Phase.VALIDATE, "check the old rows", when, check, lock=SHARE_UPDATE_EXCLUSIVE, scans=True
    )
    precondition = partitions.require_parts(table, mark.any_rollout)
    join = _join(writer, key, precondition, [partitions.settle_parts(table, mark.any_rollout)])
    # Partitions may have been added between the two halves.
    return Procedure((*_setting_aside(writer), enforce), (enforce, proof, join))


def remove_parts(existing: Existing, schema: Schema, *, portable: bool) -> list[Step]:
    """What an unfinished rollout may have left on the partitions."""
    if existing.evidence != "added" or not existing.mark or not _goes_by_partition(schema, existing.table):
        return []
    if portable:
        drop = partitions.settle_parts(existing.table, existing.mark.this_rollout)
        return [step(existing.table, existing.rule, Phase.DROP, "remove the partitions' own foreign keys", (), drop)]
    steps = []
    for partition in leaves(schema, existing.table):
        table = partition.name
        for name in _part_names(existing.name, existing.mark.definition):
            when = (has_marked(table, name, identifies(existing)),)
            steps.append(step(table, existing.rule, Phase.DROP, f"remove {name}", when, drop_constraint(table, name)))
    return steps
