"""The steps for each kind of constraint. Every one can be run again, and removes only what it marked."""

from dataclasses import dataclass, replace

from ruleroute.model.conditions import Deferrable, Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.names import digest
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Addition, Phase, Step
from ruleroute_postgres.conditions import assertion, key_sql
from ruleroute_postgres.language.library import PostgresSchema
from ruleroute_postgres.text import literal, qualified, quote, quote_all

ACCESS_EXCLUSIVE = "ACCESS EXCLUSIVE"
SHARE_ROW_EXCLUSIVE = "SHARE ROW EXCLUSIVE"
SHARE_UPDATE_EXCLUSIVE = "SHARE UPDATE EXCLUSIVE"

_DEFERRABLE: dict[Deferrable | None, str] = {
    None: "",
    "immediate": " DEFERRABLE",
    "deferred": " DEFERRABLE INITIALLY DEFERRED",
}


def steps_for(addition: Addition, schema: Schema) -> list[Step]:
    table = schema.tables.get(addition.table)
    writer = _Writer(addition, table)
    version = schema.version if isinstance(schema, PostgresSchema) else None
    match addition.condition:
        case NotNull() as condition if addition.where is None:
            return writer.not_null(condition)
        case NotNull() | Predicate() as condition:
            return writer.in_two_steps(
                f"CHECK ({assertion(condition, addition.where, table)})", ACCESS_EXCLUSIVE
            )
        case Exclusion() as exclusion:
            return writer.exclusion(exclusion)
        case key if (
            table and table.kind == "partitioned" and (isinstance(key, Unique) or (version or 0) < 18)
        ):
            raise SqlError(
                f"{table.name} is partitioned, and this version of ruleroute cannot add that key to it online",
                remedy="Add the constraint by hand, or set `route: pipeline`.",
            )
        case Unique() as key:
            return writer.unique(key)
        case ForeignKey() as key:
            return writer.in_two_steps(_references(key), SHARE_ROW_EXCLUSIVE)


def _references(key: ForeignKey) -> str:
    actions = {"DELETE": key.on_delete, "UPDATE": key.on_update}
    return (
        f"FOREIGN KEY ({quote_all(key.columns)}) REFERENCES {qualified(key.parent)} ({quote_all(key.parent_columns)})"
        + "".join(f" ON {event} {action.upper()}" for event, action in actions.items() if action)
        + _DEFERRABLE[key.deferrable]
    )


