"""A connection to PostgreSQL."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import datetime
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import tuple_row

from ruleroute.diagnostics import Diagnostic, Diagnostics, RunError, refusal
from ruleroute.engine.capabilities import (
    Inspects,
    Loads,
    Migrates,
    StoresRuns,
    TriesConstraints,
    TriesRows,
    VouchesForConstraints,
)
from ruleroute.engine.profiler import Profiler
from ruleroute.engine.rollout import LockPolicy, Migrator, Offenders
from ruleroute.engine.session import Batch, Session
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.conditions import (
    Condition,
    NotNull,
    Predicate,
    with_expressions,
)
from ruleroute.model.expression import Expression, Op, SqlError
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
from ruleroute.support.arguments import Engine, EngineUrl
from ruleroute.support.grouping import grouped
from ruleroute.support.pools import detached_connection
from ruleroute_postgres import trials
from ruleroute_postgres.checks.rights import lacking_rights
from ruleroute_postgres.checks.run import Result, Runner
from ruleroute_postgres.errors import describe, doing
from ruleroute_postgres.language.built_in import is_built_in
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.language.parser import parse_expression
from ruleroute_postgres.language.verifying import verify_rules
from ruleroute_postgres.migrations.apply.offenders import count_offenders
from ruleroute_postgres.schema.catalog import read_catalog
from ruleroute_postgres.sql.conditions import assertion
from ruleroute_postgres.sql.text import literal, qualified, quote
from ruleroute_postgres.store.store import PostgresStore

OLDEST_VERSION = 15
LOCK_TIMEOUT = "30s"
CONNECT_TIMEOUT = "10"

_ENCODE_IT = "In a password, write @ as %40, / as %2F and % as %25."

_VIEWS = """
SELECT nspname, relname, pg_get_viewdef(c.oid) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('v', 'm') AND nspname <> 'information_schema' AND nspname NOT LIKE 'pg\\_%%'
  AND (nspname::text, relname::text) IN (SELECT * FROM unnest(%s::text[], %s::text[]))
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e'))
  AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'run_log' AND c.relname = 'run')"""


@contextmanager
def connect(url: str) -> Iterator["PostgresSession"]:
    engine = url.engine if isinstance(url, EngineUrl) else None
    url = re.sub(r"^postgres(ql)?\+\w+://", "postgresql://", url)
    # libpq repeats parts of a URL in its messages, and in a malformed one they may be the password's.
    secret = re.match(r"\w+://[^:/]*:(.*)@", url)
    ambiguous = bool(secret and re.search("[@/]", secret[1]))
    try:
        options: dict[str, Any] = conninfo_to_dict(url)
    except psycopg.Error:
        remedy = f"Write postgresql://user:password@host:5432/database. {_ENCODE_IT}"
        raise refusal("the database URL cannot be read", remedy=remedy) from None
    options.setdefault("connect_timeout", os.environ.get("PGCONNECT_TIMEOUT", CONNECT_TIMEOUT))
    options |= {"client_encoding": "UTF8", "fallback_application_name": "ruleroute"}

    def open_connection() -> psycopg.Connection[Any]:
        try:
            # Nothing is prepared, and no setting outlives its transaction, so a pooler may stand between.
            if engine:
                return _from_engine(engine, options)
            return psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        except psycopg.Error as error:
            said = _ENCODE_IT if ambiguous else describe(error).removeprefix("connection failed: ")
            raise RunError(f"could not connect to the database: {said}") from None

    with open_connection() as connection:
        if (version := connection.info.server_version // 10000) < OLDEST_VERSION:
            raise RunError(f"this is PostgreSQL {version}; ruleroute needs {OLDEST_VERSION} or later")
        yield PostgresSession(connection, open_connection)


def _from_engine(engine: Engine, options: dict[str, Any]) -> psycopg.Connection[Any]:
    """One of the Engine's own, taken out of its pool. With another driver, a new one to the same server and role."""
    own = detached_connection(engine)
    if isinstance(own, psycopg.Connection):
        own.commit()
        own.autocommit = True
        own.prepare_threshold = None
        own.row_factory = tuple_row
        own.execute("SET client_encoding = 'UTF8'")
        return own
    with closing(own):
        if not hasattr(own, "get_dsn_parameters"):
            remedy = "Create it with postgresql+psycopg or postgresql+psycopg2, or give its URL."
            raise refusal("the Engine has a driver that ruleroute cannot work with", remedy=remedy)
        used = {**own.get_dsn_parameters(), "password": own.info.password, "client_encoding": "UTF8"}
    return psycopg.connect(autocommit=True, prepare_threshold=None, **(options | used))


