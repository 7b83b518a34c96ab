"""The steps for each kind of constraint. Every one can be run again, and removes only what it marked."""

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Addition, Phase, Step
from ruleroute_postgres.conditions import assertion
from ruleroute_postgres.language.library import PostgresSchema
from ruleroute_postgres.rollout import keys
from ruleroute_postgres.rollout.writer import DEFERRABLE, SHARE_ROW_EXCLUSIVE, Writer
from ruleroute_postgres.text import literal, qualified, quote, quote_all

_GUARD = "guard new rows"


def steps_for(addition: Addition, schema: Schema) -> list[Step]:
    table = schema.tables.get(addition.table)
    writer = Writer(addition, table)
    if table:
        _refuse_conflicts(addition, table, schema)
    match addition.condition:
        case NotNull() as condition if addition.where is None:
            return _not_null(writer, condition)
        case NotNull() | Predicate() as condition:
            return _check(writer, assertion(condition, addition.where, table))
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


def _check(writer: Writer, test: str) -> list[Step]:
    statements = writer.add(f"CHECK ({test}) NOT VALID")
    if writer.addition.assumed:
        # A CHECK takes any expression, but an index only an immutable one: that settles the assumption.
        copy = f"pg_temp.{quote(writer.addition.table.name)}"
        statements = (
            "-- Routed without column types. This fails if they make the result depend on the session.\n"
            f"CREATE TABLE {copy} (LIKE {writer.table})",
            f"CREATE INDEX ON {copy} ((1)) WHERE {test}",
            f"DROP TABLE {copy}",
            *statements,
        )
    return [writer.step(Phase.GUARD, _GUARD, writer.missing, *statements), writer.validate(), writer.drop()]


def _foreign_key(writer: Writer, key: ForeignKey) -> list[Step]:
    actions = {"DELETE": key.on_delete, "UPDATE": key.on_update}
    definition = (
        f"FOREIGN KEY ({quote_all(key.columns)}) REFERENCES {qualified(key.parent)} ({quote_all(key.parent_columns)})"
        + "".join(f" ON {event} {action.upper()}" for event, action in actions.items() if action)
        + f"{DEFERRABLE[key.deferrable]} NOT VALID"
    )
    guard = writer.step(Phase.GUARD, _GUARD, writer.missing, *writer.add(definition), lock=SHARE_ROW_EXCLUSIVE)
    return [guard, writer.validate(), writer.drop()]


def _not_null(writer: Writer, condition: NotNull) -> list[Step]:
    """SET NOT NULL skips its scan when a validated CHECK proves it. The CHECK's mark moves to the column."""
    mark, column = writer.addition.mark, quote(condition.column)
    attribute = f"FROM pg_attribute\n    WHERE attrelid = {writer.regclass} AND attname = {literal(condition.column)}"
    is_set, note = f"(SELECT attnotnull {attribute})", f"(SELECT col_description(attrelid, attnum) {attribute})"
    helper = writer.add(f"CHECK ({assertion(condition, None, writer.known)}) NOT VALID")
    helper_mark = f"(SELECT obj_description(oid, 'pg_constraint') {writer.catalog_row})"
    comment = f"EXECUTE {literal(f'COMMENT ON COLUMN {writer.table}.{column} IS ')} || quote_nullable"
    return [
        writer.step(Phase.GUARD, _GUARD, f"NOT {is_set}\nAND {writer.missing}", *helper),
        writer.validate(f"NOT {is_set}"),
        writer.step(
            Phase.VALIDATE,
            "turn the proven CHECK into NOT NULL",
            f"NOT {is_set}",
            f"ALTER TABLE {writer.table} ALTER COLUMN {column} SET NOT NULL",
            f"{comment}(concat_ws(E'\\n',\n    {note},\n    {helper_mark}))",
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
