"""What the compiler asks of a connection to an engine."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, TypeVar

from ruleroute.diagnostics import Diagnostic
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.checks import Mode
from ruleroute.model.conditions import Condition
from ruleroute.model.expression import Expression
from ruleroute.model.history import Quarantine
from ruleroute.model.masks import Masks
from ruleroute.model.measures import Measure, Scan
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Action, Addition, Step
from ruleroute.model.tally import Tally, Written
from ruleroute.store.archive import Archive

Result = TypeVar("Result")


class Batch(Protocol):
    """The evaluated checks of one run, inside its transaction."""

    @property
    def run_id(self) -> int | None: ...

    def tally(self, table: TableName) -> Tally: ...

    def run_query(self, table: TableName, rule: RoutedRule, /) -> int:
        """Read-only, and within its time. The rows are its findings; gives their number."""

    def add_finding(self, table: TableName, rule: RoutedRule, cause: str, /) -> None:
        """One that belongs to no row."""

    def examples(self, table: TableName, /) -> Mapping[str, tuple[Example, ...]]:
        """A few findings of each rule, by the rule's name."""

    def write_passing(self) -> Mapping[TableName, Written]: ...

    def record(self, results: Sequence[TableResult]) -> str:
        """Store results, findings and a load's rejected rows, and write the counters; give a query for the findings."""

    def publish(self, table: TableName, statements: Sequence[str]) -> None:
        """Last of all, since they may rename or drop what the run has read."""


@dataclass(frozen=True, slots=True)
class Offenders:
    """The old rows that a new constraint refuses."""

    # None if they cannot be counted, for the reason in `trouble`.
    count: int | None
    query: str
    trouble: str = ""


@dataclass(frozen=True, slots=True)
class LockPolicy:
    """In seconds: how long one attempt at a step may hold up other sessions, and how long to keep trying."""

    lock_timeout: float
    max_wait: float


@dataclass(frozen=True, slots=True)
class Moved:
    rows: Mapping[Addition, int]
    # Why the rows that the others refuse have stayed.
    refused: Mapping[Addition, str]
    query: str


class OldRowsError(Exception):
    """A step failed because of rows that are in the table. It has left nothing behind."""


class Migrator(Protocol):
    """Changes a live schema."""

    def run(self, step: Step) -> None:
        """Raises OldRowsError."""

    def quarantine(self, additions: Sequence[Addition], planned: Sequence[Addition], store: str, masks: Masks) -> Moved:
        """Move the rows that these refuse, in one transaction. No reference among `planned` may lose its parent."""


class Profiler(Protocol):
    """Reads a table's rows for an audit, and writes nothing. A scan may raise UnmeasurableError."""

    def estimate(self, table: TableName) -> int:
        """How many rows the engine's statistics give it."""

    def measure(self, scan: Scan, measures: Sequence[Measure]) -> Sequence[int | None]:
        """Predicates and foreign keys do not go into one call."""

    def frequencies(self, scan: Scan, columns: Sequence[str], most: int) -> Sequence[tuple[str, str, int]]:
        """Each column's commonest values: the column, the value as text, and its number of rows."""

    def offenders_sql(self, addition: Addition) -> str: ...

    def examples(
        self, scan: Scan, addition: Addition, columns: Sequence[str], most: int
    ) -> Sequence[Mapping[str, str | None]]: ...


class Session(Protocol):
    """A connection. Whatever goes wrong on it is raised as RunError."""

    def read_schema(self, wanted: Callable[[TableName], bool], *, related: bool = False) -> Schema:
        """Only the wanted tables, and those that they inherit from, are read in detail.

        With `related`, so are their partitions and children, and the tables that any of them refer to or
        are referred to by.
        """

    def restate(
        self, table: Table, condition: Condition, where: Expression | None
    ) -> tuple[Condition, Expression | None] | None:
        """As the server understands it, if it can say."""

    def offenders(self, additions: Sequence[Addition], schema: Schema) -> Mapping[Addition, Offenders]: ...

    def profiler(self, schema: Schema) -> Profiler: ...

    def views(self, among: Collection[TableName]) -> Mapping[TableName, str | None]:
        """The statement that would create each, where the user may read it."""

    def texts(self, table: TableName, columns: Sequence[str]) -> Sequence[Sequence[str | None]]:
        """All rows of a small table, as text."""

    def excluding_other_migrations(self) -> AbstractContextManager[None]:
        """Raises RunError if another one is under way."""

    def missing_rights(self, actions: Sequence[Action], schema: Schema, quarantine_in: str | None) -> list[str]:
        """Each as a noun phrase. It takes no lock."""

    def migrate(
        self, schema: Schema, lock_policy: LockPolicy, report: Callable[[str], None]
    ) -> AbstractContextManager[Migrator]: ...

    def verify(self, table: TableName, rules: Sequence[RoutedRule]) -> list[Diagnostic]:
        """Have the server read the rules' SQL without running it, and say what it refuses."""

    def run(self, plan: CheckPlan, mode: Mode, judge: Callable[[Batch], Result]) -> Result:
        """Evaluate the plan on one snapshot, and commit if `judge` ends well. After a conflict it is called again."""

    def stored(self, store: str) -> AbstractContextManager[Archive]: ...

    def forget(self, store: str, runs: Sequence[int], quarantined: Sequence[Quarantine]) -> None:
        """Deletes those rows from the quarantine, and all else of those runs, in one transaction."""

    def clock(self, fixed: datetime | None) -> datetime:
        """The server's time, or else the given one, in the session's time zone. One without a zone is in that."""