class PostgresSession(
    Session, StoresRuns, Loads, Migrates, Inspects, TriesRows, TriesConstraints, VouchesForConstraints
):
    title = "PostgreSQL"

    def __init__(self, connection: psycopg.Connection[Any], reconnect: Callable[[], psycopg.Connection[Any]]) -> None:
        self.connection = connection
        self.reconnect = reconnect
        with doing("read the session's settings"):
            (timeout,) = connection.execute("SHOW lock_timeout").fetchall()[0]
        if timeout == "0":
            timeout = LOCK_TIMEOUT
        self.settings = f"SET LOCAL lock_timeout = {literal(timeout)};SET LOCAL standard_conforming_strings = on"

    @contextmanager
    def _reading(self, action: str) -> Iterator[None]:
        with doing(action), self.connection.transaction():
            self.connection.execute(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; {self.settings}")
            yield

    def read_schema(self, wanted: Callable[[TableName], bool], *, related: bool = False) -> Schema:
        with self._reading("read the catalog"):
            return read_catalog(self.connection, wanted, related=related)

    def restate(
        self, table: Table, condition: Condition, where: Expression | None
    ) -> tuple[Condition, Expression | None] | None:
        if isinstance(condition, NotNull | Predicate):
            condition = Predicate(parse_expression(assertion(condition, where, table)), fails_on=False)
            where = None
        try:
            with self._reading(f"compare the constraints of {table.name}"):
                restate = partial(self._explained, table.name)
                return with_expressions(condition, restate), restate(where) if where else None
        except SqlError:
            return None

    def _explained(self, table: TableName, expression: Expression) -> Expression:
        """A plan prints an expression in one form, and needs no right to the table. In WHERE it would be simplified."""
        if any(node.op is Op.SPECIAL and node.text == "collate" for node in expression.tree.walk()):
            raise SqlError("a plan does not show collations")
        rows = f"unnest(NULL::{qualified(table)}[]) AS {quote(table.name)}"
        try:
            cursor = self.connection.execute(
                f"EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) SELECT ({expression.sql}) FROM {rows}"
            )
        except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
            raise SqlError(describe(error)) from None
        (statements,) = cursor.fetchall()[0]
        outputs = statements[0]["Plan"]["Output"]
        return parse_expression(outputs[0])

    def offenders(self, additions: Sequence[Addition], schema: Schema) -> Mapping[Addition, Offenders]:
        found: dict[Addition, Offenders] = {}
        for table, own in grouped(additions, lambda addition: addition.table).items():
            with self._reading(f"count the rows of {table}"):
                found |= count_offenders(self.connection, own, schema)
        return found

    def try_rows(self, table: Table, tests: Sequence[RowTest], rows: Sequence[Row]) -> Sequence[Tried]:
        with self._reading(f"try the rules of {table.name}"):
            return trials.try_rows(self.connection, table, tests, rows)

    def count_moved(self, table: TableName, before: Sequence[Demand], after: Sequence[Demand], schema: Schema) -> Moved:
        with self._reading(f"count the rows of {table}"):
            return trials.count_moved(self.connection, table, before, after, schema)

    def try_constraint(self, table: Table, test: RowTest, rows: Sequence[Row]) -> Sequence[Outcome]:
        with doing(f"try the constraints of {table.name}"), self.connection.transaction(force_rollback=True):
            self.connection.execute(self.settings)
            return trials.try_constraint(self.connection, table, test, rows)

    def profiler(self, schema: Schema) -> Profiler:
        from ruleroute_postgres.audits.profiler import PostgresProfiler

        return PostgresProfiler(self.connection, schema)

    def views(self, among: Collection[TableName]) -> Mapping[TableName, str | None]:
        with self._reading("read the views"):
            # With no schema on the path, each table is printed with its own.
            self.connection.execute("SET LOCAL search_path = pg_catalog")
            rows = self.connection.execute(_VIEWS, [[n.schema for n in among], [n.name for n in among]]).fetchall()
        return {TableName(schema, name): f"CREATE VIEW v AS {query}" for schema, name, query in rows}

    def held_queries(self) -> Sequence[Query]:
        from ruleroute_postgres.audits.queries import held_queries

        with self._reading("read the views, functions and policies"):
            return held_queries(self.connection)

    def sent_queries(self, found: Diagnostics) -> Sequence[Query]:
        from ruleroute_postgres.audits.queries import sent_queries

        with self._reading("read pg_stat_statements"):
            return sent_queries(self.connection, found)

    def texts(self, table: TableName, columns: Sequence[str]) -> Sequence[Sequence[str | None]]:
        with self._reading(f"read {table}"):
            listed = ", ".join(f"{quote(column)}::text" for column in columns)
            return self.connection.execute(f"SELECT {listed} FROM {qualified(table)}").fetchall()

    def excluding_other_migrations(self) -> AbstractContextManager[None]:
        from ruleroute_postgres.migrations.apply.migrator import excluding_others

        return excluding_others(self.connection)

    def missing_rights(self, actions: Sequence[Action], schema: Schema, quarantine_in: str | None) -> list[str]:
        from ruleroute_postgres.migrations.apply.rights import missing_rights

        with self._reading("read the role's rights"):
            return missing_rights(self.connection, actions, schema, quarantine_in)

    def migrate(
        self, schema: Schema, lock_policy: LockPolicy, report: Callable[[str], None]
    ) -> AbstractContextManager[Migrator]:
        from ruleroute_postgres.migrations.apply.migrator import migrate

        return migrate(self.connection, self.reconnect, schema, lock_policy, report)

    def verify(self, table: TableName, rules: Sequence[RoutedRule]) -> list[Diagnostic]:
        with self._reading(f"verify the rules of {table}"):
            return verify_rules(self.connection, table, rules)

    def cannot_change(self, rule: RoutedRule, table: Table, schema: Schema) -> bool:
        return is_built_in(rule, table, library_of(schema))

    def run(self, plan: CheckPlan, mode: Mode, judge: Callable[[Batch], Result]) -> Result:
        return Runner(self.connection, self.reconnect, self.settings, plan, mode).run(judge)

    def qualified(self, table: TableName) -> str:
        return qualified(table)

    def lacking_rights(self, plan: CheckPlan, rights: Sequence[Right], store: str) -> list[str]:
        with self._reading("read the role's rights"):
            return lacking_rights(self.connection, plan, rights, store)

    def clock(self, fixed: datetime | None) -> datetime:
        with self._reading("read the clock"):
            self.connection.execute("SET LOCAL DateStyle = 'ISO'")
            cursor = self.connection.execute("SELECT coalesce(%s::timestamptz, now())", [fixed])
            (moment,) = cursor.fetchall()[0]
            assert isinstance(moment, datetime)
            return moment

    @contextmanager
    def changing(self, store: str, action: str) -> Iterator[Store]:
        with doing(action):
            yield PostgresStore(self.connection, store)

    @contextmanager
    def stored(self, store: str) -> Iterator[Archive]:
        with self._reading(f"read the schema {store}"):
            self.connection.execute("SET LOCAL DateStyle = 'ISO'; SET LOCAL jit = off")
            try:
                yield Archive(PostgresStore(self.connection, store))
            except psycopg.errors.InsufficientPrivilege as error:
                remedy = "Grant the role USAGE on that schema, and SELECT on its tables."
                raise DeniedError(store, describe(error), remedy) from error
