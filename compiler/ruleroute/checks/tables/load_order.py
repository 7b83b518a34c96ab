"""Puts a run's tables in order: parents before children, and those that depend on each other together."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import ForeignKey
from ruleroute.model.names import TableName
from ruleroute.support.ordering import in_turn

_Group = tuple[TableName, ...]


def in_load_order(checks: Mapping[TableName, TableCheck], staged: set[TableName]) -> tuple[tuple[TableCheck, ...], ...]:
    """Only the `staged` tables change, so only they wait for each other."""
    parents = {name: _parents(check) & staged for name, check in checks.items()}
    groups = []
    for names in _parents_first(parents):
        groups.append(tuple(checks[name] for name in in_turn({name: _referred(checks[name]) for name in names})))
    return tuple(groups)


def _referred(check: TableCheck) -> set[TableName]:
    """A parent that reads its children still comes before them."""
    return {routed.condition.parent for routed in check.rules if isinstance(routed.condition, ForeignKey)}


def _parents(check: TableCheck) -> set[TableName]:
    if not check.staged:
        return set()
    parents = {table for routed in check.rules for table in routed.reads.tables}
    if check.target:
        parents |= {c.condition.parent for c in check.target.constraints if isinstance(c.condition, ForeignKey)}
    return parents


def _parents_first(parents: Mapping[TableName, set[TableName]]) -> list[_Group]:
    """A topological order in which the tables of a cycle stand together."""
    group_of: dict[TableName, _Group] = {name: (name,) for name in parents}
    while True:
        graph = {}
        for group in group_of.values():
            needed = {group_of[parent] for name in group for parent in parents[name]}
            graph[group] = sorted(needed - {group})
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            _, cycle = error.args
            merged = tuple(sorted({name for group in cycle for name in group}))
            group_of.update(dict.fromkeys(merged, merged))
