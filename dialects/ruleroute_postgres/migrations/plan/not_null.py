"""The steps for NOT NULL.

From 18 on it is a constraint like any other. Before, a validated helper CHECK spares SET NOT NULL its scan, and
the mark is a line in the column's comment.
"""

from dataclasses import dataclass, replace

from ruleroute.migrations.python_code import call, string
from ruleroute.model.conditions import NotNull
from ruleroute.model.marks import PREFIX, Mark
from ruleroute.model.names import TableName, shortened
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Existing, Phase, Procedure, Sql, Step
from ruleroute_postgres.language.library import version_of
from ruleroute_postgres.migrations.plan.calls import helper, negated, operation
from ruleroute_postgres.migrations.plan.checks import creating_check
from ruleroute_postgres.migrations.plan.comments import mark_column
from ruleroute_postgres.migrations.plan.lookups import (
    column_row,
    has_constraint,
    has_marked,
    has_marked_not_null,
    identifies,
    is_in_primary_key,
    is_not_null,
    regclass,
)
from ruleroute_postgres.migrations.plan.marking import is_marked_on_column
from ruleroute_postgres.migrations.plan.writer import (
    SHARE_UPDATE_EXCLUSIVE,
    Writer,
    add_constraint,
    drop_constraint,
    is_partitioned,
    provided,
    step,
    validation,
)
from ruleroute_postgres.schema.naming import not_null_name
from ruleroute_postgres.sql.conditions import assertion
from ruleroute_postgres.sql.text import fits, indent, literal, qualified, quote

_FROM_18 = "current_setting('server_version_num')::int >= 180000"


@dataclass(frozen=True)
class _Column:
    table: TableName
    name: str

    @property
    def is_nullable(self) -> Sql:
        return negated(is_not_null(self.table, self.name))

    @property
    def purpose(self) -> str:
        return f"guard new rows against NULL in {self.name}"

    def alter(self, *, nullable: bool) -> Sql:
        table = self.table
        verb = "DROP" if nullable else "SET"
        sql = f"ALTER TABLE {qualified(table)} ALTER COLUMN {quote(self.name)} {verb} NOT NULL"
        arguments = string(table.name), string(self.name)
        python = call("op.alter_column", *arguments, nullable=str(nullable), schema=string(table.schema))
        return operation(sql, python, table, self.name)


def not_null(writer: Writer, condition: NotNull) -> Procedure:
    addition = writer.addition
    column = _Column(addition.table, condition.column)
    # What comes back has its mark where it was.
    was_on_column = addition.restores and is_marked_on_column(writer.schema, column.table, column.name)
    is_native = version_of(writer.schema) >= 18 and not (writer.begun or was_on_column)
    return _as_constraint(writer, column) if is_native else _by_helper(writer, column)


def _as_constraint(writer: Writer, column: _Column) -> Procedure:
    addition = writer.addition
    table = column.table
    name = addition.name if addition.named else _servers_name(column, writer.known)
    add = add_constraint(table, name, f"NOT NULL {quote(column.name)} NOT VALID", addition.comment)
    enforce = step(table, writer.rule, Phase.ENFORCE, column.purpose, (column.is_nullable,), *writer.make_way, *add)
    return Procedure((enforce,), (validation(table, writer.rule, name, (has_constraint(table, name),)),))


def _servers_name(column: _Column, table: Table | None) -> str:
    columns = table.columns.values() if table else ()
    taken = {other.not_null_name for other in columns if other.not_null_name and other.name != column.name}
    return not_null_name(column.table.name, column.name, taken)


def _helper_name(name: str, *, named: bool) -> str:
    return shortened(f"nn_{name}", fits) if named else name


def _by_helper(writer: Writer, column: _Column) -> Procedure:
    addition = writer.addition
    table = column.table
    rule = writer.rule
    begun = (part.name for part in addition.begun if part.mark and part.mark.part)
    check = next(begun, _helper_name(addition.name, named=addition.named))
    has_check = has_marked(table, check, addition.mark.any_rollout)

    validate = [validation(table, rule, check, (has_check,))]
    if not (writer.known or addition.restores):
        validate.append(_validation_by_column(column, rule))
    children = [child.name for child in writer.schema.descendants(table) if child.columns[column.name].not_null]
    hazards: tuple[str, ...] = ()
    if children:
        hazards = (f"{children[0]} has a NOT NULL of its own, so before 18 this one is never dropped unasked",)
    purpose = "turn the proven CHECK into NOT NULL"
    finish = _finishing(writer, column, check)
    validate.append(step(table, rule, Phase.VALIDATE, purpose, (has_check,), *finish, hazards=hazards))
    if writer.begun:
        return Procedure((), tuple(validate))

    test = assertion(NotNull(column.name), None, writer.known)
    mark = str(replace(addition.mark, part=True))
    add = add_constraint(table, check, f"CHECK ({test}) NOT VALID", mark, creating_check(table, check, test))
    missing = column.is_nullable, negated(has_check)
    enforce = step(table, rule, Phase.ENFORCE, column.purpose, missing, *writer.make_way, *add)
    return Procedure((enforce,), tuple(validate))


