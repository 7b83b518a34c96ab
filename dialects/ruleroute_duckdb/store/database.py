"""The file that a session reads and stores runs in: the user's database, or the local store.

DuckDB lets one process write to a file, or several read it. So the local store is open only while it is needed.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb

from ruleroute.diagnostics import RunError
from ruleroute.support.progress import report
from ruleroute.support.retry import Attempt, Backoff, TransientError, retry
from ruleroute_duckdb.connection import Connection, describe
from ruleroute_duckdb.sql.text import literal, quote

STORE_FILE = "runs.duckdb"
WAIT = Backoff(first_pause=0.02, longest_pause=0.5, max_wait=60)


class Database:
    writing_options = ""

    def __init__(self, connection: Connection, path: Path) -> None:
        self.connection = connection
        self.path = path
        # Its views may call it by the name that DuckDB would give it.
        self.name = quote(f"{path.stem}_db" if path.stem in ("memory", "main", "temp", "system") else path.stem)
        self._held = ExitStack()
        # None while it is closed.
        self._is_writable: bool | None = None

    def exists(self) -> bool:
        return self.path.exists()

    @contextmanager
    def opened(self, *, writable: bool) -> Iterator[None]:
        """It is the current database meanwhile. One that was open before stays so."""
        was_open = self._is_writable is not None
        if not was_open or (writable and not self._is_writable):
            self._close()
            self._open(writable=writable)
        try:
            yield
        finally:
            if not was_open:
                self._close()

    def _open(self, *, writable: bool) -> None:
        def attempt(_: Attempt) -> None:
            with ExitStack() as stack:
                self._lock(stack, writable=writable)
                self._attach(writable=writable)
                self._held = stack.pop_all()

        try:
            retry(attempt, WAIT, lambda error, pause: report(f"Waiting for {self.path}"))
        except TransientError as error:
            raise RunError(
                f"{self.path} is still in use after {WAIT.max_wait:g} seconds: {error}\n"
                "  Wait for the other run, or close the program or connection that has the file open."
            ) from None
        except OSError as error:
            raise RunError(
                f"could not open {self.path}: {error.strerror}\n  To store nothing, add --no-store."
            ) from None
        self._is_writable = writable

    def _lock(self, stack: ExitStack, *, writable: bool) -> None:
        """DuckDB's own lock is enough for a file that exists."""

    def _attach(self, *, writable: bool) -> None:
        options = f"TYPE duckdb{self.writing_options}" if writable else "TYPE duckdb, READ_ONLY"
        try:
            self.connection.rows(f"ATTACH {literal(str(self.path.absolute()))} AS {self.name} ({options})")
        except duckdb.Error as error:
            if "Could not set lock" in str(error):
                raise TransientError("another process has it open") from None
            if "already attached" in str(error):
                raise TransientError("another connection of this program has it open") from None
            raise RunError(f"could not open {self.path}: {describe(error)}") from None
        self.connection.rows(f"USE {self.name}.main")

    def _close(self) -> None:
        if self._is_writable is None:
            return
        self._is_writable = None
        with self._held:
            self.connection.rows(f"USE memory.main; DETACH {self.name}")


class LocalStore(Database):
    """It holds rejected rows, so only its owner may read it, and git is told to leave it out."""

    # Each run writes the last row group of a table anew.
    writing_options = ", ROW_GROUP_SIZE 8192"

    def __init__(self, connection: Connection, folder: Path) -> None:
        super().__init__(connection, folder / STORE_FILE)

    def exists(self) -> bool:
        """It is empty for a moment while another run creates it."""
        return super().exists() and self.path.stat().st_size > 0

    def _lock(self, stack: ExitStack, *, writable: bool) -> None:
        """Or two first runs would both create the file."""
        if not writable:
            return
        from filelock import FileLock, Timeout

        folder = self.path.parent
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
        (folder / ".gitignore").write_text("*\n")
        try:
            stack.enter_context(FileLock(folder / "lock", timeout=0, mode=0o600))
        except Timeout:
            raise TransientError("another run is storing its findings") from None

    def _attach(self, *, writable: bool) -> None:
        super()._attach(writable=writable)
        if writable:
            self.path.chmod(0o600)