@dataclass(frozen=True)
class _Writer:
    addition: Addition
    known: Table | None

    @property
    def table(self) -> str:
        return qualified(self.addition.table)

    @property
    def name(self) -> str:
        return quote(self.addition.name)

    @property
    def regclass(self) -> str:
        return f"{literal(self.table)}::regclass"

    def step(
        self, phase: Phase, purpose: str, when: str | None, *statements: str, lock: str = ACCESS_EXCLUSIVE
    ) -> Step:
        return Step(self.addition.table, self.addition.mark.rule, phase, purpose, statements, lock, when=when)

    def marked(self, prefix: str) -> str:
        return (
            f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = {self.regclass}\n"
            f"    AND conname = {literal(self.addition.name)}\n"
            f"    AND obj_description(oid, 'pg_constraint') LIKE '{prefix}%')"
        )

    def add(self, definition: str) -> tuple[str, ...]:
        return (
            f"ALTER TABLE {self.table} ADD CONSTRAINT {self.name}\n    {definition}",
            f"COMMENT ON CONSTRAINT {self.name} ON {self.table}\n    IS {literal(str(self.addition.mark))}",
        )

    def guard(self, definition: str, lock: str, unless: str = "") -> Step:
        when = (
            f"NOT {unless}\nAND " if unless else ""
        ) + f"NOT {self.marked(self.addition.mark.any_rollout)}"
        return self.step(
            Phase.GUARD,
            "guard new rows",
            when,
            *self.probe(),
            *self.add(f"{definition} NOT VALID"),
            lock=lock,
        )

    def probe(self) -> tuple[str, ...]:
        """A CHECK takes any expression, but an index only an immutable one: that settles an assumption."""
        condition = self.addition.condition
        if not self.addition.assumed or not isinstance(condition, NotNull | Predicate):
            return ()
        copy = f"pg_temp.{quote(self.addition.table.name)}"
        return (
            "-- Routed without column types. This fails if they make the result depend on the session.\n"
            f"CREATE TABLE {copy} (LIKE {self.table})",
            f"CREATE INDEX ON {copy} ((1)) WHERE {assertion(condition, self.addition.where, self.known)}",
            f"DROP TABLE {copy}",
        )

    def validate(self, when: str | None = None) -> Step:
        statement = f"ALTER TABLE {self.table} VALIDATE CONSTRAINT {self.name}"
        return replace(
            self.step(Phase.VALIDATE, "check the old rows", when, statement, lock=SHARE_UPDATE_EXCLUSIVE),
            scans=True,
        )

    def drop(self) -> Step:
        statement = f"ALTER TABLE {self.table} DROP CONSTRAINT {self.name}"
        return self.step(
            Phase.DROP,
            f"remove {self.addition.name}",
            self.marked(self.addition.mark.this_rollout),
            statement,
        )

    def in_two_steps(self, definition: str, lock: str) -> list[Step]:
        return [self.guard(definition, lock), self.validate(), self.drop()]

    def not_null(self, condition: NotNull) -> list[Step]:
        """SET NOT NULL skips its scan when a validated CHECK proves it. The CHECK's mark moves to the column."""
        mark, column = self.addition.mark, quote(condition.column)
        attribute = f"FROM pg_attribute\n    WHERE attrelid = {self.regclass} AND attname = {literal(condition.column)}"
        is_set = f"(SELECT attnotnull {attribute})"
        note = f"(SELECT col_description(attrelid, attnum) {attribute})"
        helper_mark = (
            f"(SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint\n"
            f"    WHERE conrelid = {self.regclass} AND conname = {literal(self.addition.name)})"
        )
        comment_on = f"EXECUTE {literal(f'COMMENT ON COLUMN {self.table}.{column} IS ')} || quote_nullable("
        return [
            self.guard(f"CHECK ({assertion(condition, None, self.known)})", ACCESS_EXCLUSIVE, unless=is_set),
            self.validate(f"NOT {is_set}"),
            self.step(
                Phase.VALIDATE,
                "turn the proven CHECK into NOT NULL",
                f"NOT {is_set}",
                f"ALTER TABLE {self.table} ALTER COLUMN {column} SET NOT NULL",
                f"{comment_on}concat_ws(E'\\n',\n    {note},\n    {helper_mark}))",
            ),
            replace(self.drop(), phase=Phase.VALIDATE, when=f"{is_set}\nAND {self.marked(mark.any_rollout)}"),
            self.drop(),
            self.step(
                Phase.DROP,
                f"allow NULL in {condition.column} again",
                f"{note}\n    LIKE '%{mark.this_rollout}%'",
                f"ALTER TABLE {self.table} ALTER COLUMN {column} DROP NOT NULL",
                f"{comment_on}regexp_replace(\n    {note},\n    E'\\\\n?{mark.any_rollout}[^\\\\n]*', '', 'g'))",
            ),
        ]

    def unique(self, key: Unique) -> list[Step]:
        """The index is built under a name of its own, so that what a failed build leaves is known to be ours."""
        addition, mark = self.addition, self.addition.mark
        schema = quote(addition.table.schema)
        index = f"{schema}.{self.name}"
        draft = f"ruleroute_{digest(f'{addition.table} {mark.definition}')}"
        note = f"obj_description(to_regclass({literal(index)}), 'pg_class')"
        missing = f"({note} LIKE '{mark.any_rollout}%') IS NOT TRUE"
        if key.primary:
            missing += f"\nAND NOT {self.has_primary_key(key)}"
        create = (
            f"CREATE UNIQUE INDEX CONCURRENTLY {draft}\n    ON {self.table} ({', '.join(map(key_sql, key.keys))})"
            + " NULLS NOT DISTINCT" * key.nulls_equal
            + (f" WHERE {addition.where.sql}" if addition.where else "")
        )
        clear = f"DROP INDEX CONCURRENTLY IF EXISTS {schema}.{draft}"
        build = self.step(
            Phase.GUARD,
            "build the index; fails on duplicates",
            missing,
            clear,
            create,
            lock=SHARE_UPDATE_EXCLUSIVE,
        )
        publish = [
            f"ALTER INDEX {schema}.{draft} RENAME TO {self.name}",
            f"COMMENT ON INDEX {index}\n    IS {literal(str(mark))}",
        ]
        attach = self.add(
            f"{'PRIMARY KEY' if key.primary else 'UNIQUE'} USING INDEX {self.name}{_DEFERRABLE[key.deferrable]}"
        )
        is_constraint = not (key.index or addition.where or key.columns is None)
        ours = f"{note} LIKE '{mark.this_rollout}%'"
        steps = [replace(build, scans=True, atomic=False)]
        if is_constraint and not key.primary:
            steps.append(self.step(Phase.GUARD, "make the index a constraint", missing, *publish, *attach))
        else:
            steps.append(
                self.step(Phase.GUARD, "name the index", missing, *publish, lock=SHARE_UPDATE_EXCLUSIVE)
            )
        if key.primary:  # it would scan for NULLs before the NOT NULLs are in place
            steps.append(
                self.step(
                    Phase.VALIDATE,
                    "make the index the primary key",
                    f"NOT {self.has_primary_key(key)}",
                    *attach,
                )
            )
        if is_constraint:
            attached = f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = {self.regclass}\n    AND conname = {literal(addition.name)})"
            steps.append(replace(self.drop(), when=f"{ours}\nAND {attached}"))
        if key.primary or not is_constraint:
            drop = self.step(
                Phase.DROP,
                f"remove the index {addition.name}",
                ours,
                f"DROP INDEX CONCURRENTLY {index}",
                lock=SHARE_UPDATE_EXCLUSIVE,
            )
            steps.append(replace(drop, atomic=False))
        leftover = self.step(
            Phase.DROP, "remove what a failed build left", None, clear, lock=SHARE_UPDATE_EXCLUSIVE
        )
        return [*steps, replace(leftover, atomic=False)]

    def has_primary_key(self, key: Unique) -> str:
        columns = ", ".join(literal(column) for column in sorted(key.columns or (), key=str.encode))
        return (
            f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = {self.regclass} AND contype = 'p'\n"
            f"    AND ARRAY[{columns}]::name[] = ARRAY(\n"
            "        SELECT attname FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey) ORDER BY 1))"
        )

    def exclusion(self, exclusion: Exclusion) -> list[Step]:
        pairs = zip(exclusion.keys, exclusion.operators, strict=True)
        definition = (
            f"EXCLUDE USING gist ({', '.join(f'{key_sql(key)} WITH {operator}' for key, operator in pairs)})"
            + (f" WHERE ({self.addition.where.sql})" if self.addition.where else "")
            + _DEFERRABLE[exclusion.deferrable]
        )
        hazards = [
            f"an exclusion constraint cannot be added online: it blocks {self.addition.table} while it is built"
        ]
        if {"=", "<>"} & set(exclusion.operators):
            hazards.append(
                "in an exclusion constraint, = and <> on plain values need the extension btree_gist"
            )
        when = f"NOT {self.marked(self.addition.mark.any_rollout)}"
        add = self.step(Phase.GUARD, "add the constraint; fails on conflicts", when, *self.add(definition))
        return [replace(add, scans=True, hazards=tuple(hazards)), self.drop()]
