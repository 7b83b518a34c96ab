"""The embedded engine as a reader of files."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path

from ruleroute.engine import registry
from ruleroute.engine.capabilities import Embedded, ScansFiles
from ruleroute.sources.files.snapshots import no_room

# In a run on a server the embedded engine only reads files. What does not fit goes to disk.
_BESIDE_A_SERVER = "256MB"


class Scanner:
    def __init__(self, connect: Callable[[], ScansFiles]) -> None:
        self._connect = connect
        self._numbers = count(1)

    @classmethod
    def of_its_own(cls, stack: ExitStack, memory_limit: str | None = None) -> "Scanner":
        """Its session ends with the stack."""

        def connect() -> ScansFiles:
            engine = Embedded.of(registry.embedded())
            url = engine.with_memory_limit(engine.url(None), memory_limit or _BESIDE_A_SERVER)
            return ScansFiles.of(stack.enter_context(registry.embedded().connect(url)))

        return cls(connect)

    @cached_property
    def session(self) -> ScansFiles:
        """A run on a server starts it only for a file that needs it."""
        return self._connect()

    @contextmanager
    def keeping(self) -> Iterator[Path]:
        """Gives the path for a private copy, which is written meanwhile."""
        try:
            yield self.session.folder / f"input_{next(self._numbers)}"
        except OSError as error:
            raise no_room(error) from None
