"""Where PostgreSQL writes a plan's nodes in its own way: for speed, and to label each finding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruleroute.model.check_plan import Check, DuplicateCheck, ExclusionCheck, KeyCheck, OrphanCheck, RowCheck, RowChecks
from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.expression import Expression, Op, negate
from ruleroute.model.gate_rules import IsTooWide
from ruleroute.model.results import RAISES
from ruleroute.model.row_steps import FindCopies
from ruleroute.sql.duplicates import KeyTerms, Members
from ruleroute.sql.graph.findings import Arriving, GraphRenderer
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.helper_columns import FAULTS, ROW, RULE
from ruleroute.sql.syntax import NEVER
from ruleroute_postgres.checks.exclusions import Conflicts
from ruleroute_postgres.checks.isolation import ERROR, isolated
from ruleroute_postgres.checks.labels import KEY, NOTHING, VALUE, values_read, with_cause
from ruleroute_postgres.checks.members import KeyRows
from ruleroute_postgres.checks.origins import received
from ruleroute_postgres.checks.table import STALE_COUNTERS, PostgresTable
from ruleroute_postgres.checks.trials import TOO_WIDE
from ruleroute_postgres.sql.text import bracketed, comment, indent, literal, qualified, quote

# A btree entry may have 2,704 bytes. Below this, no row comes near.
_SURELY_NARROW = 2000
_HASHABLE = ("int2", "int4", "int8", "numeric", "text", "varchar", "bpchar", "uuid", "date")


class _Test(NamedTuple):
    number: int
    name: str
    flag: str
    value: str


@dataclass(frozen=True)
class PostgresRenderer(GraphRenderer[PostgresTable]):
    # Whether findings carry their row's key and values, or are only counted.
    labelled: bool = False
    # Whether its relations are work tables, and not the parts of one query.
    may_create: bool = False

    @property
    def input_rows(self) -> str:
        if self.table.screen.count is not None:  # a search has counted them, so add that to a count of no rows
            return f"+ {self.table.screen.count} WHERE false"
        return received(self.table).rows if self.table.check.staged else f"FROM {self.table['rows']}"

    @property
    def no_row(self) -> str:
        return f"(SELECT {ROW} FROM {self.table['rows']} LIMIT 0)"

    def seen(self, expression: Expression) -> Expression:
        quicker = self.table.rewritten.get(expression.sql)
        return Expression(quicker, expression.tree) if quicker else super().seen(expression)

    def condition(self, check: Check) -> NotNull | Predicate:
        condition = super().condition(check)
        if isinstance(condition, Predicate) and (quicker := self.table.answered.get(check.number)):
            return replace(condition, expression=replace(condition.expression, sql=quicker))
        return condition

    # Findings

    def finding(self, check: Check) -> str:
        value = values_read(self.table, check.rule)
        if isinstance(check, OrphanCheck) and check.parent_is_loaded:
            value = with_cause(value, self.orphan_cause(check))
        return self._select(check.number, value)

    def batch_finding(self, check: Check) -> str:
        labels = f", {NOTHING} AS {KEY}, {NOTHING} AS {VALUE}" if self.labelled else ""
        return super().batch_finding(check) + labels

    def _select(self, number: int | str, value: str) -> str:
        select = f"SELECT {ROW}, {number} AS {RULE}"
        if not self.labelled:
            return select
        return f"{select}, {self.table.shown_json(self.table.check.key)} AS {KEY}, {value} AS {VALUE}"

    def found(self, name: str, arriving: Arriving) -> Iterator[Relation]:
        for check in self.table.plan.checks:
            if check.is_isolated:
                yield from isolated(self, check)
            elif isinstance(check, ExclusionCheck):
                yield from self._conflicts(check).relations()
        yield from super().found(name, arriving)

    def findings_of(self, check: Check, arriving: Arriving, is_spoilt: str = "0") -> str:
        table = self.table
        if check.is_isolated and self.relation is None:
            others = replace(self, relation=table[f"sound_{check.number}"])
            return union([others.findings_of(check, arriving, is_spoilt), self._raising(check)])
        if check.number in table.screen.listed:
            return self.flagging(check, [NEVER])
        if (is_suspect := table.screen.suspects.get(check.number)) and self.relation is None:
            if isinstance(check, OrphanCheck):
                return self.flagging(check, [is_suspect])
            suspects = f"(SELECT * FROM {table['rows']} WHERE {is_suspect})"
            assert isinstance(check, DuplicateCheck)
            shared = replace(self, relation=suspects).findings_of(replace(check, required=()), arriving, is_spoilt)
            return union([shared, self.flagging(check, self.lacks_key(check))]) if check.required else shared
        if is_existence_test(check):
            condition = self.condition(check)
            assert isinstance(condition, Predicate)
            test = f"({condition.expression.sql})" if condition.fails_on else f"NOT ({condition.expression.sql})"
            return self.flagging(check, [*table.has_values(check.needs), test])
        return super().findings_of(check, arriving, is_spoilt)

    def _raising(self, check: Check) -> str:
        # An error's text can quote the row, or one that a subquery reads.
        cause = literal(RAISES) if self.table.check.masks else ERROR
        select = self._select(check.number, with_cause(values_read(self.table, check.rule), cause))
        return f"{select}\nFROM {self.rows} JOIN {self.table[f'raised_{check.number}']} USING ({ROW})"

    # Row checks

    def in_one_scan(self, node: RowChecks) -> list[Check]:
        listed = (check for check in self.table.plan.checks if check.number in self.table.screen.listed)
        return [*(check for check in node.checks if not is_existence_test(check)), *listed]

    def row_flag(self, check: Check) -> str:
        """For one of those."""
        is_orphan = self.table.screen.listed.get(check.number)
        return f"({' AND '.join([*self.applies(check), is_orphan])})" if is_orphan else self.row_check(check)

    def row_checks(self, node: RowChecks) -> list[str]:
        table = self.table
        if table.screen.has_scanned:
            return [f"SELECT * FROM {table['scanned']}"]
        tests = [
            _Test(check.number, check.rule.rule.name, self.row_flag(check), values_read(table, check.rule))
            for check in self.in_one_scan(node)
        ]
        first_look = table.screen.tests or [test.flag for test in tests]
        joins = [self.findings_of(check, {}) for check in node.checks if is_existence_test(check)]
        if self.labelled and table.check.counters:
            is_set = " OR ".join(f"{name} IS DISTINCT FROM 0" for name in table.check.counters)
            tests.append(_Test(STALE_COUNTERS, "counters to reset", f"({is_set})", NOTHING))
            first_look = [*first_look, f"({is_set})"]
            if table.plan.collapses:
                joins.append(f"SELECT {ROW}, {STALE_COUNTERS}, NULL, NULL FROM {table['repeated']}")
        may_fail = "\nOR ".join(first_look)
        if table.screen.tests and table.has_faults:
            may_fail = f"CASE WHEN {FAULTS} IS NULL THEN {may_fail} ELSE true END"
        return [self._scan(tests, may_fail), *joins]

    def _scan(self, tests: Sequence[_Test], may_fail: str) -> str:
        """One pass. Only a row that may fail something is tested a second time, to learn what."""
        if not tests:
            return f"{self._select(0, 'NULL::jsonb')}\nFROM {self.rows}\nWHERE false"
        broken = ",\n".join(f"{comment(test.name)}\nCASE WHEN {test.flag} THEN {test.number} END" for test in tests)
        value = "CASE ruleroute_number" + "".join(f"\n    WHEN {test.number} THEN {test.value}" for test in tests)
        # OFFSET keeps the filter a step of its own, which parallel workers can then share.
        failing = f"SELECT * FROM {self.rows}\nWHERE {may_fail}\nOFFSET 0"
        return (
            f"{self._select('ruleroute_number', f'{value} END')}\n"
            f"FROM {bracketed(failing)} AS {self.table.alias},\n"
            f"    unnest(array_remove(ARRAY[\n{indent(broken, 2)}\n    ], NULL)) AS ruleroute_test (ruleroute_number)"
        )

    def is_too_wide(self, test: IsTooWide) -> str:
        sizes = " + ".join(f"coalesce(pg_column_size({quote(column)}), 0)" for column in test.index.long_columns)
        tried = f"{TOO_WIDE}({self.table.alias}.*, {literal(test.index.definition)})"
        return f"CASE WHEN {sizes} > {_SURELY_NARROW} THEN {tried} END"

    # Keys

    def members(self, check: DuplicateCheck, terms: KeyTerms, is_spoilt: str) -> Members:
        return KeyRows(self.table, check, terms, self.key_rows(check)).members(check, is_spoilt)

    def exclusion_check(self, check: ExclusionCheck) -> str:
        return self._conflicts(check).ids()

    def _conflicts(self, check: ExclusionCheck) -> Conflicts:
        return Conflicts(self.keyed(check), check, self.may_create and not check.is_isolated)

    def keyed(self, check: KeyCheck) -> KeyRows:
        return KeyRows(self.table, check, self.key_terms(check), self.key_rows(check))

    def descend(self, seeds: Sequence[str]) -> Iterator[Relation]:
        """With no index to find a row's children, a join would read all edges for each generation."""
        if self.may_create:
            yield from super().descend(seeds)
            return
        listed = f"SELECT parent, jsonb_agg(child) AS children FROM {self.table['edges']} GROUP BY parent"
        by_parent = f"SELECT jsonb_object_agg(parent, children) FROM ({listed}) AS listed"
        descent = "\nUNION\n".join([*seeds, f"SELECT jsonb_array_elements_text(({by_parent}) -> id) FROM fallen"])
        yield Relation(self.table["fallen"], f"WITH RECURSIVE fallen AS {bracketed(descent)}\nSELECT id FROM fallen")

    # Where the target's columns are not known, as in a script that was compiled without them, jsonb stands in.

    def find_copies(self, node: FindCopies) -> str:
        if self.table.check.target is None:
            return "to_jsonb(t.*) = to_jsonb(jsonb_populate_record(t.*, to_jsonb(r.*)))"
        return super().find_copies(node)

    def as_target_rows(self, rows: str) -> str:
        if self.table.check.target is None:
            shaped = f"jsonb_populate_record(NULL::{qualified(self.table.check.name)}, to_jsonb(r.*))"
            return f"SELECT t.* FROM {rows}, {shaped} AS t"
        return super().as_target_rows(rows)

    def can_index(self, column: str) -> bool:
        target = self.table.check.target
        return target is not None and column in target.columns and target.columns[column].type in _HASHABLE

    def as_rows(self, aggregates: Sequence[str], first: int) -> list[str]:
        """From one pass."""
        row = f"(SELECT ARRAY[{', '.join(aggregates)}]::bigint[] FROM {self.rows})"
        values = f"unnest({row}) WITH ORDINALITY AS m (v, n)"
        return [f"SELECT {self.table.plan.number}, {first + 1} - n::int, v FROM {values}"]


def is_existence_test(check: Check) -> bool:
    """It is never NULL, so it needs no wrapper, and PostgreSQL can then run it as a join."""
    condition = check.rule.condition
    if not (isinstance(check, RowCheck) and isinstance(condition, Predicate)) or check.rule.where:
        return False
    return Op.EXISTS in (condition.violation.op, negate(condition.violation).op)
