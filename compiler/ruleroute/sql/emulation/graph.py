"""The graph of a run in which a target may be only described, and so is empty. A table may have these relations too:

    origin      the source's rows as they came, each with an id
    spelled_k   for text number k, its values that are not plain: each as WRITTEN, PLAIN and CONVERTED
    suspects    the rows that may break one of the checks that are screened
    sound_k     if check number k is isolated, the other rows that have its values
    labelled    the findings, with what they show of their rows

A fallible column has a second one, with the text of a value that did not convert. ABSENT is a list of names.
"""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

from ruleroute.model.check_plan import Check, DuplicateCheck, KeyCheck, OrphanCheck, TablePlan
from ruleroute.model.conditions import expressions_of
from ruleroute.model.conventions import TextColumn
from ruleroute.model.expression import Expression
from ruleroute.model.row_steps import State
from ruleroute.model.schema import Schema
from ruleroute.sql import duplicates
from ruleroute.sql.duplicates import KeyTerms, Members
from ruleroute.sql.emulation.syntax import EmulatingSyntax, marker
from ruleroute.sql.graph.findings import Arriving, GraphRenderer
from ruleroute.sql.graph.graph import Graph
from ruleroute.sql.graph.relations import Relation, union, view
from ruleroute.sql.helper_columns import ABSENT, MALFORMED, ROW
from ruleroute.sql.renderer import Parents
from ruleroute.sql.syntax import only_if
from ruleroute.sql.table import RunTable

WRITTEN = "ruleroute_written"
PLAIN = "ruleroute_plain"
CONVERTED = "ruleroute_converted"
_NAME = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|\w+'


class EmulatingTable(RunTable):
    syntax: EmulatingSyntax

    def __init__(self, plan: TablePlan, schema: Schema) -> None:
        super().__init__(plan, schema)
        # By each text that has values which are not plain, the relation that has those.
        self.spellings: dict[TextColumn, str] = {}

    @property
    def is_described(self) -> bool:
        return self.check.name in self.syntax.described

    @cached_property
    def faults(self) -> dict[str, str]:
        return {name: f"ruleroute_fault_{at}" for at, name in enumerate(self.check.fallible)}

    @property
    def helper_columns(self) -> list[str]:
        return [*self.faults.values(), *((MALFORMED, ABSENT) if self.check.feed else ())]

    def fault(self, column: str) -> str:
        return self.faults[column]

    def image(self, values: dict[str, str]) -> list[str]:
        later = {self.faults[name] for name in self.check.generated_from}
        return [*values.values(), *(name for name in self.helper_columns if name not in later)]

    @property
    def with_spellings(self) -> str:
        """A FROM item: the source's rows `s`, each with the plain forms of its texts."""
        rows = f"{self['origin']} AS s"
        for text, spelled in self.spellings.items():
            rows += f"\nLEFT JOIN {spelled} ON {self.is_spelled(f'{spelled}.{WRITTEN}', self.column(text.source, 's'))}"
        return rows

    def is_spelled(self, written: str, given: str) -> str:
        return f"{written} = {given}"

    def respelled(self, name: str, value: Expression) -> str:
        """A `from` on those rows, with the plain form of each text that it casts or hands on."""
        sql = value.sql
        texts = [text for text in self.spellings if text.target == name]
        for text in sorted(texts, key=lambda text: -(text.start or 0)):
            assert text.start is not None
            plain = f"coalesce({self.spellings[text]}.{PLAIN}, {self.column(text.source, 's')})"
            if self.syntax.is_own(value):
                sql = sql[: text.start] + re.sub(_NAME, plain.replace("\\", r"\\"), sql[text.start :], count=1)
            else:
                sql = sql.replace(self.column(text.source) + marker(text.start), plain)
        return sql


Emulated = TypeVar("Emulated", bound=EmulatingTable)


@dataclass(frozen=True)
class EmulatingRenderer(GraphRenderer[Emulated]):
    @abstractmethod
    def is_screened(self, check: Check) -> bool:
        """Whether all rows that break it are among the suspects."""

    @property
    def among_suspects(self) -> Self:
        return replace(self, relation=self.table["suspects"])

    def findings_of(self, check: Check, arriving: Arriving, is_spoilt: str = "0") -> str:
        if self.relation is None and self.is_screened(check):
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
        if not (check.key.parent in self.table.syntax.described and arriving):
            return super().orphan_check(check, arriving)
        refers = self.syntax.refers(check.key, self.table.alias)
        return [*self.applies(check), *refers, f"NOT {self.has_parent(check, arriving)}"]

    def members(self, check: DuplicateCheck, terms: KeyTerms, is_spoilt: str) -> Members:
        """Nor has it a row to collide with."""
        if not self.table.is_described or self.table.plan.merges:
            return super().members(check, terms, is_spoilt)
        state = f"'{State.NEW}'"
        return duplicates.members(self.table, check, terms, self.rows, state=state, is_spoilt=is_spoilt, alone=True)


class EmulatingGraph(Graph[Emulated]):
    def prepared(self, table: Emulated) -> Iterator[Relation]:
        for relation in super().prepared(table):
            if table.is_described and relation.name == table["copies"]:  # an empty target has none
                columns = table.syntax.quote_all([ROW, *table.check.match_reads])
                relation = view(relation.name, f"SELECT {columns} FROM {table['rows']} WHERE false")
            yield relation
