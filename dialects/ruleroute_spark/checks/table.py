"""One table of a run. Its rows carry the source's own columns along, for the halves and for ties."""

from ruleroute.model.check_plan import KeyCheck, TablePlan
from ruleroute.model.gate_rules import Bond
from ruleroute.model.schema import Schema
from ruleroute.sql.emulation.graph import EmulatingTable
from ruleroute.sql.helper_columns import ABSENT, FILE, LINE, RECORD, ROW
from ruleroute_spark.language.types import has_order, storage_of
from ruleroute_spark.relations import Relations
from ruleroute_spark.sources.origins import Origin
from ruleroute_spark.sql.casts import as_text, exact_text
from ruleroute_spark.sql.syntax import SparkSyntax
from ruleroute_spark.sql.text import literals


class SparkTable(EmulatingTable):
    nobody = "NULL"
    # Once it has been read.
    source: Origin

    def __init__(self, plan: TablePlan, schema: Schema, syntax: SparkSyntax, made: Relations) -> None:
        super().__init__(plan, schema)
        self.syntax = syntax
        self.made = made

    def __getitem__(self, part: str) -> str:
        return f"{self.made.prefix}_{self.plan.number}_{part}"

    @property
    def is_small(self) -> bool:
        return self.made.is_small(self.source.relation)

    @property
    def carried_along(self) -> list[str]:
        return [*(column.name for column in self.source.columns.values()), FILE, LINE, RECORD]

    @property
    def helper_columns(self) -> list[str]:
        return [*super().helper_columns, *self.carried_along]

    def image(self, values: dict[str, str]) -> list[str]:
        exact = {name: self.exact(value, name) for name, value in values.items()}
        return [value for value in super().image(exact) if value not in self.carried_along]

    def exact(self, value: str, column: str) -> str:
        target = self.check.target
        if target is None or column not in target.columns:
            return value
        storage = storage_of(target.columns[column])
        return value if has_order(storage) and "COLLATE" not in storage else as_text(value, storage)

    @property
    def ties(self) -> list[str]:
        """What orders the rows that `keep` does not. Only a text file gives them the same ids in each run."""
        columns = () if RECORD in self.source.places else self.source.columns.values()
        return [c.name if has_order(c.storage) else as_text(c.name, c.storage) for c in columns]

    def is_spelled(self, written: str, given: str) -> str:
        """There is a join for each column, and one on text would take 64 MB of the driver however few rows it has."""
        return (
            f"xxhash64({written}) = xxhash64({given}) AND contains({written}, {given}) AND contains({given}, {written})"
        )

    def is_absent(self, column: str, row: str = "") -> str:
        return (
            f"array_size(array_except(array({literals(self.check.omissible[column])}), {self.column(ABSENT, row)})) = 0"
        )

    # A window would put all rows of a value into one task, so these are made of the values themselves.

    def who(self, check: KeyCheck) -> str:
        if not check.one_per:
            return ROW
        is_complete = self.syntax.none_null(map(self.column, check.one_per))
        return f"struct(IF({is_complete}, NULL, {ROW}), {self.syntax.quote_all(check.one_per)})"

    def bond_id(self, bond: Bond, bond_count: int, row: str) -> str:
        assert self.check.target
        columns = self.check.target.columns
        texts = (exact_text(self.match_column(name, row), storage_of(columns[name])) for name in bond.columns)
        return f"'{bond.number} ' || to_json(array({', '.join(texts)}))"
