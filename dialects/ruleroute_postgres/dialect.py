"""PostgreSQL as the compiler sees it. What only some commands need is imported when they ask."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.capabilities import (
    HoldsConstraints,
    ReadsDdl,
    ReadsFiles,
    TracesLineage,
    WritesHooks,
    WritesScripts,
)
from ruleroute.engine.column_types import ColumnTypes
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Context, Translation
from ruleroute.engine.rollout import Repairs, Rollout
from ruleroute.engine.session import Session
from ruleroute.files import TextFile
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.conditions import Condition, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column, Schema
from ruleroute.model.steps import Addition
from ruleroute.model.typed import Typed
from ruleroute_postgres.checks.column_types import PostgresTypes
from ruleroute_postgres.checks.conversions import kind_of
from ruleroute_postgres.language.language import PostgresLanguage
from ruleroute_postgres.language.library import PostgresSchema
from ruleroute_postgres.language.lineage import LINEAGE
from ruleroute_postgres.migrations.plan import limits
from ruleroute_postgres.sql.text import fits


class Postgres(Dialect, ReadsFiles, ReadsDdl, HoldsConstraints, WritesScripts, WritesHooks, TracesLineage):
    name = "postgres"
    title = "PostgreSQL"
    default_schema = "public"
    text_column = Column("", "text", "text")
    number_column = Column("", "int8", "bigint")
    url_schemes = ("postgresql", "postgres", "")
    versions = (15, 16, 17, 18)
    version = versions[0]
    online = True
    lineage = LINEAGE
    lexicon = PostgresLanguage()

    def printed(self, tree: Typed, context: Context) -> Translation:
        from ruleroute_postgres.language.printer import PostgresPrinter

        return PostgresPrinter(context).translation(tree)

    def code_page(self, ddl: bytes) -> str | None:
        from ruleroute_postgres.schema.encodings import declared_encoding

        return declared_encoding(ddl)

    def read_ddl(self, files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
        from ruleroute_postgres.schema.ddl import read_ddl

        return read_ddl(files, default_schema, found)

    def statements(self, file: TextFile) -> Iterator[tuple[str, int]]:
        from ruleroute_postgres.schema.schema_elements import with_views_apart
        from ruleroute_postgres.schema.script import statements

        return ((sql, found.offset) for found in statements(file.text) for sql in with_views_apart(found.sql))

    def standalone(self, column: Column, schema: Schema) -> Column:
        from ruleroute_postgres.schema.standalone import standalone

        return standalone(column, schema)

    def name_fits(self, name: str) -> bool:
        return fits(name)

    def obstacle(self, table: TableName, condition: Condition, where: Expression | None, schema: Schema) -> str | None:
        return limits.obstacle(table, condition, schema)

    def can_be_referenced(self, key: Unique, *, mandatory: bool) -> bool:
        return key.deferrable is None

    def rollout(self, schema: Schema, *, discreet: bool = False, portable: bool = False) -> Rollout:
        from ruleroute_postgres.migrations.plan.rollout import PostgresRollout

        return PostgresRollout(schema, discreet=discreet, portable=portable)

    def hook(self, additions: Sequence[Addition], schema: Schema, backup_suffix: str, *, discreet: bool) -> list[str]:
        from ruleroute_postgres.migrations.plan.hook import hook

        return hook(additions, schema, backup_suffix, discreet=discreet)

    def on_version(self, schema: Schema, version: int) -> Schema:
        return replace(schema, version=version) if isinstance(schema, PostgresSchema) and schema.version else schema

    def repairs(self, schema: Schema) -> Repairs:
        from ruleroute_postgres.audits.repairs import PostgresRepairs

        return PostgresRepairs(schema)

    def kind_of(self, column: Column, schema: Schema) -> ValueKind:
        return kind_of(column, schema)

    def zero(self, column: Column) -> str:
        return "'0'::money" if column.storage == "money" else "0"

    def column_types(self, schema: Schema) -> ColumnTypes:
        return PostgresTypes(schema)

    def checks_script(self, plan: CheckPlan) -> str:
        from ruleroute_postgres.checks.script import checks_script

        return checks_script(plan)

    def connect(self, url: str) -> AbstractContextManager[Session]:
        from ruleroute_postgres.session import connect  # offline commands do without the driver

        return connect(url)

    def ambient_url(self) -> str | None:
        named = any(os.environ.get(name) for name in ("PGHOST", "PGHOSTADDR", "PGDATABASE", "PGSERVICE", "PGPORT"))
        return "postgresql://" if named else None
