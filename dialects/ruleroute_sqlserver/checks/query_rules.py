"""Runs a rule that is a query of the user's."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from ruleroute.model.batch import SOURCE, Query
from ruleroute.sql.helper_columns import CAUSE, RULE
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql.text import TEXT, quote, quote_all
from ruleroute_sqlserver.sql.values import any_as_text, json_object, masked


def over_query(table: SqlServerTable, query: Query, select: str) -> str:
    """The user's lines stay as they are, since they may end in a comment."""
    source = f"SELECT {quote_all(table.check.query_columns)} FROM {table['rows']}"
    return f"WITH {SOURCE} AS ({source})\n{select}\nFROM (\n{query.sql}\n) AS q"


def keeping(table: SqlServerTable, number: int, columns: Sequence[tuple[str, type]], *, hidden: bool) -> str:
    """A returned row is none of the batch's, so its values wait where a cause would."""

    def text_of(value: str, kind: type) -> str:
        if issubclass(kind, bytes | bytearray):
            return f"CONVERT({TEXT}, {value}, 1)"
        return any_as_text(value) if issubclass(kind, datetime | float | Decimal) else f"CONVERT({TEXT}, {value})"

    texts = [(name, text_of(f"q.{quote(name)}", kind)) for name, kind in columns]
    values = json_object((name, masked(text) if hidden else text) for name, text in texts)
    return f"INSERT INTO {table['found']} ({RULE}, {CAUSE})\nSELECT {number}, {values}"
