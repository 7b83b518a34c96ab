"""A connection to SQL Server."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

from ruleroute.diagnostics import Diagnostic, RunError
from ruleroute.engine.capabilities import Inspects, Loads, Migrates, StoresRuns, TriesConstraints, TriesRows
from ruleroute.engine.profiler import Profiler
from ruleroute.engine.rollout import LockPolicy, Migrator, Offenders
from ruleroute.engine.session import Batch, Result, Session
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute.model.rights import Right
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Schema, Table
from ruleroute.model.steps import Action, Addition
from ruleroute.model.trials import Demand, Moved, Outcome, Row, RowTest, Tried
from ruleroute.store.archive import Archive, DeniedError
from ruleroute.store.store import Store
from ruleroute_sqlserver import trials
from ruleroute_sqlserver.audits.profiler import SqlServerProfiler
from ruleroute_sqlserver.audits.queries import held_queries
from ruleroute_sqlserver.checks.rights import lacking_rights
from ruleroute_sqlserver.checks.run import Runner
from ruleroute_sqlserver.connection import Connection, open_connection
from ruleroute_sqlserver.errors import DENIED, LOCKED, ServerError, doing
from ruleroute_sqlserver.migrations.apply.migrator import SqlServerMigrator
from ruleroute_sqlserver.migrations.apply.offenders import count_offenders
from ruleroute_sqlserver.migrations.apply.rights import missing_rights
from ruleroute_sqlserver.schema.catalog import read_catalog
from ruleroute_sqlserver.schema.hidden import refuse_hidden_values
from ruleroute_sqlserver.sql.conditions import broken, joins, key_sql, with_tables
from ruleroute_sqlserver.sql.text import TEXT, qualified, quote
from ruleroute_sqlserver.sql.values import moment_text, read_moment
from ruleroute_sqlserver.store.store import SqlServerStore

_VIEWS = """
SELECT SCHEMA_NAME(v.schema_id), v.name, OBJECT_DEFINITION(v.object_id) FROM sys.views AS v
WHERE v.is_ms_shipped = 0 AND NOT (v.name = 'run'
  AND EXISTS (SELECT 1 FROM sys.tables AS t WHERE t.schema_id = v.schema_id AND t.name = 'run_log'))"""
_LEVEL = "SELECT compatibility_level FROM sys.databases WHERE name = DB_NAME()"
# A new server refuses these, or their second argument, in a database that keeps an old level.
_LEVELS = {"REGEXP_LIKE": 170, "LTRIM": 160, "RTRIM": 160}


@contextmanager
def connect(url: str) -> Iterator["SqlServerSession"]:
    with open_connection(url) as connection:
        yield SqlServerSession(connection)


class SqlServerSession(Session, StoresRuns, Loads, Migrates, Inspects, TriesRows, TriesConstraints):
    title = "SQL Server"

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.schema = Schema()

    def read_schema(self, wanted: Callable[[TableName], bool], *, related: bool = False) -> Schema:
        with doing("read the catalog"):
            self.schema = read_catalog(self.connection, wanted, related=related)
        return self.schema

    def offenders(self, additions: Sequence[Addition], schema: Schema) -> Mapping[Addition, Offenders]:
        with doing("count the old rows"):
            return count_offenders(self.connection, additions, schema)

    def try_rows(self, table: Table, tests: Sequence[RowTest], rows: Sequence[Row]) -> Sequence[Tried]:
        with doing(f"try the rules of {table.name}"):
            return trials.try_rows(self.connection, table, tests, rows)

    def count_moved(self, table: TableName, before: Sequence[Demand], after: Sequence[Demand], schema: Schema) -> Moved:
        with doing(f"count the rows of {table}"):
            return trials.count_moved(self.connection, table, before, after, schema)

    def try_constraint(self, table: Table, test: RowTest, rows: Sequence[Row]) -> Sequence[Outcome]:
        with doing(f"try the constraints of {table.name}"):
            return trials.try_constraint(self.connection, table, test, rows)

    def profiler(self, schema: Schema) -> Profiler:
        return SqlServerProfiler(self.connection, schema)

    def views(self, among: Collection[TableName]) -> Mapping[TableName, str | None]:
        with doing("read the views"):
            views = {TableName(schema, name): text for schema, name, text in self.connection.execute(_VIEWS)}
        return {name: text for name, text in views.items() if name in among}

    def held_queries(self) -> Sequence[Query]:
        with doing("read the views, procedures and triggers"):
            return held_queries(self.connection)

    def texts(self, table: TableName, columns: Sequence[str]) -> Sequence[Sequence[str | None]]:
        with doing(f"read {table}"):
            refuse_hidden_values(self.connection, [table])
            listed = ", ".join(f"CONVERT({TEXT}, {quote(column)})" for column in columns)
            return self.connection.execute(f"SELECT {listed} FROM {qualified(table)}")

    @contextmanager
    def excluding_other_migrations(self) -> Iterator[None]:
        with doing("take the lock that keeps two runs of apply apart"):
            if not self.connection.lock("ruleroute apply", 0):
                raise RunError(
                    "another ruleroute apply is running on this database\n  Run it again when that has finished."
                )
        yield

    def missing_rights(self, actions: Sequence[Action], schema: Schema, quarantine_in: str | None) -> list[str]:
        with doing("read the user's rights"):
            return missing_rights(self.connection, actions, quarantine_in)

    @contextmanager
    def migrate(self, schema: Schema, lock_policy: LockPolicy, report: Callable[[str], None]) -> Iterator[Migrator]:
        yield SqlServerMigrator(self.connection, schema, lock_policy, report)

    def verify(self, table: TableName, rules: Sequence[RoutedRule]) -> list[Diagnostic]:
        """A query that asks for no rows is compiled, and reads nothing."""
        problems = []
        with doing(f"verify the rules of {table}"):
            for routed in rules:
                if not (query := self._trial(table, routed)):
                    continue
                try:
                    self.connection.execute(query)
                except ServerError as error:
                    if error.number in (None, *LOCKED):
                        raise
                    if error.number not in DENIED:
                        problems.append(Diagnostic(str(error), routed.rule.place, self._remedy(query)))
        return problems

    def _remedy(self, refused: str) -> str:
        for function, needed in _LEVELS.items():
            if f"{function}(" in refused.upper() and (level := self.connection.scalar(_LEVEL)) < needed:
                return (
                    f"SQL Server refuses it as it stands. This database's compatibility level is {level}, and "
                    f"{function} may need {needed}: ALTER DATABASE CURRENT SET COMPATIBILITY_LEVEL = {needed}."
                )
        return "SQL Server refuses it as it stands."

    def _trial(self, table: TableName, routed: RoutedRule) -> str | None:
        rows = f"FROM {qualified(table)}"
        condition = routed.condition
        where = f" WHERE {with_tables(routed.where).sql}" if routed.where else ""
        match condition:
            case Predicate(expression):
                test = broken(Predicate(with_tables(expression), fails_on=True))
                return f"SELECT TOP (0) CASE WHEN {test} THEN 1 END {rows}{where}"
            case Unique(keys):
                return f"SELECT DISTINCT TOP (0) {', '.join(key_sql(with_tables(key)) for key in keys)} {rows}{where}"
            case ForeignKey(parent=parent):
                joined = joins(condition, table, self.schema, qualified(table), "p")
                return f"SELECT TOP (0) (SELECT 1 FROM {qualified(parent)} AS p WHERE {joined}) {rows}{where}"
            case NotNull() if where:
                return f"SELECT TOP (0) 1 {rows}{where}"
        return None

    def run(self, plan: CheckPlan, mode: Mode, judge: Callable[[Batch], Result]) -> Result:
        return Runner(self.connection, plan, mode).run(judge)

    def qualified(self, table: TableName) -> str:
        return qualified(table)

    def lacking_rights(self, plan: CheckPlan, rights: Sequence[Right], store: str) -> list[str]:
        with doing("read the user's rights"):
            return lacking_rights(SqlServerStore(self.connection, store), plan, rights)

    def clock(self, fixed: datetime | None) -> datetime:
        """A session has no zone of its own, so that is the machine's offset of today."""
        with doing("read the clock"):
            now = read_moment(self.connection.scalar(f"SELECT {moment_text('SYSDATETIMEOFFSET()')}"))
        if fixed is None:
            return now
        if fixed.tzinfo:
            return fixed.astimezone(now.tzinfo)
        return fixed.replace(tzinfo=now.tzinfo)

    @contextmanager
    def changing(self, store: str, action: str) -> Iterator[Store]:
        with doing(action):
            yield SqlServerStore(self.connection, store)

    @contextmanager
    def stored(self, store: str) -> Iterator[Archive]:
        with doing(f"read the schema {store}"):
            try:
                yield Archive(SqlServerStore(self.connection, store))
            except ServerError as error:
                if error.number not in DENIED:
                    raise
                remedy = f"GRANT SELECT ON SCHEMA::{quote(store)} to this user."
                raise DeniedError(store, str(error), remedy) from error
