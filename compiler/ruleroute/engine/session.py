"""The core of a connection to an engine, and the run that it hands to the gate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from ruleroute.diagnostics import Diagnostic
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.conditions import Condition
from ruleroute.model.expression import Expression
from ruleroute.model.feeds import ArrowStream
from ruleroute.model.halves import Half
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Schema, Table
from ruleroute.model.tally import Missing, Tally, Written

Result = TypeVar("Result")


class Batch(ABC):
    """The evaluated checks of one run, inside its transaction."""

    # None unless the run is stored.
    run_id: int | None = None

    @abstractmethod
    def tally(self, table: TableName) -> Tally: ...

    @abstractmethod
    def run_query(self, table: TableName, rule: RoutedRule, /) -> int:
        """Read-only, and within its time. The rows are its findings; gives their number."""

    @abstractmethod
    def add_finding(self, table: TableName, rule: RoutedRule, cause: str, /) -> None:
        """One that belongs to no row."""

    @abstractmethod
    def examples(self, table: TableName, /) -> Mapping[str, tuple[Example, ...]]:
        """A few findings of each rule, by the rule's name."""


class StoredBatch(Batch):
    """That of a session which StoresRuns."""

    @abstractmethod
    def record(self, results: Sequence[TableResult]) -> str:
        """Store results, findings and a load's rejected rows, and write the counters; give a query for the findings."""


class LoadedBatch(Batch):
    """That of a session which Loads."""

    @abstractmethod
    def write_passing(self) -> Mapping[TableName, Written]: ...

    @abstractmethod
    def find_missing(self) -> Mapping[TableName, Missing]:
        """For each snapshot. The rows that stay are findings."""

    @abstractmethod
    def remove_missing(self) -> Mapping[TableName, int]:
        """After the other writes. Gives how many rows it has deleted or marked."""

    @abstractmethod
    def publish(self, table: TableName, statements: Sequence[str]) -> None:
        """Last of all, since they may rename or drop what the run has read."""


class SplitBatch(Batch):
    """That of a session which ScansFiles. A half has a feed's rows as they came, in their order."""

    @abstractmethod
    def cells(self, table: TableName, half: Half) -> Iterator[Sequence[str | None]]:
        """The header, and then the rows as text."""

    @abstractmethod
    def json_lines(self, table: TableName, half: Half) -> Iterator[str]: ...

    @abstractmethod
    def written(self, table: TableName, half: Half, delimiter: str | None) -> Path:
        """A private file: delimited text, or else Parquet."""

    @abstractmethod
    def left_out(self, table: TableName) -> ArrowStream:
        """The rejected rows and the repeats, in order: `position`, `is_repeat`, and the columns of a rejected row."""

    @abstractmethod
    def findings(self, results: Sequence[TableResult]) -> ArrowStream:
        """Of all tables. It must be read before anything else is asked."""


class Session(ABC):
    """A connection. Whatever goes wrong on it is raised as RunError."""

    title: str

    @abstractmethod
    def read_schema(self, wanted: Callable[[TableName], bool], *, related: bool = False) -> Schema:
        """Only the wanted tables, and those that they inherit from, are read in detail.

        With `related`, so are their partitions and children, and the tables that any of them refer to or
        are referred to by.
        """

    @abstractmethod
    def run(self, plan: CheckPlan, mode: Mode, judge: Callable[[Batch], Result]) -> Result:
        """Evaluate the plan on one snapshot, and commit if `judge` ends well. After a conflict it is called again."""

    @abstractmethod
    def clock(self, fixed: datetime | None) -> datetime:
        """The server's time, or else the given one, in the session's time zone. One without a zone is in that."""

    def verify(self, table: TableName, rules: Sequence[RoutedRule]) -> list[Diagnostic]:
        """Have the server read the rules' SQL without running it, and say what it refuses."""
        return []

    def restate(
        self, table: Table, condition: Condition, where: Expression | None
    ) -> tuple[Condition, Expression | None] | None:
        """As the server understands it, if it can say."""
        return None
