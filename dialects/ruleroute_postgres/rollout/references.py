"""The steps for a foreign key."""

from dataclasses import replace

from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName, shortened
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing, Phase, Procedure, Step
from ruleroute.python_code import call, string
from ruleroute_postgres.language.library import PostgresSchema, version_of
from ruleroute_postgres.rollout import partitions
from ruleroute_postgres.rollout.calls import Conjunction, final_name, is_ordinary, negated
from ruleroute_postgres.rollout.checks import declared
from ruleroute_postgres.rollout.lookups import has_constraint, has_marked, identifies, regclass
from ruleroute_postgres.rollout.writer import (
    ACCESS_EXCLUSIVE,
    DEFERRABLE,
    SHARE_ROW_EXCLUSIVE,
    SHARE_UPDATE_EXCLUSIVE,
    Writer,
    adding,
    commenting,
    dropping,
    is_partitioned,
    leaves,
    provided,
    raising,
    step,
    validation,
)
from ruleroute_postgres.text import fits, qualified, quote_all


def definition_of(key: ForeignKey) -> str:
    nulled = f" ({quote_all(key.on_delete_columns)})" if key.on_delete_columns else ""
    return (
        f"FOREIGN KEY ({quote_all(key.columns)}) REFERENCES {qualified(key.parent)} ({quote_all(key.parent_columns)})"
        + " MATCH FULL" * key.match_full
        + (f" ON DELETE {key.on_delete.upper()}{nulled}" if key.on_delete else "")
        + (f" ON UPDATE {key.on_update.upper()}" if key.on_update else "")
        + DEFERRABLE[key.deferrable]
    )


def creating_reference(table: TableName, name: str, key: ForeignKey, *, not_valid: bool) -> str | None:
    names = key.parent.schema, key.parent.name, *key.columns, *key.parent_columns
    if key.on_delete_columns or not key.enforced or not is_ordinary(*names):
        return None
    columns = (f"[{', '.join(map(string, listed))}]" for listed in (key.columns, key.parent_columns))
    return call(
        "op.create_foreign_key",
        final_name(name),
        string(table.name),
        string(key.parent.name),
        *columns,
        source_schema=string(table.schema),
        referent_schema=string(key.parent.schema),
        match=key.match_full and string("FULL"),
        ondelete=key.on_delete and string(key.on_delete.upper()),
        onupdate=key.on_update and string(key.on_update.upper()),
        deferrable=key.deferrable is not None,
        initially=key.deferrable == "deferred" and string("DEFERRED"),
        postgresql_not_valid=not_valid,
    )


def foreign_key(writer: Writer, key: ForeignKey) -> Procedure:
    definition, table = definition_of(key), writer.addition.table
    if not key.enforced:
        return declared(writer, definition, SHARE_ROW_EXCLUSIVE)
    if _goes_by_partition(writer.schema, table):
        return (_by_any_partition if writer.portable else _by_partition)(writer, key)
    add = writer.add(f"{definition} NOT VALID", creating_reference(table, writer.addition.name, key, not_valid=True))
    if is_partitioned(writer.schema, table):
        add = partitions.beside_own_references(table, key, writer.addition.mark, *add)
    guard = writer.guard(*add, lock=SHARE_ROW_EXCLUSIVE)
    return Procedure((replace(guard, also_locks=key.parent),), (writer.validate(),))


def _goes_by_partition(schema: Schema, table: TableName) -> bool:
    return is_partitioned(schema, table) and version_of(schema) < 18


def _part_names(name: str, definition: str) -> tuple[str, str]:
    """The second is for where the copy of an earlier foreign key has the first."""
    return name, shortened(f"{name}_{definition[:6]}", fits)


def _setting_aside(writer: Writer) -> list[Step]:
    if not writer.addition.displaces:
        return []
    old = writer.addition.displaces.existing
    when = Conjunction(writer.missing, has_constraint(old.table, old.name))
    return [step(old.table, writer.rule, Phase.ENFORCE, f"set {old.name} aside", when, *writer.make_way, neutral=True)]


def _joining(writer: Writer, key: ForeignKey) -> tuple[str, ...]:
    table, name = writer.addition.table, writer.addition.name
    add = adding(table, name, definition_of(key), None, creating_reference(table, name, key, not_valid=False))
    return partitions.beside_own_references(table, key, writer.addition.mark, *add, *writer.comments())


