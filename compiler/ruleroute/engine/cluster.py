"""An engine that judges rows where they are, on many machines. It stores no run, and hands no row to Python."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ruleroute.engine.capabilities import SurveysText, TypesColumns
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.session import Batch, Session
from ruleroute.model.feeds import Scanned
from ruleroute.model.halves import Half
from ruleroute.model.names import TableName
from ruleroute.model.results import Example, TableResult


@dataclass(frozen=True)
class Cluster:
    """What a run asks of one."""

    # The name of its dialect.
    engine: str
    # Its address; or else the frame to split, which brings its own session.
    url: str | None = None
    frame: Any = field(default=None, repr=False)
    # A folder for the run's rows. Otherwise the workers keep them.
    scratch: str | None = None
    # The URL of the database that has the store, unless that is the local one.
    store: str | None = field(default=None, repr=False)
    # Where to write. These are no Paths, since they may be URLs.
    halves: Mapping[Half, str] = field(default_factory=dict)
    findings: str | None = None
    memory_limit: str | None = None

    @property
    def writes(self) -> bool:
        return bool(self.halves or self.findings)


class RunsOnClusters(TypesColumns, ABC):
    """Of a dialect. Its sessions are ScansInPlace."""

    ability = "run on a cluster"

    @abstractmethod
    def beside(self, store: Dialect) -> Dialect:
        """As it is where that engine stores the runs. Both must call a table by the same name."""

    @abstractmethod
    def join(self, cluster: Cluster) -> AbstractContextManager[Session]: ...


class ScansInPlace(SurveysText, ABC):
    """Of a session. Its batches are ClusterBatches."""

    ability = "read rows on a cluster"

    @abstractmethod
    def scan_frame(self, frame: Any, *, is_whole: bool) -> Scanned:
        """With `is_whole` the run needs all columns, and not only those that the rules read."""

    @abstractmethod
    def scan_parquet(self, paths: Sequence[Path], nulls: Sequence[str], *, is_whole: bool) -> Scanned:
        """Files or folders, as one table."""

    @abstractmethod
    def require_new(self, path: str) -> None:
        """Raises InputError if something is there."""


class Sampled(NamedTuple):
    """A finding."""

    # That of its rule.
    number: int
    # The same for all findings of a row. None if it has none.
    row: int | None
    example: Example


class ClusterBatch(Batch):
    """Its frames are the engine's own, and can still be read after the run."""

    @abstractmethod
    def half(self, table: TableName, half: Half) -> Any: ...

    @abstractmethod
    def repeats(self, table: TableName) -> Any: ...

    @abstractmethod
    def findings(self, results: Sequence[TableResult]) -> Any:
        """Of all tables."""

    @abstractmethod
    def sample(self, table: TableName) -> Sequence[Sampled]:
        """All findings of a few rows of each rule, in order."""

    @abstractmethod
    def write(self, frame: Any, path: str, rows: int) -> None:
        """As Parquet. Raises RunError unless so many rows can be read back."""

    @abstractmethod
    def keep(self) -> Callable[[], None]:
        """Leaves the scratch folder in place after the run. Gives the function that removes it."""
