"""Writes a table's relation `members`: each row with the number of every set of rows that it is bound to.

RULE   the number of the BondCheck
BOND   the set's number, which is the same in all tables of the run
PULLS  1 if the set falls when this row is rejected
"""

from collections.abc import Sequence

from ruleroute.model.check_plan import BondCheck
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.gate_rules import Bond, BreaksParent
from ruleroute.model.row_steps import State
from ruleroute.sql.helper_columns import BOND, PULLS, ROW, RULE, STATE
from ruleroute.sql.scope import EngineTable, Scope
from ruleroute.sql.syntax import where
from ruleroute.sql.table import RunTable

PARENT = "ruleroute_bound_parent"


def members(scope: Scope[EngineTable], table: EngineTable, is_spoilt: str) -> str:
    """`is_spoilt` is 1 for a row that a rule outside the cascade has rejected."""
    assert table.plan.cascade
    pulls = "1"
    if table.plan.cascade.spares_outranked:
        pulls = f"CASE WHEN {ROW} IN ({_outranked(table, is_spoilt)}) THEN 0 ELSE 1 END"
    queries = []
    for check in table.plan.cascade.bonds:
        rows = f"SELECT DISTINCT {ROW}, {BOND} FROM {_sets(scope, check.bond)} AS c"
        if check.as_parent:
            assert check.bond.key
            joined = table.syntax.joins(check.bond.key, check.bond.table, table.schema, "c", "p")
            rows = (
                f"SELECT DISTINCT p.{ROW}, c.{BOND} FROM {_sets(scope, check.bond)} AS c\n"
                f"JOIN {table['rows']} AS p ON {' AND '.join([joined, *table.is_current('p')])}"
            )
        queries.append(f"SELECT {check.number} AS {RULE}, {ROW}, {BOND}, {pulls} AS {PULLS} FROM ({rows}) AS m")
    return "\nUNION ALL\n".join(queries)


def _sets(scope: Scope[EngineTable], bond: Bond) -> str:
    """A FROM item with the rows that have the bond's own columns. One that changes its parent is in both sets."""
    table = scope.tables[bond.table]
    syntax = table.syntax
    assert table.check.target
    tests = table.is_current(table.alias)
    if bond.where:
        tests.append(syntax.is_true(scope.seen_by(table, bond.where).sql))
    values = f"SELECT {syntax.quote_all([ROW, *bond.columns])} FROM {table['rows']} AS {table.alias}{where(tests)}"
    if bond.key and table.plan.merges:
        values += (
            f"\nUNION ALL SELECT r.{ROW}, {syntax.quote_all(bond.columns, 't.')} FROM {table['rows']} AS r\n"
            f"JOIN {table.target} AS t ON {table.same_row('t', 'r')} WHERE r.{STATE} = '{State.CHANGED}'"
        )
    number = table.bond_id(bond, scope.plan.bond_count, "v")
    return syntax.bracketed(f"SELECT v.*, {number} AS {BOND} FROM ({values}) AS v WHERE {belongs(table, bond, 'v')}")


def belongs(table: RunTable, bond: Bond, row: str) -> str:
    """Whether the row is in any set. A reference with a NULL has no parent; for `together`, one value is enough."""
    tests = [table.syntax.none_null([table.column(name, row)]) for name in bond.columns]
    return f"({(' AND ' if bond.key else ' OR ').join(tests)})"


def _outranked(table: RunTable, is_spoilt: str) -> str:
    """The ids of the rejected rows in whose place `keep` has chosen another."""
    tests = [table.has_key("r"), *table.is_current("r")]
    rows = f"SELECT r.*, {is_spoilt} AS ruleroute_spoilt FROM {table['rows']} AS r{where(tests)}"
    best = f"MIN(ruleroute_spoilt) OVER (PARTITION BY {', '.join(table.match_parts('r'))})"
    ranked = f"SELECT {ROW}, ruleroute_spoilt AS own, {best} AS best FROM ({rows}) AS r"
    return f"SELECT {ROW} FROM ({ranked}) AS ranked WHERE own > best"


def unplaced(table: RunTable) -> str | None:
    """A test for the rows of which there is no telling where they belong."""
    # The children of a new parent that cannot be read are orphans anyway.
    needed = [check for check in table.plan.bonds if table.plan.merges or not check.as_parent]
    tests = dict.fromkeys(test for check in needed for test in table.lacks_values(check.needs))
    tests |= dict.fromkeys(f"{table.column(name)} IS NULL" for check in needed for name in check.required)
    return " OR ".join(f"({test})" for test in tests) or None


def stored_bonds(table: RunTable) -> str | None:
    """A query for each row's `bonds`, as the quarantine has them."""
    if not table.plan.bonds:
        return None
    listed = f"STRING_AGG({table.syntax.as_text(BOND)}, ' ')"
    return f"SELECT {ROW}, {listed} AS bonds FROM {table['members']} GROUP BY {ROW}"


def in_set(check: BondCheck, table: RunTable, test: str) -> str:
    """A query for the ids of the check's rows whose set `m` passes the test."""
    return f"SELECT m.{ROW} FROM {table['members']} AS m WHERE m.{RULE} = {check.number} AND {test}"


def breaks_parent(
    scope: Scope[EngineTable], table: EngineTable, test: BreaksParent, row: str, tests: Sequence[str] = ()
) -> str:
    """Whether the row's PARENT passes the tests, is not in the batch, and breaks its rule once the batch is in."""
    syntax = table.syntax
    key = test.key
    demand = test.demand
    assert isinstance(demand.condition, Predicate)
    condition = Predicate(scope.seen_by(table, demand.condition.expression), demand.condition.fails_on)
    applies = scope.seen_by(table, demand.where) if demand.where else None
    target = table.schema.tables.get(key.parent)
    parents = f"{syntax.own_rows(key.parent, target)} AS {syntax.quote(key.parent.name)}"
    broken = f"(SELECT * FROM {parents} WHERE {syntax.violation(condition, applies, target)})"
    is_broken = _has_parent(table, key, row, broken, tests)
    parent = scope.tables.get(key.parent)
    if parent is None or not parent.check.staged:
        return is_broken
    return f"NOT {_has_parent(table, key, row, parent['rows'], parent.is_current(PARENT))} AND {is_broken}"


def _has_parent(table: RunTable, key: ForeignKey, row: str, parents: str, tests: Sequence[str]) -> str:
    joined = table.syntax.joins(key, table.check.name, table.schema, row, PARENT)
    return f"EXISTS (SELECT 1 FROM {parents} AS {PARENT} WHERE {' AND '.join([joined, *tests])})"


def breaks_either_parent(scope: Scope[EngineTable], table: EngineTable, test: BreaksParent) -> str:
    """Of the row under test: the parent that it has, or the one that it leaves."""
    has = " AND ".join([*table.is_current(table.alias), breaks_parent(scope, table, test, table.alias)])
    if not table.plan.merges or set(test.key.columns) <= set(table.check.equal_when_matched):
        return has
    old = "ruleroute_old"
    leaves = f"{table.same_row(old, table.alias)} AND {breaks_parent(scope, table, test, old)}"
    is_changed = f"{table.alias}.{STATE} = '{State.CHANGED}'"
    return f"({has}) OR ({is_changed} AND EXISTS (SELECT 1 FROM {table.target} AS {old} WHERE {leaves}))"
