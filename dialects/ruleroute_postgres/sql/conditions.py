"""The SQL that a constraint and its check share, so that the two cannot disagree."""

import re
from collections.abc import Callable, Mapping
from itertools import zip_longest

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.language.overloads import category
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.language.pieces import type_sql
from ruleroute_postgres.sql.text import NAME, qualified, quote

_SCHEMA_OF_COLUMN = re.compile(rf"{NAME}\s*\.\s*(?={NAME}\s*\.)")
_COLUMN = re.compile(rf"{NAME}(?:\s*\.\s*{NAME})*")


def assertion(condition: NotNull | Predicate, where: Expression | None, table: Table | None) -> str:
    """What a CHECK holds: FALSE exactly for a bad row."""
    if isinstance(condition, NotNull):
        # IS NOT NULL asks it of every field of a composite value.
        composite = table is not None and table.columns[condition.column].composite
        differs = "IS DISTINCT FROM" if composite else "IS NOT"
        test = f"{quote(condition.column)} {differs} NULL"
    else:
        test = f"NOT ({condition.expression.sql})" if condition.fails_on else condition.expression.sql
    return f"({where.sql}) IS NOT TRUE OR ({test})" if where else test


def violation(condition: NotNull | Predicate, where: Expression | None, table: Table | None) -> str:
    """TRUE exactly for a bad row. The wrapper also keeps the planner from reordering the user's guards."""
    if isinstance(condition, Predicate) and condition.fails_on and not where:
        return f"({condition.expression.sql}) IS TRUE"
    return f"({assertion(condition, where, table)}) IS FALSE"


def own_rows(name: TableName, table: Table | None) -> str:
    """The rows that a table's keys cover: not those of tables that inherit from it."""
    if table is not None and table.kind == "parent":
        return f"ONLY {qualified(name)}"
    return qualified(name)


def comparable(value: str, column: Column) -> str:
    """A domain over an enum has no `=`, though its base type has."""
    is_domain_over_own_type = "." in column.storage and column.type != column.storage
    return f"{value}::{column.storage}" if is_domain_over_own_type else value


def joins(key: ForeignKey, table: TableName, schema: Schema, child: str, parent: str) -> str:
    """As a foreign key compares: in the parent's type and collation."""
    library = library_of(schema)
    own = schema.tables.get(table)
    theirs = schema.tables.get(key.parent)
    tests = []
    for column, parent_column in zip(key.columns, key.parent_columns, strict=True):
        value = f"{child}.{quote(column)}"
        if own and theirs:
            given = own.columns[column]
            wanted = theirs.columns[parent_column]
            source = library.base(given.type)
            target = library.base(wanted.type)
            if category(library, source) == category(library, target) == "S":
                if source != target:
                    value += f"::{type_sql(target)}"
                if given.collation != wanted.collation:
                    value += " COLLATE " + (wanted.collation or '"default"')
        tests.append(f"{parent}.{quote(parent_column)} = {value}")
    return " AND ".join(tests)


def index_keys(key: Unique | Exclusion) -> list[str]:
    pairs = zip_longest(key.keys, key.orderings, fillvalue=None)
    return [f"{_key_sql(part)} {ordering or ''}".rstrip() for part, ordering in pairs if part]


def _key_sql(key: Expression) -> str:
    """A part of a key as an index wants it."""
    if key.column is not None:
        return quote(key.column)
    if key.tree.op is Op.CALL and key.sql.lower().startswith(f"{key.tree.text}("):
        return key.sql
    return f"({key.sql})"


def with_tables(expression: Expression, relation: Callable[[TableName, bool], str]) -> str:
    """The user's text with each table of its subqueries replaced. `relation` is told if it has an alias."""
    sql = expression.sql
    nodes = [node for node in expression.tree.walk() if node.op is Op.INNER or (node.op is Op.TABLE and node.end)]
    tables = {node.start: relation(TableName(*node.name), bool(node.args)) for node in nodes if node.op is Op.TABLE}
    stood_in = {n.text for n in nodes if n.op is Op.TABLE and tables[n.start] != qualified(TableName(*n.name))}
    for node in sorted(nodes, key=lambda node: -node.start):
        if node.op is Op.TABLE:
            sql = sql[: node.start] + tables[node.start] + sql[node.end :]
        elif node.name[0] in stood_in and (schema := _SCHEMA_OF_COLUMN.match(sql, node.start)):
            sql = sql[: node.start] + sql[schema.end() :]  # what stands in for a table has no schema
    return sql


def with_columns_at(sql: str, references: Mapping[int, str]) -> str:
    """With other SQL for the columns that start at these offsets."""
    for start in sorted(references, reverse=True):
        written = _COLUMN.match(sql, start)
        assert written
        sql = sql[:start] + references[start] + sql[written.end() :]
    return sql


def with_own_columns(sql: str, reference: Callable[[str], str]) -> str:
    """An expression without subqueries, with what `reference` gives for each of its columns."""
    names = (node for node in parse_expression(sql).tree.walk() if node.op is Op.NAME)
    return with_columns_at(sql, {node.start: reference(node.text) for node in names})
