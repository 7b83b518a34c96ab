"""The embedded engine as a reader of files."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from ruleroute.engine import registry
from ruleroute.engine.capabilities import Embedded, ScansFiles
from ruleroute.sources.files.snapshots import no_room

# In a run on a server the embedded engine only reads Parquet. What does not fit goes to disk.
_BESIDE_A_SERVER = "128MB"


class Scanner:
    def __init__(self, connect: Callable[[], ScansFiles], stack: ExitStack | None = None) -> None:
        """With a `stack`, the session is not the run's, and what is kept ends with that."""
        self._connect = connect
        self._stack = stack
        self._numbers = count(1)

    @classmethod
    def of_its_own(cls, stack: ExitStack, memory_limit: str | None = None) -> "Scanner":
        def connect() -> ScansFiles:
            engine = Embedded.of(registry.embedded())
            url = engine.with_memory_limit(engine.url(None), memory_limit or _BESIDE_A_SERVER)
            return ScansFiles.of(stack.enter_context(registry.embedded().connect(url)))

        return cls(connect, stack)

    @property
    def runs_checks(self) -> bool:
        return self._stack is None

    @cached_property
    def session(self) -> ScansFiles:
        """A run on a server starts it only for a file that needs it."""
        return self._connect()

    @cached_property
    def _own_folder(self) -> Path:
        assert self._stack
        return Path(self._stack.enter_context(TemporaryDirectory(prefix="ruleroute-")))

    @contextmanager
    def keeping(self, *, is_for_engine: bool = True) -> Iterator[Path]:
        """Gives the path for a private copy, which is written meanwhile."""
        try:
            yield (self.session.folder if is_for_engine else self._own_folder) / f"input_{next(self._numbers)}"
        except OSError as error:
            raise no_room(error) from None
