"""The relations that set a table's rows beside the target's: before they are judged, and after."""

from collections.abc import Iterator

from ruleroute.model.check_plan import Sight
from ruleroute.model.row_steps import FindCopies, State
from ruleroute.sql.graph.findings import GraphRenderer
from ruleroute.sql.graph.relations import Relation, union, view, without
from ruleroute.sql.helper_columns import ROW, STATE
from ruleroute.sql.scope import EngineTable
from ruleroute.sql.snapshots import as_left
from ruleroute.sql.table import RunTable, is_written_or_there


def beside_target(renderer: GraphRenderer[EngineTable]) -> Iterator[Relation]:
    table = renderer.table
    for step in table.plan.rows:
        if isinstance(step, FindCopies):
            yield from _copies(renderer, step)
            others = f"SELECT * FROM {table['others']}"
            yield from _as_seen(renderer, Sight.WITH_BATCH, others, f"{table['rows']} AS r")
    if table.plan.merges:
        current = f"(SELECT * FROM {table['rows']} WHERE {is_written_or_there()}) AS r"
        yield from _as_seen(renderer, Sight.WITH_BATCH, None, current)


def _copies(renderer: GraphRenderer[EngineTable], node: FindCopies) -> Iterator[Relation]:
    table = renderer.table
    listed = f"SELECT {table.syntax.quote_all([ROW, *table.check.match_reads])} FROM {table['rows']} AS r"
    in_target = f"SELECT 1 FROM {table.target} AS t"
    # The first test spares a first load the reading of its batch.
    copies = (
        f"{listed}\nWHERE EXISTS ({in_target})\n"
        f"  AND EXISTS ({in_target} WHERE {table.same_row('t', 'r')}\n    AND {renderer.find_copies(node)})"
    )
    if table.repeats_input:
        copies = union([f"{copies} AND {table.has_key('r')}", f"{listed} WHERE {renderer.is_seen()}"])
    yield Relation(table["copies"], copies)
    others = _unmatched(table, f"{table['copies']} AS r")
    if table.repeats_input:
        seen = f"SELECT 1 FROM {table['rows']} AS r WHERE {renderer.is_seen()}"
        others += f"\n  AND NOT EXISTS ({seen} AND {is_as_given(table)})"
    yield view(table["others"], others)
    if table.check.has_unloaded:
        yield view(table["standing"], _standing(table))


def is_as_given(table: RunTable) -> str:
    """Whether the target's row `t` has what the source itself gives for `r`."""
    assert table.plan.scan.recognise
    return table.identical(table.plan.scan.recognise.compared)


def _standing(table: RunTable) -> str:
    assert table.check.target
    quote_all = table.syntax.quote_all
    columns = table.check.target.columns
    own = [ROW, *table.check.carried, *table.helper_columns]
    uncopied = table.syntax.bracketed(without(table["rows"], table["copies"]))
    copied = (
        f"SELECT {quote_all(own, 'r.')}, {quote_all(columns, 't.')}\n"
        f"FROM {table['rows']} AS r JOIN {table.target} AS t ON {table.same_row('t', 'r')}\n"
        f"WHERE r.{ROW} IN (SELECT {ROW} FROM {table['copies']})"
    )
    return union([f"SELECT {quote_all([*own, *columns])} FROM {uncopied} AS r", copied])


def _unmatched(table: RunTable, rows: str) -> str:
    """The target's rows that none of these, called `r`, stands for."""
    matches = f"SELECT 1 FROM {rows} WHERE {table.same_row('t', 'r')}"
    return f"SELECT * FROM {table.target} AS t\nWHERE NOT EXISTS ({matches})"


def not_inserted(table: RunTable) -> str:
    """The ids of the rows that an insert passes over."""
    return f"(SELECT {ROW} FROM {table['rejected']} UNION ALL SELECT {ROW} FROM {table['copies']})"


def verdicts(renderer: GraphRenderer[EngineTable]) -> Iterator[Relation]:
    table = renderer.table
    yield Relation(table["rejected"], f"SELECT DISTINCT {ROW} {renderer.rejecting(table.plan.reject, table['found'])}")
    if not table.check.staged:
        return
    passing = without(table["rows"], table["rejected"])
    if not table.plan.merges:
        yield view(table["passing"], passing)
        yield view(table["new"], without(table["rows"], not_inserted(table)))
        old = f"SELECT * FROM {table.syntax.qualified(table.check.name)}"
        yield from _as_seen(renderer, Sight.AFTER, old, f"{table['new']} AS r")
        return
    yield view(table["passing"], f"{passing} AND {STATE} <> '{State.STALE}'")
    for state in (State.NEW, State.CHANGED):
        yield view(table[state], f"SELECT * FROM {table['passing']} WHERE {STATE} = '{state}'")
    current = f"(SELECT * FROM {table['passing']} WHERE {is_written_or_there()}) AS r"
    yield from _as_seen(renderer, Sight.AFTER, None, current)


def _as_seen(renderer: GraphRenderer[EngineTable], sight: Sight, old: str | None, new: str) -> Iterator[Relation]:
    """Old and new rows under the target's columns, if any subquery is going to read them.

    Without `old`, those are the target's rows that no new one replaces.
    """
    table = renderer.table
    if sight not in table.plan.read_as:
        return
    rows = table[f"{sight}_rows"]
    looked_up = table.plan.read_as[sight]
    replacing = () if old else table.check.match
    indexes = tuple(filter(renderer.can_index, dict.fromkeys([*looked_up, *replacing])))
    yield Relation(rows, renderer.as_target_rows(new), indexes=indexes)
    old = old or _unmatched(table, f"{rows} AS r")
    if table.plan.missing is not None:
        yield Relation(table[f"{sight}_left"], as_left(table, old), indexes=indexes)
        old = f"SELECT * FROM {table[f'{sight}_left']}"
    yield view(table[sight], union([old, f"SELECT * FROM {rows}"]))
