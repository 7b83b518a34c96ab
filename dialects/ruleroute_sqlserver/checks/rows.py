"""Executes a plan's row steps: fills `rows` from `origin`, and updates it."""

from collections.abc import Iterator

from ruleroute.model.row_steps import Collapse, Convert, FindCopies, Generate, MergeWithTarget, State
from ruleroute.sql.helper_columns import ROW, STATE
from ruleroute.sql.syntax import where
from ruleroute_sqlserver.checks.column_types import is_computed
from ruleroute_sqlserver.checks.computing import computing_generated, computing_mapped
from ruleroute_sqlserver.checks.conversions import converting, defaulting
from ruleroute_sqlserver.checks.helper_columns import BEFORE
from ruleroute_sqlserver.checks.renderer import SqlServerRenderer
from ruleroute_sqlserver.checks.statements import Statement
from ruleroute_sqlserver.sql.text import quote


def preparing(renderer: SqlServerRenderer) -> Iterator[Statement]:
    table = renderer.table
    if not table.has_origin:
        return
    action = f"read {table.check.table.source} for {table.check.name}"
    for step in table.plan.rows:
        match step:
            case Convert():
                yield from (Statement(sql, action) for sql in converting(table))
                yield from computing_mapped(table, action)
                yield from (Statement(sql, action) for sql in defaulting(table))
            case Collapse():
                repeats = renderer.collapse(step, table["rows"])
                yield Statement(f"DELETE FROM {table['rows']} WHERE {ROW} IN ({repeats})", action)
            case MergeWithTarget() | FindCopies():
                yield from (Statement(sql, action) for sql in _merging(renderer, step))
            case Generate():
                yield from computing_generated(table, step)


def _merging(renderer: SqlServerRenderer, node: MergeWithTarget | FindCopies) -> Iterator[str]:
    table = renderer.table
    if isinstance(node, MergeWithTarget):
        before = table.image_of(table.check.updated, "t")
        yield _taking_over(renderer, node, [f"{BEFORE} = {before}", f"{STATE} = {renderer.merge_with_target(node)}"])
    elif table.check.match:
        yield _taking_over(renderer, node, [f"{STATE} = '{State.UNCHANGED}'"]) + where([renderer.find_copies(node)])
    if table.repeats_input:
        yield f"UPDATE r SET {STATE} = '{State.SEEN}' FROM {table['rows']} AS r WHERE {renderer.is_seen()}"


def _taking_over(renderer: SqlServerRenderer, node: MergeWithTarget | FindCopies, more: list[str]) -> str:
    table = renderer.table
    settings = []
    for name, value in renderer.taken_over(node).items():
        column = table.columns[name]
        if column.storage and not is_computed(table.check, column):  # the others are computed afterwards
            settings.append(f"{quote(name)} = {value}")
    joined = f"FROM {table['rows']} AS r JOIN {table.target} AS t ON {table.same_row('t', 'r')}"
    return "UPDATE r SET " + ",\n    ".join([*settings, *more]) + f"\n{joined}"
