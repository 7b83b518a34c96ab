"""The T-SQL that a constraint and its check share, so that the two cannot disagree."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute_sqlserver.sql.text import qualified, quote

_NAME = r"""(?:\[(?:[^]]|]])+]|"(?:[^"]|"")+"|[\w@#$]+)"""
_COLUMN = re.compile(rf"{_NAME}(?:\s*\.\s*{_NAME})*")


def broken(condition: NotNull | Predicate) -> str:
    """TRUE exactly for a bad row, among those to which the rule applies."""
    if isinstance(condition, NotNull):
        return f"{quote(condition.column)} IS NULL"
    return condition.expression.sql if condition.fails_on else f"NOT ({condition.expression.sql})"


def flag(condition: NotNull | Predicate, where: Expression | None, unless: Sequence[str] = ()) -> str:
    """1 for a bad row, and otherwise NULL. Only CASE keeps the order in which a `where` guards its test."""
    spared = f"WHEN {' OR '.join(unless)} THEN NULL " if unless else ""
    if where:
        return f"CASE {spared}WHEN {where.sql} THEN CASE WHEN {broken(condition)} THEN 1 END END"
    return f"CASE {spared}WHEN {broken(condition)} THEN 1 END"


def assertion(condition: NotNull | Predicate, where: Expression | None) -> str:
    """What a CHECK holds: FALSE exactly for a bad row."""
    if isinstance(condition, NotNull):
        return f"NOT (({where.sql}) AND {broken(condition)})" if where else f"{quote(condition.column)} IS NOT NULL"
    if where is None:
        return f"NOT ({condition.expression.sql})" if condition.fails_on else condition.expression.sql
    if any(node.op in (Op.CALL, Op.CAST) or node.name in (("/",), ("%",)) for node in condition.expression.tree.walk()):
        return f"{flag(condition, where)} IS NULL"
    return f"NOT (({where.sql}) AND ({broken(condition)}))"


def key_sql(key: Expression) -> str:
    return quote(key.column) if key.column is not None else f"({key.sql})"


def with_own_columns(sql: str, reference: Callable[[str], str]) -> str:
    """An expression without subqueries, with what `reference` gives for each of its columns."""
    from ruleroute_sqlserver.language.parser import parse_expression  # sqlglot is slow to import

    names = (node for node in parse_expression(sql).tree.walk() if node.op is Op.NAME)
    return with_names_replaced(sql, {node.start: reference(node.text) for node in names})


def with_names_replaced(sql: str, by_start: Mapping[int, str]) -> str:
    for start in sorted(by_start, reverse=True):
        written = _COLUMN.match(sql, start)
        assert written
        sql = sql[:start] + by_start[start] + sql[written.end() :]
    return sql


def joins(key: ForeignKey, table: TableName, schema: Schema, child: str, parent: str) -> str:
    """In the parent's collation."""
    own = schema.tables.get(table)
    theirs = schema.tables.get(key.parent)
    tests = []
    for column, parent_column in zip(key.columns, key.parent_columns, strict=True):
        test = f"{parent}.{quote(parent_column)} = {child}.{quote(column)}"
        if own and theirs:
            given = own.columns[column].collation
            wanted = theirs.columns[parent_column].collation
            if given and wanted and given != wanted:
                test += f" COLLATE {wanted}"
        tests.append(test)
    return " AND ".join(tests)


def ordering(terms: Iterable[tuple[str, str]]) -> str:
    """An ORDER BY from values and what follows each. T-SQL has no NULLS FIRST or LAST."""
    written = []
    for value, way in terms:
        words = way.upper().split()
        if "NULLS" in words:
            of_null = int("LAST" in words)
            written.append(f"CASE WHEN {value} IS NULL THEN {of_null} ELSE {1 - of_null} END")
        written.append(f"{value} DESC" if "DESC" in words else value)
    return ", ".join(written)


def with_tables(expression: Expression, relation: Callable[[TableName], str | None] = lambda table: None) -> Expression:
    """The text with each table of its subqueries qualified, or replaced by what `relation` gives for it."""
    sql = expression.sql
    for node in sorted((node for node in expression.tree.walk() if node.op is Op.TABLE), key=lambda node: -node.start):
        table = TableName(*node.name)
        written = relation(table)
        if written is None:
            written = qualified(table)
        elif not node.args:  # it has no alias
            written += f" AS {quote(table.name)}"
        sql = sql[: node.start] + written + sql[node.end :]
    return Expression(sql, expression.tree)
