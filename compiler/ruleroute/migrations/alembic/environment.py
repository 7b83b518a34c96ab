"""What a project's env.py gives to `context.configure`. It is run as for --sql, and stopped before any revision."""

import io
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from typing import Any, NoReturn

import sqlalchemy as sa
from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory

from ruleroute.diagnostics import Diagnostics, Place, RunError
from ruleroute.engine.capabilities import Inspects
from ruleroute.engine.dialect import Dialect
from ruleroute.migrations.alembic.convention import Metadata, each_metadata
from ruleroute.migrations.alembic.models import declared_tables
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table
from ruleroute.project import Project


class _Stopped(Exception):
    """env.py has come as far as running the revisions."""


def _stop(*arguments: object) -> NoReturn:
    raise _Stopped


@contextmanager
def _quiet() -> Iterator[None]:
    """Alembic would log that it is generating SQL. A filter outlasts the logging setup of env.py."""

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    logger = logging.getLogger("alembic.runtime.migration")
    logger.addFilter(is_warning)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        logger.removeFilter(is_warning)


@dataclass(frozen=True)
class Environment:
    options: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def read(config: Config, scripts: ScriptDirectory, found: Diagnostics) -> "Environment":
        context = EnvironmentContext(
            config, scripts, fn=_stop, as_sql=True, destination_rev="head", output_buffer=io.StringIO()
        )
        failure = None
        try:
            with context, _quiet():
                scripts.run_env()
        except (Exception, SystemExit) as error:
            failure = type(error).__name__
        # `configure` notes its arguments first, so they are known even where the URL is only a placeholder.
        if "target_metadata" in context.context_opts:
            return Environment(context.context_opts)
        if failure:
            message = f"new constraints cannot follow the naming convention, since env.py fails: {failure}"
            found.warn(message, Place(scripts.env_py_location), "`alembic upgrade head --sql` shows why.")
        return Environment()

    @property
    def metadata(self) -> Metadata:
        return self.options.get("target_metadata")

    def tables(self, engine: Dialect) -> dict[TableName, Table]:
        """None where the models are written for another engine."""
        tables = [table for metadata in each_metadata(self.metadata) for table in metadata.tables.values()]
        sql_dialect = sa.create_mock_engine(f"{engine.url_schemes[0]}://", print, paramstyle="named").dialect
        try:
            return declared_tables(tables, sql_dialect, engine, engine.default_schema)
        except sa.exc.SQLAlchemyError:
            return {}

    def applied(self, project: Project) -> list[str] | None:
        """The revisions that the project's database is at, if there is one that can say."""
        if not (project.session and self.options):
            return None
        name = self.options.get("version_table", "alembic_version")
        schema = self.options.get("version_table_schema")
        tables = [table for table in project.schema.names if table.name == name and schema in (None, table.schema)]
        try:
            return [
                version or ""
                for table in tables
                for (version,) in Inspects.of(project.session).texts(table, ["version_num"])
            ]
        except RunError:
            return None
