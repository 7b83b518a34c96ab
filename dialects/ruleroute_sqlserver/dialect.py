"""SQL Server as the compiler sees it: scripts are compiled for it, but nothing connects to it."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.dialect import Dialect, Language, Rollout, Session
from ruleroute.files import TextFile
from ruleroute.model.checks import CheckPlan, TableCheck
from ruleroute.model.conditions import Condition, Exclusion, Unique
from ruleroute.model.expression import Expression, SqlError
from ruleroute.model.feeds import ValueKind
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Column, Schema
from ruleroute_sqlserver import rollout
from ruleroute_sqlserver.checks import checks_script
from ruleroute_sqlserver.language import TransactSql
from ruleroute_sqlserver.text import MAX_NAME_LENGTH
from ruleroute_sqlserver.translate import Translator


class SqlServer(Dialect):
    name = "sqlserver"
    title = "SQL Server"
    default_schema = "dbo"
    text_type = "nvarchar"
    url_schemes = ("mssql",)

    @property
    def language(self) -> Language:
        return TransactSql()

    def restate(self, expression: Expression, table: TableName, written_in: Dialect, *, boolean: bool) -> Expression:
        if written_in is self:
            return expression
        translator = Translator(table.name)
        return replace(expression, sql=(translator.condition if boolean else translator.value)(expression.tree))

    def caveat(self, written_in: Dialect) -> str | None:
        if written_in is self:
            return None
        return (
            "SQL Server compares text by the column's collation, which by default ignores case, "
            "and it always ignores trailing blanks; comparisons and keys on text can flag other rows there"
        )

    def code_page(self, ddl: bytes) -> str | None:
        return "cp1252"  # what SSMS calls ANSI text, on a Western Windows

    def read_ddl(self, files: Sequence[TextFile], default_schema: str, found: Diagnostics) -> Schema:
        from ruleroute_sqlserver.schema.ddl import read_ddl  # sqlglot is slow to import

        return read_ddl(files, default_schema, found)

    def name_fits(self, name: str) -> bool:
        return len(name.encode("utf-16-le")) <= 2 * MAX_NAME_LENGTH

    def obstacle(self, table: TableName, condition: Condition, where: Expression | None, schema: Schema) -> str | None:
        if isinstance(condition, Exclusion):
            raise SqlError("SQL Server has no exclusion constraints", remedy="Write the test with NOT EXISTS.")
        return rollout.obstacle(condition, where)

    def can_be_referenced(self, key: Unique, *, mandatory: bool) -> bool:
        # Any other key becomes a filtered index.
        return key.deferrable is None and (mandatory or key.nulls_equal)

    def rollout(self, schema: Schema) -> Rollout:
        return rollout.SqlServerRollout(schema)

    def kind_of(self, column: Column, schema: Schema) -> ValueKind:
        return ValueKind.TEXT  # its checks judge values as the source holds them

    def gate_rules(self, check: TableCheck, staged: Collection[TableName], schema: Schema) -> list[RoutedRule]:
        return []

    def cannot_check(self, check: TableCheck) -> str | None:
        spec, keeps = check.table.spec, any(isinstance(r.condition, Unique) and r.condition.keep for r in check.rules)
        if spec.mapping or spec.upsert or spec.collapse or keeps:
            return "the T-SQL checks know nothing of `columns`, `keep`, `repeats` and upserts"
        return None

    def checks_script(self, plan: CheckPlan) -> str:
        return checks_script(plan)

    def connect(self, url: str) -> AbstractContextManager[Session]:
        raise refusal(
            "this version of ruleroute does not connect to SQL Server",
            remedy="Use `ruleroute compile --dialect sqlserver` without --db, and run the scripts with sqlcmd.",
        )

    def ambient_url(self) -> str | None:
        return None
