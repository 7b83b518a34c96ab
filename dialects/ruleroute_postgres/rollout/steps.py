"""The steps for each kind of constraint. Every one can be run again, and removes only what it marked."""

from dataclasses import replace

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.names import shortened
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Addition, Phase, Step
from ruleroute_postgres.conditions import assertion
from ruleroute_postgres.language.library import PostgresSchema
from ruleroute_postgres.rollout import keys
from ruleroute_postgres.rollout.writer import (
    ACCESS_EXCLUSIVE,
    DEFERRABLE,
    SHARE_ROW_EXCLUSIVE,
    SHARE_UPDATE_EXCLUSIVE,
    Writer,
)
from ruleroute_postgres.text import fits, indent, literal, qualified, quote, quote_all

_GUARD = "guard new rows"
_FROM_18 = "current_setting('server_version_num')::int >= 180000"


def steps_for(addition: Addition, schema: Schema) -> list[Step]:
    table = schema.tables.get(addition.table)
    writer = Writer(addition, table)
    if table:
        _refuse_conflicts(addition, table, schema)
    match addition.condition:
        case NotNull() as condition if addition.where is None:
            return _not_null(writer, condition)
        case NotNull() | Predicate() as condition:
            return _check(writer, condition)
        case Unique() as key:
            return keys.unique(writer, key)
        case Exclusion() as exclusion:
            return keys.exclusion(writer, exclusion)
        case ForeignKey() as reference:
            return _foreign_key(writer, reference)


def _refuse_conflicts(addition: Addition, table: Table, schema: Schema) -> None:
    key, version = addition.condition, schema.version if isinstance(schema, PostgresSchema) else None
    offline = isinstance(key, Unique) or (isinstance(key, ForeignKey) and (version or 0) < 18)
    if offline and table.kind == "partitioned":
        raise SqlError(
            f"{table.name} is partitioned, and this version of ruleroute cannot add that key to it online",
            remedy="Add the constraint by hand, or set `route: pipeline`.",
        )
    if isinstance(key, Unique) and key.primary and {*table.primary_key} not in ({*(key.columns or ())}, set()):
        raise SqlError(
            f"{table.name} already has the primary key ({', '.join(table.primary_key)})",
            remedy="Write this key as `unique` and `not_null`, or drop that one first.",
        )


def _check(writer: Writer, condition: NotNull | Predicate) -> list[Step]:
    test = assertion(condition, writer.addition.where, writer.known)
    definition = f"CHECK ({test})"
    if isinstance(condition, Predicate):
        definition += " NO INHERIT" * (not condition.inherit)
        if not condition.enforced:
            return _declared(writer, definition, ACCESS_EXCLUSIVE)
    statements = writer.add(f"{definition} NOT VALID")
    if writer.addition.assumed:
        # A CHECK takes any expression, but an index only an immutable one: that settles the assumption.
        said = f"rule {writer.addition.mark.rule} depends on the session, given its column types; compile with --db"
        copy = f"pg_temp.{quote(writer.addition.table.name)}"
        statements = (
            "-- Routed without column types, so the server is asked whether the test is immutable.\n"
            f"CREATE TABLE {copy} (LIKE {writer.table})",
            f"BEGIN\n    CREATE INDEX ON {copy} ((1)) WHERE {test};\n"
            f"EXCEPTION WHEN invalid_object_definition THEN\n    RAISE USING MESSAGE = {literal(said)};\nEND",
            f"DROP TABLE {copy}",
            *statements,
        )
    return [writer.step(Phase.GUARD, _GUARD, writer.missing, *statements), writer.validate(), writer.drop()]


def _declared(writer: Writer, definition: str, lock: str) -> list[Step]:
    add = writer.step(Phase.GUARD, "declare it", writer.missing, *writer.add(f"{definition} NOT ENFORCED"), lock=lock)
    return [replace(add, hazards=("`enforced: false` needs PostgreSQL 18",)), writer.drop()]


def _foreign_key(writer: Writer, key: ForeignKey) -> list[Step]:
    nulled = f" ({quote_all(key.on_delete_columns)})" if key.on_delete_columns else ""
    definition = (
        f"FOREIGN KEY ({quote_all(key.columns)}) REFERENCES {qualified(key.parent)} ({quote_all(key.parent_columns)})"
        + " MATCH FULL" * key.match_full
        + (f" ON DELETE {key.on_delete.upper()}{nulled}" if key.on_delete else "")
        + (f" ON UPDATE {key.on_update.upper()}" if key.on_update else "")
        + DEFERRABLE[key.deferrable]
    )
    if not key.enforced:
        return _declared(writer, definition, SHARE_ROW_EXCLUSIVE)
    add = writer.add(f"{definition} NOT VALID")
    guard = writer.step(Phase.GUARD, _GUARD, writer.missing, *add, lock=SHARE_ROW_EXCLUSIVE)
    return [guard, writer.validate(), writer.drop()]


