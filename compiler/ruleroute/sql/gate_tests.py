"""Writes the tests of the gate rules that read alike on every engine. Each is TRUE for what breaks its rule."""

from ruleroute.model.gate_rules import (
    BreaksFreshness,
    BreaksNullRate,
    BreaksRowCount,
    ChangesReferenced,
    IsUndated,
    IsUpdate,
)
from ruleroute.model.row_steps import State
from ruleroute.sql.helper_columns import FIRST_RUN, KEYLESS, ROW, STATE
from ruleroute.sql.table import RunTable

IS_UPDATE = f"{STATE} = '{State.CHANGED}'"


def is_undated(table: RunTable, test: IsUndated) -> str:
    """The state does not say which of two such columns the row lacks."""
    lacks = f"{table.column(test.column)} IS NULL"
    if test.column in table.check.omissible:
        lacks = f"({lacks} OR {table.is_absent(test.column)})"
    return f"{STATE} = '{State.UNDATED}' AND {lacks}"


def is_update(table: RunTable, test: IsUpdate) -> str:
    if test.keyless_before is None:
        return IS_UPDATE
    keyless = (
        f"SELECT o.{ROW} FROM {table['origin']} AS o WHERE o.{KEYLESS} = 1 AND o.{FIRST_RUN} < {test.keyless_before}"
    )
    return f"{IS_UPDATE} AND {ROW} IN ({keyless})"


def changes_referenced(table: RunTable, test: ChangesReferenced) -> str:
    syntax = table.syntax
    tables = table.schema.tables
    old = [table.column(name, "ruleroute_old") for name in test.columns]
    new = [table.column(name, table.alias) for name in test.columns]
    tests = [table.same_row("ruleroute_old", table.alias), syntax.differ(old, new)]
    if test.child_is_loaded:
        tests.append(syntax.none_null(table.column(name, "ruleroute_old") for name in test.key.parent_columns))
    else:
        children = syntax.own_rows(test.child, tables[test.child])
        refers = syntax.joins(test.key, test.child, table.schema, "ruleroute_child", "ruleroute_old")
        tests.append(f"EXISTS (SELECT 1 FROM {children} AS ruleroute_child WHERE {refers})")
    parents = syntax.own_rows(test.parent, tables[test.parent])
    return f"{IS_UPDATE} AND EXISTS (SELECT 1 FROM {parents} AS ruleroute_old WHERE {' AND '.join(tests)})"


def breaks_row_count(test: BreaksRowCount) -> str:
    tests = []
    if test.limits.least is not None:
        tests.append(f"count(*) < {test.limits.least}")
    if test.limits.most is not None:
        tests.append(f"count(*) > {test.limits.most}")
    return " OR ".join(tests)


def breaks_null_rate(table: RunTable, test: BreaksNullRate) -> str:
    percent = f"count(CASE WHEN {table.column(test.column)} IS NULL THEN 1 END) * 100.0"
    tests = []
    if test.limits.least is not None:
        tests.append(f"{percent} < {test.limits.least:f} * count(*)")
    if test.limits.most is not None:
        tests.append(f"{percent} > {test.limits.most:f} * count(*)")
    return " OR ".join(tests)


def breaks_freshness(table: RunTable, test: BreaksFreshness) -> str:
    age = table.syntax.age(table.check, test.column, ())
    if test.up_to is None:
        return f"{age} IS NULL OR {age} > {test.older_than}"
    return f"{age} > {test.older_than} AND {age} <= {test.up_to}"
