"""How the plain forms of a source's dates and numbers get into the run's SQL."""

from typing import NamedTuple

from ruleroute.model.conventions import Notation, TextColumn
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql.conditions import with_names_replaced
from ruleroute_sqlserver.sql.shapes import in_any_date_order, trimmed
from ruleroute_sqlserver.sql.text import TEXT, quote


class Formula(NamedTuple):
    sql: str
    # The CROSS APPLYs that name what it reads.
    applied: str


def _plain(table: SqlServerTable, column: TextColumn, text: str) -> str:
    return (
        f"(SELECT m.plain FROM {table['spellings']} AS m "
        f"WHERE m.number = {table.respellings[column]} AND m.written = {text})"
    )


def respelled_text(table: SqlServerTable, target: str, text: str) -> str:
    """Of a source's column that goes straight into the target's. `text` is its SQL, trimmed."""
    column = next((column for column in table.respellings if column.target == target), None)
    return f"COALESCE({_plain(table, column, text)}, {text})" if column else text


def respelled_formula(table: SqlServerTable, target: str) -> Formula:
    """The target's `from` with the plain forms of the texts that it casts or hands on."""
    by_start = {}
    applied = ""
    for column in table.texts:
        if column.target != target:
            continue
        assert column.start is not None
        written = f"CAST(s.{quote(column.source)} AS {TEXT})"
        value = f"NULLIF(TRIM({written}), N'')"  # a cast would make 0 or 1900-01-01 of a blank
        if column in table.respellings:
            value = f"COALESCE({_plain(table, column, trimmed(written))} COLLATE DATABASE_DEFAULT, {value})"
        name = f"ruleroute_plain_{column.start}"
        by_start[column.start] = name
        if column.notation is Notation.DATE and table.conventions.stated.date_order:
            applied += f"\nCROSS APPLY (SELECT {value} AS {name}_iso) AS {name}_iso"
            value = in_any_date_order(f"{name}_iso")
        applied += f"\nCROSS APPLY (SELECT {value} AS {name}) AS {name}"
    return Formula(with_names_replaced(table.check.mapping[target].sql, by_start), applied)
