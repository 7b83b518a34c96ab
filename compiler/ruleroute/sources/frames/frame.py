"""What a split needs of a frame, whichever library it is from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from ruleroute.model import halves
from ruleroute.model.feeds import ArrowStream

# The engine reads batches of so many rows side by side.
BATCH = 122_880
POSITION = "position"
IS_REPEAT = "is_repeat"


class Parts(NamedTuple):
    passed: Any
    rejected: Any
    repeated: Any


class Frame:
    def __init__(self, rows: Any) -> None:
        self.rows = rows


class ClusterFrame(Frame):
    """Its rows stay with its own engine."""

    def __init__(self, rows: Any, engine: str) -> None:
        super().__init__(rows)
        self.engine = engine


class LocalFrame(Frame, ABC):
    """The embedded engine reads it through Arrow."""

    @staticmethod
    def beside_verdict(names: Iterable[Any]) -> dict[int, Any]:
        """The columns that a rejected row keeps, by position, with their names."""
        return {at: name for at, name in enumerate(halves.beside_verdict(list(names))) if name is not None}

    @property
    @abstractmethod
    def header(self) -> list[str]: ...

    @abstractmethod
    def numbered(self) -> ArrowStream:
        """A column for each name of the header, and then the rows' positions."""

    @abstractmethod
    def of(self, stream: ArrowStream) -> Any:
        """As a frame of this library."""

    @abstractmethod
    def parts(self, left_out: ArrowStream) -> Parts:
        """The rows as they came, from what a SplitBatch has left out."""

    @abstractmethod
    def without_rows(self) -> Any: ...
