"""The steps for NOT NULL.

From 18 on it is a constraint like any other. Before, a validated helper CHECK spares SET NOT NULL its scan, and
the mark is a line in the column's comment.
"""

from dataclasses import dataclass, replace

from ruleroute.model.conditions import NotNull
from ruleroute.model.marks import PREFIX, Mark
from ruleroute.model.names import TableName, shortened
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Existing, Phase, Procedure, Step
from ruleroute_postgres.conditions import assertion
from ruleroute_postgres.language.library import version_of
from ruleroute_postgres.rollout.lookups import has_constraint, identifies, marked, regclass
from ruleroute_postgres.rollout.writer import (
    SHARE_UPDATE_EXCLUSIVE,
    Writer,
    adding,
    dropping,
    is_partitioned,
    leaves,
    provided,
    step,
    validation,
)
from ruleroute_postgres.schema.naming import not_null_name
from ruleroute_postgres.text import fits, literal, qualified, quote

_FROM_18 = "current_setting('server_version_num')::int >= 180000"


@dataclass(frozen=True)
class _Column:
    table: TableName
    name: str

    def attribute(self, value: str) -> str:
        row = f"attrelid = {regclass(self.table)} AND attname = {literal(self.name)}"
        return f"(SELECT {value} FROM pg_attribute\n    WHERE {row})"

    @property
    def is_set(self) -> str:
        return self.attribute("attnotnull")

    @property
    def comment(self) -> str:
        return self.attribute("col_description(attrelid, attnum)")

    @property
    def comments(self) -> str:
        """Both places where its mark can be."""
        own = "SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint\n"
        own += "        WHERE conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum"
        return self.attribute(f"concat(col_description(attrelid, attnum),\n    ({own}))")

    @property
    def outside_key(self) -> str:
        return "NOT " + self.attribute(
            "EXISTS (SELECT FROM pg_constraint\n"
            "    WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey))"
        )

    def alter(self, action: str) -> str:
        return f"ALTER TABLE {qualified(self.table)} ALTER COLUMN {quote(self.name)} {action} NOT NULL"

    def releasing(self, name: str | None, schema: Schema) -> list[str]:
        """On 18, attaching a primary key makes a partition's copy its own, which would outlive the original."""
        copied = is_partitioned(schema, self.table) and version_of(schema) not in range(1, 18)
        copy = quote(name or not_null_name(self.table.name, self.name))
        partitions = [qualified(leaf.name) for leaf in leaves(schema, self.table)] if copied else []
        return [self.alter("DROP"), *(f"ALTER TABLE {leaf} DROP CONSTRAINT IF EXISTS {copy}" for leaf in partitions)]

    def marking(self, mark: str | None) -> str:
        """The rest of the comment is the user's, and is read when the step runs."""
        rest = f"regexp_replace({self.comment},\n    E'(^|\\n){PREFIX}[^\\n]*', '', 'g')"
        text = f"concat_ws(E'\\n', nullif({rest}, ''),\n    {literal(mark)})" if mark else rest
        statement = f"COMMENT ON COLUMN {qualified(self.table)}.{quote(self.name)} IS "
        return f"EXECUTE {literal(statement)} || quote_nullable(\n    {text})"


def not_null(writer: Writer, condition: NotNull) -> Procedure:
    column = _Column(writer.addition.table, condition.column)
    is_native = version_of(writer.schema) >= 18 and not writer.addition.begun
    return _as_constraint(writer, column) if is_native else _by_helper(writer, column)


def _as_constraint(writer: Writer, column: _Column) -> Procedure:
    addition, table, known = writer.addition, column.table, writer.known
    taken = {c.not_null_name for c in known.columns.values()} if known else set()
    name = addition.name if addition.named else not_null_name(table.name, column.name, {n for n in taken if n})
    definition = f"NOT NULL {quote(column.name)}"
    statements = *writer.make_way, *adding(table, name, f"{definition} NOT VALID", addition.comment)
    return Procedure(
        (
            step(
                table,
                writer.rule,
                Phase.GUARD,
                f"guard new rows against NULL in {column.name}",
                f"NOT {column.is_set}",
                *statements,
            ),
        ),
        (validation(table, writer.rule, name, has_constraint(table, name)),),
        (writer.unvalidate(definition, name, column.outside_key),),
    )


def _helper_name(name: str, *, named: bool) -> str:
    return shortened(f"nn_{name}", fits) if named else name


