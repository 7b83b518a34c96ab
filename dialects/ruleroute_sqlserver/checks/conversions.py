"""Fills `rows` with the source's values in the target's types, and with defaults."""

from collections.abc import Iterable, Iterator

from ruleroute.model.row_steps import State
from ruleroute.model.schema import Column
from ruleroute.sql.helper_columns import FAULTS, ROW, STATE
from ruleroute.sql.syntax import where
from ruleroute_sqlserver.checks.column_types import is_left_to_server
from ruleroute_sqlserver.checks.helper_columns import REJECTED
from ruleroute_sqlserver.checks.layout import creation, fed_columns, row_columns
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.checks.texts import respelled_text
from ruleroute_sqlserver.sql import casts
from ruleroute_sqlserver.sql.text import quote
from ruleroute_sqlserver.sql.values import as_text, concatenated, json_string

# JSON_VALUE gives no more than 4,000 characters.
_LONGEST_PACKED_FAULT = 2000


def converting(table: SqlServerTable) -> Iterator[str]:
    insert = _Insert(table)
    for at, column in enumerate(table.columns.values()):
        if not is_left_to_server(table.check, column):
            insert.add(column, f"c{at}")
    yield creation(table["rows"], row_columns(table))
    yield insert.sql()


def defaulting(table: SqlServerTable) -> Iterator[str]:
    for name in table.check.omissible:
        if default := _default(table.columns[name]):
            tests = [f"{quote(name)} IS NULL", table.is_absent(name)]
            yield f"UPDATE {table['rows']} SET {quote(name)} = {default}{where(tests)}"


class _Insert:
    """Each text and each converted value is named in a CROSS APPLY, since it is used several times."""

    def __init__(self, table: SqlServerTable) -> None:
        self.table = table
        self.values = {ROW: f"s.{ROW}", STATE: f"'{State.NEW}'", REJECTED: "0"}
        self.values |= {name: f"s.{name}" for name in fed_columns(table)}
        self.texts: list[str] = []
        self.converted: list[str] = []
        self.packed_faults: list[str] = []

    def add(self, column: Column, alias: str) -> None:
        check = self.table.check
        name = column.name
        if name in check.carried or not check.staged:
            self.values[quote(name)] = f"s.{quote(name)}"
        elif name not in check.mapping:
            if default := _default(column):
                self.values[quote(name)] = default
        elif given := check.mapping[name].column:  # a `from` is computed afterwards
            if name in self.table.faults:
                self._convert(check.readable.columns[given], column, alias)
            else:
                self.values[quote(name)] = f"s.{quote(given)}"

    def _convert(self, source: Column, column: Column, alias: str) -> None:
        table = self.table
        value = f"s.{quote(source.name)}"
        if casts.takes_text(source, column):
            self.texts.append(f"{respelled_text(table, column.name, casts.text_for(value, source, column))} AS {alias}")
            present = f"t.{alias}"
            cast = casts.from_text(present, column)
        else:
            present = value
            cast = casts.from_typed(value, source, column)
        self.converted.append(f"{cast} AS {alias}")
        self.values[quote(column.name)] = f"v.{alias}"
        failed = f"v.{alias} IS NULL AND {present} IS NOT NULL"
        text = as_text(value, source)
        if member := table.packed_faults.get(column.name):
            string = json_string(f"LEFT({text}, {_LONGEST_PACKED_FAULT})")
            self.packed_faults.append(f"""CASE WHEN {failed} THEN N'"{member}": ' + {string} + N', ' END""")
        else:
            self.values[table.faults[column.name]] = f"CASE WHEN {failed} THEN {text} END"

    def sql(self) -> str:
        values = dict(self.values)
        if self.packed_faults:
            values[FAULTS] = concatenated(["N'{'", *self.packed_faults, """N'"": null}'"""])
        lines = [
            f"INSERT INTO {self.table['rows']} ({', '.join(values)})",
            _selecting(values.values()),
            f"FROM {self.table.origin} AS s",
        ]
        if self.texts:
            lines.append(f"CROSS APPLY ({_selecting(self.texts)}) AS t")
        if self.converted:
            lines.append(f"CROSS APPLY ({_selecting(self.converted)}) AS v")
        return "\n".join(lines)


def _default(column: Column) -> str | None:
    """A check must not use up values of the sequence."""
    if not column.default or column.sequenced:
        return None
    return "NEWID()" if "newsequentialid" in column.default.lower() else column.default


def _selecting(values: Iterable[str]) -> str:
    return "SELECT " + ",\n    ".join(values)
