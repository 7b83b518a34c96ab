"""Everything that DDL has created so far, and how its names are looked up."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Unique, expressions_of, with_expressions
from ruleroute.model.expression import Expression, Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Constraint
from ruleroute.rules.draft import Draft, DraftTable, columns_of
from ruleroute_postgres.language.library import CATALOG, new_library
from ruleroute_postgres.language.parser import DOTTED_NAME, parse_expression
from ruleroute_postgres.schema.constraints import is_chosen_name, renamed
from ruleroute_postgres.schema.naming import default_name
from ruleroute_postgres.sql.text import quote

FROM_DATABASE = "Read the result from the database with --db, or from its pg_dump."
CREATE_FIRST = "Give the file that creates it first."


@dataclass(frozen=True)
class _Taken:
    """The names of a schema's constraints, and perhaps of its tables and indexes."""

    state: "State"
    schema: str
    relations: bool

    def __contains__(self, name: object) -> bool:
        state = self.state
        name = str(name)
        if self.relations and (name in state.indexes[self.schema] or TableName(self.schema, name) in state.tables):
            return True
        neighbours = (table for table in state.tables.values() if table.name.schema == self.schema)
        return name in state.constraint_names and any(table.constraint(name) for table in neighbours)


class State(Draft):
    def __init__(self, default_schema: str) -> None:
        super().__init__(renamed)
        self.default_schema = default_schema
        self.library = new_library()
        # By schema: the indexes that are not unique, whose names others must avoid.
        self.indexes: dict[str, set[str]] = defaultdict(set)
        # Those of `others` that are materialized views, whose unique indexes constrain no load.
        self.views: set[TableName] = set()
        # The search path that the end of the transaction brings back.
        self.outer_path: tuple[str, ...] | None = None
        # Every name that a constraint has had, so that a new one is known to be free without a search.
        self.constraint_names: set[str | None] = set()
        # Where new indexes go, unless they say otherwise.
        self.tablespace: str | None = None
        self.composites: dict[str, dict[str, Column]] = {}
        # Those that fire before a row is written: the table, the name of the function, and its arguments.
        self.triggers: list[tuple[DraftTable, str, str]] = []
        # Is shown each statement and its text, before that is applied.
        self.watch: Callable[[Any, str], None] = lambda node, sql: None

    def set_path(self, schemas: Sequence[str]) -> None:
        usable = tuple(schema for schema in schemas if schema not in ("", "$user", CATALOG, "pg_temp"))
        self.library.search_path = usable or (self.default_schema,)

    def new_name(self, parts: Sequence[str | None]) -> TableName:
        schema = parts[-2] if len(parts) > 1 else None
        return TableName(schema or self.library.search_path[0], parts[-1] or "")

    def on_path(self, parts: Sequence[str | None]) -> list[TableName]:
        schemas = [parts[-2]] if len(parts) > 1 and parts[-2] else self.library.search_path
        return [TableName(schema, parts[-1] or "") for schema in schemas]

    def lookup(self, parts: Sequence[str | None]) -> TableName:
        for name in self.on_path(parts):
            if name in self.tables or name in self.others:
                return name
        return self.new_name(parts)

    def table_of(self, relation: Any) -> TableName:
        return self.lookup([relation.schemaname, relation.relname])

    def existing(self, relation: Any) -> DraftTable:
        name = self.table_of(relation)
        if name in self.others:
            raise SqlError(f"the columns of {name} are not spelled out in the DDL", relation.location, FROM_DATABASE)
        if name not in self.tables:
            raise SqlError(f"the DDL has not created a table {name} by this point", relation.location, CREATE_FIRST)
        return self.tables[name]

    def index_named(self, parts: Sequence[str | None]) -> tuple[DraftTable, Constraint] | None:
        for name in self.on_path(parts):
            for table in (table for table in self.tables.values() if table.name.schema == name.schema):
                if (found := table.constraint(name.name)) and isinstance(found.condition, Unique | Exclusion):
                    return table, found
        return None

    def taken(self, schema: str, *, relations: bool) -> Container[str]:
        return _Taken(self, schema, relations)

    def add_constraint(self, table: DraftTable, constraint: Constraint) -> None:
        if missing := columns_of(constraint) - table.columns.keys():
            raise SqlError(f"{table.name} has no column {min(missing)} at this point", 0, CREATE_FIRST)
        if any(c.name and c.name == constraint.name and _share_names(c, constraint) for c in table.constraints):
            return  # the server refuses the second one, which scripts that run twice count on
        self.constraint_names.add(constraint.name)
        condition = with_expressions(constraint.condition, self.qualified)
        if isinstance(condition, NotNull):
            if constraint.validated:
                table.require(condition.column)
            if not constraint.validated or is_chosen_name(constraint.name):
                table.constraints.append(constraint)
            return
        if isinstance(condition, ForeignKey) and not condition.parent_columns:
            parent = self.tables.get(condition.parent)
            if not (parent and parent.primary_key):
                raise SqlError(f"no primary key of {condition.parent} is known at this point", 0, CREATE_FIRST)
            condition = replace(condition, parent_columns=parent.primary_key)
        if isinstance(condition, Unique) and condition.primary:
            for column in condition.columns or ():
                table.require(column)
        indexed = isinstance(condition, Unique | Exclusion)
        name = constraint.name or default_name(
            table.name.name, constraint, self.taken(table.name.schema, relations=indexed)
        )
        self.constraint_names.add(name)
        if indexed and self.tablespace and not constraint.storage.tablespace:
            constraint = replace(constraint, storage=replace(constraint.storage, tablespace=self.tablespace))
        where = self.qualified(constraint.where) if constraint.where else None
        table.constraints.append(replace(constraint, name=name, condition=condition, where=where))

    def drop_constraint(self, table: DraftTable, constraint: Constraint) -> None:
        table.constraints.remove(constraint)
        key = constraint.condition
        if isinstance(key, Unique) and not constraint.where:
            # The DDL ran, so any reference that rested on this key went with it, by CASCADE.
            keys = (c.condition for c in table.constraints if not c.where)
            if not any(isinstance(other, Unique) and {*other.keys} == {*key.keys} for other in keys):
                columns = set(key.columns or ())
                self.change_references(table.name, lambda ref: None if {*ref.parent_columns} == columns else ref)

    def using(self, op: Op, name: str) -> list[tuple[DraftTable, Constraint]]:
        """The constraints whose text holds a call, a type or a string of this name."""
        found = []
        for table in self.tables.values():
            for constraint in table.constraints:
                for expression in (*expressions_of(constraint.condition), constraint.where):
                    if expression and _mentions(expression, op, name):
                        found.append((table, constraint))
        return found

    def refuse_renaming(self, op: Op, name: str, column_type: str | None = None) -> None:
        for table, constraint in self.using(op, name):
            types = {self.library.base(table.columns[c].type.removesuffix("[]")) for c in columns_of(constraint)}
            if column_type is None or column_type in types:
                raise SqlError(f"this renames {name} inside {constraint.name}, which is not followed", 0, FROM_DATABASE)

    def qualified(self, expression: Expression) -> Expression:
        """With the schema of each function and type that only the present search path finds."""
        sql = expression.sql
        library = self.library
        if library.search_path == (self.default_schema,):
            return expression
        nodes = [node for node in expression.tree.walk() if node.op in (Op.CALL, Op.TYPE) and len(node.name) == 1]
        for node in sorted(nodes, key=lambda node: -node.start):
            if node.op is Op.CALL:
                schemas = {routine.schema for routine in library.visible(library.functions, node.name)}
            else:
                key = library.type_named(node.name)
                schemas = {key.partition(".")[0] if "." in key and library.type(key) else CATALOG}
            if len(schemas) == 1 and CATALOG not in schemas and DOTTED_NAME.match(sql, node.start):
                sql = f"{sql[: node.start]}{quote(min(schemas))}.{sql[node.start :]}"
        return expression if sql == expression.sql else parse_expression(sql)


def _mentions(expression: Expression, op: Op, name: str) -> bool:
    return any(node.op is op and node.text.removesuffix("[]") == name for node in expression.tree.walk())


def _share_names(one: Constraint, other: Constraint) -> bool:
    """A bare index and a constraint without an index may have the same name."""
    keys = [c.condition for c in (one, other) if isinstance(c.condition, Unique | Exclusion)]
    return len(keys) != 1 or not (isinstance(keys[0], Unique) and keys[0].index)
