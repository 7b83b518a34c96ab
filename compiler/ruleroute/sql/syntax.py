"""The words of SQL that engines spell differently. These are the standard's, and a dialect overrides what differs."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ruleroute.diagnostics import MASK, InputError, printable
from ruleroute.engine.capability import unable
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema, Table

# Not every engine has the constants TRUE and FALSE.
ALWAYS = "1 = 1"
NEVER = "1 = 0"


class SortKey(NamedTuple):
    value: str
    # Such as DESC NULLS LAST.
    direction: str


def where(tests: Sequence[str]) -> str:
    if not tests:
        return ""
    return "\nWHERE " + "\n  AND ".join(tests)


def only_if(test: str, value: str) -> str:
    return f"CASE WHEN {test} THEN {value} END"


def one_if(test: str) -> str:
    return f"CASE WHEN {test} THEN 1 ELSE 0 END"


class Syntax:
    title: str
    # The aggregate that counts rows, beyond 2**31 too.
    count = "COUNT"

    def unsupported(self, what: str) -> InputError:
        """For what the standard has no form of, and the dialect has not given one."""
        return unable(self.title, f"run {what}", "Leave that out, or use another engine.")

    # Names and constants

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quote_all(self, names: Iterable[str], prefix: str = "") -> str:
        return ", ".join(prefix + self.quote(name) for name in names)

    def qualified(self, table: TableName) -> str:
        return f"{self.quote(table.schema)}.{self.quote(table.name)}"

    def own_rows(self, name: TableName, table: Table | None) -> str:
        """The rows that a table's keys cover."""
        return self.qualified(name)

    def outer(self, alias: str) -> str:
        """An alias that a subquery on the user's columns refers to."""
        return alias

    def literal(self, text: str, /) -> str:
        return "'" + text.replace("'", "''") + "'"

    def storage(self, column: Column) -> str:
        return column.storage

    # Queries

    def comment(self, text: str, /) -> str:
        return "-- " + printable(text)

    def bracketed(self, query: str) -> str:
        return f"(\n{query}\n)"

    def definition(self, name: str, query: str, *, materialized: bool) -> str:
        """One part of a WITH. The standard has no such hint, but most engines take it."""
        hint = "MATERIALIZED" if materialized else "NOT MATERIALIZED"
        return f"{name} AS {hint} {self.bracketed(query)}"

    def first_row(self, columns: str, rest: str) -> str:
        return f"SELECT {columns} {rest} FETCH FIRST 1 ROW ONLY"

    def temporary(self, name: str, columns: str, rest: str) -> str:
        """Makes a temporary table of a query. `rest` starts with FROM."""
        return f"CREATE TEMPORARY TABLE {name} AS SELECT {columns} {rest};\nANALYZE {name}"

    def change(self, table: str, settings: str, test: str) -> str:
        """Updates the table's rows `t` that pass the test. Without settings, it deletes them."""
        start = f"UPDATE {table} AS t SET {settings}" if settings else f"DELETE FROM {table} AS t"
        return f"{start} WHERE {test}"

    def ordering(self, keys: Iterable[SortKey]) -> str:
        return ", ".join(f"{key.value} {key.direction}".rstrip() for key in keys)

    # Tests

    def is_true(self, test: str) -> str:
        """As a filter, where UNKNOWN does as well as FALSE."""
        return f"({test}) IS TRUE"

    def is_surely_true(self, test: str) -> str:
        """Never UNKNOWN, so that it can be negated."""
        return f"({test}) IS TRUE"

    def matches(self, text: str, pattern: str) -> str:
        """Whether all of the text matches the regular expression."""
        raise self.unsupported("a regular expression")

    def as_flag(self, test: str) -> str:
        """The test as a column's value, which `is_flagged` reads."""
        return test

    def is_flagged(self, column: str) -> str:
        return column

    def none_null(self, values: Iterable[str]) -> str:
        return " AND ".join(f"{value} IS NOT NULL" for value in values)

    def differ(self, ones: Sequence[str], others: Sequence[str]) -> str:
        tests = [f"{one} IS DISTINCT FROM {other}" for one, other in zip(ones, others, strict=True)]
        return f"({' OR '.join(tests)})"

    def equal_or_both_null(self, one: str, other: str) -> str:
        return f"({one} = {other} OR {one} IS NULL AND {other} IS NULL)"

    def same_key_part(self, one: str, other: str) -> str:
        """Of a key whose NULLs are equal. Its parts may be of types that an engine's own form does not take."""
        return Syntax.equal_or_both_null(self, one, other)

    def violation(self, condition: NotNull | Predicate, applies: Expression | None, table: Table | None) -> str:
        """TRUE exactly for a bad row. Only CASE keeps the order in which a `where` guards its test."""
        if isinstance(condition, NotNull):
            test = f"{self.quote(condition.column)} IS NULL"
        elif condition.fails_on:
            test = f"({condition.expression.sql})"
        else:
            test = f"NOT ({condition.expression.sql})"
        return f"CASE WHEN {applies.sql} THEN {test} END" if applies else test

    def joins(self, key: ForeignKey, table: TableName, schema: Schema, child: str, parent: str) -> str:
        """As the engine's own foreign key would compare."""
        pairs = zip(key.columns, key.parent_columns, strict=True)
        return " AND ".join(f"{parent}.{self.quote(theirs)} = {child}.{self.quote(own)}" for own, theirs in pairs)

    def refers(self, key: ForeignKey, row: str) -> list[str]:
        """With a NULL in its key a row refers to nothing; under MATCH FULL, only with all of it NULL."""
        tests = [f"{row}.{self.quote(name)} IS NOT NULL" for name in key.columns if name not in key.flags_null]
        if key.match_full and tests:
            return [f"({' OR '.join(tests)})"]
        return tests

    # Values

    def key_part(self, part: Expression) -> str:
        return f"({part.sql})" if part.column is None else self.quote(part.column)

    def comparable(self, value: str, column: Column) -> str:
        """In a form that has `=`."""
        return value

    def as_text(self, value: str, /) -> str:
        return f"CAST({value} AS varchar)"

    def masked(self, text: str) -> str:
        return f"CASE WHEN {text} IS NOT NULL THEN {self.literal(MASK)} END"

    def count_where(self, tests: Sequence[str]) -> str:
        return f"{self.count}(CASE WHEN {' AND '.join(tests) or ALWAYS} THEN 1 END)"

    def with_tables(self, expression: Expression, stand_in: Callable[[TableName], str | None]) -> Expression:
        """With each table of its subqueries qualified, or replaced by what `stand_in` gives for it."""
        if any(node.op is Op.TABLE for node in expression.tree.walk()):
            raise self.unsupported("a rule with a subquery")
        return expression

    def of_row(self, sql: str, row: str) -> str:
        """The expression with each of its columns taken from that row."""
        raise self.unsupported("a `match` whose key has an expression or a `where`")

    def as_number(self, text: str, /) -> str:
        """NULL unless the text spells a number."""
        raise self.unsupported("a `keep` that orders by a column of text which is not loaded")

    def age(self, check: TableCheck, column: str, tests: Sequence[str]) -> str:
        """An aggregate: the seconds since the newest value, among the rows that pass the tests.

        Values that are more than `check.days_ahead` after the clock are left out.
        """
        raise self.unsupported("a freshness rule")

    def time_before(self, check: TableCheck, column: str, seconds: int) -> str:
        """So long before the run's clock, in a type that compares with the column."""
        raise self.unsupported("`corrections`")

    def json_member(self, document: str, name: str) -> str:
        """As text."""
        raise self.unsupported("a replay")
