"""PL/pgSQL that finds a table's partitions when it runs."""

from typing import NamedTuple

from ruleroute.model.conditions import ForeignKey
from ruleroute.model.marks import Mark
from ruleroute.model.names import TableName
from ruleroute.model.steps import Sql
from ruleroute_postgres.migrations.plan.calls import helper
from ruleroute_postgres.migrations.plan.lookups import regclass
from ruleroute_postgres.migrations.plan.writer import provided, raising
from ruleroute_postgres.sql.text import MAX_NAME_BYTES, indent, literal, qualified, quote

# A setting that lasts for one transaction.
_HIDDEN = "ruleroute.hidden"


class PartNames(NamedTuple):
    """For a partition's own foreign key."""

    usual: str
    # For where the copy of an earlier foreign key has the usual name.
    spare: str


def _for_each(query: str, *statements: str, declare: str = "") -> str:
    body = "\n".join(f"{statement};" for statement in statements)
    return f"DECLARE part record;{declare} BEGIN FOR part IN\n{indent(query)}\nLOOP\n{indent(body)}\nEND LOOP; END"


def _is_marked(mark: str) -> str:
    return f"contype = 'f' AND obj_description(oid, 'pg_constraint') ~ {literal(mark)}"


def _unmarked(table: TableName, mark: str, test: str = "true") -> str:
    return (
        f"FROM pg_partition_tree({regclass(table)}) WHERE isleaf AND NOT EXISTS (SELECT FROM pg_constraint\n"
        f"    WHERE conrelid = relid AND {test} AND {_is_marked(mark)})"
    )


def _parts(table: TableName, mark: str) -> str:
    return (
        "SELECT relid, quote_ident(conname) AS name, conparentid <> 0 AS is_joined\n"
        f"FROM pg_partition_tree({regclass(table)}) JOIN pg_constraint ON conrelid = relid\n"
        f"WHERE isleaf AND {_is_marked(mark)}"
    )


def adding_references(table: TableName, names: PartNames, definition: str, mark: Mark) -> str:
    usual = literal(quote(names.usual))
    spare = literal(quote(names.spare))
    is_taken = f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = relid AND conname = {literal(names.usual)})"
    return _for_each(
        f"SELECT relid, CASE WHEN {is_taken}\n    THEN {spare} ELSE {usual} END AS name\n"
        f"{_unmarked(table, mark.any_rollout)}",
        "EXECUTE 'ALTER TABLE ' || part.relid || ' ADD CONSTRAINT ' || part.name\n"
        f"    || {literal(f' {definition} NOT VALID')}",
        "EXECUTE 'COMMENT ON CONSTRAINT ' || part.name || ' ON ' || part.relid || ' IS '\n"
        f"    || quote_literal({literal(str(mark))})",
    )


@helper(runs=True)
def validate_parts(table: TableName, mark: str) -> str:
    """Validates each partition's foreign key that has this mark."""
    return _for_each(
        _parts(table, mark), "EXECUTE 'ALTER TABLE ' || part.relid || ' VALIDATE CONSTRAINT ' || part.name"
    )


@helper(runs=True)
def require_parts(table: TableName, mark: str) -> str:
    """The rows of a partition without a validated foreign key would be scanned under the lock."""
    is_new = f"EXISTS (SELECT {_unmarked(table, mark, 'convalidated')}\n    AND pg_relation_size(relid) > 0)"
    return provided(is_new, raising("a partition has just been added; run the upgrade again"))


@helper(runs=True)
def settle_parts(table: TableName, mark: str) -> str:
    """Unmarks the partitions' foreign keys that have become parts of the table's, and drops the others."""
    return _for_each(
        _parts(table, mark),
        "EXECUTE CASE WHEN part.is_joined\n"
        "    THEN 'COMMENT ON CONSTRAINT ' || part.name || ' ON ' || part.relid || ' IS NULL'\n"
        "    ELSE 'ALTER TABLE ' || part.relid || ' DROP CONSTRAINT ' || part.name END",
    )


def _members(table: TableName, definition: str) -> str:
    """Each with its `draft`, as draft_name has it."""
    return (
        f"FROM pg_partition_tree({regclass(table)})\n"
        "JOIN pg_class ON pg_class.oid = relid JOIN pg_namespace ON pg_namespace.oid = relnamespace,\n"
        "    concat('ruleroute_', left(encode(sha256(convert_to(\n"
        f"        concat(nspname, '.', relname, {literal(f' {definition}')}), 'UTF8')), 'hex'), 16)) AS draft"
    )


_DRAFT = "quote_ident(nspname) || '.' || draft"
_OWN_PRIMARY_KEY = "FROM pg_constraint WHERE conrelid = relid AND contype = 'p'"


@helper(runs=False)
def without_index(table: TableName, definition: str) -> str:
    """The partitions that still need their index, and what it is called while it is built."""
    return (
        f"SELECT nspname, relname, draft {_members(table, definition)}\n"
        f"WHERE isleaf AND NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass({_DRAFT}) AND indisvalid)"
    )


@helper(runs=False)
def without_primary_key(table: TableName, definition: str) -> str:
    """The partitions that have neither one of their own nor the index for it."""
    return f"{without_index(table, definition)}\n    AND NOT EXISTS (SELECT {_OWN_PRIMARY_KEY})"


@helper(runs=True)
def drop_drafts(table: TableName, definition: str) -> str:
    """The partitions' indexes that have not become part of a key."""
    found = f"SELECT {_DRAFT} AS name {_members(table, definition)}\nWHERE to_regclass({_DRAFT}) IS NOT NULL"
    return _for_each(found, "EXECUTE 'DROP INDEX ' || part.name")


