"""One table of a run. Besides the relations of `ruleroute.sql.graph.graph`, it may have these:

    origin      the source's rows as they came, each with an id
    spelled_k   for text number k, its values that are not plain: each with its plain form, and that converted
    shared_k    for the key of check number k, the hashes that several rows have
    suspects    the rows that may break one of the checks that are screened
    sound_k     if check number k is isolated, the other rows that have its values
    labelled    the findings, with what they show of their rows

A fallible column has a second one, with the text of a value that did not convert. ABSENT is a list of names.
"""

from functools import cached_property

from ruleroute.model.check_plan import TablePlan
from ruleroute.model.conventions import TextColumn
from ruleroute.model.schema import Schema
from ruleroute.sql.helper_columns import ABSENT, MALFORMED
from ruleroute.sql.table import RunTable
from ruleroute_duckdb.sql.syntax import SYNTAX, DuckDbSyntax
from ruleroute_duckdb.sql.text import literals


class DuckDbTable(RunTable):
    def __init__(self, plan: TablePlan, schema: Schema) -> None:
        super().__init__(plan, schema)
        self.is_described = schema.origin != "database"
        self.syntax = DuckDbSyntax(schema.tables) if self.is_described else SYNTAX
        # By each text that has values which are not plain, the relation that has those.
        self.spellings: dict[TextColumn, str] = {}

    @cached_property
    def faults(self) -> dict[str, str]:
        return {name: f"ruleroute_fault_{at}" for at, name in enumerate(self.check.fallible)}

    @property
    def helper_columns(self) -> list[str]:
        return [*self.faults.values(), *((MALFORMED, ABSENT) if self.check.feed else ())]

    def fault(self, column: str) -> str:
        return self.faults[column]

    def is_absent(self, column: str, row: str = "") -> str:
        return f"list_has_all({self.column(ABSENT, row)}, [{literals(self.check.omissible[column])}])"

    def image(self, values: dict[str, str]) -> list[str]:
        later = {self.faults[name] for name in self.check.generated_from}
        return [*values.values(), *(name for name in self.helper_columns if name not in later)]
