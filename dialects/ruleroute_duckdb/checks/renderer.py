"""Where DuckDB writes a plan's nodes in its own way, and the run as its relations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ruleroute.model.check_plan import (
    Check,
    CheckPlan,
    DuplicateCheck,
    ExclusionCheck,
    KeyCheck,
    OrphanCheck,
    RowChecks,
)
from ruleroute.model.conditions import expressions_of
from ruleroute.model.row_steps import State
from ruleroute.sql import duplicates
from ruleroute.sql.duplicates import KeyTerms, Members
from ruleroute.sql.graph.findings import Arriving, GraphRenderer
from ruleroute.sql.graph.graph import Graph
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.helper_columns import ROW, RULE, STATE
from ruleroute.sql.renderer import Parents
from ruleroute.sql.syntax import where
from ruleroute.sql.table import is_written_or_there
from ruleroute_duckdb.checks import screening
from ruleroute_duckdb.checks.relations import Relations
from ruleroute_duckdb.checks.rows import DuckDbRows
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.sql import containers
from ruleroute_duckdb.sql.text import only_if, select_list


@dataclass(frozen=True)
class DuckDbRenderer(GraphRenderer[DuckDbTable]):
    @property
    def among_suspects(self) -> "DuckDbRenderer":
        return replace(self, relation=self.table["suspects"])

    def found(self, name: str, arriving: Arriving) -> Iterator[Relation]:
        yield from screening.screen(self, arriving)
        yield from super().found(name, arriving)

    def row_checks(self, node: RowChecks) -> list[str]:
        screened = [check for check in node.checks if screening.is_screened(self.table, check)]
        others = [self.flagging(check, [self.row_check(check)]) for check in node.checks if check not in screened]
        numbers = ", ".join([only_if(self.row_check(check), str(check.number)) for check in screened] or ["NULL"])
        each = f"SELECT {ROW}, CAST(unnest([{numbers}]) AS INTEGER) AS {RULE}\nFROM {self.among_suspects.rows}"
        return [f"SELECT * FROM ({each}) WHERE {RULE} IS NOT NULL", *others]

    def findings_of(self, check: Check, arriving: Arriving, is_spoilt: str = "0") -> str:
        if self.relation is None and screening.is_screened(self.table, check):
            return self.among_suspects.findings_of(check, arriving, is_spoilt)
        if not (check.is_isolated and self.relation is None):
            return super().findings_of(check, arriving, is_spoilt)
        others = replace(self, relation=self.table[f"sound_{check.number}"])
        raised = f"{self.finding(check)} FROM {self.table[f'raised_{check.number}']}"
        return union([others.findings_of(check, arriving, is_spoilt), raised])

    def key_terms(self, check: KeyCheck) -> KeyTerms:
        """Filters run in any order, so only CASE keeps an expression from the rows that its `where` leaves out."""
        terms = super().key_terms(check)
        if not terms.scoped:
            return terms
        parts = zip(terms.keys.items(), expressions_of(check.rule.condition), strict=True)
        keys = {name: sql if part.column else only_if(terms.scoped[0], sql) for (name, sql), part in parts}
        return replace(terms, keys=keys)

    def orphan_check(self, check: OrphanCheck, arriving: Parents | None) -> list[str]:
        """An empty target has no parent."""
        if not (self.table.is_described and arriving):
            return super().orphan_check(check, arriving)
        refers = self.syntax.refers(check.key, self.table.alias)
        return [*self.applies(check), *refers, f"NOT {self.has_parent(check, arriving)}"]

    def members(self, check: DuplicateCheck, terms: KeyTerms, is_spoilt: str) -> Members:
        """Nor has it a row to collide with."""
        if not self.table.is_described or self.table.plan.merges:
            return super().members(check, terms, is_spoilt)
        state = f"'{State.NEW}'"
        return duplicates.members(self.table, check, terms, self.rows, state=state, is_spoilt=is_spoilt, alone=True)

    def exclusion_check(self, check: ExclusionCheck) -> str:
        table = self.table
        terms = self.key_terms(check)
        who = duplicates.who(table, check)
        filters = [*table.has_values(check.needs), *terms.scoped]
        if table.plan.merges:
            filters.append(is_written_or_there(STATE))
        match = {}
        if table.check.staged:
            match = {f"m{number}": part for number, part in enumerate(table.match_parts(table.alias), 1)}
        batch = f"SELECT {select_list({'id': ROW, 'who': who, **terms.keys, **match})} FROM {self.key_rows(check)}"
        batch += where(filters)
        everything = batch
        tests = ["a.who <> b.who"]
        if table.check.staged:
            old = table.target if table.plan.merges else table["others"]
            others = (
                f"SELECT {select_list({'id': 'NULL', 'who': '0', **terms.keys, **match})} FROM {old} AS {table.alias}"
            )
            everything = union([batch, others + where(terms.scoped)])
        if table.plan.merges:  # a row does not conflict with its old self
            tests.append(f"({' AND '.join(f'a.{name} = b.{name}' for name in match)}) IS NOT TRUE")
        for name, operator in zip(terms.keys, check.exclusion.operators, strict=True):
            tests += (
                containers.overlap(f"a.{name}", f"b.{name}") if operator == "&&" else [f"a.{name} {operator} b.{name}"]
            )
        return f"SELECT a.id FROM ({batch}) AS a JOIN ({everything}) AS b ON {' AND '.join(tests)}"

    def as_rows(self, aggregates: Sequence[str], first: int) -> list[str]:
        """From one pass."""
        numbers = ", ".join(str(first - at) for at in range(len(aggregates)))
        values = f"SELECT CAST([{', '.join(aggregates)}] AS BIGINT[]) AS measured FROM {self.rows}"
        return [f"SELECT {self.table.plan.number}, unnest([{numbers}]), unnest(measured) FROM ({values})"]


class DuckDbGraph(Graph[DuckDbTable]):
    def __init__(self, plan: CheckPlan, relations: Relations) -> None:
        super().__init__(plan, DuckDbTable)
        self.made = relations

    def renderer(self, table: DuckDbTable) -> DuckDbRenderer:
        return DuckDbRenderer(table, self)

    def rows_builder(self, table: DuckDbTable) -> DuckDbRows:
        return DuckDbRows(self.renderer(table), self.made)

    def prepared(self, table: DuckDbTable) -> Iterator[Relation]:
        for relation in super().prepared(table):
            if table.is_described and relation.name == table["copies"]:  # an empty target has none
                columns = table.syntax.quote_all([ROW, *table.check.match_reads])
                relation = Relation(
                    relation.name, f"SELECT {columns} FROM {table['rows']} WHERE false", materialized=False
                )
            yield relation