def attaching(table: TableName, index: str, definition: str, words: tuple[str, str], using: str, on_only: str) -> str:
    """Makes each partition's index a part of the table's, under the name that the server would give it.

    `words` follow the partition's name in that. `using` and `on_only` are SQL for the statement that
    gives a leaf, and a partitioned partition, its key. They read `part` and `name`.
    """
    columns, kind = words
    middle = literal(f"_{columns}" if columns else "")
    label = literal(f"_{kind}" if kind else "")
    own = f"(SELECT conindid::regclass::text {_OWN_PRIMARY_KEY})" if kind == "pkey" else "NULL"
    parent = (
        f"(SELECT relid FROM pg_partition_tree({literal(index)}) JOIN pg_index ON indexrelid = relid\n"
        "    WHERE indrelid = part.parentrelid)"
    )
    naming = (
        "FOR number IN 0..9999 LOOP\n"
        f"    name := part.relname || {middle};\n"
        f"    WHILE octet_length(concat(name, {label}, nullif(number, 0))) > {MAX_NAME_BYTES} LOOP\n"
        "        name := left(name, -1);\n"
        "    END LOOP;\n"
        f"    name := quote_ident(concat(name, {label}, nullif(number, 0)));\n"
        "    EXIT WHEN to_regclass(part.schema || name) IS NULL;\n"
        "END LOOP"
    )
    is_new = "part.isleaf AND to_regclass(part.schema || part.draft) IS NULL"
    making = provided(
        "part.own IS NULL",
        provided(is_new, raising(f"a partition has just been added to {table}; run the upgrade again")),
        naming,
        f"EXECUTE CASE WHEN part.isleaf\n    THEN {using}\n    ELSE {on_only} END",
    )
    return _for_each(
        f"SELECT relid, parentrelid, isleaf, relname, draft, quote_ident(nspname) || '.' AS schema,\n    {own} AS own\n"
        f"{_members(table, definition)}\nWHERE level > 0 ORDER BY level, relname",
        making,
        f"EXECUTE 'ALTER INDEX ' || {parent}\n    || ' ATTACH PARTITION ' || coalesce(part.own, part.schema || name)",
        declare=" name text;",
    )


def renaming_part(partition: TableName, index: str, name: str, then: list[str]) -> str:
    """If the partition is there, gives its part of the index that name, and goes on with those statements."""
    found = (
        f"SELECT relid, relname FROM pg_partition_tree({literal(index)}) JOIN pg_index ON indexrelid = relid\n"
        f"JOIN pg_class ON pg_class.oid = relid WHERE indrelid = to_regclass({literal(qualified(partition))})"
    )
    rename = f"EXECUTE 'ALTER INDEX ' || part.relid || {literal(f' RENAME TO {quote(name)}')}"
    return _for_each(found, provided(f"part.relname <> {literal(name)}", rename), *then)


def _deferring(mode: str) -> str:
    return f"EXECUTE 'ALTER TABLE ' || part.relid || ' ALTER CONSTRAINT ' || part.name || {literal(f' {mode}')}"


def beside_own_references(table: TableName, key: ForeignKey, mark: Mark, *statements: Sql) -> tuple[Sql, ...]:
    """The server would make a partition's own foreign key a part of the table's, and later drop it with that."""
    match key.deferrable:
        case None:
            mode = "NOT DEFERRABLE"
            other_mode = "DEFERRABLE INITIALLY DEFERRED"
        case "immediate":
            mode = "DEFERRABLE"
            other_mode = "NOT DEFERRABLE"
        case "deferred":
            mode = "DEFERRABLE INITIALLY DEFERRED"
            other_mode = "DEFERRABLE"
    hide = hide_own_references(table, qualified(key.parent), mark.any_rollout, mode, other_mode)
    return hide, *statements, show_own_references(mode)


@helper(runs=True)
def hide_own_references(table: TableName, parent: str, mark: str, mode: str, other_mode: str) -> str:
    """Keeps the partitions' own foreign keys from being taken for parts: those must have the same deferral."""
    found = (
        "SELECT oid, relid, quote_ident(conname) AS name\n"
        f"FROM pg_partition_tree({regclass(table)}) JOIN pg_constraint ON conrelid = relid\n"
        f"WHERE level > 0 AND conparentid = 0 AND confrelid = {literal(parent)}::regclass\n"
        f"AND coalesce(obj_description(oid, 'pg_constraint'), '') !~ {literal(mark)} AND {literal(mode)} = CASE\n"
        "    WHEN condeferred THEN 'DEFERRABLE INITIALLY DEFERRED' WHEN condeferrable THEN 'DEFERRABLE'\n"
        "    ELSE 'NOT DEFERRABLE' END"
    )
    note = f"PERFORM set_config('{_HIDDEN}', concat_ws(' ', current_setting('{_HIDDEN}', true), part.oid), true)"
    return _for_each(found, _deferring(other_mode), note)


@helper(runs=True)
def show_own_references(mode: str) -> str:
    """Gives them their deferral back, in the same transaction."""
    found = (
        "SELECT conrelid::regclass AS relid, quote_ident(conname) AS name FROM pg_constraint\n"
        f"WHERE oid::text = ANY (string_to_array(current_setting('{_HIDDEN}', true), ' '))"
    )
    return _for_each(found, _deferring(mode))