def _not_null(writer: Writer, condition: NotNull) -> list[Step]:
    """SET NOT NULL skips its scan when a validated CHECK proves it. The CHECK's mark moves to the column."""
    mark, column = writer.addition.mark, quote(condition.column)
    naming = []
    if writer.addition.named:  # only from 18 on does a NOT NULL have a name
        add = f"ALTER TABLE {writer.table} ADD CONSTRAINT {writer.name} NOT NULL {column}"
        naming = [f"IF {_FROM_18} THEN\n    EXECUTE {literal(add)};\nEND IF"]
        helper_name = shortened(f"nn_{writer.addition.name}", fits)
        writer = replace(writer, addition=replace(writer.addition, name=helper_name))
    attribute = f"FROM pg_attribute\n    WHERE attrelid = {writer.regclass} AND attname = {literal(condition.column)}"
    is_set, note = f"(SELECT attnotnull {attribute})", f"(SELECT col_description(attrelid, attnum) {attribute})"
    helper = writer.add(f"CHECK ({assertion(condition, None, writer.known)}) NOT VALID")
    helper_mark = f"(SELECT obj_description(oid, 'pg_constraint') {writer.catalog_row})"
    comment = f"EXECUTE {literal(f'COMMENT ON COLUMN {writer.table}.{column} IS ')} || quote_nullable"
    move_mark = f"{comment}(concat_ws(E'\\n',\n    {note},\n    {helper_mark}))"
    if writer.known is None or writer.known.kind != "table":
        move_mark = (
            "-- Before 18, DROP NOT NULL would also take away a child table's own. Unmarked, a rollback leaves it.\n"
            f"IF {_FROM_18} OR NOT EXISTS (\n"
            "    SELECT FROM pg_inherits JOIN pg_attribute ON attrelid = inhrelid\n"
            f"    WHERE inhparent = {writer.regclass} AND attname = {literal(condition.column)}\n"
            "    AND (attnotnull OR inhrelid IN (SELECT inhparent FROM pg_inherits)))\n"
            f"THEN\n{indent(move_mark)};\nEND IF"
        )
    return [
        writer.step(Phase.GUARD, _GUARD, f"NOT {is_set}\nAND {writer.missing}", *helper),
        writer.validate(f"NOT {is_set}"),
        *_unvalidated_not_null(writer, condition, f"(SELECT attnum {attribute})"),
        writer.step(
            Phase.VALIDATE,
            "turn the proven CHECK into NOT NULL",
            f"NOT {is_set}",
            move_mark,
            *naming,
            f"ALTER TABLE {writer.table} ALTER COLUMN {column} SET NOT NULL",
        ),
        writer.drop(f"{is_set}\nAND {writer.marked(mark.any_rollout)}", Phase.VALIDATE),
        writer.drop(),
        writer.step(
            Phase.DROP,
            f"allow NULL in {condition.column} again",
            f"{note}\n    LIKE '%{mark.this_rollout}%'",
            f"ALTER TABLE {writer.table} ALTER COLUMN {column} DROP NOT NULL",
            f"{comment}(regexp_replace(\n    {note},\n    E'\\\\n?{mark.any_rollout}[^\\\\n]*', '', 'g'))",
        ),
    ]


def _unvalidated_not_null(writer: Writer, condition: NotNull, number: str) -> list[Step]:
    """From 18 on, a column can look mandatory through a NOT NULL that is still NOT VALID."""
    if writer.known and not any(c.condition == condition and not c.validated for c in writer.known.constraints):
        return []
    found = (
        f"(SELECT conname FROM pg_constraint WHERE conrelid = {writer.regclass}\n"
        f"    AND contype = 'n' AND NOT convalidated AND conkey[1] = {number})"
    )
    statement = f"EXECUTE {literal(f'ALTER TABLE {writer.table} VALIDATE CONSTRAINT ')} || quote_ident(\n    {found})"
    purpose = "check the old rows, if the column is NOT NULL NOT VALID"
    return [writer.step(Phase.VALIDATE, purpose, f"EXISTS {found}", statement, lock=SHARE_UPDATE_EXCLUSIVE, scans=True)]
