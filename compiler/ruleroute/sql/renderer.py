"""Writes the nodes of a check plan as standard SQL, with a method for each. An engine overrides what differs.

These are pieces of queries. An executor puts them together: `graph` into relations, or an engine in its own way.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple
from zoneinfo import ZoneInfo

from ruleroute.model import gate_rules
from ruleroute.model.check_plan import (
    AggregateCheck,
    Check,
    DuplicateCheck,
    ExclusionCheck,
    KeyCheck,
    Measure,
    OrphanCheck,
    Reject,
)
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import NotNull, Predicate, expressions_of
from ruleroute.model.expression import Expression
from ruleroute.model.results import PARENT_FELL
from ruleroute.model.row_steps import Collapse, FindCopies, MergeWithTarget, State
from ruleroute.sql import bonds, duplicates, gate_tests, states
from ruleroute.sql.duplicates import Judged, KeyTerms, Members
from ruleroute.sql.helper_columns import ROW, RULE, STATE
from ruleroute.sql.scope import EngineTable, Scope
from ruleroute.sql.syntax import NEVER, SortKey, Syntax, where

PARENT = "ruleroute_parent"


class Parents(NamedTuple):
    """The rows of a batch that a reference may count on: those of a relation, as PARENT, that pass the tests."""

    relation: str
    tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class Renderer(ABC, Generic[EngineTable]):
    table: EngineTable
    scope: Scope[EngineTable]
    # Where the rows to judge are not all of them.
    relation: str | None = None

    @property
    def syntax(self) -> Syntax:
        return self.table.syntax

    @property
    def rows(self) -> str:
        return f"{self.relation or self.table['rows']} AS {self.table.alias}"

    @property
    @abstractmethod
    def input_count(self) -> str:
        """A query for the number of rows that came, repeats included."""

    # Rows

    def collapse(self, node: Collapse, rows: str) -> str:
        """A query for the ids of the repeats."""
        table = self.table
        values = {}
        for name in node.compared:
            values[name] = table.column(name, "r")
            if name in table.check.omissible:  # a default can be new each time
                values[name] = f"CASE WHEN {table.is_given(name, 'r')} THEN {values[name]} END"
        repeats = self.after_first(table.image(values), f"{rows} AS r{where(table.has_values(node.needs))}")
        return f"{repeats}\nUNION\n{self._earlier(node.latest_by, rows)}" if node.latest_by else repeats

    def _earlier(self, version: str, rows: str) -> str:
        """Rows that tie for the latest stay, and so does one without a version. They are then duplicates."""
        table = self.table
        tests = [table.has_key("r"), f"{table.column(version, 'r')} IS NOT NULL"]
        tests += table.has_values(table.check.needs([*table.check.match_reads, version]))
        return self.below_highest(table.match_parts("r"), table.column(version, "r"), f"{rows} AS r{where(tests)}")

    def after_first(self, group: Sequence[str], rows: str) -> str:
        """A query for the ids of all rows but the first of each group. `rows` is what follows FROM."""
        rank = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(group)} ORDER BY {ROW})"
        return f"SELECT {ROW} FROM (SELECT {ROW}, {rank} AS n FROM {rows}) AS copies WHERE n > 1"

    def below_highest(self, group: Sequence[str], value: str, rows: str) -> str:
        """Likewise, of those that lack their group's highest value."""
        rank = f"RANK() OVER (PARTITION BY {', '.join(group)} ORDER BY {value} DESC)"
        return f"SELECT {ROW} FROM (SELECT {ROW}, {rank} AS n FROM {rows}) AS versions WHERE n > 1"

    def merge_with_target(self, node: MergeWithTarget) -> str:
        """The state of the row `r` that has met the target's `t`."""
        cases = (f"WHEN {states.state_test(self.table, when.test)} THEN '{when.state}'" for when in node.states)
        return "CASE " + "\n    ".join(cases) + f" ELSE '{State.CHANGED}' END"

    def find_copies(self, node: FindCopies) -> str:
        """Whether `t`, which has the key of `r`, is its copy."""
        return states.state_test(self.table, node.identical)

    def is_seen(self) -> str:
        """Whether the row `r` has no key, and was loaded with this same input before."""
        listed = f"SELECT 1 FROM {self.table['seen']} AS x WHERE x.{ROW} = r.{ROW}"
        return f"EXISTS ({listed}) AND NOT ({self.table.has_key('r')})"

    def taken_over(self, node: MergeWithTarget | FindCopies) -> dict[str, str]:
        """The columns in which `r` may get the value of `t`, each with its value after that."""
        table = self.table
        kept = set(node.kept)
        values = {}
        columns = table.check.target.columns if table.check.target else ()
        for name in columns:
            if name in kept:
                values[name] = table.column(name, "t")
            elif name in table.check.unmarked:
                values[name] = (
                    f"CASE WHEN {table.is_back('t')} THEN {table.column(name, 'r')} ELSE {table.column(name, 't')} END"
                )
            elif name in table.check.omissible:
                values[name] = states.updated_value(table, name)
        return values

    # Checks

    def seen(self, expression: Expression) -> Expression:
        return self.scope.seen_by(self.table, expression)

    def where_of(self, check: Check) -> Expression | None:
        return self.seen(check.rule.where) if check.rule.where else None

    def scoped(self, check: Check) -> list[str]:
        applies = self.where_of(check)
        return [self.syntax.is_true(applies.sql)] if applies else []

    def applies(self, check: Check) -> list[str]:
        """Whether the rule has a say on a row."""
        return self.table.has_values(check.needs) + self.scoped(check)

    def condition(self, check: Check) -> NotNull | Predicate:
        condition = check.rule.condition
        assert isinstance(condition, NotNull | Predicate)
        if isinstance(condition, NotNull):
            return condition
        if isinstance(check.rule, gate_rules.GateRule):
            return replace(condition, expression=replace(condition.expression, sql=self.gate_test(check.rule)))
        return replace(condition, expression=self.seen(condition.expression))

    def gate_test(self, rule: gate_rules.GateRule) -> str:
        match rule.test:
            case gate_rules.IsMalformed():
                return self.table.is_malformed()
            case gate_rules.IsUnconverted() as test:
                return self.is_unconverted(test)
            case gate_rules.HasNoPartition(bounds):
                takes = "\n    OR ".join(f"({bound.sql})" for bound in bounds)
                return f"NOT ({self.syntax.is_surely_true(takes or NEVER)})"
            case gate_rules.IsTooWide() as test:
                return self.is_too_wide(test)
            case gate_rules.ChangesReferenced() as test:
                return gate_tests.changes_referenced(self.table, test)
            case gate_rules.IsUndated() as test:
                return gate_tests.is_undated(self.table, test)
            case gate_rules.IsUpdate() as test:
                return gate_tests.is_update(self.table, test)
            case gate_rules.BreaksParent() as test:
                return bonds.breaks_either_parent(self.scope, self.table, test)
            case gate_rules.BreaksRowCount() as test:
                return gate_tests.breaks_row_count(test)
            case gate_rules.BreaksNullRate() as test:
                return gate_tests.breaks_null_rate(self.table, test)
            case gate_rules.BreaksFreshness() as test:
                return gate_tests.breaks_freshness(self.table, test)
        return NEVER  # the others are not judged row by row

    def is_unconverted(self, test: gate_rules.IsUnconverted) -> str:
        return " AND ".join([self.table.has_fault(test.column), *self.table.has_values(test.needs)])

    def is_too_wide(self, test: gate_rules.IsTooWide) -> str:
        raise self.syntax.unsupported(f"a test of the size of {test.index.name}")

    def row_check(self, check: Check) -> str:
        """A flag for a bad row. The rule is not tried on one that lacks its values."""
        test = self.syntax.violation(self.condition(check), self.where_of(check), self.table.check.target)
        if has_values := self.table.has_values(check.needs):
            return f"CASE WHEN {' AND '.join(has_values)} THEN {test} END"
        return test

    def window_check(self, check: Check, row_id: str = ROW) -> str:
        """What follows FROM in a query for the `id`s of the bad rows."""
        syntax = self.syntax
        broken = syntax.as_flag(syntax.violation(self.condition(check), None, self.table.check.target))
        judged = f"SELECT {row_id} AS id, {broken} AS broken\nFROM {self.rows}{where(self.applies(check))}"
        return f"{syntax.bracketed(judged)} AS judged WHERE {syntax.is_flagged('broken')}"

    def aggregate_check(self, check: AggregateCheck) -> str:
        """Likewise, with one `id` that is NULL if the rule is broken."""
        return self.window_check(check, self.no_row)

    @property
    def no_row(self) -> str:
        """NULL, in the type of a row's id."""
        return "CAST(NULL AS bigint)"

    def duplicate_check(self, check: DuplicateCheck, is_spoilt: str) -> Judged:
        """`is_spoilt` is 1 for a row that is rejected anyway, and else 0."""
        terms = self.key_terms(check)
        return duplicates.duplicated(self.table, check, terms, self.members(check, terms, is_spoilt))

    def members(self, check: DuplicateCheck, terms: KeyTerms, is_spoilt: str) -> Members:
        return duplicates.members(self.table, check, terms, self.rows, state=STATE, is_spoilt=is_spoilt)

    def key_terms(self, check: KeyCheck) -> KeyTerms:
        syntax = self.syntax
        target = self.table.check.target
        keys = {}
        order = {}
        for number, part in enumerate(expressions_of(check.rule.condition), 1):
            value = syntax.key_part(self.seen(part))
            if target and part.column and part.column in target.columns:
                value = syntax.comparable(value, target.columns[part.column])
            keys[f"k{number}"] = value
        for number, term in enumerate(check.order if isinstance(check, DuplicateCheck) else (), 1):
            value = syntax.key_part(self.seen(term.value))
            order[f"o{number}"] = SortKey(syntax.as_number(value) if term.as_number else value, term.direction)
        return KeyTerms(keys, order, self.scoped(check))

    def lacks_key(self, check: DuplicateCheck) -> list[str]:
        """The tests for a row with NULL in a required column."""
        nulls = " OR ".join(f"{self.table.column(name)} IS NULL" for name in check.required)
        return [f"({nulls})", *self.table.has_values(check.needs)]

    def exclusion_check(self, check: ExclusionCheck) -> str:
        """A query for the ids of the bad rows."""
        raise self.syntax.unsupported("an exclusion rule")

    def orphan_check(self, check: OrphanCheck, arriving: Parents | None) -> list[str]:
        """The tests for a bad row."""
        key = check.key
        syntax = self.syntax
        tests = [*self.applies(check), *syntax.refers(key, self.table.alias)]
        there = syntax.own_rows(key.parent, self.table.schema.tables.get(key.parent))
        tests.append(f"NOT {self.has_parent(check, Parents(there))}")
        if arriving:
            tests.append(f"NOT {self.has_parent(check, arriving)}")
        return tests

    def has_parent(self, check: OrphanCheck, among: Parents) -> str:
        table = self.table
        joined = self.syntax.joins(check.key, table.check.name, table.schema, table.alias, PARENT)
        return f"EXISTS (SELECT 1 FROM {among.relation} AS {PARENT} WHERE {' AND '.join([joined, *among.tests])})"

    def orphan_cause(self, check: OrphanCheck) -> str:
        """What the finding says besides, if the parent was in its batch and so has been rejected. Otherwise NULL."""
        if not check.parent_is_loaded:
            return "NULL"
        came = self.has_parent(check, Parents(self.scope.tables[check.key.parent]["rows"]))
        return f"CASE WHEN {came} THEN {self.syntax.literal(PARENT_FELL)} END"

    # Verdicts

    def reject(self, node: Reject, found: str, finding: str) -> str:
        """Whether a finding rejects its row. `finding` is its alias, and `found` has all that count."""
        tests = [f"{finding}.{RULE} IN ({any_of(node.strict)})"]
        for number in node.tolerant:
            tests.append(f"{finding}.{RULE} = {number} AND {self.is_beyond_tolerance(node, number, found)}")
        return f"({' OR '.join(tests)})"

    def is_beyond_tolerance(self, node: Reject, number: int, found: str) -> str:
        limit = node.tolerant[number]
        count = f"(SELECT {self.syntax.count}(*) FROM {found} AS n WHERE n.{RULE} = {number})"
        if limit.percent:
            return f"{count} * 100 > {limit.amount:f} * ({self.input_count})"
        return f"{count} > {limit.amount:f}"

    def rejects(self, finding: str) -> str:
        """The same once all checks have run."""
        return self.reject(self.table.plan.reject, self.table["found"], finding)

    def measure(self, node: Measure, applies: Sequence[str]) -> str:
        """An aggregate for its value, over the rows that pass these tests."""
        if node.age_of:
            return self.syntax.age(_by_wall_clock(self.table.check, node.zone), node.age_of, applies)
        if node.nulls_in:
            is_null = self.syntax.violation(NotNull(node.nulls_in), None, self.table.check.target)
            return self.syntax.count_where([*applies, is_null])
        return "NULL"


def _by_wall_clock(check: TableCheck, zone: ZoneInfo | None) -> TableCheck:
    """An engine begins a date at the session's midnight. For another zone's, the clock is set to that zone's time."""
    if not (zone and check.clock):
        return check
    return replace(check, clock=check.clock.astimezone(zone).replace(tzinfo=check.clock.tzinfo))


def any_of(numbers: Sequence[int]) -> str:
    """For an IN, which takes no empty list. No rule has the number 0."""
    return ", ".join(map(str, numbers)) or "0"
