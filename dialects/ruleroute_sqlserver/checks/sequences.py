"""Keeps a target's sequences ahead of the values that a load gives their columns. An identity sees to that itself."""

import re
from typing import NamedTuple

from ruleroute.checks.refusals import sequence_behind
from ruleroute.model.row_steps import State
from ruleroute.model.value_types import Family
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.checks.writes import passing
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import DENIED, ServerError
from ruleroute_sqlserver.language.types import family_of
from ruleroute_sqlserver.sql.text import literal, quote

_NEXT_VALUE = re.compile(r"\(*NEXT VALUE FOR ((?:\[(?:[^]]|]])+]|\w+|\.)+)\)*", re.I)
# The values are sql_variant. Until one has been used, the current one is the next.
_SEQUENCE = """
SELECT CAST(increment AS decimal(38, 0)), CAST(minimum_value AS decimal(38, 0)), CAST(maximum_value AS decimal(38, 0)),
    COALESCE(CAST(last_used_value AS decimal(38, 0)) + CAST(increment AS decimal(38, 0)),
        CAST(current_value AS decimal(38, 0)))
FROM sys.sequences WHERE object_id = OBJECT_ID({})"""


class _Sequence(NamedTuple):
    name: str
    step: int
    least: int
    most: int
    next_value: int


def move_sequences(connection: Connection, table: SqlServerTable) -> None:
    """Before the rows are written, so that nobody takes one of their values meanwhile."""
    for name in table.check.loaded:
        column = table.columns[name]
        sequence = _NEXT_VALUE.fullmatch(column.default or "")
        if sequence and family_of(column.type) in (Family.INTEGER, Family.DECIMAL):
            for row in connection.execute(_SEQUENCE.format(literal(sequence[1]))):
                _move(connection, table, quote(name), _Sequence(sequence[1], *map(int, row)))


def _move(connection: Connection, table: SqlServerTable, column: str, sequence: _Sequence) -> None:
    """Using up a range, unlike a restart, takes no ALTER and cannot go back."""
    furthest = "MAX" if sequence.step > 0 else "MIN"
    loaded = connection.scalar(
        f"SELECT {furthest}({column}) FROM {table['rows']} AS r\n"
        f"WHERE {passing(State.NEW)} AND {column} BETWEEN {sequence.least} AND {sequence.most}"
    )
    if loaded is None:
        return
    size = (int(loaded) - sequence.next_value) // sequence.step + 1
    if size < 1:
        return
    try:
        connection.execute(
            f"DECLARE @first sql_variant;\nEXEC sys.sp_sequence_get_range @sequence_name = {literal(sequence.name)}, "
            f"@range_size = {size}, @range_first_value = @first OUTPUT"
        )
    except ServerError as error:
        if error.number not in DENIED:
            raise
        raise sequence_behind(sequence.name, f"GRANT UPDATE ON OBJECT::{sequence.name} to this user.") from error
