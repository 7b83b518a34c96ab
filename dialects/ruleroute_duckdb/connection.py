"""A private DuckDB in this process, with a folder for what does not fit into memory."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

import duckdb

from ruleroute.diagnostics import RunError, discreet, refusal

# Nothing is downloaded, and no name in a query can stand for a variable of the program that calls.
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Or it would stop to compress the run's temporary tables.
    "checkpoint_threshold": "1000TB",
}
_LOT = 10_000
# What one value can cause.
OF_VALUES = (duckdb.DataError, duckdb.InvalidInputException)
# What the text of a rule can.
OF_SQL = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException, duckdb.NotImplementedException)


def describe(error: duckdb.Error) -> str:
    if discreet.get() and isinstance(error, OF_VALUES):
        return "a value is wrong (DuckDB's words may quote PII, so they are left out)"
    said = str(error).split("\n")[0]
    if own := re.search("Could not convert string ['\"](.*)['\"] to BOOL", said):  # as `raising` writes it
        return own[1]
    return re.sub(r"^[\w ]+ Error: ", "", said)


@contextmanager
def doing(action: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if isinstance(error, duckdb.OutOfMemoryException):
            advice = "Raise --memory-limit, or set TMPDIR to a folder with more room."
        raise RunError(f"could not {action}: {describe(error)}" + (f"\n  {advice}" if advice else "")) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # the driver's word for Ctrl-C
            raise KeyboardInterrupt from None
        raise


class Connection:
    def __init__(self, memory_limit: str | None = None) -> None:
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="ruleroute-")
        except OSError as error:
            raise refusal(f"cannot make a temporary folder: {error.strerror}", remedy="Set TMPDIR.") from None
        self.folder = Path(self._folder.name)
        self._numbers = count(1)
        self.raw = duckdb.connect(config={**_CONFIG, "temp_directory": str(self.folder / "spilled")})
        self.raw.execute("SET enable_progress_bar = false")
        if os.environ.get("TZ"):
            self._follow_zone(os.environ["TZ"])
        if memory_limit:
            self._limit(memory_limit)

    def _follow_zone(self, zone: str) -> None:
        """DuckDB knows zones only by their names, and takes any other TZ for UTC."""
        with suppress(duckdb.Error):
            self.raw.execute("SET TimeZone = ?", [zone.rpartition("zoneinfo/")[2].removeprefix(":")])
        for months in (0, 6):
            moment = int(time.time()) + months * 30 * 86_400
            if self.scalar(f"SELECT timezone(to_timestamp({moment}))") != time.localtime(moment).tm_gmtoff:
                self.__exit__()
                raise refusal(f"DuckDB knows no time zone {zone}", remedy="Set TZ to a name such as Asia/Tokyo.")

    def _limit(self, memory: str) -> None:
        try:
            self.raw.execute("SET memory_limit = ?", [memory])
        except duckdb.Error:
            self.__exit__()
            raise refusal(
                f"{memory!r} cannot be the --memory-limit", remedy="Write a size such as 500MB or 4GB."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.raw.close()
        self._folder.cleanup()

    def new_name(self, kind: str) -> str:
        """For a table, or a file in the folder."""
        return f"ruleroute_{kind}_{next(self._numbers)}"

    def rows(self, sql: str) -> list[Any]:
        return self.raw.execute(sql).fetchall()

    def scalar(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def stream(self, sql: str) -> Iterator[Any]:
        """No other query can run until it has ended."""
        result = self.raw.execute(sql)
        while lot := result.fetchmany(_LOT):
            yield from lot

    def columns(self, query: str) -> list[tuple[str, str]]:
        """Each with its type."""
        return [(name, storage) for name, storage, *_ in self.rows(f"DESCRIBE {query}")]
