"""One query for all that the gate wants to know of a graph, and its rows as tallies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

from ruleroute.diagnostics import RunError
from ruleroute.model.check_plan import Check, DuplicateCheck, OrphanCheck
from ruleroute.model.names import TableName
from ruleroute.model.row_steps import COUNTED
from ruleroute.model.tally import Tally
from ruleroute.sql import bonds
from ruleroute.sql.graph.findings import GraphRenderer
from ruleroute.sql.graph.graph import Graph
from ruleroute.sql.graph.relations import without
from ruleroute.sql.graph.targets import is_as_given, not_inserted
from ruleroute.sql.helper_columns import ROW, RULE, STATE
from ruleroute.sql.renderer import any_of
from ruleroute.sql.scope import EngineTable
from ruleroute.sql.table import RunTable, listed


class Count(IntEnum):
    """These stand where a rule's number would. All but the last are fields of Tally."""

    INPUT = -1
    REJECTED = -2
    REPEATED = -3
    DUPLICATES = -4
    ORPHANS = -5
    NEW = -6
    CHANGED = -7
    UNCHANGED = -8
    STALE = -9
    GONE = -10
    UNPLACED = -12
    UNSETTLED = -11


# A table's measures are numbered downwards from here, two for each rule.
_FIRST_MEASURE = -100


def counts_query(graph: Graph[EngineTable], tables: Iterable[EngineTable] | None = None, *, loading: bool) -> str:
    """For rows of a table's number, a rule's number or a Count, and how many there are."""
    queries = []
    for table in graph.tables.values() if tables is None else tables:
        number = table.plan.number
        renderer = graph.renderer(table)
        queries.append(f"SELECT {number}, {RULE}, COUNT(*) FROM {table['found']} GROUP BY {RULE}")
        counted = _of_checks(renderer)
        if loading:
            counted |= _of_load(renderer)
        queries += [f"SELECT {number}, {kind}, COUNT(*) {rows}" for kind, rows in counted.items()]
        if table.plan.measures:
            queries += renderer.as_rows(list(_aggregates(renderer)), _FIRST_MEASURE)
    return "\nUNION ALL ".join(queries)


def tallies(graph: Graph[EngineTable], rows: Iterable[tuple[int, int, int]]) -> dict[TableName, Tally]:
    by_table: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for number, kind, count in rows:
        by_table[number][kind] = count
    return {name: _tally(table, by_table[table.plan.number]) for name, table in graph.tables.items()}


def _tally(table: RunTable, counts: dict[int, int]) -> Tally:
    if counts[Count.UNSETTLED]:
        raise RunError(
            f"cannot tell which rows of {table.check.name} fall with their rejected parents.\n"
            "  Give the referenced columns an E `unique` rule, and the references no `tolerate`."
        )
    totals = {kind.name.lower(): counts[kind] for kind in Count if kind is not Count.UNSETTLED}
    measured = [counts[_FIRST_MEASURE - at] for at in range(2 * len(table.plan.measures))]
    return table.tally(counts, totals, measured)


def _aggregates(renderer: GraphRenderer[EngineTable]) -> Iterator[str]:
    for node in renderer.table.plan.measures:
        applies = renderer.applies(node)
        yield renderer.syntax.count_where(applies)
        yield renderer.measure(node, applies)


def _of_checks(renderer: GraphRenderer[EngineTable]) -> dict[Count, str]:
    """Each is what follows COUNT(*)."""
    table = renderer.table
    counts = {Count.INPUT: renderer.input_rows, Count.REJECTED: f"FROM {table['rejected']}"}
    if table.plan.collapses:
        counts[Count.REPEATED] = f"FROM {table['repeated']}"
    if keys := [_duplicates(table, check) for check in table.plan.checks if isinstance(check, DuplicateCheck)]:
        counts[Count.DUPLICATES] = f"FROM (SELECT DISTINCT {ROW} FROM ({' UNION ALL '.join(keys)}) AS f) AS r"
    if references := [check for check in table.plan.checks if isinstance(check, OrphanCheck)]:
        orphans = f"SELECT DISTINCT {ROW} FROM {table['found']} WHERE {_of_rules(table, references)}"
        counts[Count.ORPHANS] = f"FROM ({orphans}) AS r"
    if unplaced := bonds.unplaced(table):
        counts[Count.UNPLACED] = f"FROM {renderer.rows} WHERE {unplaced}"
    if table.plan.cascade:
        counts[Count.UNSETTLED] = f"FROM {table['settled']} JOIN {table['rejected']} USING ({ROW})"
    return counts


def _of_rules(table: RunTable, checks: Sequence[Check]) -> str:
    """A row on which a rule has raised an error is neither a duplicate nor an orphan."""
    tests = [f"{RULE} IN ({any_of([check.number for check in checks])})"]
    for check in checks:
        if check.is_isolated:
            raised = table[f"raised_{check.number}"]
            tests.append(f"({RULE} <> {check.number} OR {ROW} NOT IN (SELECT {ROW} FROM {raised}))")
    return " AND ".join(tests)


def _duplicates(table: RunTable, check: DuplicateCheck) -> str:
    finding = table.syntax.outer("f")
    found = f"SELECT {ROW} FROM {table['found']} AS {finding} WHERE {_of_rules(table, [check])}"
    if not check.required:
        return found
    has_key = table.syntax.none_null(table.column(name, "r") for name in check.required)
    return f"{found} AND EXISTS (SELECT 1 FROM {table['rows']} AS r WHERE r.{ROW} = {finding}.{ROW} AND {has_key})"


def _of_load(renderer: GraphRenderer[EngineTable]) -> dict[Count, str]:
    table = renderer.table
    bracketed = renderer.syntax.bracketed
    counts = {}
    if table.can_miss_rows:
        stands = f"EXISTS (SELECT 1 FROM {table.target} AS t WHERE {is_as_given(table)})"
        counts[Count.GONE] = f"FROM {table['rows']} AS r WHERE {renderer.is_seen()} AND NOT {stands}"
    if table.plan.merges:
        passed = bracketed(without(table["rows"], table["rejected"]))
        for name, states in COUNTED.items():
            counts[Count[name.upper()]] = f"FROM {passed} AS r WHERE {STATE} IN {listed(states)}"
    else:
        # All rows, less the few that are not inserted.
        counts[Count.NEW] = f"- (SELECT COUNT(DISTINCT {ROW}) FROM {not_inserted(table)} AS x) FROM {table['rows']}"
        counts[Count.UNCHANGED] = f"FROM {bracketed(without(table['copies'], table['rejected']))} AS r"
    return counts
