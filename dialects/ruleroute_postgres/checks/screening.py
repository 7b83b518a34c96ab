"""Spares the checks of a large table what they need not do, and runs the longest of them side by side."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ruleroute.model import gate_rules
from ruleroute.model.check_plan import Check, DuplicateCheck, OrphanCheck, RowCheck, RowChecks
from ruleroute.model.row_steps import Needs
from ruleroute.sql.graph.relations import Relation, as_one_query, union
from ruleroute.sql.helper_columns import ROW
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.jobs import Jobs
from ruleroute_postgres.checks.origins import id_type
from ruleroute_postgres.checks.parents import lacks_listed_parent
from ruleroute_postgres.checks.renderer import PostgresRenderer
from ruleroute_postgres.checks.searches import searches
from ruleroute_postgres.checks.shortcuts import surely_passes, without_wider_lists
from ruleroute_postgres.checks.table import PostgresTable, Screen
from ruleroute_postgres.sql.syntax import SYNTAX
from ruleroute_postgres.sql.text import literal

_OF_FAULTS = gate_rules.IsMalformed | gate_rules.IsUnconverted
# A scan with so many rules takes longer than a key.
_LONG_SCAN = 10
# The planner takes sorting a table by its texts for cheaper than it is.
_SEARCHING = {"enable_mergejoin": "off"}


def screen(graph: PostgresGraph, table: PostgresTable, jobs: Jobs, create: Callable[[Relation], None] | None) -> None:
    """Sets the table's screen, once its `rows` are there. A run that has work tables makes them by `create`."""
    table.screen = Screen()
    if not table.is_large:
        return
    renderer = graph.renderer(table)
    (scan,) = (step for step in table.plan.steps if isinstance(step, RowChecks))
    checks = [check for check in table.plan.checks if not check.is_isolated]
    for check in checks:
        if isinstance(check, OrphanCheck) and (test := lacks_listed_parent(table, check, jobs.own)):
            table.screen.listed[check.number] = test
    is_utf8 = jobs.own.info.parameter_status("server_encoding") == "UTF8"
    table.screen.tests.extend(_quick_tests(renderer, scan, is_utf8=is_utf8))
    if jobs.most == 1 or not table.is_in_place:
        return
    others = [check for check in checks if check.number not in table.screen.listed and _is_alike_elsewhere(check)]
    own = renderer.in_one_scan(scan) if create and not table.is_crowded else []
    wanted = list(searches(renderer, others, jobs, is_busy=len(own) >= _LONG_SCAN))

    def scan_rows() -> None:
        assert create
        create(Relation(table["scanned"], union(renderer.row_checks(scan))))
        table.screen.has_scanned = True

    rows = list(graph.prepared(table))  # another connection does not see the run's views
    queries = [as_one_query(rows, search.query, SYNTAX) for search in wanted]
    results = jobs.run(queries, _SEARCHING, scan_rows if own else None)
    for search, ((count, *arrays),) in zip(wanted, results, strict=True):
        table.screen.count = table.screen.count if count is None else count
        for check, ids in zip(search.checks, arrays, strict=True):
            if ids != "":
                table.screen.suspects[check.number] = f"{ROW} = ANY ({literal(ids or '{}')}::{id_type(table)}[])"


def _quick_tests(renderer: PostgresRenderer, scan: RowChecks, *, is_utf8: bool) -> Iterator[str]:
    """A row that breaks one of the scan's rules passes one of them, unless it has a value that did not convert."""
    table = renderer.table
    target = table.check.target
    for check in without_wider_lists(renderer.in_one_scan(scan)):
        if not (isinstance(check.rule, gate_rules.GateRule) and isinstance(check.rule.test, _OF_FAULTS)):
            test = renderer.row_flag(replace(check, needs=Needs(given=check.needs.given)))
            passes = surely_passes(check.rule, target) if target and is_utf8 and isinstance(check, RowCheck) else None
            yield f"CASE WHEN {passes} THEN false ELSE {test} END" if passes else test


def _is_alike_elsewhere(check: Check) -> bool:
    """Another connection has a clock and a session of its own."""
    reads = check.rule.reads
    is_simple = isinstance(check, OrphanCheck | DuplicateCheck)
    return is_simple and not (reads.behaviour.clock or reads.behaviour.unstable or reads.subquery)
