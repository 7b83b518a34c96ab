"""Carries out a plan's MissingChecks, once all rows have been judged.

The temporary table `missing` has the keys of the target's rows that the batch lacks. RULE is NULL in those that are to
go, and else the number of the rule for which the row stays. `t` is the target's row, and `m` its key there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic

from ruleroute.model import gate_rules
from ruleroute.model.check_plan import MissingCheck
from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.names import TableName
from ruleroute.model.row_steps import State
from ruleroute.model.tally import Missing
from ruleroute.sql import bonds
from ruleroute.sql.helper_columns import FILE, ROW, RULE, STATE
from ruleroute.sql.scope import EngineTable, Scope
from ruleroute.sql.syntax import ALWAYS, NEVER, where
from ruleroute.sql.table import RunTable
from ruleroute.store.format import AWAITS_SNAPSHOT
from ruleroute.store.store import Store


def as_left(table: RunTable, rows: str) -> str:
    """A query for some of the target's rows, as a snapshot would leave them."""
    if table.plan.missing is None:
        return rows
    assert table.check.target
    own = table.syntax.quote_all(table.check.target.columns, "t.")
    # In parts, since an EXISTS under NOT, OR or CASE is no join, and may be run once for each row.
    parts = [(own, f"NOT ({_is_live(table)})"), (own, f"{_is_live(table)} AND {_is_sent(table)}")]
    if table.marks():
        parts.append((_marked(table), _is_missing(table)))
    return "\nUNION ALL ".join(f"SELECT {columns} FROM ({rows}) AS t WHERE {test}" for columns, test in parts)


def _marked(table: RunTable) -> str:
    """The columns of `t` with its marks."""
    assert table.check.target
    values = {name: table.column(name, "t") for name in table.check.target.columns}
    for name, mark in table.marks().items():
        values[name] = f"CAST({mark} AS {table.syntax.storage(table.check.target.columns[name])})"
    return ", ".join(f"{value} AS {table.column(name)}" for name, value in values.items())


def _is_live(table: RunTable) -> str:
    """A row without a key can be in no batch, and one that is marked is not missing anew."""
    key = table.check.match_key
    # Not as `t.a = t.a`, of which a planner expects next to no rows.
    tests = [] if key and key.key.nulls_equal else [f"{part} IS NOT NULL" for part in table.match_parts("t")]
    if key and key.where:
        tests.append(table.syntax.is_surely_true(table.syntax.of_row(key.where.sql, "t")))
    if table.marks():
        tests.append(f"NOT ({table.is_marked('t', table.marks())})")
    return " AND ".join(tests) or ALWAYS


def _is_sent(table: RunTable) -> str:
    return f"EXISTS (SELECT 1 FROM {table['rows']} AS r WHERE {table.same_row('t', 'r')})"


def _is_missing(table: RunTable) -> str:
    return f"{_is_live(table)} AND NOT {_is_sent(table)}"


def _is_listed(table: RunTable, row: str, *, stays: bool) -> str:
    state = "IS NOT NULL" if stays else "IS NULL"
    return f"EXISTS (SELECT 1 FROM {table['missing']} AS k WHERE {table.same_row(row, 'k')} AND k.{RULE} {state})"


def _is_mate(table: RunTable, bond: gate_rules.Bond) -> str:
    pairs = ((table.match_column(name, "t"), table.match_column(name, "r")) for name in bond.columns)
    return " AND ".join(table.syntax.equal_or_both_null(*pair) for pair in pairs)


