"""What DDL, or a rule file's `type`, says of a table, in terms that another engine can work with."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, InputError, refusal
from ruleroute.engine.binding import Binder
from ruleroute.engine.capabilities import ReadsDdl, TypesColumns
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Context
from ruleroute.files import TextFile
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.expression import Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Column, Constraint, Schema, Table
from ruleroute.sql.expressions.translation import translate


def typed_columns(spec: TableRules, written_in: Dialect, engine: Dialect) -> Iterator[Column]:
    """Each `type` is read as a column's in DDL."""
    reader = ReadsDdl.of(written_in)
    for name, written in spec.types.items():
        problems = Diagnostics()
        try:
            schema = reader.read_ddl(
                [TextFile("", f"CREATE TABLE t (c {written}\n)")], written_in.default_schema, problems
            )
            problems.raise_errors()
        except InputError:
            schema = Schema()
        tables = list(schema.tables.values())
        columns = [column for table in tables if not table.constraints for column in table.columns.values()]
        place = spec.places.get(f"type {name}")
        remedy = f"Write one of {written_in.title}'s, such as integer, numeric(8,2), varchar(20) or date."
        if len(tables) != 1 or len(columns) != 1 or columns[0].not_null or columns[0].default or columns[0].generated:
            raise refusal(f"{written!r} is not a type", place, remedy)
        column = reader.standalone(replace(columns[0], name=name), schema)
        if not TypesColumns.of(engine).can_judge(column):
            said = f"{engine.title} cannot tell which values the type {written} takes"
            raise refusal(said, place, remedy)
        yield column


def standalone_table(table: Table, schema: Schema, reader: Dialect, found: Diagnostics) -> Table:
    """An ordinary table, with columns whose types need no schema."""
    if table.kind == "partitioned":
        said = f"{table.name} is partitioned, and without a database it is not checked that a partition takes each row"
        found.warn(said, table.place)
    if len({name.lower() for name in table.columns}) < len(table.columns):
        said = f"{table.name} has columns whose names differ only in case, which only its own server can tell apart"
        raise refusal(said, table.place, "Check it on the server, with --db.")
    columns = {name: ReadsDdl.of(reader).standalone(column, schema) for name, column in table.columns.items()}
    return replace(table, columns=columns, kind="table", parents=(), partition_key=(), base=None)


def with_known_parents(table: Table, given: Collection[TableName], found: Diagnostics) -> Table:
    """Without the references to tables that have no file, since every row would be an orphan."""
    kept: list[Constraint] = []
    for constraint in table.constraints:
        key = constraint.condition
        if isinstance(key, ForeignKey) and key.parent not in given:
            said = f"the reference from {table.name} ({', '.join(key.columns)}) to {key.parent} is not checked"
            found.warn(said, remedy=f"To check it, give {key.parent} a `file` in the rule file.")
        else:
            kept.append(constraint)
    return replace(table, constraints=tuple(kept))


def with_own_formulas(table: Table, schema: Schema, reader: Dialect, engine: Dialect, found: Diagnostics) -> Table:
    """With its defaults and generated columns in the engine's SQL. One without a translation is left out."""
    if reader.name == engine.name:
        return table
    types = {name: column.type for name, column in table.columns.items()}
    context = Context(table.name.name, is_condition=False, is_filter=False, version=engine.version)

    def translated(sql: str | None) -> str | None:
        if sql is None:
            return None
        tree = reader.language.parse(sql).tree
        constant = tree.args[0] if tree.op is Op.CAST else tree
        if constant.op in (Op.STRING, Op.NUMBER, Op.BOOLEAN):  # the column's type says what it is
            return engine.lexicon.literal(constant.text)
        if constant.op is Op.NULL:
            return "NULL"
        bound = Binder(table.name.name, types, schema, engine.default_schema, engine.lexicon.name_key).bind(tree)
        return translate(bound, table.columns, schema, reader, engine, context).sql

    columns = {}
    for name, column in table.columns.items():
        try:
            columns[name] = replace(column, default=translated(column.default), generated=translated(column.generated))
        except SqlError as error:
            if column.generated:
                found.warn(f"{table.name}.{name} is not computed, so no rule sees it: {error.message}", table.place)
            columns[name] = replace(column, default=None, generated=None, sequenced=True)
    return replace(table, columns=columns)
