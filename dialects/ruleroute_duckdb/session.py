"""A session: on the user's DuckDB file, or with no database at all."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from ruleroute.diagnostics import RunError, refusal
from ruleroute.engine.capabilities import ReadsViews, ScansFiles, StoresRuns, TriesRows
from ruleroute.engine.session import Batch, Result, Session
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.feeds import ArrowStream, FileFeed, Scanned, SimpleLines
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema, Table
from ruleroute.model.trials import Demand, Moved, Row, RowTest, Tried
from ruleroute.store.archive import Archive
from ruleroute.store.store import Store
from ruleroute_duckdb import trials
from ruleroute_duckdb.checks.batch import DuckDbBatch
from ruleroute_duckdb.checks.evaluation import Evaluation
from ruleroute_duckdb.checks.relations import Relations
from ruleroute_duckdb.checks.renderer import DuckDbGraph
from ruleroute_duckdb.connection import Connection, doing
from ruleroute_duckdb.schema.catalog import read_catalog, read_views
from ruleroute_duckdb.sources import scans
from ruleroute_duckdb.sources.origins import Origins
from ruleroute_duckdb.sources.shapes import Shapes
from ruleroute_duckdb.sql.syntax import SYNTAX
from ruleroute_duckdb.store.database import Database, LocalStore
from ruleroute_duckdb.store.store import DuckDbStore

_URL = "Write duckdb:///shop.duckdb for a file in this folder, or duckdb:////data/shop.duckdb for a full path."


@contextmanager
def connect(url: str) -> Iterator["DuckDbSession"]:
    location, _, query = url.partition("://")[2].partition("?")
    options = dict(parse_qsl(query, errors="surrogateescape"))
    is_known = options.keys() <= ({"memory_limit"} if location else {"memory_limit", "store"})
    if not is_known or not ((location[1:] and location.startswith("/")) or ("?" in url and not location)):
        raise refusal("the URL names no DuckDB file, or has options besides memory_limit", remedy=_URL)
    with Connection(options.get("memory_limit")) as connection, ExitStack() as stack:
        database = LocalStore(connection, Path(options["store"])) if "store" in options else None
        if not location:
            yield DuckDbSession(connection, database, has_tables=False)
            return
        own = Database(connection, Path(unquote(location[1:])))
        if not own.exists():
            raise RunError(f"could not connect to the database: there is no file {own.path}\n  {_URL}")
        stack.enter_context(own.opened(writable=False))
        yield DuckDbSession(connection, own, has_tables=True)


class DuckDbSession(Session, StoresRuns, ScansFiles, ReadsViews, TriesRows):
    title = SYNTAX.title

    def __init__(self, connection: Connection, database: Database | None, *, has_tables: bool) -> None:
        self.connection = connection
        self.database = database
        self.has_tables = has_tables
        self.folder = connection.folder
        self._shapes = Shapes(Origins(connection))
        # The schema of the stored runs that were last asked for.
        self._store: str | None = None
        self._is_for_trials = False

    def read_schema(self, wanted: Callable[[TableName], bool], *, related: bool = False) -> Schema:
        """With no database, the tables are those that stored runs have described."""
        if self.has_tables:
            with doing("read the catalog"):
                return read_catalog(self.connection, wanted, related=related)
        if self._store is None:
            return Schema()
        store = DuckDbStore(self.connection, self.database, self._store)
        with doing("read the stored runs"), store.opened(writable=False):
            tables = store.described_tables() if store.has_tables() else {}
        return Schema(tables, frozenset(tables), origin="ddl")

    def views(self, among: Collection[TableName]) -> Mapping[TableName, str | None]:
        with doing("read the views"):
            return read_views(self.connection, among) if self.has_tables else {}

    def try_rows(self, table: Table, tests: Sequence[RowTest], rows: Sequence[Row]) -> Sequence[Tried]:
        with doing(f"try the rules of {table.name}"):
            if not (self.has_tables or self._is_for_trials):  # on a few rows, optimising takes longer than it saves
                self.connection.raw.execute("PRAGMA disable_optimizer; SET threads = 1")
                self._is_for_trials = True
            return trials.try_rows(self.connection, table, tests, rows)

    def count_moved(self, table: TableName, before: Sequence[Demand], after: Sequence[Demand], schema: Schema) -> Moved:
        with doing(f"count the rows of {table}"):
            return trials.count_moved(self.connection, table, before, after)

    def clock(self, fixed: datetime | None) -> datetime:
        return (fixed or datetime.now()).astimezone()

    def run(self, plan: CheckPlan, mode: Mode, judge: Callable[[Batch], Result]) -> Result:
        store = DuckDbStore(self.connection, self.database, mode.store)
        with ExitStack() as stack:
            if self.database and self.has_tables and mode.records:  # or its rows could change before the counters do
                stack.enter_context(self.database.opened(writable=True))
            graph = DuckDbGraph(plan, Relations(self.connection))
            try:
                Evaluation(graph, self._shapes).run()
            except RunError:
                if mode.records:
                    with suppress(RunError), store.recording(mode) as run_id:
                        store.finish_run(run_id, "aborted")
                raise
            return judge(DuckDbBatch(graph, store, mode))

    @contextmanager
    def stored(self, store: str) -> Iterator[Archive]:
        self._store = store
        opened = DuckDbStore(self.connection, self.database, store)
        with doing("read the stored runs"), opened.opened(writable=False):
            yield Archive(opened)

    @contextmanager
    def changing(self, store: str, action: str) -> Iterator[Store]:
        opened = DuckDbStore(self.connection, self.database, store)
        with doing(action), opened.opened(writable=True):
            yield opened

    def scan_lines(self, lines: SimpleLines) -> Scanned | None:
        with doing("read the file"):
            return scans.scan_lines(self.connection, lines)

    def scan_parquet(self, copy: Path, name: str, nulls: Sequence[str]) -> Scanned:
        return scans.scan_parquet(self.connection, copy, name, nulls)

    def scan_frame(self, frame: ArrowStream) -> Scanned:
        return scans.scan_frame(self.connection, frame)

    def values(self, scanned: Scanned) -> Iterator[Sequence[Any]]:
        with doing("read the file"):
            yield from scans.values(self.connection, scanned)

    def shapes(self, feed: FileFeed, column: str, *, only_numbers: bool) -> Mapping[str, int]:
        return self._shapes.of(feed, column, only_numbers=only_numbers)
