"""The columns of a run's temporary tables, and the copy of a source into them."""

from collections.abc import Iterator

from ruleroute.diagnostics import refusal
from ruleroute.model.batch import Query
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.schema import Column
from ruleroute.sql.helper_columns import (
    ABSENT,
    BOND,
    CAUSE,
    FAULTS,
    FILE,
    FIRST_ROW,
    FIRST_RUN,
    IDENTITY,
    KEYLESS,
    LINE,
    MALFORMED,
    PULLS,
    RECORD,
    ROW,
    RULE,
    STATE,
)
from ruleroute.sql.syntax import where
from ruleroute_sqlserver.checks.column_types import is_left_to_server
from ruleroute_sqlserver.checks.helper_columns import BEFORE, REJECTED, VALUES
from ruleroute_sqlserver.checks.statements import Statement
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.sql.text import TEXT, literal, qualified, quote, quote_all
from ruleroute_sqlserver.sql.values import definition

_MOST_COLUMNS = 1024
_NUMBERING = "ROW_NUMBER() OVER (ORDER BY (SELECT NULL))"
# Left to itself, a temporary table's text has the collation of tempdb.
_NOTE = f"{TEXT} COLLATE DATABASE_DEFAULT NULL"
_STATE = f"{STATE} varchar(9) COLLATE DATABASE_DEFAULT NOT NULL"


def copying(table: SqlServerTable) -> Iterator[Statement]:
    """The one read of the source. A feed's `origin` is only created."""
    check = table.check
    scan = table.plan.scan
    action = f"read {scan.source}"
    chosen = []
    if scan.batch:
        chosen.append(f"s.{quote(scan.batch.column)} = {literal(scan.batch.value)}")
    source = f"FROM {qualified(scan.source)} AS s{where(chosen)}"
    yield Statement(f"CREATE TABLE {table['found']} ({ROW} bigint NULL, {RULE} int NOT NULL, {CAUSE} {_NOTE})", action)
    if table.plan.bonds:
        columns = f"{RULE} int NOT NULL, {ROW} bigint NOT NULL, {BOND} bigint NOT NULL, {PULLS} int NOT NULL"
        yield Statement(f"CREATE TABLE {table['members']} ({columns})", action)
    if check.source is None or check.target is None:
        own = f"{_NUMBERING} AS {ROW}, CAST('new' AS varchar(9)) AS {STATE}, 0 AS {REJECTED}"
        yield Statement(f"SELECT {own}, s.*\nINTO {table['rows']}\n{source}", action)
        return
    if table.has_origin:
        yield Statement(creation(table["origin"], _origin_columns(table)), action)
        if not check.feed:
            names = quote_all(check.source.columns)
            yield Statement(
                f"INSERT INTO {table['origin']} ({ROW}, {names})\nSELECT {_NUMBERING}, {names}\n{source}", action
            )
    else:
        yield Statement(creation(table["rows"], row_columns(table)), action)
        values = "".join(f", s.{quote(column.name)}" for column in _read_by_rules(table))
        yield Statement(f"INSERT INTO {table['rows']}\nSELECT {_NUMBERING}, 'new', 0{values}\n{source}", action)


def require_room(table: SqlServerTable) -> None:
    """Refuses a table whose columns, with a run's own, are more than a temporary table can have."""
    check = table.check
    if check.source is None or check.target is None:
        return
    widest = 1 + len(row_columns(table))
    if table.has_origin:
        widest = max(widest, 1 + len(_origin_columns(table)))
    if widest > _MOST_COLUMNS:
        raise refusal(
            f"a run on {check.name} takes a temporary table of {widest:,} columns, "
            f"and SQL Server allows {_MOST_COLUMNS:,}",
            check.table.spec.place,
            f"Go through a view that leaves out {widest - _MOST_COLUMNS:,} of its columns.",
        )


def _origin_columns(table: SqlServerTable) -> list[str]:
    """A file's rows fill them by position."""
    assert table.check.source
    columns: list[str] = []
    if isinstance(table.check.feed, ReplayFeed):
        columns += [f"{IDENTITY} {_NOTE}", *(f"{name} bigint NULL" for name in (FIRST_RUN, FIRST_ROW, KEYLESS))]
    if table.check.feed:
        columns.append(f"{LINE} bigint NULL")
        columns += (f"{name} {_NOTE}" for name in (FILE, RECORD, MALFORMED, ABSENT))
    if table.is_packed:
        return [*columns, f"{VALUES} {_NOTE}"]
    return [*columns, *map(definition, table.check.source.columns.values())]


def row_columns(table: SqlServerTable) -> list[str]:
    columns = [_STATE, f"{REJECTED} int NOT NULL"]
    if not table.has_origin:
        return [*columns, *map(definition, _read_by_rules(table))]
    notes = [fault for name, fault in table.faults.items() if name not in table.packed_faults]
    if table.packed_faults:
        notes.append(FAULTS)
    columns.append(f"{BEFORE} varbinary(32) NULL")
    columns += (f"{name} {_NOTE}" for name in (*notes, *fed_columns(table)))
    for name, column in table.columns.items():
        if is_left_to_server(table.check, column):
            columns.append(f"{quote(name)} AS {column.generated}")
        else:
            columns.append(definition(column))
    return columns


def fed_columns(table: SqlServerTable) -> list[str]:
    """What `rows` takes over from a feed."""
    if not table.check.feed:
        return []
    return [MALFORMED, ABSENT] if table.check.omissible else [MALFORMED]


def _read_by_rules(table: SqlServerTable) -> list[Column]:
    check = table.check
    read = {*check.key, *check.ordering_columns, *(name for r in check.all_rules for name in r.reads.columns)}
    # A subquery may name a column of the row without that being certain.
    whole = any(r.reads.subquery or isinstance(r.rule.batch, Query) for r in check.all_rules)
    return [column for column in table.columns.values() if column.name in read or whole]


def creation(name: str, columns: list[str]) -> str:
    return f"CREATE TABLE {name} (\n    " + ",\n    ".join([f"{ROW} bigint NOT NULL PRIMARY KEY", *columns]) + "\n)"