def _by_partition(writer: Writer, key: ForeignKey) -> Procedure:
    """Before 18 it cannot be NOT VALID here. Each partition gets its own, and those are taken over without a scan."""
    addition, schema, rule, definition = writer.addition, writer.schema, writer.rule, definition_of(key)
    taken = schema.taken if isinstance(schema, PostgresSchema) else frozenset()
    begun = {part.table: part.name for part in addition.begun}
    guards, proofs, unmark = _setting_aside(writer), [], []
    members = leaves(schema, addition.table)
    for table in (partition.name for partition in members):
        has_name = any(constraint.name == addition.name for constraint in schema.tables[table].constraints)
        is_taken = has_name or bool(addition.displaces) or TableName(table.schema, addition.name) in taken
        name = begun.get(table) or _part_names(addition.name, addition.mark.definition)[is_taken]
        if table not in begun:
            when = Conjunction(writer.missing, negated(has_marked(table, name, addition.mark.any_rollout)))
            add = adding(table, name, f"{definition} NOT VALID", str(replace(addition.mark, part=True)))
            guards.append(
                step(table, rule, Phase.ENFORCE, f"guard new rows with {name}", when, *add, lock=SHARE_ROW_EXCLUSIVE)
            )
        proofs.append(validation(table, rule, name, writer.missing))
        unmark.append(commenting(table, name, None))
    known = ", ".join(regclass(partition.name) for partition in members)
    others = (
        f"EXISTS (SELECT FROM pg_partition_tree({regclass(addition.table)})\n"
        f"    WHERE pg_relation_size(relid) > 0 AND relid <> ALL (ARRAY[{known}]::regclass[]))"
    )
    refusal = provided(others, raising(f"{addition.table} has partitions that this plan does not know; plan again"))
    join = step(
        addition.table,
        rule,
        Phase.VALIDATE,
        "join the partitions' foreign keys into one",
        writer.missing,
        refusal,
        *_joining(writer, key),
        *unmark,
        lock=ACCESS_EXCLUSIVE,
    )
    return Procedure(
        tuple(replace(guard, also_locks=key.parent) for guard in guards),
        (*proofs, replace(join, also_locks=key.parent)),
    )


def _by_any_partition(writer: Writer, key: ForeignKey) -> Procedure:
    """The same for the partitions that there are when each step runs."""
    addition, table, definition = writer.addition, writer.addition.table, definition_of(key)
    names, mark = _part_names(addition.name, addition.mark.definition), replace(addition.mark, part=True)

    def on_table(phase: Phase, purpose: str, *statements: str, lock: str, scans: bool = False) -> Step:
        planned = step(table, writer.rule, phase, purpose, writer.missing, *statements, lock=lock, scans=scans)
        return planned if scans else replace(planned, also_locks=key.parent)

    add = partitions.adding_references(table, names, definition, mark)
    guard = on_table(Phase.ENFORCE, "guard the new rows of each partition", add, lock=SHARE_ROW_EXCLUSIVE)
    validate = partitions.validate_parts(table, mark.any_rollout)
    proof = on_table(Phase.VALIDATE, "check the old rows", validate, lock=SHARE_UPDATE_EXCLUSIVE, scans=True)
    join = on_table(
        Phase.VALIDATE,
        "join the partitions' foreign keys into one",
        partitions.require_parts(table, mark.any_rollout),
        *_joining(writer, key),
        partitions.settle_parts(table, mark.any_rollout),
        lock=ACCESS_EXCLUSIVE,
    )
    # Partitions may have been added between the two halves.
    return Procedure((*_setting_aside(writer), guard), (guard, proof, join))


def remove_parts(existing: Existing, schema: Schema, *, portable: bool) -> list[Step]:
    """What an unfinished rollout may have left on the partitions."""
    if existing.evidence != "added" or not existing.mark or not _goes_by_partition(schema, existing.table):
        return []
    if portable:
        drop = partitions.settle_parts(existing.table, existing.mark.this_rollout)
        return [step(existing.table, existing.rule, Phase.DROP, "remove the partitions' own foreign keys", None, drop)]
    return [
        step(
            table,
            existing.rule,
            Phase.DROP,
            f"remove {name}",
            has_marked(table, name, identifies(existing)),
            dropping(table, name),
        )
        for table in (partition.name for partition in leaves(schema, existing.table))
        for name in _part_names(existing.name, existing.mark.definition)
    ]
