"""The SQL that views, procedures, functions and triggers hold."""

from contextlib import suppress

from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.queries import Query
from ruleroute.rules.draft import DraftTable
from ruleroute_sqlserver.language.tokens import Cursor
from ruleroute_sqlserver.schema.elements import table_name
from ruleroute_sqlserver.schema.state import State

MODULES = ("PROC", "PROCEDURE", "FUNCTION", "TRIGGER", "VIEW")
DROPS = tuple(f"DROP {kind}" for kind in MODULES)


def module_query(kind: str, name: TableName, sql: str, table: TableName | None) -> Query:
    """`table` is that of a trigger."""
    if table:
        origin = f"the trigger {name.name} on {table}"
        return Query(origin, sql, (table.schema,), table, ("inserted", "deleted"), is_routine=True)
    return Query(f"the {kind} {name}", sql, (name.schema,), is_routine=kind != "view")


class Modules:
    """Those that scripts have created so far."""

    def __init__(self, state: State, default_schema: str) -> None:
        self._state = state
        self._default_schema = default_schema
        self._held: dict[str, tuple[str, TableName, str, DraftTable | TableName | None]] = {}

    def define(self, cursor: Cursor) -> None:
        """The cursor is at the module's kind, and its batch ends with the module."""
        sql = cursor.sql[cursor.peek().start : cursor.tokens[-1].end]
        kind = cursor.next().key.lower()
        with suppress(SqlError):
            name = table_name(cursor, self._default_schema)
            owner: DraftTable | TableName | None = None
            if kind == "trigger" and cursor.take("ON") and not cursor.at("DATABASE", "ALL SERVER"):
                table = table_name(cursor, self._default_schema)
                name = TableName(table.schema, name.name)
                # In a project's folder, the table may still come.
                owner = self._state.find(table) or table
            self._held[str(name).lower()] = ("procedure" if kind == "proc" else kind), name, sql, owner

    def drop(self, cursor: Cursor) -> None:
        cursor.take(*DROPS)
        cursor.take("IF EXISTS")
        with suppress(SqlError):
            self._held.pop(str(table_name(cursor, self._default_schema)).lower(), None)
            while cursor.take(","):
                self._held.pop(str(table_name(cursor, self._default_schema)).lower(), None)

    def queries(self) -> tuple[Query, ...]:
        queries = []
        for kind, name, sql, owner in self._held.values():
            if isinstance(owner, TableName):
                table = self._state.find(owner)
                queries.append(module_query(kind, name, sql, table.name if table else owner))
            elif owner is None or self._state.find(owner.name) is owner:
                queries.append(module_query(kind, name, sql, owner.name if owner else None))
        return tuple(queries)
