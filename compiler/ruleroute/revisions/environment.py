"""What a project's env.py gives to `context.configure`. It is run as for --sql, and stopped there."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory

from ruleroute.diagnostics import Diagnostics, Place, RunError
from ruleroute.dialect import Dialect
from ruleroute.model.names import TableName
from ruleroute.model.schema import Table
from ruleroute.project import Project
from ruleroute.revisions.convention import Metadata, each_metadata
from ruleroute.revisions.models import declared_tables


class _Configured(Exception):
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options


def _stop(*args: Any, **options: Any) -> None:
    raise _Configured(options)


@dataclass(frozen=True)
class Environment:
    options: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def read(config: Config, scripts: ScriptDirectory, found: Diagnostics) -> "Environment":
        context = EnvironmentContext(config, scripts, as_sql=True, destination_rev="head")
        vars(context)["configure"] = _stop  # Alembic's proxies do not reach a subclass
        try:
            with context, redirect_stdout(sys.stderr):
                scripts.run_env()
        except _Configured as stopped:
            return Environment(stopped.options)
        except (Exception, SystemExit) as error:
            said = f"new constraints cannot follow the naming convention, since env.py fails: {type(error).__name__}"
            found.warn(said, Place(scripts.env_py_location), "`alembic upgrade head --sql` shows why.")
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
        name, schema = self.options.get("version_table", "alembic_version"), self.options.get("version_table_schema")
        tables = [table for table in project.schema.names if table.name == name and schema in (None, table.schema)]
        if project.session and self.options:
            with suppress(RunError):
                return [row[0] or "" for table in tables for row in project.session.texts(table, ["version_num"])]
        return None
