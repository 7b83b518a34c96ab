"""Picks out, in one pass, the rows of a large table that may break a rule. Most checks then look at those alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ruleroute.model import gate_rules
from ruleroute.model.check_plan import Check, DuplicateCheck, OrphanCheck, RowCheck
from ruleroute.model.conditions import all_expressions
from ruleroute.model.expression import Op
from ruleroute.model.row_steps import Needs
from ruleroute.sql.helper_columns import FAULTS, ROW
from ruleroute.support.grouping import grouped
from ruleroute_postgres.checks.graph import PostgresGraph
from ruleroute_postgres.checks.jobs import Jobs
from ruleroute_postgres.checks.renderer import PostgresRenderer
from ruleroute_postgres.checks.searches import Among, parent_keys, suspected
from ruleroute_postgres.checks.shortcuts import surely_passes, without_wider_lists
from ruleroute_postgres.checks.table import PostgresTable, Screen
from ruleroute_postgres.sql.text import literal, quote_all

_OF_FAULTS = gate_rules.IsMalformed | gate_rules.IsUnconverted


def screen(graph: PostgresGraph, table: PostgresTable, jobs: Jobs) -> None:
    """Sets the table's screen, once its `rows` are there."""
    table.screen = None
    if not table.is_large or table.is_wide or table.is_crowded or not (graph.temporary or table.is_in_place):
        return
    renderer = graph.renderer(table)
    checks = [check for check in table.plan.checks if _can_screen(table, check)]
    screened: list[Check] = [check for check in checks if isinstance(check, RowCheck)]
    is_utf8 = jobs.own.info.parameter_status("server_encoding") == "UTF8"
    tests = [*_row_tests(renderer, screened, is_utf8=is_utf8), *renderer.stale_counters]
    others = []
    for check in checks:
        if isinstance(check, OrphanCheck) and (keys := parent_keys(table, check, jobs.own)):
            screened.append(check)
            tests.append(f"NOT {_is_among([keys])}")
        elif not isinstance(check, RowCheck):
            others.append(check)
    found = list(suspected(graph, table, others, jobs))
    for check, _ in found:
        screened.append(check)
        if isinstance(check, DuplicateCheck):
            tests += (f"{table.column(name)} IS NULL" for name in check.required)
    tests += map(_is_among, grouped((among for _, among in found if among.elements), lambda a: a.value).values())
    test = "\nOR ".join(tests) or "false"
    if table.has_faults:
        test = f"CASE WHEN {FAULTS} IS NULL THEN {test} ELSE true END"
    table.screen = Screen(
        f"SELECT {quote_all(_columns(table, screened))} FROM {renderer.rows}\nWHERE {test}",
        frozenset(check.number for check in screened),
        {check.number: _is_among([among]) for check, among in found if isinstance(check, OrphanCheck)},
    )


def _is_among(lists: Sequence[Among]) -> str:
    """They are for one value. A constant array is hashed."""
    array = "{" + ",".join(among.elements for among in lists) + "}"
    return f"(({lists[0].value}) = ANY ({literal(array)}::{lists[0].type}[]))"


def _can_screen(table: PostgresTable, check: Check) -> bool:
    routed = check.rule
    if isinstance(routed, gate_rules.GateRule):
        return isinstance(routed.test, _OF_FAULTS)
    if check.is_isolated or routed.reads.subquery or _reads_whole_row(check):
        return False
    if isinstance(check, OrphanCheck):
        return not (table.plan.cascade and check in table.plan.cascade.references)
    if isinstance(check, DuplicateCheck):
        return check.compares and not check.reads_unloaded
    return isinstance(check, RowCheck)


def _reads_whole_row(check: Check) -> bool:
    nodes = (node for part in all_expressions(check.rule.condition, check.rule.where) for node in part.tree.walk())
    named = check.rule.reads.columns
    return any(node.op is Op.STAR or (node.op in (Op.NAME, Op.OWN) and node.text not in named) for node in nodes)


def _row_tests(renderer: PostgresRenderer, checks: Sequence[Check], *, is_utf8: bool) -> Iterator[str]:
    """For a row whose values have all converted."""
    target = renderer.table.check.target
    for check in without_wider_lists(checks):
        if not isinstance(check.rule, gate_rules.GateRule):
            test = renderer.row_check(replace(check, needs=Needs(given=check.needs.given)))
            passes = surely_passes(check.rule, target) if target and is_utf8 else None
            yield f"CASE WHEN {passes} THEN false ELSE {test} END" if passes else test


def _columns(table: PostgresTable, checks: Sequence[Check]) -> list[str]:
    """No others are copied, since they may be large."""
    own = table.check
    names = [*own.key, *own.counters, *own.ordering_columns, *own.omissible]
    for check in checks:
        names += check.rule.reads.columns
        if isinstance(check, DuplicateCheck):
            names += check.one_per
    return list(dict.fromkeys([ROW, *table.helper_columns, *names]))
