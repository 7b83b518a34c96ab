"""Creates the store and writes to it. An engine adds its connection, catalog and locks, and a `StoreSyntax`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from typing import Any, ClassVar

from ruleroute.diagnostics import InputError, RunError
from ruleroute.model.finding_results import Finding
from ruleroute.model.history import Quarantine
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.results import Acceptance, Break
from ruleroute.model.schema import Table
from ruleroute.store import ddl
from ruleroute.store.format import ADDED_TABLES, FORMAT, OLDEST_FORMAT, OPEN
from ruleroute.store.syntax import StoreSyntax

# As many rows as VALUES takes on every engine.
PER_STATEMENT = 1000


def unfinished_json(tables: Sequence[Break]) -> str | None:
    return json.dumps([asdict(table) for table in tables]) if tables else None


class Store(ABC):
    syntax: ClassVar[StoreSyntax]
    # What the connection raises.
    server_error: ClassVar[type[Exception]]

    def __init__(self, name: str) -> None:
        self.name = name
        self.schema = self.syntax.sql.quote(name)
        # Whether the run's row lists its tables.
        self._has_unfinished = False

    # What an engine supplies.

    @abstractmethod
    def execute(self, sql: str) -> list[Any]:
        """Its rows, or none if it is no query."""

    @abstractmethod
    def stream(self, sql: str) -> Iterator[Any]:
        """For a query over all findings or rejected rows of a run. No other can run until it has ended."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def has_tables(self) -> bool:
        """From the catalog, as is `is_extended`."""

    @abstractmethod
    def is_extended(self) -> bool:
        """Whether it has the columns of format 2."""

    @abstractmethod
    def list_has_any(self, column: str, items: Sequence[str]) -> str:
        """A condition on a TEXT_LIST column."""

    @abstractmethod
    def _starting(self, action: str) -> AbstractContextManager[object]:
        """Surrounds the start of a run. It turns `server_error` into a RunError that names the action."""

    @abstractmethod
    def _create(self) -> None:
        """Creates the schema, if there is none, and calls `_create_tables`. Two first runs must not both do it."""

    @abstractmethod
    def _extend(self, *, is_needed: bool) -> None:
        """Calls `_add_columns`. Unless that is needed, it does without if it would have to wait, or lacks the right."""

    @abstractmethod
    def _log_run(self, columns: str, values: str) -> int:
        """Inserts that row into `run_log`, and gives its id."""

    def _grant_like(self, model: str, table: str) -> None:
        """Gives those who have rights to one table of the store the same on a new one."""
        return

    def note_tables(self, tables: Iterable[Table | None]) -> None:
        """For a store without a database, which has no other way to know their columns."""
        return

    def has_waiting_run(self) -> bool:
        """Whether a run is waiting to start, on an engine where the view `run` shows such a one as aborted."""
        return False

    def file_of_finding(self) -> str:
        """What to select from `finding` for a row's file."""
        return self.syntax.sql.quote("file") if self.is_extended() else "NULL"

    def with_files(self, run_id: int, findings: Iterator[Finding]) -> Iterator[Finding]:
        """For an engine that keeps the names of the files elsewhere."""
        return findings

    # The tables.

    def scalar(self, sql: str) -> Any:
        return self.execute(sql)[0][0]

    def exists(self) -> bool:
        """Raises RunError if its format is not known."""
        if not self.has_tables():
            return False
        version = self.scalar(f"SELECT MAX(version) FROM {self.schema}.format")
        if version not in (OLDEST_FORMAT, FORMAT):
            raise RunError(
                f"the schema {self.name} has format {version}, and this ruleroute knows format {FORMAT}. "
                "Upgrade ruleroute, or choose another schema with --store-schema."
            )
        return True

    def readable(self, table: str) -> str:
        """The table with the columns of format 2, whether it has them or not. It needs an alias."""
        if self.is_extended():
            return f"{self.schema}.{table}"
        return ddl.with_added_columns(self.syntax, self.schema, table)

    def query(self, table: str, run_id: int) -> str:
        """For the user to run."""
        return f"SELECT * FROM {self.schema}.{table} WHERE run_id = {run_id};"

    def insert(self, table: str, rows: Sequence[Mapping[str, object]]) -> None:
        """All rows have the same columns, in the same order."""
        if rows:
            columns = self.syntax.sql.quote_all(rows[0])
            self.insert_values(f"{self.schema}.{table} ({columns})", [row.values() for row in rows])

    def insert_values(self, into: str, rows: Sequence[Iterable[object]]) -> None:
        for start in range(0, len(rows), PER_STATEMENT):
            values = ",\n".join(f"({self.syntax.constants(row)})" for row in rows[start : start + PER_STATEMENT])
            self.execute(f"INSERT INTO {into} VALUES\n{values}")

    def require_extended(self) -> None:
        if not self.is_extended():
            self._extend(is_needed=True)

    def _create_tables(self) -> None:
        with self.transaction():
            self.execute(";\n".join(ddl.create_tables(self.syntax, self.schema)))
            self.execute(self.syntax.run_view(self.name))

    def _add_columns(self) -> None:
        with self.transaction():
            for statement in ddl.extend_tables(self.syntax, self.schema):
                self.execute(statement)
            for table in ADDED_TABLES:
                self._grant_like("table_result", table.name)

    # A run.

    @contextmanager
    def running(self, mode: Mode) -> Iterator[int]:
        """Gives the run's id. The run is committed first, so that one that breaks leaves its trace."""
        syntax = self.syntax
        clock = syntax.timestamp(mode.clock) if mode.clock else syntax.default_as_of
        columns = f"command, batch, as_of, {syntax.sql.quote('partial')}"
        values = f"{syntax.constants([mode.command, mode.batch])}, {clock}, {syntax.constant(mode.partial)}"
        with self._starting(f"record the run in the schema {self.name}"):
            if not self.exists():
                self._create()
            is_extended = self.is_extended()
            if not is_extended:
                self._extend(is_needed=mode.command == "load")  # no other run needs format 2
            self._has_unfinished = bool(mode.unfinished) and (is_extended or self.is_extended())
            if self._has_unfinished:
                columns += ", unfinished"
                values += f", {syntax.constant(unfinished_json(mode.unfinished))}"
            run_id = self._log_run(columns, values)
        mode.on_start(run_id)
        try:
            yield run_id
        except BaseException as error:
            if isinstance(error, InputError):  # a refusal leaves nothing behind
                with suppress(self.server_error), self.transaction():
                    self.prune([run_id], [])
            with suppress(self.server_error):
                self.finish_run(run_id, "aborted")
            raise

    def finish_run(self, run_id: int, status: str) -> None:
        judged = ", unfinished = NULL" if self._has_unfinished and status != "aborted" else ""
        self.execute(
            f"UPDATE {self.schema}.run_log SET status = '{status}', finished_at = {self.syntax.clock}{judged}\n"
            f"WHERE run_id = {run_id} AND status = 'running'"
        )

    def record_results(
        self, run_id: int, table_record: Mapping[str, object], rule_records: Sequence[Mapping[str, object]]
    ) -> None:
        """Of one table, as `records.py` makes them. A store of format 1 gets the fields that it has."""
        is_extended = self.is_extended()

        def fitting(table: str, record: Mapping[str, object]) -> dict[str, object]:
            lacking = () if is_extended else self.syntax.added_columns[table]
            return {"run_id": run_id, **{name: value for name, value in record.items() if name not in lacking}}

        self.insert("table_result", [fitting("table_result", table_record)])
        rule_rows = []
        for record in rule_records:
            row = fitting("rule_result", {"table_name": table_record["table_name"], **record})
            row["position"] = row.pop("number")
            rule_rows.append(row)
        self.insert("rule_result", rule_rows)

    def record_accepted(self, run_id: int, table: str, accepted: Sequence[Acceptance]) -> None:
        """In place of those that the result had."""
        listed = self.syntax.constant(json.dumps([asdict(item) for item in accepted]))
        self.execute(f"UPDATE {self.schema}.table_result SET accepted = {listed} WHERE {self.of_runs([run_id], table)}")

    def prune(self, runs: Sequence[int], quarantined: Sequence[Quarantine]) -> None:
        """Deletes those rows from the quarantine, and all else of those runs. It needs a transaction."""
        is_open = OPEN if self.is_extended() else "replayed_by IS NULL"
        results = () if self.syntax.has_cascade else ("rule_result", "table_result")
        for part in quarantined:
            state = f"({is_open})" if part.is_open else f"NOT ({is_open})"
            self.execute(
                f"DELETE FROM {self.schema}.quarantine\n"
                f"WHERE run_id = {part.run_id} AND {self.of_table(part.table)} AND {state}"
            )
        for start in range(0, len(runs), PER_STATEMENT):
            ids = self.syntax.constants(runs[start : start + PER_STATEMENT])
            for table in ("finding", *results, "run_log"):
                self.execute(f"DELETE FROM {self.schema}.{table} WHERE run_id IN ({ids})")

    # Inputs without a key.

    def loaded_inputs(self, table: TableName) -> dict[str, int]:
        """By each input's digest, the first run that has loaded it."""
        if not (self.exists() and self.is_extended()):
            return {}
        loads = self.execute(
            f"SELECT run_id, {self.syntax.as_json('inputs')} FROM {self.schema}.table_result\n"
            f"WHERE {self.of_table(table)} AND blocked = {self.syntax.false} AND inputs IS NOT NULL"
        )
        first_runs: dict[str, int] = {}
        for run_id, inputs in sorted(loads):
            for digest in json.loads(inputs):
                first_runs.setdefault(digest, run_id)
        return first_runs

    def forget_inputs(self, table: TableName, run_id: int) -> None:
        """Those of other runs than this, whose rows the target has lost. One that was all rejected has lost none."""
        self.execute(
            f"UPDATE {self.schema}.table_result SET inputs = NULL\n"
            f"WHERE {self.of_table(table)} AND run_id <> {run_id}\n"
            "  AND passed > 0 AND inputs IS NOT NULL"
        )

    # Conditions on the quarantine.

    def of_table(self, table: TableName | str) -> str:
        return f"table_name = {self.syntax.sql.literal(str(table))}"

    def open_rows(self, tables: Sequence[TableName]) -> str:
        return f"table_name IN ({self.syntax.constants(tables)}) AND {OPEN}"

    def replay_chain(self, run_ids: Sequence[int], table: TableName | str) -> str:
        """The table's rows of these runs, and of the replays that they have moved on to."""
        chain = set(run_ids)
        unfollowed = set(run_ids)
        while unfollowed:
            moves = self.execute(
                f"SELECT DISTINCT replayed_by FROM {self.schema}.quarantine\nWHERE {self.of_table(table)} "
                f"AND run_id IN ({self.syntax.constants(sorted(unfollowed))}) AND replayed_by IS NOT NULL"
            )
            unfollowed = {replay for (replay,) in moves} - chain
            chain |= unfollowed
        return self.of_runs(chain, table)

    def of_runs(self, run_ids: Iterable[int], table: TableName | str) -> str:
        return f"{self.of_table(table)} AND run_id IN ({self.syntax.constants(sorted(run_ids))})"

    def awaiting_replay(self, run_ids: Sequence[int], table: TableName | str) -> str:
        """The runs' rows, or what later replays have left of them."""
        return f"{self.replay_chain(run_ids, table)} AND replayed_by IS NULL"
