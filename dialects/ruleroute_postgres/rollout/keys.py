"""The steps for constraints that rest on an index."""

from dataclasses import replace

from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.names import digest
from ruleroute.model.steps import Phase, Step
from ruleroute_postgres.conditions import index_keys
from ruleroute_postgres.rollout.writer import DEFERRABLE, SHARE_UPDATE_EXCLUSIVE, Writer
from ruleroute_postgres.text import literal, quote, quote_all


def unique(writer: Writer, key: Unique) -> list[Step]:
    """The index is built under a name of its own, so that what a failed build leaves is known to be ours."""
    addition, mark, gentle = writer.addition, writer.addition.mark, SHARE_UPDATE_EXCLUSIVE
    schema = quote(addition.table.schema)
    index, draft = f"{schema}.{writer.name}", f"ruleroute_{digest(f'{addition.table} {mark.definition}')}"
    note = f"obj_description(to_regclass({literal(index)}), 'pg_class')"
    ours, missing = f"{note} LIKE '{mark.this_rollout}%'", f"({note} LIKE '{mark.any_rollout}%') IS NOT TRUE"
    keyless = f"NOT {_has_primary_key(writer, key)}"
    missing += f"\nAND {keyless}" * key.primary

    clear = f"DROP INDEX CONCURRENTLY IF EXISTS {schema}.{draft}"
    create = (
        f"CREATE UNIQUE INDEX CONCURRENTLY {draft}\n    ON {writer.table} ({', '.join(index_keys(key))})"
        + _included(key)
        + " NULLS NOT DISTINCT" * key.nulls_equal
        + (f" WHERE {addition.where.sql}" if addition.where else "")
    )
    publish = (
        f"ALTER INDEX {schema}.{draft} RENAME TO {writer.name}",
        f"COMMENT ON INDEX {index}\n    IS {literal(str(mark))}",
    )
    kind = "PRIMARY KEY" if key.primary else "UNIQUE"
    attach = writer.add(f"{kind} USING INDEX {writer.name}{DEFERRABLE[key.deferrable]}")

    build = writer.step(Phase.GUARD, "build the index", missing, clear, create, lock=gentle, scans=True)
    name = writer.step(Phase.GUARD, "name the index", missing, *publish, lock=gentle)
    drop_constraint = writer.drop(f"{ours}\nAND EXISTS (SELECT {writer.catalog_row})")
    drop_index = writer.step(Phase.DROP, "remove the index", ours, f"DROP INDEX CONCURRENTLY {index}", lock=gentle)
    tidy = writer.step(Phase.DROP, "remove what a failed build left", None, clear, lock=gentle)
    if key.primary:  # attached last, since it would scan for NULLs before the NOT NULLs are in place
        promote = writer.step(Phase.VALIDATE, "make the index the primary key", keyless, *attach)
        return [build, name, promote, drop_constraint, drop_index, tidy]
    if key.index or addition.where or key.columns is None:
        return [build, name, drop_index, tidy]
    promote = writer.step(Phase.GUARD, "make the index a constraint", missing, *publish, *attach)
    return [build, promote, drop_constraint, tidy]


def _included(key: Unique | Exclusion) -> str:
    return f" INCLUDE ({quote_all(key.include)})" if key.include else ""


def _has_primary_key(writer: Writer, key: Unique) -> str:
    columns = ", ".join(literal(column) for column in sorted(key.columns or (), key=str.encode))
    return (
        f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = {writer.regclass} AND contype = 'p'\n"
        f"    AND ARRAY[{columns}]::name[] = ARRAY(SELECT attname FROM pg_attribute\n"
        "        WHERE attrelid = conrelid AND attnum = ANY (conkey) ORDER BY 1))"
    )


def exclusion(writer: Writer, key: Exclusion) -> list[Step]:
    where, pairs = writer.addition.where, zip(index_keys(key), key.operators, strict=True)
    definition = (
        f"EXCLUDE USING {quote(key.using)} ({', '.join(f'{part} WITH {operator}' for part, operator in pairs)})"
        + _included(key)
        + (f" WHERE ({where.sql})" if where else "")
        + DEFERRABLE[key.deferrable]
    )
    hazards = [f"an exclusion constraint cannot be added online: it blocks {writer.addition.table} while it is built"]
    if key.using == "gist" and {"=", "<>"} & set(key.operators):
        hazards.append("in an exclusion constraint, = and <> on plain values need the extension btree_gist")
    add = writer.step(Phase.GUARD, "add the constraint", writer.missing, *writer.add(definition), scans=True)
    return [replace(add, hazards=tuple(hazards)), writer.drop()]
