"""The statements that change users' tables: the load, and the counters.

They are plain INSERTs and UPDATEs, since a bulk load would pass over constraints and leave them untrusted.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName
from ruleroute.model.row_steps import State
from ruleroute.sql.counters import Values, counters, severity, written
from ruleroute.sql.helper_columns import ROW, STATE
from ruleroute.sql.syntax import one_if, where
from ruleroute_sqlserver.checks.helper_columns import BEFORE, REJECTED
from ruleroute_sqlserver.checks.renderer import SqlServerRenderer
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql.text import qualified, quote, quote_all
from ruleroute_sqlserver.sql.values import image


class Turn(NamedTuple):
    table: SqlServerTable
    # These go in as NULL, and are set last.
    postponed: set[str]


class Insert(NamedTuple):
    columns: list[str]
    sql: str


def passing(state: State) -> str:
    return f"r.{REJECTED} = 0 AND r.{STATE} = '{state}'"


def keeping_out(table: TableName) -> str:
    """Until the transaction ends, others can read the table, and their writes wait."""
    return f"SELECT TOP (1) 1 FROM {qualified(table)} WITH (TABLOCK, HOLDLOCK)"


def in_order(group: Sequence[SqlServerTable]) -> list[Turn]:
    """No foreign key is deferred here. So a table of a cycle goes first with NULL in its references to the others."""
    waiting = list(group)
    turns = []

    def cost(table: SqlServerTable) -> tuple[bool, int]:
        references = _references_ahead(table, waiting)
        return not all(references), len(references)

    while waiting:
        first = min(waiting, key=cost)
        turns.append(Turn(first, {columns[0] for columns in _references_ahead(first, waiting) if columns}))
        waiting.remove(first)
    return turns


def _references_ahead(table: SqlServerTable, waiting: Sequence[SqlServerTable]) -> list[list[str]]:
    """For each reference to another table that is still waiting, the columns that can be NULL meanwhile."""
    check = table.check
    assert check.target
    others = {other.check.name for other in waiting if other is not table}
    free = []
    if check.match:
        free = [name for name in check.loaded if name not in check.match_reads and not table.columns[name].not_null]
    references = []
    for constraint in check.target.constraints:
        key = constraint.condition
        if constraint.enforced and isinstance(key, ForeignKey) and key.parent in others:
            references.append([name for name in key.columns if name in free])
    return references


def _written(renderer: SqlServerRenderer, columns: Sequence[str]) -> Values:
    return written(renderer.table, renderer.table["rows"], columns, _counters(renderer))


def gives_identity(table: SqlServerTable, columns: Collection[str]) -> bool:
    return any(table.columns[name].sequenced and not table.columns[name].default for name in columns)


def inserts(renderer: SqlServerRenderer, postponed: Collection[str]) -> Iterator[Insert]:
    """Only a column that is left out does the target number, so rows that differ in that go apart.

    Those that bring their numbers come first, and move an identity past them.
    """
    optional = renderer.table.check.filled_if_omitted
    for count in range(len(optional) + 1):
        for left_out in combinations(optional, count):
            yield _insert(renderer, left_out, postponed)


def _insert(renderer: SqlServerRenderer, left_out: Collection[str], postponed: Collection[str]) -> Insert:
    table = renderer.table
    check = table.check
    columns = [name for name in check.loaded if name not in left_out]
    tests = [passing(State.NEW)]
    for name in check.filled_if_omitted:
        is_left = table.is_left_to_target(name, "r")
        tests.append(is_left if name in left_out else f"NOT ({is_left})")
    given = _written(renderer, columns)
    values = dict(zip(columns, given.values, strict=True))
    for name in values.keys() & postponed:  # a row without a key would not be found again
        values[name] = f"CASE WHEN {one_if(table.same_row('r', 'r'))} = 0 THEN {values[name]} END"
    sql = f"INSERT INTO {qualified(check.name)} ({quote_all(columns)})"
    sql += f"\nSELECT {', '.join(values.values())}\nFROM {given.rows}{where(tests)}"
    if check.feed and (check.target_filled or left_out):  # the target numbers them in the file's order
        sql += f"\nORDER BY r.{ROW}"
    return Insert(columns, sql)


def update(renderer: SqlServerRenderer, columns: Sequence[str], state: State) -> str:
    """It passes over a row that someone else has changed since it was judged."""
    table = renderer.table
    given = _written(renderer, columns)
    settings = ", ".join(f"{quote(name)} = {value}" for name, value in zip(columns, given.values, strict=True))
    tests = [passing(state)]
    if state is State.CHANGED:
        tests.append(f"r.{BEFORE} = {table.image_of(table.check.updated, 't')}")
    joined = f"FROM {given.rows}\nJOIN {qualified(table.check.name)} AS t ON {table.same_row('t', 'r')}"
    return f"UPDATE t SET {settings}\n{joined}{where(tests)}"


def update_counters(readers: Sequence[SqlServerRenderer]) -> str:
    """For one source, over all the targets that read it. Only rows whose counters change are written.

    A row has no address here, so it is known by its values. Where identical rows can have different findings, they
    are numbered on both sides.
    """
    check = readers[0].table.check
    assert check.source is not None
    columns = check.source_columns
    counts = ", ".join(f"COALESCE(c.{name}, 0) AS {name}" for name in check.counters)
    judged = "\nUNION ALL\n".join(
        f"SELECT image, ROW_NUMBER() OVER (PARTITION BY image ORDER BY o.{ROW}) AS twin, {counts}\n"
        f"FROM (SELECT {ROW}, {image(columns, 'o')} AS image FROM {reader.table['origin']} AS o) AS o\n"
        f"LEFT JOIN ({_counters(reader)}) AS c ON c.{ROW} = o.{ROW}"
        for reader in readers
    )
    sums = ", ".join(f"SUM({name}) AS {name}" for name in check.counters)
    totals = f"(SELECT image, twin, {sums} FROM (\n{judged}\n) AS judged GROUP BY image, twin) AS n"
    source = qualified(check.source.name)
    own = image(columns, "s")
    joined = f"{source} AS s\nJOIN {totals} ON n.image = {own} AND n.twin = 1"
    checks = [reader.table.check for reader in readers]
    if not check.source.primary_key and any(other.keeping or other.table.spec.collapse for other in checks):
        twins = f"{own} AS image, ROW_NUMBER() OVER (PARTITION BY {own} ORDER BY (SELECT NULL)) AS twin"
        numbered = f"(SELECT {', '.join(check.counters)}, {twins} FROM {source} AS s) AS s"
        joined = f"{numbered}\nJOIN {totals} ON n.image = s.image AND n.twin = s.twin"
    changes = " OR ".join(f"s.{name} IS NULL OR s.{name} <> n.{name}" for name in check.counters)
    return f"UPDATE s SET {', '.join(f'{name} = n.{name}' for name in check.counters)}\nFROM {joined}\nWHERE {changes}"


def _counters(renderer: SqlServerRenderer) -> str:
    return counters([f"SELECT f.{ROW}, {severity(renderer)} AS severity FROM {renderer.table['found']} AS f"])
