"""What engines' profilers share: how measures become one query, and how large a sample is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.measures import Breaking, Distinct, Extreme, Filled, Measure, Scan
from ruleroute.model.names import TableName

# A sample of pages has only about the rows that were asked for, so it is cut off at this many times that.
_SAMPLE_SLACK = 2


@dataclass
class MeasureQuery:
    """One scan of a table, which it calls `r`."""

    table: TableName
    outputs: list[str] = field(default_factory=list)
    # What is computed for each row before the rows are aggregated.
    row_values: list[str] = field(default_factory=list)
    joins: list[str] = field(default_factory=list)
    # The other tables that it reads.
    parents: list[TableName] = field(default_factory=list)

    def sql(self, rows: str) -> str:
        if self.row_values:
            rows = f"(SELECT r.*, {', '.join(self.row_values)} FROM {rows} AS r)"
        return "\n".join([f"SELECT {', '.join(self.outputs)}", f"FROM {rows} AS r", *self.joins])


class SqlProfiler(ABC):
    def measure(self, scan: Scan, measures: Sequence[Measure]) -> Sequence[int | None]:
        query = MeasureQuery(scan.table)
        for measure in measures:
            query.outputs.append(self._output(measure, query))
        (values,) = self.ask(scan, query.sql(self.rows(scan)), *query.parents)
        return tuple(values)

    def _output(self, measure: Measure, query: MeasureQuery) -> str:
        match measure:
            case Filled(columns):
                return self.count_filled(columns)
            case Distinct(columns):
                return self.count_distinct(columns, query)
            case Extreme(column, greatest):
                return self.extreme(column, greatest=greatest)
            case Breaking(condition, as_text):
                if isinstance(condition, ForeignKey):
                    return self._count_orphans(condition, query, as_text=as_text)
                return self.count_violations(condition)

    def _count_orphans(self, key: ForeignKey, query: MeasureQuery, *, as_text: bool) -> str:
        alias = f"p{len(query.outputs)}"
        pairs = zip(key.columns, key.parent_columns, strict=True)
        texts = (f"{self.text(f'{alias}.{self.quote(b)}')} = {self.text(f'r.{self.quote(a)}')}" for a, b in pairs)
        match = " AND ".join(texts) if as_text else self.match(key, query.table, alias)
        query.joins.append(f"LEFT JOIN {self.parent_keys(key)} AS {alias} ON {match}")
        query.parents.append(key.parent)
        return self.count_filled(key.columns, f"{alias}.{self.quote(key.parent_columns[0])} IS NULL")

    def rows(self, scan: Scan) -> str:
        """As an item of a FROM."""
        if scan.sample is None:
            return self.all_rows(scan.table)
        most = _SAMPLE_SLACK * scan.sample
        size = self.estimate(scan.table)
        percent = 100 * scan.sample / size if size > most else None
        return self.sampled_rows(scan.table, most, percent)

    @abstractmethod
    def estimate(self, table: TableName) -> int: ...

    @abstractmethod
    def counted(self, table: TableName) -> int | None: ...

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def text(self, value: str) -> str:
        """A key's value as a text, in which a UUID's case does not count."""

    @abstractmethod
    def all_rows(self, table: TableName) -> str: ...

    @abstractmethod
    def sampled_rows(self, table: TableName, most: int, percent: float | None) -> str:
        """From that share of its pages, or else from its start."""

    @abstractmethod
    def count_filled(self, columns: Sequence[str], *tests: str) -> str:
        """The rows that have a value in all of the columns, and pass the tests."""

    @abstractmethod
    def count_distinct(self, columns: Sequence[str], query: MeasureQuery) -> str: ...

    @abstractmethod
    def count_violations(self, test: Predicate) -> str: ...

    @abstractmethod
    def extreme(self, column: str, *, greatest: bool) -> str: ...

    @abstractmethod
    def parent_keys(self, key: ForeignKey) -> str:
        """As an item of a FROM that has each once."""

    @abstractmethod
    def match(self, key: ForeignKey, table: TableName, alias: str) -> str:
        """The condition that the row `alias` is the parent of `r`."""

    @abstractmethod
    def ask(self, scan: Scan, query: str, *others: TableName) -> list[Any]:
        """`others` are the tables that it reads besides. Raises UnmeasurableError."""
