"""A read-only connection to a DuckDB file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

import duckdb

from ruleroute.diagnostics import RunError
from ruleroute.engine.session import Batch, Result, Session
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute_duckdb.checks.batch import DuckDbBatch
from ruleroute_duckdb.language.lexicon import SYNTAX
from ruleroute_duckdb.schema.catalog import read_catalog


@contextmanager
def connect(url: str) -> Iterator["DuckDbSession"]:
    path = url.partition(":///")[2]
    try:
        with duckdb.connect(path, read_only=True, config={"enable_external_access": False}) as connection:
            yield DuckDbSession(connection)
    except duckdb.Error as error:
        raise RunError(f"could not check {path}: {error}") from error


class DuckDbSession(Session):
    title = SYNTAX.title

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    def read_schema(self, wanted: Callable[[TableName], bool], *, related: bool = False) -> Schema:
        return read_catalog(self.connection, lambda name: related or wanted(name))

    def run(self, plan: CheckPlan, mode: Mode, judge: Callable[[Batch], Result]) -> Result:
        return judge(DuckDbBatch(self.connection, plan))

    def clock(self, fixed: datetime | None) -> datetime:
        return (fixed or datetime.now()).astimezone()