def _finishing(writer: Writer, column: _Column, check: str) -> list[Sql]:
    """The statements that put the NOT NULL in the place of its helper."""
    addition = writer.addition
    statements = []
    if mark := Mark.within(addition.comment):
        if addition.restores or (writer.known and writer.known.kind == "table"):
            statements.append(mark_column(column.table, column.name, str(mark), PREFIX))
        else:
            statements.append(mark_unless_children_have_it(column.table, column.name, str(mark)))
    if addition.named and (writer.portable or version_of(writer.schema) not in range(1, 18)):
        statements.append(name_not_null(column.table, column.name, addition.name))
    # In one ALTER, the drop would come first and bring the scan back.
    return [*statements, column.alter(nullable=False), drop_constraint(column.table, check)]


@helper(runs=True)
def name_not_null(table: TableName, column: str, name: str) -> str:
    """Before PostgreSQL 18 it has no name."""
    named = f"ALTER TABLE {qualified(table)} ADD CONSTRAINT {quote(name)} NOT NULL {quote(column)}"
    return provided(_FROM_18, f"EXECUTE {literal(named)}")


@helper(runs=True)
def mark_unless_children_have_it(table: TableName, column: str, mark: str) -> str:
    """Before 18, DROP NOT NULL would take a child table's own along. Unmarked, it is not dropped unasked."""
    return provided(
        f"{_FROM_18} OR NOT EXISTS (\n"
        f"    WITH RECURSIVE child AS (\n"
        f"        SELECT inhrelid FROM pg_inherits WHERE inhparent = {regclass(table)}\n"
        "        UNION SELECT i.inhrelid FROM pg_inherits i JOIN child ON i.inhparent = child.inhrelid)\n"
        f"    SELECT FROM child JOIN pg_attribute ON attrelid = inhrelid\n"
        f"    WHERE attname = {literal(column)} AND attnotnull)",
        mark_column(table, column, mark, PREFIX),
    )


@helper(runs=True)
def validate_not_null(table: TableName, column: str) -> str:
    """From PostgreSQL 18 on, a column can look mandatory through a NOT NULL that is still NOT VALID."""
    validating = literal(f"ALTER TABLE {qualified(table)} VALIDATE CONSTRAINT ")
    return (
        f"EXECUTE coalesce((SELECT {validating} || quote_ident(conname) FROM pg_constraint\n"
        "    WHERE contype = 'n' AND NOT convalidated AND (conrelid, conkey[1]) = (\n"
        f"        SELECT attrelid, attnum {column_row(table, column)})), '')"
    )


def _validation_by_column(column: _Column, rule: str) -> Step:
    purpose = "check the old rows, if the column is NOT NULL NOT VALID"
    statement = validate_not_null(column.table, column.name)
    return step(column.table, rule, Phase.VALIDATE, purpose, (), statement, lock=SHARE_UPDATE_EXCLUSIVE, scans=True)


def validate(existing: Existing, condition: NotNull) -> Step:
    if name := existing.constraint.name:
        return validation(existing.table, existing.rule, name)
    return _validation_by_column(_Column(existing.table, condition.column), existing.rule)


@helper(runs=True)
def drop_copies(table: TableName, name: str) -> str:
    """On PostgreSQL 18, attaching a primary key makes a partition's copy of a NOT NULL its own."""
    found = (
        f"SELECT relid FROM pg_partition_tree({regclass(table)}) JOIN pg_constraint ON conrelid = relid\n"
        f"    WHERE isleaf AND contype = 'n' AND conname = {literal(name)}"
    )
    drop = f"EXECUTE 'ALTER TABLE ' || part || {literal(f' DROP CONSTRAINT {quote(name)}')};"
    return f"DECLARE part regclass; BEGIN FOR part IN {found} LOOP\n{indent(drop)}\nEND LOOP; END"


def remove(existing: Existing, condition: NotNull, schema: Schema, *, portable: bool) -> list[Step]:
    table = existing.table
    column = condition.column
    is_seen = existing.evidence == "seen"
    version = version_of(schema)
    when = []
    if existing.mark:
        when.append(has_marked_not_null(table, column, identifies(existing)))
    else:
        when.append(is_not_null(table, column))
    if not is_seen:
        when.append(negated(is_in_primary_key(table, column)))
    statements = [_Column(table, column).alter(nullable=True)]
    if is_partitioned(schema, table) and (portable or version not in range(1, 18)):
        name = existing.constraint.name if existing.named else None
        statements.append(drop_copies(table, name or not_null_name(table.name, column)))
    may_be_on_column = bool(existing.mark) and version < 18 and (portable or not is_seen)
    if may_be_on_column or (is_seen and is_marked_on_column(schema, table, column)):
        statements.append(mark_column(table, column, "", PREFIX))
    drop = step(table, existing.rule, Phase.DROP, f"allow NULL in {column}", tuple(when), *statements)
    if is_seen or version >= 18:
        return [drop]
    check = _helper_name(existing.name, named=existing.named)
    is_left = has_marked(table, check, identifies(existing))
    purpose = "remove the helper CHECK, if it is left"
    return [step(table, existing.rule, Phase.DROP, purpose, (is_left,), drop_constraint(table, check)), drop]
