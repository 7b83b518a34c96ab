"""Fills a run's temporary tables. Where a value makes a statement raise, the row that has it is sought out."""

from dataclasses import dataclass, field

from ruleroute.model.mode import Mode
from ruleroute.sql.helper_columns import ROW
from ruleroute_sqlserver.checks.findings import checking, reading
from ruleroute_sqlserver.checks.inputs import note_inputs
from ruleroute_sqlserver.checks.scope import SqlServerScope
from ruleroute_sqlserver.checks.sources import fill_origin
from ruleroute_sqlserver.checks.spelling import Speller, refuse_dates_ordered_as_text
from ruleroute_sqlserver.checks.statements import Piecewise, Statement
from ruleroute_sqlserver.checks.writes import keeping_out
from ruleroute_sqlserver.errors import ConflictError, ServerError, doing, run_error
from ruleroute_sqlserver.sql.text import literal
from ruleroute_sqlserver.store.store import SqlServerStore

_CANNOT_GUARD = "If some rows cause this, guard the expression with CASE, NULLIF or TRY_CONVERT."


@dataclass
class Evaluation:
    scope: SqlServerScope
    store: SqlServerStore
    mode: Mode
    # The statements that judged the rows without raising. An error would end a transaction, and so give up its locks.
    _succeeded: list[str] = field(default_factory=list)

    def read(self) -> None:
        connection = self.store.connection
        for statement in reading(self.scope):
            self._execute(statement)
        for table in self.scope.tables.values():
            with doing(f"read {table.plan.scan.source}"):
                fill_origin(table, self.store)
                refuse_dates_ordered_as_text(connection, table)
                Speller(connection, table).respell()
                if table.plan.scan.recognise:
                    note_inputs(self.store, table, table.plan.scan.recognise, append=self.mode.append)

    def check(self) -> None:
        self._succeeded.clear()
        for statement in checking(self.scope):
            self._execute(statement)

    def check_under_lock(self) -> None:
        """Of a load, inside its transaction."""
        execute = self.store.connection.execute
        with doing("keep other writers out, so nothing was loaded"):
            for name, table in sorted(self.scope.tables.items()):
                execute(keeping_out(name))
                execute(f"DROP TABLE {table['rows']};\nDELETE FROM {table['found']}")
        with doing("run the checks"):
            try:
                for sql in self._succeeded:
                    execute(sql)
            except ServerError as error:
                if not error.is_of_values:
                    raise
                raise ConflictError("another session has written a value on which a rule raises an error") from error

    def _run(self, sql: str) -> None:
        self.store.connection.execute(sql)
        self._succeeded.append(sql)

    def _execute(self, statement: Statement) -> None:
        """A failed statement does not say which of its expressions raised, nor on which row."""
        try:
            self._run(statement.sql)
        except ServerError as error:
            if not (error.is_of_values and statement.pieces):
                advice = _CANNOT_GUARD if error.is_of_values else ""
                raise run_error(statement.action, error, advice) from error
            for piece in statement.pieces:
                with doing(piece.action):
                    self._isolate(piece)

    def _isolate(self, piece: Piecewise) -> None:
        """Takes ever smaller ranges until it has a row that raises, and then ever larger ones."""
        bounds = f"SELECT COALESCE(MIN({ROW}), 1), COALESCE(MAX({ROW}), 0) FROM {piece.rows}"
        ((first, last),) = self.store.connection.execute(bounds)
        size = last - first + 1
        while first <= last:
            try:
                self._run(piece.attempt(f"{ROW} BETWEEN {first} AND {first + size - 1}"))
            except ServerError as error:
                if not error.is_of_values:
                    raise
                if size > 1:
                    size //= 2
                    continue
                self._run(piece.failure(first, literal(str(error))))
                first += 1
            else:
                first += size
                size *= 2