def _by_helper(writer: Writer, column: _Column) -> Procedure:
    addition, table, rule = writer.addition, column.table, writer.rule
    helper = addition.begun[0].name if addition.begun else _helper_name(addition.name, named=addition.named)
    test = f"CHECK ({assertion(NotNull(column.name), None, writer.known)}) NOT VALID"
    add_helper = adding(table, helper, test, str(replace(addition.mark, part=True)))
    has_helper = has_constraint(table, helper, marked(addition.mark.any_rollout))
    guard = step(
        table,
        rule,
        Phase.GUARD,
        f"guard new rows against NULL in {column.name}",
        f"NOT {column.is_set}\nAND NOT {has_helper}",
        *writer.make_way,
        *add_helper,
    )

    finish = [_marking(writer, column)] if Mark.within(addition.comment) else []
    if addition.named and version_of(writer.schema) not in range(1, 18):
        named = f"ALTER TABLE {qualified(table)} ADD CONSTRAINT {quote(addition.name)} NOT NULL {quote(column.name)}"
        finish.append(provided(_FROM_18, f"EXECUTE {literal(named)}"))
    # In one ALTER, the drop would come first and bring the scan back.
    finish += column.alter("SET"), dropping(table, helper)
    own = [child.name for child in writer.schema.descendants(table) if child.columns[column.name].not_null]
    hazards = tuple(
        f"{name} has a NOT NULL of its own, so before 18 this one is never dropped unasked" for name in own[:1]
    )
    validate = (
        validation(table, rule, helper, has_helper),
        *([] if writer.known or addition.restores else [_validation_by_column(column, rule)]),
        step(table, rule, Phase.VALIDATE, "turn the proven CHECK into NOT NULL", has_helper, *finish, hazards=hazards),
    )
    ours = f"{marked(addition.mark.this_rollout)(column.comment)}\nAND {column.outside_key}"
    back = (
        *add_helper,
        *column.releasing(addition.name if addition.named else None, writer.schema),
        column.marking(None),
    )
    unvalidate = step(table, rule, Phase.GUARD, "guard only new rows again", ours, *back, neutral=True)
    return Procedure(() if addition.begun else (guard,), validate, (unvalidate,))


def _marking(writer: Writer, column: _Column) -> str:
    marking = column.marking(writer.addition.comment)
    if writer.known and writer.known.kind == "table":
        return marking
    return (
        "-- Before 18, DROP NOT NULL would take a child table's own along. Unmarked, it is not dropped unasked.\n"
        + provided(
            f"{_FROM_18} OR NOT EXISTS (\n"
            f"    WITH RECURSIVE child AS (\n"
            f"        SELECT inhrelid FROM pg_inherits WHERE inhparent = {regclass(column.table)}\n"
            "        UNION SELECT i.inhrelid FROM pg_inherits i JOIN child ON i.inhparent = child.inhrelid)\n"
            f"    SELECT FROM child JOIN pg_attribute ON attrelid = inhrelid\n"
            f"    WHERE attname = {literal(column.name)} AND attnotnull)",
            marking,
        )
    )


def _validation_by_column(column: _Column, rule: str) -> Step:
    """From 18 on, a column can look mandatory through a NOT NULL that is still NOT VALID."""
    found = (
        f"(SELECT conname FROM pg_constraint WHERE conrelid = {regclass(column.table)}\n"
        f"    AND contype = 'n' AND NOT convalidated AND conkey[1] = {column.attribute('attnum')})"
    )
    validating = literal(f"ALTER TABLE {qualified(column.table)} VALIDATE CONSTRAINT ")
    statement = f"EXECUTE {validating} || quote_ident(\n    {found})"
    purpose = "check the old rows, if the column is NOT NULL NOT VALID"
    return step(
        column.table,
        rule,
        Phase.VALIDATE,
        purpose,
        None,
        provided(f"EXISTS {found}", statement),
        lock=SHARE_UPDATE_EXCLUSIVE,
        scans=True,
    )


def validate(existing: Existing, condition: NotNull) -> Step:
    if name := existing.constraint.name:
        return validation(existing.table, existing.rule, name)
    return _validation_by_column(_Column(existing.table, condition.column), existing.rule)


def remove(existing: Existing, condition: NotNull, schema: Schema) -> list[Step]:
    table, rule, column = existing.table, existing.rule, _Column(existing.table, condition.column)
    when, statements, steps = (
        [column.is_set],
        column.releasing(existing.constraint.name if existing.named else None, schema),
        [],
    )
    when += [identifies(existing)(column.comments)] if existing.mark else []
    if existing.evidence == "seen":
        statements += [column.marking(None)] if Mark.within(schema.tables[table].columns[column.name].comment) else []
    else:
        when.append(column.outside_key)
        if version_of(schema) < 18:
            statements.append(column.marking(None))
            helper = _helper_name(existing.name, named=existing.named)
            is_helper = has_constraint(table, helper, identifies(existing), "contype = 'c'")
            steps.append(
                step(
                    table,
                    rule,
                    Phase.DROP,
                    "remove the helper CHECK, if it is left",
                    None,
                    provided(is_helper, dropping(table, helper)),
                )
            )
    return [*steps, step(table, rule, Phase.DROP, f"allow NULL in {column.name}", "\nAND ".join(when), *statements)]
