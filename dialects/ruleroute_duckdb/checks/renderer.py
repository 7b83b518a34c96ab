"""Where DuckDB writes a plan's nodes in its own way, and the run as its relations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ruleroute.model.check_plan import Check, CheckPlan, DuplicateCheck, ExclusionCheck, KeyCheck, RowChecks
from ruleroute.model.conditions import expressions_of
from ruleroute.model.row_steps import State
from ruleroute.sql import duplicates
from ruleroute.sql.duplicates import KeyTerms, Members
from ruleroute.sql.graph.findings import Arriving, GraphRenderer
from ruleroute.sql.graph.graph import Graph
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.helper_columns import ROW, RULE, STATE
from ruleroute.sql.syntax import where
from ruleroute.sql.table import is_written_or_there
from ruleroute_duckdb.checks.relations import Relations
from ruleroute_duckdb.checks.rows import DuckDbRows
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.sql import containers
from ruleroute_duckdb.sql.text import only_if, select_list


@dataclass(frozen=True)
class DuckDbRenderer(GraphRenderer[DuckDbTable]):
    def row_checks(self, node: RowChecks) -> list[str]:
        """One pass. Only a row that fails something is tested a second time, to learn what."""
        joins = [self.flagging(check, [self.row_check(check)]) for check in node.checks if check.rule.reads.subquery]
        flags = {check.number: self.row_check(check) for check in node.checks if not check.rule.reads.subquery}
        if not flags:
            return [*super().row_checks(RowChecks(())), *joins]
        numbers = ", ".join(only_if(flag, str(number)) for number, flag in flags.items())
        failing = f"SELECT {ROW}, unnest([{numbers}]) AS {RULE}\nFROM {self.rows}\nWHERE {' OR '.join(flags.values())}"
        return [f"SELECT * FROM ({failing}) WHERE {RULE} IS NOT NULL", *joins]

    def findings_of(self, check: Check, arriving: Arriving, is_spoilt: str = "0") -> str:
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

    def members(self, check: DuplicateCheck, terms: KeyTerms, is_spoilt: str) -> Members:
        """With no target to collide with, only the rows whose key has the hash of another's need be sorted."""
        table = self.table
        if not (table.is_described and check.key.columns):
            return super().members(check, terms, is_spoilt)
        hashed = f"hash({', '.join(terms.keys.values())})"
        is_complete = [] if check.key.nulls_equal else [self.syntax.none_null(terms.keys.values())]
        shared = f"SELECT {hashed} FROM {self.rows}{where(is_complete)} GROUP BY 1 HAVING count(*) > 1"
        suspects = f"(SELECT * FROM {self.rows} WHERE {hashed} IN ({shared})) AS {table.alias}"
        return duplicates.members(table, check, terms, suspects, state=f"'{State.NEW}'", is_spoilt=is_spoilt)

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
