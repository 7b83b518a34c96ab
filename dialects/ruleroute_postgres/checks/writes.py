"""The statements that change users' tables: the load, and the counters."""

from collections.abc import Sequence

from ruleroute.model.row_steps import State
from ruleroute.sql.counters import Values, counters, severity, written
from ruleroute.sql.helper_columns import ROW, RULE
from ruleroute_postgres.checks.origins import address
from ruleroute_postgres.checks.renderer import PostgresRenderer
from ruleroute_postgres.checks.sequences import next_value
from ruleroute_postgres.checks.table import STALE_COUNTERS
from ruleroute_postgres.sql.text import bracketed, qualified, quote, quote_all


def _values(renderer: PostgresRenderer, state: State, columns: Sequence[str]) -> Values:
    table = renderer.table
    check = table.check
    assert check.target
    given = written(table, table[state], columns, _counters([renderer]))
    values = dict(zip(columns, given.values, strict=True))
    for name in columns:
        if name in check.omissible and check.target.columns[name].sequenced and not check.is_counter(name):
            numbered = f"CASE WHEN {table.is_absent(name, 'r')} THEN {next_value(table, name)} END"
            values[name] = f"coalesce({values[name]}, {numbered})"
    return Values(list(values.values()), given.rows)


def insert(renderer: PostgresRenderer) -> str:
    """Columns that the source lacks are left to the target's defaults."""
    check = renderer.table.check
    given = _values(renderer, State.NEW, check.loaded)
    sql = (
        f"INSERT INTO {qualified(check.name)} ({quote_all(check.loaded)}) OVERRIDING SYSTEM VALUE\n"
        f"SELECT {', '.join(given.values)}\nFROM {given.rows}"
    )
    if renderer.table.plan.updates_first and check.updated:  # the parts of a WITH run in no given order
        sql += f"\nWHERE (SELECT count(*) FROM {renderer.table['updated']}) >= 0"
    # The target numbers them, and its triggers see them, in the file's order.
    if check.feed and (check.target_filled or check.filled_if_omitted or (check.target and check.target.triggers)):
        sql += f"\nORDER BY r.{ROW}"
    return sql


def _update(renderer: PostgresRenderer) -> str:
    table = renderer.table
    columns = table.check.updated
    given = _values(renderer, State.CHANGED, columns)
    settings = ", ".join(f"{quote(name)} = {value}" for name, value in zip(columns, given.values, strict=True))
    return f"UPDATE {table.target} AS t SET {settings}\nFROM {given.rows}\nWHERE {table.same_row('t', 'r')}"


def together(group: Sequence[PostgresRenderer]) -> str:
    """Foreign keys are tested at the end of a statement, so one does it all. It counts inserts and updates in turn."""
    statements = {}
    counts = []
    for renderer in group:
        table = renderer.table
        counts.append(f"(SELECT count(*) FROM {table['inserted']})")
        if table.plan.merges and table.check.updated:
            statements[table["updated"]] = _update(renderer)
            counts.append(f"(SELECT count(*) FROM {table['updated']})")
        else:
            counts.append("0")
        statements[table["inserted"]] = insert(renderer)
    definitions = ",\n".join(f"{name} AS {bracketed(f'{sql} RETURNING 1')}" for name, sql in statements.items())
    return f"WITH {definitions}\nSELECT {', '.join(counts)}"


def update_counters(readers: Sequence[PostgresRenderer]) -> str:
    """For one source, over all the targets that read it. Only rows whose counters change are written."""
    check = readers[0].table.check
    assert check.source is not None
    return (
        f"UPDATE {qualified(check.source.name)} AS s\n"
        f"SET {', '.join(f'{name} = c.{name}' for name in check.counters)}\n"
        f"FROM {bracketed(_counters(readers))} AS c\n"
        f"WHERE {address(check.source, 's')} = c.{ROW}\n"
        f"  AND ({quote_all(check.counters, 's.')}) IS DISTINCT FROM ({quote_all(check.counters, 'c.')})"
    )


def _counters(readers: Sequence[PostgresRenderer]) -> str:
    graded = []
    for reader in readers:
        grade = f"CASE WHEN f.{RULE} <> {STALE_COUNTERS} THEN {severity(reader)} END"
        graded.append(f"SELECT f.{ROW}, {grade} AS severity FROM {reader.table['found']} AS f")
    return counters(graded)
