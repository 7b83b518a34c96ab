"""One connection, through either ODBC driver. SQLAlchemy only turns the URL into the driver's arguments."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ruleroute.diagnostics import RunError, refusal
from ruleroute.support.arguments import Engine, EngineUrl
from ruleroute.support.pools import detached_connection
from ruleroute_sqlserver.errors import ServerError, doing
from ruleroute_sqlserver.sql.text import SET_DATE_ORDER, SET_OPTIONS, literal

# In seconds. A paused Azure database takes about a minute to resume, and holds up or turns away logins meanwhile.
CONNECT_TIMEOUT = 15
RESUME_TIMEOUT = 120
LOCK_TIMEOUT = 30

_FETCH = 2000
_NO_SUCH_OBJECT = 208
_AZURE_HOST = re.compile(r"\.database\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)\b", re.I)
# Azure's answers while a database is resuming, moving or busy.
_NOT_YET = (40197, 40501, 40613, 49918, 49919, 49920)
_RESUME_PAUSE = 5
# How pyodbc ends the first error's message. It appends those of the errors that follow.
_PYODBC_ENDING = re.compile(r"\((\d+)\) \(SQL\w+\).*", re.S)
_LABELS = re.compile(r"^(\[[^]]*] ?)+")
_PYODBC_UNLIMITED_TEXT = (-9, 0, 0)  # SQL_WVARCHAR without a size
_DRIVERS = {
    "mssqlpython": "Install 'ruleroute[sqlserver]'.",
    "pyodbc": "Install pyodbc, and Microsoft's ODBC driver. Or start the URL with mssql+mssqlpython://.",
}
_URL = "Write mssql+mssqlpython://user:password@host:1433/database. In a password, write @ as %40 and % as %25."
_SESSION = f"{SET_OPTIONS};\n{SET_DATE_ORDER};\nSET NOCOUNT ON;\nSET TRANSACTION ISOLATION LEVEL READ COMMITTED"


@contextmanager
def open_connection(url: str) -> Iterator["Connection"]:
    from sqlalchemy.engine import make_url
    from sqlalchemy.exc import ArgumentError, NoSuchModuleError

    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise refusal("the database URL cannot be read", remedy=_URL) from None
    driver = parsed.drivername.partition("+")[2] or "pyodbc"
    # The driver would repeat the rest of such a password as the host's name.
    if "@" in (parsed.host or "") or driver not in _DRIVERS:
        raise refusal("the database URL names no host, or no driver that ruleroute knows", remedy=_URL)
    try:
        kind: Any = parsed.get_dialect()
        module = kind.import_dbapi()
    except (ImportError, NoSuchModuleError) as error:
        raise refusal(f"the driver {driver} cannot be loaded: {error}", remedy=_DRIVERS[driver]) from None
    if driver == "mssqlpython" and not hasattr(module.Error("", ""), "native_error"):
        raise refusal("this mssql-python does not tell the numbers of errors", remedy="Upgrade it to 1.19 or later.")
    arguments, options = kind(dbapi=module).create_connect_args(parsed)
    try:
        raw = _from_engine(url.engine) if isinstance(url, EngineUrl) else _log_in(module, arguments, options)
    except RunError:
        raise
    except Exception as error:  # mssql-python raises its own kinds for a bad option, and for a missing library
        said = _plain(error)
        if parsed.password:
            said = said.replace(parsed.password, "...")
        raise RunError(f"could not connect to the database: {said}") from None
    connection = Connection(raw, module)
    try:
        with doing("prepare the session"):
            connection.prepare()
        yield connection
    finally:
        connection.close()


def _from_engine(engine: Engine) -> Any:
    own = detached_connection(engine)
    own.commit()
    own.autocommit = True
    return own


def _log_in(module: Any, arguments: Sequence[str], options: Mapping[str, Any]) -> Any:
    timeout = RESUME_TIMEOUT if any(map(_AZURE_HOST.search, arguments)) else CONNECT_TIMEOUT
    deadline = time.monotonic() + RESUME_TIMEOUT
    settings = {"timeout": timeout, **options, "autocommit": True}
    while True:
        try:
            return module.connect(*arguments, **settings)
        except module.Error as error:
            resuming = _number(error) in _NOT_YET or "is not currently available" in str(error)
            if not resuming or time.monotonic() >= deadline:
                raise
        time.sleep(_RESUME_PAUSE)


def _number(error: BaseException) -> int | None:
    """Of the error whose words the driver gives. One failure can raise several, and the first is the cause."""
    if (number := getattr(error, "native_error", None)) is not None:
        return int(number)
    ending = _PYODBC_ENDING.search(str(error.args[-1])) if error.args else None
    return int(ending[1]) if ending else None


def _plain(error: BaseException) -> str:
    """The server's words, without the driver's labels."""
    said = str(error.args[-1] if error.args else error)
    said = _PYODBC_ENDING.sub("", said.rpartition("DDBC Error: ")[2])
    said = _LABELS.sub("", said)
    return " ".join(said.split())


class Connection:
    def __init__(self, raw: Any, module: Any) -> None:
        self.raw = raw
        self.module = module
        self.locks: list[str] = []
        self.lock_timeout: float = LOCK_TIMEOUT

    def prepare(self) -> None:
        self.limit_statements(0)
        self.execute(_SESSION)
        self.wait_for_locks(LOCK_TIMEOUT)

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            cursor = self.raw.cursor()
            try:
                yield cursor
            finally:
                with suppress(self.module.Error):
                    cursor.close()
        except self.module.Error as error:
            number = (_number(error) or 0) if self._is_alive() else None
            raise ServerError(_plain(error), number, isinstance(error, self.module.DataError)) from None

    def _is_alive(self) -> bool:
        with suppress(self.module.Error):
            self.raw.cursor().execute("SELECT 1").fetchall()
            return True
        return False

    def execute(self, sql: str, *values: str) -> list[Any]:
        """The rows of the last result. With values, it must not create a temporary table: that would not last."""
        rows: list[Any] = []
        with self._cursor() as cursor:
            if values and self.module.__name__ == "pyodbc":
                # It would send long text as ntext, which a database with a UTF-8 or _SC collation refuses.
                cursor.setinputsizes([_PYODBC_UNLIMITED_TEXT] * len(values))
            cursor.execute(sql, *values)
            while True:  # a later statement's error shows only when its turn comes
                if cursor.description:
                    rows = list(map(tuple, cursor.fetchall()))
                if not cursor.nextset():
                    return rows

    def describe(self, sql: str) -> list[tuple[str, type]]:
        """The names of a query's columns, and the types of their values."""
        with self._cursor() as cursor:
            cursor.execute(sql)
            return [(name, kind) for name, kind, *_ in cursor.description]

    def scalar(self, sql: str) -> Any:
        return self.execute(sql)[0][0]

    def write(self, sql: str) -> int:
        """How many rows it changed."""
        return int(self.scalar(f"{sql};\nSELECT ROWCOUNT_BIG()"))

    def stream(self, sql: str) -> Iterator[Any]:
        with self._cursor() as cursor:
            cursor.execute(sql)
            while rows := cursor.fetchmany(_FETCH):
                yield from rows

    def optional(self, sql: str) -> list[Any]:
        """For what only informs, and takes a right that the user may lack."""
        try:
            return self.execute(sql)
        except ServerError as error:
            if error.number is None:
                raise
            return []

    def require_openjson(self, purpose: str) -> None:
        """Tried out, since a compatible server may have it whatever level it reports."""
        try:
            self.execute("SELECT 1 FROM OPENJSON(N'[]')")
        except ServerError as error:
            if error.number != _NO_SUCH_OBJECT:
                raise
            raise RunError(
                f"{purpose} takes OPENJSON, which this database's compatibility level lacks\n"
                "  Raise it to 130 or more, with ALTER DATABASE CURRENT SET COMPATIBILITY_LEVEL = 130."
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN TRANSACTION")
        try:
            yield
            if self.scalar("COMMIT;\nSELECT @@TRANCOUNT"):  # an inner COMMIT only counts down
                raise ServerError("something has left a transaction open, so nothing was written", 266)
        except BaseException:
            self.roll_back()
            raise

    def roll_back(self) -> None:
        with suppress(ServerError):
            self.execute("IF @@TRANCOUNT > 0 ROLLBACK")

    def wait_for_locks(self, seconds: float) -> None:
        self.execute(f"SET LOCK_TIMEOUT {max(round(seconds * 1000), 1)}")
        self.lock_timeout = seconds

    def limit_statements(self, seconds: int) -> None:
        """0 lifts the limit."""
        self.raw.timeout = seconds

    def lock(self, resource: str, seconds: float) -> bool:
        """Until `unlock`, or the end of the connection."""
        status = self.scalar(
            f"DECLARE @status int;\nEXEC @status = sys.sp_getapplock @Resource = {literal(resource)}, "
            f"@LockMode = 'Exclusive', @LockOwner = 'Session', @LockTimeout = {round(seconds * 1000)};\nSELECT @status"
        )
        if status >= 0:
            self.locks.append(resource)
        return bool(status >= 0)

    def unlock(self, resource: str) -> None:
        self.locks.remove(resource)
        with suppress(ServerError):
            self.execute(f"EXEC sys.sp_releaseapplock @Resource = {literal(resource)}, @LockOwner = 'Session'")

    def close(self) -> None:
        """The driver may keep the session in its pool, and with it the locks."""
        self.roll_back()
        for resource in list(self.locks):
            self.unlock(resource)
        with suppress(self.module.Error):
            self.raw.close()
