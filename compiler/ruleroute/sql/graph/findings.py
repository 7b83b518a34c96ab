"""Builds a table's relation `found`: a query for each check, and the union of those."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ruleroute.model.check_plan import (
    AggregateCheck,
    Check,
    DuplicateCheck,
    ExclusionCheck,
    KeyCheck,
    NativeCheck,
    OrphanCheck,
    Reject,
    RowCheck,
    RowChecks,
    WindowCheck,
)
from ruleroute.model.names import TableName
from ruleroute.model.row_steps import State
from ruleroute.sql import duplicates
from ruleroute.sql.duplicates import KeyTerms, Members
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.helper_columns import ROW, RULE, STATE
from ruleroute.sql.renderer import Parents, Renderer
from ruleroute.sql.scope import EngineTable
from ruleroute.sql.syntax import NEVER, one_if, where

# For each table that the run loads, the rows that a reference may count on.
Arriving = Mapping[TableName, Parents]


@dataclass(frozen=True)
class GraphRenderer(Renderer[EngineTable]):
    @property
    def input_count(self) -> str:
        return f"SELECT COUNT(*) FROM {self._uncollapsed}"

    @property
    def input_rows(self) -> str:
        """The FROM of the rows that came. As early a one as can be, so that the sum of the counts is a real test."""
        return f"FROM {self._uncollapsed}"

    @property
    def _uncollapsed(self) -> str:
        return self.table["prepared" if self.table.plan.collapses else "rows"]

    def found(self, name: str, arriving: Arriving) -> Iterator[Relation]:
        """The findings, but for those of a cascade. Before a rule with `keep`, those so far become a relation."""
        queries: list[str] = []
        is_spoilt = "0"
        for step, following in pairwise(self.table.plan.steps):
            if isinstance(step, RowChecks):
                queries = [*self.row_checks(step), *queries]
            elif isinstance(step, Reject):
                assert isinstance(following, Check)
                earlier = f"{name}_before_{following.number}"
                yield Relation(earlier, union(queries))
                queries = [f"SELECT * FROM {earlier}"]
                is_spoilt = one_if(f"{ROW} IN (SELECT {ROW} {self.rejecting(step, earlier)})")
            else:
                queries.append(self.findings_of(step, arriving, is_spoilt))
        yield Relation(name, union(queries))

    def rejecting(self, node: Reject, found: str) -> str:
        """The FROM and WHERE of those of these findings that reject a row."""
        return f"FROM {found} AS f WHERE {ROW} IS NOT NULL AND {self.reject(node, found, 'f')}"

    def finding(self, check: Check) -> str:
        """The SELECT list of a finding of the row under test."""
        return f"SELECT {ROW}, {check.number} AS {RULE}"

    def batch_finding(self, check: Check) -> str:
        """That of a finding that belongs to no row, and whose `id` is NULL."""
        return f"SELECT id AS {ROW}, {check.number} AS {RULE}"

    def row_checks(self, node: RowChecks) -> list[str]:
        """At least one query, which names the columns of the union."""
        if not node.checks:
            return [f"SELECT {ROW}, 0 AS {RULE} FROM {self.rows} WHERE {NEVER}"]
        return [self.flagging(check, [self.row_check(check)]) for check in node.checks]

    def findings_of(self, check: Check, arriving: Arriving, is_spoilt: str = "0") -> str:
        match check:
            case AggregateCheck():
                name = self.syntax.comment(check.rule.rule.name)
                return f"{name}\n{self.batch_finding(check)}\nFROM {self.aggregate_check(check)}"
            case DuplicateCheck():
                return self.flagging(check, self._is_duplicate(check, is_spoilt))
            case ExclusionCheck():
                return self.flagging(check, [self._among(self.exclusion_check(check))])
            case OrphanCheck():
                parents = arriving.get(check.key.parent) if check.parent_is_loaded else None
                return self.flagging(check, self.orphan_check(check, parents))
            case NativeCheck():
                return self.flagging(check, [self.row_check(check)])
            case WindowCheck() | RowCheck():
                return self.flagging(check, [self._among(f"SELECT id FROM {self.window_check(check)}")])
        raise self.syntax.unsupported(f"the rule {check.rule.rule.name}")

    def flagging(self, check: Check, tests: Sequence[str]) -> str:
        """A finding for each row that passes the tests."""
        return f"{self.syntax.comment(check.rule.rule.name)}\n{self.finding(check)}\nFROM {self.rows}{where(tests)}"

    def _among(self, ids: str) -> str:
        return f"{ROW} IN {self.syntax.bracketed(ids)}"

    def _is_duplicate(self, check: DuplicateCheck, is_spoilt: str) -> list[str]:
        if not check.compares:
            return self.lacks_key(check) if check.required else [NEVER]
        judged = self.duplicate_check(check, is_spoilt)
        queries = [f"{judged.definitions}\nSELECT id FROM {judged.rows}"]
        if check.required:
            queries.append(f"SELECT {ROW} FROM {self.rows}{where(self.lacks_key(check))}")
        return [self._among(union(queries))]

    def members(self, check: DuplicateCheck, terms: KeyTerms, is_spoilt: str) -> Members:
        rows = self.key_rows(check)
        return duplicates.members(self.table, check, terms, rows, state=self._state, is_spoilt=is_spoilt)

    def key_rows(self, check: KeyCheck) -> str:
        """The batch as a key sees it."""
        if check.reads_unloaded and self.relation is None and not self.table.plan.merges:
            return f"{self.table['standing']} AS {self.table.alias}"
        return self.rows

    @property
    def _state(self) -> str:
        """Only in an upsert is that a column."""
        if not self.table.check.staged:
            return f"'{State.NEW}'"
        if self.table.plan.merges:
            return STATE
        is_copy = f"{ROW} IN (SELECT {ROW} FROM {self.table['copies']})"
        return f"CASE WHEN {is_copy} THEN '{State.UNCHANGED}' ELSE '{State.NEW}' END"

    def descend(self, seeds: Sequence[str]) -> Iterator[Relation]:
        """The last is `fallen`: the `id`s of these queries, and all that the table's `edges` lead to from them."""
        table = self.table
        descent = "\nUNION\n".join([*seeds, f"SELECT child FROM {table['edges']} JOIN fallen ON parent = id"])
        query = f"WITH RECURSIVE fallen AS {self.syntax.bracketed(descent)}\nSELECT id FROM fallen"
        yield Relation(table["fallen"], query)

    def as_target_rows(self, rows: str) -> str:
        """A query that gives the rows `r` of this FROM item the target's columns."""
        assert self.table.check.target
        return f"SELECT {self.syntax.quote_all(self.table.check.target.columns)} FROM {rows}"

    def can_index(self, column: str) -> bool:
        return False

    def as_rows(self, aggregates: Sequence[str], first: int) -> list[str]:
        """Queries for the table's number, a number that counts down from `first`, and the value of each aggregate."""
        number = self.table.plan.number
        return [f"SELECT {number}, {first - at}, {value} FROM {self.rows}" for at, value in enumerate(aggregates)]
