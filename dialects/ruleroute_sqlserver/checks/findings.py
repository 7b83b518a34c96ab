"""Executes a plan's checks and verdicts: each inserts into `found`, or marks rows as rejected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ruleroute.model.check_plan import (
    AggregateCheck,
    BondCheck,
    Check,
    CheckStep,
    DuplicateCheck,
    OrphanCheck,
    Reject,
    RowCheck,
    RowChecks,
    WindowCheck,
)
from ruleroute.sql import bonds
from ruleroute.sql.helper_columns import BOND, CAUSE, PULLS, ROW, RULE, STATE
from ruleroute.sql.renderer import PARENT, Parents, any_of
from ruleroute.sql.syntax import where
from ruleroute.sql.table import is_written_or_there
from ruleroute_sqlserver.checks.helper_columns import REJECTED
from ruleroute_sqlserver.checks.layout import copying
from ruleroute_sqlserver.checks.renderer import SqlServerRenderer
from ruleroute_sqlserver.checks.rows import preparing
from ruleroute_sqlserver.checks.scope import SqlServerScope
from ruleroute_sqlserver.checks.statements import Piecewise, Statement
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql.text import comment

# Beyond this, compiling a statement takes longer than a further scan.
_RULES_PER_SCAN = 250


def reading(scope: SqlServerScope) -> Iterator[Statement]:
    """All sources first, so that they are read as close together as can be."""
    for table in scope.tables.values():
        yield from copying(table)


def checking(scope: SqlServerScope) -> Iterator[Statement]:
    for group in scope.groups:
        for table in group:
            yield from preparing(scope.renderer(table))
        writers = [Findings(scope.renderer(table)) for table in group]
        for writer in writers:
            for step in writer.table.plan.steps:
                yield from writer.statements(step)
        if any(table.plan.cascade for table in group):
            action = f"follow the references of {group[0].check.name}"
            bound = [writer for writer in writers if writer.table.plan.bonds]
            yield from (Statement(writer.listing_members(), action) for writer in bound)
            yield Statement(_cascade(writers), action)
            yield from (Statement(writer.unbinding(), action) for writer in bound)


def _cascade(group: Sequence["Findings"]) -> str:
    """One generation in each round."""
    body: list[str] = []
    fallen = "\nUNION ALL ".join(writer.fallen_sets() for writer in group if writer.table.plan.bonds)
    for writer in group:
        cascade = writer.table.plan.cascade
        if cascade is None:
            continue
        inserts = [writer.orphans(check, again=True) for check in cascade.references]
        inserts += (writer.bound(check, fallen) for check in cascade.bonds)
        body += (f"{insert};\nSET @found = @found + ROWCOUNT_BIG();\n" for insert in inserts)
    body += [f"{writer.rejecting()};\n" for writer in group]
    return f"DECLARE @found bigint = 1;\nWHILE @found > 0\nBEGIN\nSET @found = 0;\n{''.join(body)}END"


@dataclass(frozen=True)
class Findings:
    """The statements of one table."""

    renderer: SqlServerRenderer

    @property
    def table(self) -> SqlServerTable:
        return self.renderer.table

    @property
    def _action(self) -> str:
        return f"run the checks of {self.table.check.name}"

    def statements(self, step: CheckStep) -> Iterator[Statement]:
        match step:
            case RowChecks():
                yield from self._row_checks(step)
            case Reject():
                yield Statement(self.rejecting(), self._action)
            case DuplicateCheck():
                yield from (Statement(sql, step.action) for sql in self._duplicates(step))
            case OrphanCheck():
                yield Statement(self.orphans(step), step.action)
            case AggregateCheck():
                yield self._inserting(step, self.renderer.aggregate_check(step))
            case WindowCheck():
                yield self._inserting(step, self.renderer.window_check(step))
            case _:
                raise self.table.syntax.unsupported(f"the rule {step.rule.rule.name}")

    def rejecting(self) -> str:
        errors = f"SELECT f.{ROW} FROM {self.table['found']} AS f WHERE {self.renderer.rejects('f')}"
        return f"UPDATE {self.table['rows']} SET {REJECTED} = 1\nWHERE {REJECTED} = 0 AND {ROW} IN ({errors})"

    def _insert(self, *more: str) -> str:
        return f"INSERT INTO {self.table['found']} ({', '.join([ROW, RULE, *more])})"

    def _row_checks(self, node: RowChecks) -> Iterator[Statement]:
        for start in range(0, len(node.checks), _RULES_PER_SCAN):
            checks = node.checks[start : start + _RULES_PER_SCAN]
            yield Statement(self._scan(checks), self._action, tuple(map(self._alone, checks)))

    def _scan(self, checks: Sequence[RowCheck], *chosen: str) -> str:
        flags = (
            f"    {_heading(check)}\n    ({check.number}, {self.renderer.row_check(check, chosen)})" for check in checks
        )
        listed = ",\n".join(flags)
        return (
            f"{self._insert()}\nSELECT {ROW}, ruleroute_number\nFROM {self.renderer.rows}\n"
            f"CROSS APPLY (VALUES\n{listed}\n) AS ruleroute_test (ruleroute_number, ruleroute_broken)"
            f"{where([*chosen, 'ruleroute_broken = 1'])}"
        )

    def _alone(self, check: RowCheck) -> Piecewise:
        def raised(row: int, error: str) -> str:
            return f"{self._insert(CAUSE)} VALUES ({row}, {check.number}, {error})"

        return Piecewise(self.table["rows"], partial(self._scan, [check]), raised, check.action)

    def _inserting(self, check: Check, rows: str) -> Statement:
        return Statement(f"{_heading(check)}\n{self._insert()}\nSELECT id, {check.number} FROM {rows}", check.action)

    def _duplicates(self, check: DuplicateCheck) -> Iterator[str]:
        renderer = self.renderer
        number = check.number
        if check.compares:
            judged = renderer.duplicate_check(check, REJECTED)
            yield f"{_heading(check)}\n{judged.definitions}\n{self._insert()}\nSELECT id, {number} FROM {judged.rows}"
        if check.required:
            yield f"{self._insert()}\nSELECT {ROW}, {number} FROM {renderer.rows}{where(renderer.lacks_key(check))}"

    def newly_colliding(self, check: DuplicateCheck) -> str:
        """Counts the passing rows that break the key as the target is now."""
        judged = self.renderer.duplicate_check(check, REJECTED)
        passing = f"SELECT {ROW} FROM {self.table['rows']} WHERE {REJECTED} = 0"
        return f"{judged.definitions}\nSELECT COUNT_BIG(*) FROM {judged.rows} AND id IN ({passing})"

    def orphans(self, check: OrphanCheck, *, again: bool = False) -> str:
        renderer = self.renderer
        arriving = None
        if check.parent_is_loaded:
            passes = (f"{PARENT}.{REJECTED} = 0", is_written_or_there(f"{PARENT}.{STATE}"))
            arriving = Parents(renderer.scope.tables[check.key.parent]["rows"], passes)
        tests = renderer.orphan_check(check, arriving)
        if again:
            tests.append(self._is_unknown(check))
        values = f"{ROW}, {check.number}, {renderer.orphan_cause(check)}"
        return f"{_heading(check)}\n{self._insert(CAUSE)}\nSELECT {values}\nFROM {renderer.rows}{where(tests)}"

    def _is_unknown(self, check: Check) -> str:
        known = f"ruleroute_known.{ROW} = {self.table.alias}.{ROW} AND ruleroute_known.{RULE} = {check.number}"
        return f"NOT EXISTS (SELECT 1 FROM {self.table['found']} AS ruleroute_known WHERE {known})"

    def listing_members(self) -> str:
        members = self.table["members"]
        return (
            f"DELETE FROM {members};\nINSERT INTO {members}\n{bonds.members(self.renderer.scope, self.table, REJECTED)}"
        )

    def fallen_sets(self) -> str:
        rows = f"{self.table['members']} AS x JOIN {self.table['rows']} AS r ON r.{ROW} = x.{ROW}"
        return f"SELECT x.{BOND} FROM {rows} WHERE x.{PULLS} = 1 AND r.{REJECTED} = 1"

    def bound(self, check: BondCheck, fallen: str) -> str:
        tests = [f"{ROW} IN ({bonds.in_set(check, self.table, f'm.{BOND} IN ({fallen})')})", self._is_unknown(check)]
        return (
            f"{_heading(check)}\n{self._insert()}\nSELECT {ROW}, {check.number} FROM {self.renderer.rows}{where(tests)}"
        )

    def unbinding(self) -> str:
        """A row that has another E finding needs none for its bond."""
        found = self.table["found"]
        numbers = any_of([check.number for check in self.table.plan.bonds])
        others = f"SELECT f.{ROW} FROM {found} AS f WHERE f.{RULE} NOT IN ({numbers}) AND {self.renderer.rejects('f')}"
        return f"DELETE FROM {found} WHERE {RULE} IN ({numbers}) AND {ROW} IN ({others})"


def _heading(check: Check) -> str:
    return comment(check.rule.rule.name)
