"""How an audit reads rows."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from ruleroute.model.measures import Measure, Scan
from ruleroute.model.names import TableName
from ruleroute.model.steps import Addition


class Profiler(Protocol):
    """Reads a table's rows for an audit, and writes nothing. A scan may raise UnmeasurableError."""

    def estimate(self, table: TableName) -> int:
        """How many rows the engine's statistics give it."""

    def counted(self, table: TableName) -> int | None:
        """How far its identity or serial columns have counted, if that can be seen."""

    def measure(self, scan: Scan, measures: Sequence[Measure]) -> Sequence[int | None]:
        """Predicates and foreign keys do not go into one call."""

    def frequencies(self, scan: Scan, columns: Sequence[str], most: int) -> Sequence[tuple[str, str, int]]:
        """Each column's commonest values: the column, the value as text, and its number of rows."""

    def offenders_sql(self, addition: Addition) -> str: ...

    def examples(
        self, scan: Scan, addition: Addition, columns: Sequence[str], most: int
    ) -> Sequence[Mapping[str, str | None]]: ...
