"""SQL Server as the compiler sees it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.capabilities import HoldsConstraints, ReadsDdl, ReadsFiles, TracesLineage, WritesScripts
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
from ruleroute.model.typed import Typed
from ruleroute.model.value_types import MOMENTS, NUMBERS, TEXTS, Family
from ruleroute_sqlserver.audits.repairs import SqlServerRepairs
from ruleroute_sqlserver.checks.column_types import SqlServerTypes
from ruleroute_sqlserver.checks.script import checks_script
from ruleroute_sqlserver.language.language import TransactSql
from ruleroute_sqlserver.language.lineage import LINEAGE
from ruleroute_sqlserver.language.printer import TransactSqlPrinter
from ruleroute_sqlserver.language.types import TYPE_PREFIX, family_of
from ruleroute_sqlserver.migrations.plan import limits
from ruleroute_sqlserver.migrations.plan.rollout import SqlServerRollout
from ruleroute_sqlserver.sql.casts import can_be_blank
from ruleroute_sqlserver.sql.text import MAX_NAME_LENGTH

_KINDS = {
    **dict.fromkeys(NUMBERS, ValueKind.NUMBER),
    **dict.fromkeys(TEXTS, ValueKind.TEXT),
    **dict.fromkeys(MOMENTS, ValueKind.DATE),
    Family.INTEGER: ValueKind.INTEGER,
    Family.UUID: ValueKind.UUID,
}


class SqlServer(Dialect, ReadsFiles, ReadsDdl, HoldsConstraints, WritesScripts, TracesLineage):
    name = "sqlserver"
    title = "SQL Server"
    default_schema = "dbo"
    text_column = Column("", f"{TYPE_PREFIX}nvarchar", "nvarchar(max)")
    number_column = Column("", f"{TYPE_PREFIX}bigint", "bigint")
    url_schemes = ("mssql",)
    versions = (2019, 2022, 2025)
    version = versions[0]
    lineage = LINEAGE
    lexicon = TransactSql()

    def printed(self, tree: Typed, context: Context) -> Translation:
        return TransactSqlPrinter(context).translation(tree)

    def code_page(self, ddl: bytes) -> str | None:
        return None  # a script has no way to name it

    def read_ddl(self, files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
        from ruleroute_sqlserver.schema.ddl import read_ddl  # sqlglot is slow to import

        return read_ddl(files, default_schema, found)

    def statements(self, file: TextFile) -> Iterator[tuple[str, int]]:
        from ruleroute_sqlserver.schema.script import batch_texts

        return batch_texts(file)

    def standalone(self, column: Column, schema: Schema) -> Column:
        from ruleroute_sqlserver.schema.standalone import standalone

        return standalone(column)

    def name_fits(self, name: str) -> bool:
        return len(name.encode("utf-16-le")) <= 2 * MAX_NAME_LENGTH

    def obstacle(self, table: TableName, condition: Condition, where: Expression | None, schema: Schema) -> str | None:
        return limits.obstacle(table, condition, where, schema)

    def can_be_referenced(self, key: Unique, *, mandatory: bool) -> bool:
        # Any other key becomes a filtered index.
        return key.deferrable is None and (mandatory or key.nulls_equal)

    def rollout(self, schema: Schema, *, discreet: bool = False, portable: bool = False) -> Rollout:
        return SqlServerRollout(schema, self.online, discreet=discreet, portable=portable)

    def on_version(self, schema: Schema, version: int) -> Schema:
        return schema

    def repairs(self, schema: Schema) -> Repairs:
        return SqlServerRepairs(schema)

    def kind_of(self, column: Column, schema: Schema) -> ValueKind:
        other = ValueKind.STRING if can_be_blank(column) else ValueKind.OTHER
        return _KINDS.get(family_of(column.type), other)

    def zero(self, column: Column) -> str:
        return "0"

    def column_types(self, schema: Schema) -> ColumnTypes:
        return SqlServerTypes()

    def checks_script(self, plan: CheckPlan) -> str:
        return checks_script(plan)

    def connect(self, url: str) -> AbstractContextManager[Session]:
        from ruleroute_sqlserver.session import connect  # offline commands do without the driver

        return connect(url)
