"""Keeps a target's sequences ahead of the values that a load gives their columns."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from psycopg import Connection

from ruleroute.checks.refusals import sequence_behind
from ruleroute.model.names import TableName
from ruleroute.model.schema import Column
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.sql.text import literal, qualified, quote

_NEXTVAL = re.compile(r"\(?nextval\(\(?('(?:[^']|'')+')(?:::text\))?::regclass\)\)?(::\w+)?")
_SEQUENCE = """
SELECT seqrelid::regclass::text, seqincrement > 0, seqmin, seqmax,
       has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE'),
       has_sequence_privilege(seqrelid, 'USAGE')
FROM pg_catalog.pg_sequence WHERE seqrelid = ({})::regclass"""


class _Sequence(NamedTuple):
    name: str
    ascends: bool
    least: int
    most: int
    may_set: bool
    may_use: bool

    def is_before(self, one: int, other: int) -> bool:
        return one < other if self.ascends else one > other


def _numbered(table: PostgresTable, name: str) -> tuple[TableName, Column]:
    """The column that has the sequence. An identity belongs to the top of the partitions, or to a view's table."""
    target = table.check.target
    assert target
    column = target.columns[name]
    if column.default:
        return target.name, column
    if target.base:
        return target.base.table.name, replace(column, name=target.base.names[name])
    above = [other for other in table.schema.ancestors(target) if other.kind == "partitioned"]
    top = above[-1] if above else target
    return top.name, top.columns[name]


def _sequence(owner: TableName, column: Column) -> str | None:
    """SQL for the name of the one whose values the column takes as they are."""
    if column.default:
        found = _NEXTVAL.fullmatch(column.default)
        return found[1] if found else None
    return f"pg_get_serial_sequence({literal(qualified(owner))}, {literal(column.name)})"


def next_value(table: PostgresTable, name: str) -> str:
    owner, column = _numbered(table, name)
    value = column.default or f"nextval({_sequence(owner, column)})"
    return f"({value})::{column.storage}"


def move_sequences(connection: Connection[Any], table: PostgresTable) -> None:
    """Before the rows are written, so that nobody takes one of their values meanwhile."""
    for name in table.check.loaded:
        owner, column = _numbered(table, name)
        is_number = re.match("smallint|integer|bigint|numeric", column.storage)
        if column.sequenced and is_number and (sequence := _sequence(owner, column)):
            for row in connection.execute(_SEQUENCE.replace("{}", sequence)).fetchall():
                _move(connection, table, quote(name), _Sequence(*row))


def _move(connection: Connection[Any], table: PostgresTable, column: str, sequence: _Sequence) -> None:
    name = literal(sequence.name)
    furthest = "max" if sequence.ascends else "min"
    behind = "<" if sequence.ascends else ">"

    def furthest_in(rows: str) -> str:
        in_range = f"{column} BETWEEN {sequence.least} AND {sequence.most}"
        return f"SELECT {furthest}({column})::bigint FROM {rows} AS r WHERE {in_range}"

    (loaded,) = connection.execute(furthest_in(table["new"])).fetchall()[0]
    if loaded is None:
        return
    if sequence.may_set:
        lags = f"last_value {behind} {loaded} OR last_value = {loaded} AND NOT is_called"
        connection.execute(f"SELECT setval({name}, {loaded}) FROM {sequence.name} WHERE {lags}")
        return
    if sequence.may_use:  # one that has been restarted says where it stands only by giving a value
        reached = f"SELECT coalesce(pg_sequence_last_value({name}), nextval({name}))"
    else:  # it cannot be read, but has no further to go than before
        reached = furthest_in(table.target)
    (last,) = connection.execute(reached).fetchall()[0]
    if last is None or sequence.is_before(last, loaded):
        raise sequence_behind(sequence.name, f"GRANT SELECT, UPDATE ON SEQUENCE {sequence.name} to this role.")