@dataclass
class Snapshots(Generic[EngineTable]):
    scope: Scope[EngineTable]
    store: Store
    # Runs a statement, and gives the number of rows that it has changed.
    write: Callable[[str], int]

    def __post_init__(self) -> None:
        self.tables = [self.scope.tables[name] for name in self.scope.plan.removal_order]

    def find(self, stale: dict[TableName, int]) -> dict[TableName, Missing]:
        """`stale` has each table's number of stale rows."""
        counted = {table.check.name: self._listed(table) for table in self.tables}
        # Where too many are missing the batch is held, and it does not matter which could go.
        if not any(missing.is_too_many for missing in counted.values()):
            checks = [(table, check) for table in self.tables for check in table.plan.missing or ()]
            checks = [(table, check) for table, check in checks if counted[table.check.name].lacking]
            # A row that stays keeps its parents too.
            while sum(
                self._spare(table, check, counted[table.check.name], stale[table.check.name]) for table, check in checks
            ):
                pass
            for table, check in checks:
                self._note_waiting(table, check)
        return {table.check.name: self._counted(table, counted[table.check.name]) for table in self.tables}

    def remove(self) -> Iterator[tuple[TableName, int]]:
        """Gives the number of rows of each table that it has deleted or marked."""
        for table in self.tables:
            test = _is_listed(table, "t", stays=False)
            settings = ", ".join(f"{table.column(name)} = {mark}" for name, mark in table.marks().items())
            yield table.check.name, self.write(table.syntax.change(table.target, settings, test))

    def _listed(self, table: EngineTable) -> Missing:
        syntax = table.syntax
        snapshot = table.check.table.spec.snapshot
        assert snapshot
        keys = syntax.quote_all(table.check.match_reads, "t.")
        columns = f"ROW_NUMBER() OVER (ORDER BY {keys}) AS {ROW}, CAST(NULL AS int) AS {RULE}, {keys}"
        self.store.execute(
            syntax.temporary(table["missing"], columns, f"FROM {table.target} AS t WHERE {_is_missing(table)}")
        )
        no_key = table.lacks_values(table.check.needs(table.check.match_reads))
        if not (table.check.match_key and table.check.match_key.key.nulls_equal):
            no_key += [f"{table.column(name)} IS NULL" for name in table.check.match]
        count = f"SELECT {syntax.count}(*) FROM"
        queries = [
            f"{count} {table['missing']}",
            f"{count} {table.target} AS t WHERE {_is_live(table)}",
            f"{count} {table.rejected_rows} AS r WHERE {' OR '.join(no_key) or NEVER}",
        ]
        ((lacking, live, unreadable),) = self.store.execute(f"SELECT {', '.join(f'({query})' for query in queries)}")
        return Missing(
            lacking,
            live,
            unreadable,
            is_too_many=not snapshot.max_missing_rate.admits(lacking, live),
            shared=self._shared_keys(table),
        )

    def _shared_keys(self, table: EngineTable) -> int:
        """How many stand in more than one file, as they are written there."""
        check = table.check
        inputs = sorted({name for column in check.match for name in check.inputs_of(column)})
        if not (check.has_several_files and inputs):
            return 0
        keys = table.syntax.quote_all(inputs)
        has_key = table.syntax.none_null(map(table.column, inputs))
        files = f"SELECT DISTINCT {keys}, {FILE} FROM {table.origin} AS s WHERE {has_key}"
        shared = f"SELECT 1 AS one FROM ({files}) AS f GROUP BY {keys} HAVING COUNT(*) > 1"
        return int(self.store.scalar(f"SELECT {table.syntax.count}(*) FROM ({shared}) AS k"))

    def _counted(self, table: EngineTable, missing: Missing) -> Missing:
        query = (
            f"SELECT {RULE}, {table.syntax.count}(*) FROM {table['missing']} WHERE {RULE} IS NOT NULL GROUP BY {RULE}"
        )
        return missing._replace(staying=dict(self.store.execute(query)))

    def _note_waiting(self, table: EngineTable, check: MissingCheck) -> None:
        """A replay removes nothing, so it must not load the rejected rows for whose sake others stay."""
        if isinstance(check.test, gate_rules.IsBound) and not check.test.as_parent:
            tests = f"{_is_mate(table, check.test.bond)} AND {_is_listed(table, 't', stays=True)}"
            rows = f"{table.rejected_rows} AS r WHERE EXISTS (SELECT 1 FROM {table.target} AS t WHERE {tests})"
            self.write(f"INSERT INTO {table['members']} SELECT 0, r.{ROW}, {AWAITS_SNAPSHOT}, 0 FROM {rows}")

    def _spare(self, table: EngineTable, check: MissingCheck, missing: Missing, stale: int) -> int:
        tests = self._tests(table, check.test, missing, stale)
        rows = f"{table['missing']} AS m JOIN {table.target} AS t ON {table.same_row('t', 'm')}"
        staying = f"SELECT m.{ROW} FROM {rows} WHERE m.{RULE} IS NULL"
        update = f"UPDATE {table['missing']} SET {RULE} = {check.number} WHERE {ROW} IN"
        return sum(self.write(f"{update} ({staying} AND ({test}))") for test in tests)

    def _tests(self, table: EngineTable, test: gate_rules.MissingTest, missing: Missing, stale: int) -> list[str]:
        """A row that passes any of them stays."""
        match test:
            case gate_rules.HasUnreadableKey() if missing.unreadable:
                return [ALWAYS]
            case gate_rules.IsNewerThanSnapshot(column) if stale:
                return [f"{table.column(column, 't')} > (SELECT MAX({table.column(column)}) FROM {table['rows']})"]
            case gate_rules.IsReferred():
                return [self._is_referred(table, test)]
            case gate_rules.RefusesMarks(demand):
                assert isinstance(demand.condition, NotNull | Predicate)
                broken = table.syntax.violation(demand.condition, demand.where, table.check.target)
                return [f"EXISTS (SELECT 1 FROM (SELECT {_marked(table)}) AS {table.alias} WHERE {broken})"]
            case gate_rules.IsBound(bond, as_parent=False):
                return self._are_bound(table, bond)
            case gate_rules.BreaksParent(key):
                parent = self.scope.tables.get(key.parent)
                is_deleted = parent is not None and parent in self.tables and not parent.marks()
                stays = [f"NOT {_is_listed(parent, bonds.PARENT, stays=False)}"] if parent and is_deleted else []
                return [bonds.breaks_parent(self.scope, table, test, "t", stays)]
        return []

    def _is_referred(self, table: EngineTable, test: gate_rules.IsReferred) -> str:
        """By a row that the child has once the run has written it."""
        syntax = table.syntax
        refers = syntax.joins(test.key, test.child, table.schema, "c", "t")
        child = self.scope.tables.get(test.child)
        own = syntax.own_rows(test.child, table.schema.tables.get(test.child))
        if child is None or not child.check.staged:
            return f"EXISTS (SELECT 1 FROM {own} AS c WHERE {refers})"
        stays = []
        if child.plan.merges:
            updates = f"SELECT 1 FROM {child.passing_rows} AS r WHERE r.{STATE} = '{State.CHANGED}'"
            stays.append(f"NOT EXISTS ({updates} AND {child.same_row('c', 'r')})")
        if child in self.tables[: self.tables.index(table) + 1] and not child.marks():
            stays.append(f"NOT {_is_listed(child, 'c', stays=False)}")
        columns = syntax.quote_all(test.key.columns, "c.")
        rows = (
            f"SELECT {columns} FROM {own} AS c{where(stays)}\nUNION ALL SELECT {columns} FROM {child.passing_rows} AS c"
        )
        return f"EXISTS (SELECT 1 FROM ({rows}) AS c WHERE {refers})"

    def _are_bound(self, table: EngineTable, bond: gate_rules.Bond) -> list[str]:
        """To rows of the batch that are rejected or stale, or to missing ones that stay. Apart, each test is a join."""
        syntax = table.syntax
        is_mate = _is_mate(table, bond)

        def has(rows: str, *tests: str) -> str:
            return f"EXISTS (SELECT 1 FROM {rows} AS r WHERE {' AND '.join(tests)})"

        causes = [has(table.rejected_rows, is_mate), has(table.target, is_mate, _is_listed(table, "r", stays=True))]
        parent = self.scope.tables.get(bond.key.parent) if bond.key else None
        loads = [has(table.passing_rows, is_mate)]
        if bond.key and parent and parent.check.staged:
            is_parent = syntax.joins(bond.key, bond.table, table.schema, "t", "r")
            causes.append(has(parent.rejected_rows, is_parent))
            loads.append(has(parent.passing_rows, is_parent))
            if parent.plan.merges:
                causes.append(has(parent["rows"], is_parent, f"r.{STATE} = '{State.STALE}'"))
            if parent in self.tables:
                causes.append(has(parent.target, is_parent, _is_listed(parent, "r", stays=True)))
        is_left = " AND NOT ".join([bonds.belongs(table, bond, "t"), *loads])
        return [f"{is_left} AND {cause}" for cause in causes]
