"""What `split` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

from ruleroute.model.results import Run
from ruleroute.model.verdicts import HasVerdict

FrameType = TypeVar("FrameType")


@dataclass(frozen=True, kw_only=True, eq=False)
class Split(HasVerdict, Generic[FrameType]):
    """Each row is in just one of the first four. They are not shown with it, since they may hold PII."""

    passed: FrameType = field(repr=False)
    rejected: FrameType = field(repr=False)
    # The rows that would have passed, where the gate holds the batch.
    held: FrameType = field(repr=False)
    # Those that `repeats: collapse` leaves out.
    repeated: FrameType = field(repr=False)
    findings: FrameType = field(repr=False)
    run: Run
    _release: Callable[[], None] = field(default=lambda: None, repr=False)

    def release(self) -> None:
        """Removes what a split on Spark has written to `scratch`. Its frames cannot be read after that."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()

    @property
    def ok(self) -> bool:
        return self.run.ok

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.run.warnings

    def _failure(self) -> str:
        return self.run.summary

    def _repr_html_(self) -> str:
        return self.run._repr_html_()
