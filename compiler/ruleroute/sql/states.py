"""Writes the tests that give a row of the batch, `r`, its state beside its match in the target, `t`."""

from ruleroute.model.row_steps import IsIdentical, IsOlder, IsOutranked, IsPastCorrections, LacksDate, StateTest
from ruleroute.sql.syntax import SortKey
from ruleroute.sql.table import RunTable


def state_test(table: RunTable, test: StateTest) -> str:
    match test:
        case IsIdentical(columns, needs, unless_marked):
            is_unmarked = [f"NOT ({table.is_back('t')})"] if unless_marked else []
            return " AND ".join([*table.has_values(needs), table.identical(columns), *is_unmarked])
        case LacksDate(column):
            return f"{table.column(column, 't')} IS NOT NULL AND {_lacks_date(table, test)}"
        case IsOlder(column):
            return f"{table.column(column, 'r')} < {table.column(column, 't')}"
        case IsPastCorrections(column, seconds):
            return f"{updated_value(table, column)} < {table.syntax.time_before(table.check, column, seconds)}"
        case IsOutranked():
            return _is_outranked(table, test)


def updated_value(table: RunTable, column: str) -> str:
    """Where the row leaves a column out, that keeps the target's value."""
    new = table.column(column, "r")
    if column not in table.check.omissible:
        return new
    return f"CASE WHEN {table.is_absent(column, 'r')} THEN {table.column(column, 't')} ELSE {new} END"


def _lacks_date(table: RunTable, test: LacksDate) -> str:
    is_null = f"{table.column(test.column, 'r')} IS NULL"
    if test.column not in table.check.omissible:
        return is_null
    if test.if_absent:
        return f"({is_null} OR {table.is_absent(test.column, 'r')})"
    return f"{is_null} AND {table.is_given(test.column, 'r')}"


def _is_outranked(table: RunTable, test: IsOutranked) -> str:
    """Sorts the two rows. Of equal ones the target's comes first."""
    syntax = table.syntax
    columns = [term.value.column or "" for term in test.order]
    names = [f"o{number}" for number in range(len(columns))]
    both = f"(VALUES (1, {syntax.quote_all(columns, 't.')}), (0, {syntax.quote_all(columns, 'r.')}))"
    order = syntax.ordering(SortKey(f"v.{name}", term.direction) for name, term in zip(names, test.order, strict=True))
    first = syntax.first_row("v.old", f"FROM {both} AS v (old, {', '.join(names)}) ORDER BY {order}, v.old DESC")
    return f"({first}) = 1"
