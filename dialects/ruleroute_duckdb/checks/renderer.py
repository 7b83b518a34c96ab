"""Where DuckDB writes a plan's nodes in its own way, and the run as its relations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ruleroute.model.check_plan import (
    Check,
    CheckPlan,
    ExclusionCheck,
    RowChecks,
)
from ruleroute.sql.emulation.graph import EmulatingGraph, EmulatingRenderer
from ruleroute.sql.graph.findings import Arriving
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.helper_columns import ROW, RULE, STATE
from ruleroute.sql.syntax import only_if, where
from ruleroute.sql.table import is_written_or_there
from ruleroute_duckdb.checks import screening
from ruleroute_duckdb.checks.relations import Relations
from ruleroute_duckdb.checks.rows import DuckDbRows
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.sql import containers
from ruleroute_duckdb.sql.text import select_list


@dataclass(frozen=True)
class DuckDbRenderer(EmulatingRenderer[DuckDbTable]):
    def is_screened(self, check: Check) -> bool:
        return screening.is_screened(self.table, check)

    def found(self, name: str, arriving: Arriving) -> Iterator[Relation]:
        yield from screening.screen(self, arriving)
        yield from super().found(name, arriving)

    def row_checks(self, node: RowChecks) -> list[str]:
        screened = [check for check in node.checks if self.is_screened(check)]
        others = [self.flagging(check, [self.row_check(check)]) for check in node.checks if check not in screened]
        numbers = ", ".join([only_if(self.row_check(check), str(check.number)) for check in screened] or ["NULL"])
        each = f"SELECT {ROW}, CAST(unnest([{numbers}]) AS INTEGER) AS {RULE}\nFROM {self.among_suspects.rows}"
        return [f"SELECT * FROM ({each}) WHERE {RULE} IS NOT NULL", *others]

    def exclusion_check(self, check: ExclusionCheck) -> str:
        table = self.table
        terms = self.key_terms(check)
        who = table.who(check)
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


class DuckDbGraph(EmulatingGraph[DuckDbTable]):
    def __init__(self, plan: CheckPlan, relations: Relations) -> None:
        super().__init__(plan, DuckDbTable)
        self.made = relations

    def renderer(self, table: DuckDbTable) -> DuckDbRenderer:
        return DuckDbRenderer(table, self)

    def rows_builder(self, table: DuckDbTable) -> DuckDbRows:
        return DuckDbRows(self.renderer(table), self.made)
