"""Creates a run's relations. Where a value makes an expression raise, the rows that cause it are set apart."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import psycopg

from ruleroute.checks.plan import isolating
from ruleroute.diagnostics import RulerouteError, RunError, refusal
from ruleroute.model.check_plan import Check, NativeCheck, RowCheck
from ruleroute.model.feeds import FileFeed
from ruleroute.model.mode import Mode
from ruleroute.model.replays import ReplayFeed
from ruleroute.sql.graph.relations import Relation
from ruleroute_postgres.checks.conversions import ALWAYS
from ruleroute_postgres.checks.feeds import copy_files, copy_packed
from ruleroute_postgres.checks.inputs import HASHING, note_inputs
from ruleroute_postgres.checks.isolation import probe, probe_of_all, probe_of_target
from ruleroute_postgres.checks.jobs import Jobs
from ruleroute_postgres.checks.lookups import Lookups
from ruleroute_postgres.checks.origins import copied
from ruleroute_postgres.checks.replay import rejected_rows
from ruleroute_postgres.checks.respelling import respelled
from ruleroute_postgres.checks.screening import screen
from ruleroute_postgres.checks.settings import reading_settings, settings
from ruleroute_postgres.checks.spelling import Speller
from ruleroute_postgres.checks.table import PostgresTable, Screen, needs_packing
from ruleroute_postgres.checks.trials import CREATE_TOO_WIDE
from ruleroute_postgres.checks.typed_columns import choose_typed_columns
from ruleroute_postgres.checks.work_tables import WorkTables
from ruleroute_postgres.errors import describe, doing, run_error
from ruleroute_postgres.states import OF_VALUES
from ruleroute_postgres.store.store import JOINING, PostgresStore

_CANNOT_GUARD = "If some rows cause this, guard the expression with CASE or NULLIF, or with `where`."
# A tenth of the usual sample tells enough of a work table.
_ANALYZING = {"default_statistics_target": "10"}


def is_of_values(error: psycopg.Error) -> bool:
    return (error.sqlstate or "").startswith(OF_VALUES)


def _is_of_expressions(error: psycopg.Error) -> bool:
    return is_of_values(error) or ((error.sqlstate or "").startswith(("0A", "3F", "42")) and error.sqlstate != "42501")


class _MisjudgedError(Exception):
    pass


class Evaluation:
    def __init__(self, work: WorkTables, jobs: Jobs, store: PostgresStore, mode: Mode) -> None:
        self.work = work
        self.connection = work.connection
        self.graph = work.graph
        self.jobs = jobs
        self.store = store
        self.mode = mode

    def run(self) -> None:
        if any(isinstance(check, NativeCheck) for table in self.graph.tables.values() for check in table.plan.checks):
            self.connection.execute(CREATE_TOO_WIDE)
        with settings(self.connection, _ANALYZING):
            for group in self.graph.groups:
                for table in group:
                    wanted = reading_settings(self.connection, table.conventions)
                    table.conventions = replace(table.conventions, settings=wanted)
                    with settings(self.connection, wanted):
                        with doing(f"read {table.check.table.source}"):
                            self._read(table)
                        self._prepare(table)
                for table in group:
                    Lookups(self.connection, self.graph, table).prepare()
                self._check(group)

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        inlined = dict(self.graph.inlined)
        try:
            with self.connection.transaction():
                yield
        except (psycopg.Error, _MisjudgedError):
            self.graph.inlined.clear()
            self.graph.inlined.update(inlined)
            raise

    def _attempt(self, work: Callable[[], object]) -> psycopg.Error | None:
        try:
            with self._savepoint():
                work()
        except psycopg.Error as error:
            if not _is_of_expressions(error):
                raise
            return error
        return None

    def _read(self, table: PostgresTable) -> None:
        """Once more if the whole file has other conventions than its sample had."""
        known = table.conventions
        misjudged: set[str] = set()
        while True:
            with suppress(_MisjudgedError), self._savepoint():
                told = self._copy(table, misjudged)
                if recognise := table.plan.scan.recognise:
                    with settings(self.connection, HASHING | JOINING):
                        self._create(note_inputs(self.store, table, recognise, append=self.mode.append))
                Speller(self.connection, table).respell(temporary=True)
                if wrong := {n for n in told if not table.typed[n].spelling.is_borne_out(n, table.conventions)}:
                    misjudged |= wrong
                    table.conventions, table.respellings = known, {}
                    raise _MisjudgedError
                self._create(respelled(table))
                return

    def _copy(self, table: PostgresTable, misjudged: Collection[str]) -> set[str]:
        """Gives the typed columns that rest on a convention."""
        match table.check.feed:
            case FileFeed() as files if needs_packing(files.columns):
                self._create([copy_packed(self.connection, table, files)])
            case FileFeed() as files:
                choose_typed_columns(table, files, misjudged)
                return copy_files(self.work, table, files)
            case ReplayFeed() as replay:
                with settings(self.connection, JOINING):
                    self._create([rejected_rows(self.store, table, replay)])
            case None:
                self._create(copied(table))
        return set()

    def _create(self, relations: Iterable[Relation]) -> None:
        for relation in relations:
            self.work.create(relation)

    def _prepare(self, table: PostgresTable) -> None:
        """After an error, first the columns that have no test of their own are tried row by row, and then all."""
        fallible = [conversion for conversion in table.conversions if conversion.test != ALWAYS]
        untested = {conversion.column.name for conversion in fallible if conversion.computed or not conversion.test}
        table.tried_columns.update(conversion.column.name for conversion in fallible if conversion.cuts)
        while error := self._attempt(lambda: self._create(self.graph.prepared(table))):
            further = (untested - table.tried_columns) or (set(table.check.fallible) - table.tried_columns)
            if not further:
                raise _unconvertible(table, error)
            table.tried_columns.update(further)

    def _check(self, group: list[PostgresTable]) -> None:
        def check_all() -> None:
            for table in group:
                screen(self.graph, table, self.jobs, self.work.create)
            self._create(self.graph.checked(group))

        while error := self._attempt(check_all):
            is_screened = any(table.screen != Screen() for table in group)
            for table in group:
                table.screen = Screen()
            raising = {table: self._raising(table) for table in group}
            if not any(raising.values()):
                if is_screened and not self._attempt(lambda: self._create(self.graph.checked(group))):
                    return
                raise self._unexplained(group, error)
            for table, numbers in raising.items():
                table.plan = isolating(table.plan, numbers)

    def _unexplained(self, group: list[PostgresTable], error: psycopg.Error) -> RunError:
        """No row of the batch causes it."""
        for table in group:
            for check in table.plan.checks:
                query = probe_of_target(self.graph.renderer(table), check)
                if query and (own := self._attempt(partial(self.connection.execute, query))):
                    return run_error(f"{check.action} on the rows of {table.check.name}", own, _CANNOT_GUARD)
        return run_error("run the checks", error)

    def _sound(self, table: PostgresTable, checks: Sequence[RowCheck]) -> Iterator[RowCheck]:
        """Most of those that raise no error, found by halves."""
        if len(checks) > 1:
            query = probe_of_all(self.graph.renderer(table), checks)
            if not self._attempt(partial(self.connection.execute, query)):
                yield from checks
                return
            yield from self._sound(table, checks[: len(checks) // 2])
            yield from self._sound(table, checks[len(checks) // 2 :])

    def _raising(self, table: PostgresTable) -> list[int]:
        """A failed scan does not say which of its rules raised, so they are tried apart."""
        numbers = []
        together = [check for check in table.plan.checks if isinstance(check, RowCheck) and not check.is_isolated]
        sound = {check.number for check in self._sound(table, together)}
        for check in (check for check in table.plan.checks if check.number not in sound):
            query = None if check.is_isolated else probe(self.graph.renderer(table), check)
            if query and (error := self._attempt(partial(self.connection.execute, query))):
                if not (is_of_values(error) and check.can_isolate):
                    raise _blamed(check, error)
                numbers.append(check.number)
        return numbers


def _unconvertible(table: PostgresTable, error: psycopg.Error) -> RulerouteError:
    check = table.check
    computed = [name for name, value in check.mapping.items() if value.column is None]
    advice = f"Check the `from` of {', '.join(computed)}." if computed else ""
    if computed and (error.sqlstate or "").startswith("42"):
        if isinstance(check.feed, FileFeed):
            advice += " A file's columns are text, so cast them, as in amount::numeric."
        return refusal(describe(error), check.mapping[computed[0]].place, advice)
    return run_error(f"read {check.table.source} for {check.name}", error, advice)


def _blamed(check: Check, error: psycopg.Error) -> RunError:
    advice = _CANNOT_GUARD if is_of_values(error) else ""
    return run_error(check.action, error, advice)
