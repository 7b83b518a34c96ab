"""Carries out the Cascade of a group without a loop: one recursive query follows the rows from parent to child.

    early       the findings of all other rules
    candidates  the rows that pass those
    orphans     the findings of the references, with all candidates as parents
    members     the rows that are bound to others, each with the number of their set
    edges       each row that has just one parent, among the candidates, with that parent; and sets with their rows
    fallen      the orphans, the sets that have a rejected row, and all that falls with those
    settled     the other candidates

The findings that count are those with the settled rows as parents. If a settled row has one, the run stops.
"""

from collections.abc import Iterator, Sequence

from ruleroute.model.check_plan import OrphanCheck
from ruleroute.model.row_steps import State
from ruleroute.sql import bonds
from ruleroute.sql.graph.findings import Arriving, GraphRenderer
from ruleroute.sql.graph.relations import Relation, union, view, without
from ruleroute.sql.helper_columns import BOND, PULLS, ROW, STATE
from ruleroute.sql.renderer import Parents
from ruleroute.sql.scope import EngineTable
from ruleroute.sql.syntax import ALWAYS, NEVER, one_if
from ruleroute.sql.table import RunTable


def found_with_cascade(group: Sequence[GraphRenderer[EngineTable]], passing: Arriving) -> Iterator[Relation]:
    for renderer in group:
        yield from renderer.found(renderer.table["early"], passing)
        yield view(renderer.table["candidates"], _candidates(renderer))
        if renderer.table.plan.bonds:
            is_spoilt = one_if(_is_rejected(renderer, "early"))
            yield Relation(renderer.table["members"], bonds.members(renderer.scope, renderer.table, is_spoilt))
    yield from _fallen(group)
    fallen = group[0].table["fallen"]
    for renderer in group:
        table = renderer.table
        stands = f"NOT EXISTS (SELECT 1 FROM {fallen} AS x WHERE x.id = {_id(table, 'r')})"
        yield view(table["settled"], f"SELECT * FROM {table['candidates']} AS r\nWHERE {stands}")
    for renderer in group:
        table = renderer.table
        found = union([f"SELECT * FROM {table['early']}", *_orphans(renderer, _parents(group, "settled"))])
        if table.plan.bonds:
            yield Relation(table["unbound"], found)
            found = union([f"SELECT * FROM {table['unbound']}", *_bound(renderer, fallen)])
        yield Relation(table["found"], found)


def _is_rejected(renderer: GraphRenderer[EngineTable], part: str) -> str:
    return f"{ROW} IN (SELECT {ROW} {renderer.rejecting(renderer.table.plan.reject, renderer.table[part])})"


def _bound(renderer: GraphRenderer[EngineTable], fallen: str) -> Iterator[str]:
    table = renderer.table
    own = f"SELECT 1 {renderer.rejecting(table.plan.reject, table['unbound'])} AND f.{ROW} = {table.alias}.{ROW}"
    for check in table.plan.bonds:
        ids = bonds.in_set(check, table, f"{_set_id(table)} IN (SELECT id FROM {fallen})")
        yield renderer.flagging(check, [f"{ROW} IN ({ids})", f"NOT EXISTS ({own})"])


def _set_id(table: RunTable) -> str:
    """Of the member `m`."""
    return f"'set ' || {table.syntax.as_text(f'm.{BOND}')}"


def _candidates(renderer: GraphRenderer[EngineTable]) -> str:
    table = renderer.table
    query = without(table["rows"], table["early"], renderer.reject(table.plan.reject, table["early"], "x"))
    if table.plan.merges:
        query += f" AND {STATE} <> '{State.STALE}'"
    return query


def _fallen(group: Sequence[GraphRenderer[EngineTable]]) -> Iterator[Relation]:
    seeds = []
    edges = []
    for renderer in group:
        table = renderer.table
        if table.plan.bonds:
            row, members = _id(table, "m"), f"FROM {table['members']} AS m"
            seeds.append(
                f"SELECT {_set_id(table)} AS id {members} WHERE {PULLS} = 1 AND {_is_rejected(renderer, 'early')}"
            )
            edges.append(f"SELECT {row} AS child, {_set_id(table)} AS parent {members}")
            edges.append(f"SELECT {_set_id(table)}, {row} {members} WHERE {PULLS} = 1")
        if not (table.plan.cascade and table.plan.cascade.references):
            continue
        yield Relation(table["orphans"], union(_orphans(renderer, _parents(group, "candidates"))))
        seeds.append(f"SELECT {_id(table, 'f')} AS id {renderer.rejecting(table.plan.reject, table['orphans'])}")
        edges += [_edges(renderer, check) for check in table.plan.cascade.references]
    lead = group[0].table
    yield Relation(lead["edges"], union(edges), indexes=("parent",))
    yield from group[0].descend(seeds)


def _edges(renderer: GraphRenderer[EngineTable], check: OrphanCheck) -> str:
    table = renderer.table
    syntax = renderer.syntax
    parent = renderer.scope.tables[check.key.parent]
    tests = " AND ".join([_rejects(renderer, check), *renderer.orphan_check(check, None)])
    children = syntax.bracketed(f"SELECT * FROM {renderer.rows} WHERE {tests}")
    joined = syntax.joins(check.key, table.check.name, table.schema, "c", "p")
    return (
        f"SELECT {_id(table, 'c')} AS child, MIN({_id(parent, 'p')}) AS parent\n"
        f"FROM {children} AS c\nJOIN {parent['candidates']} AS p ON {joined}\n"
        f"GROUP BY c.{ROW} HAVING COUNT(*) = 1"
    )


def _rejects(renderer: GraphRenderer[EngineTable], check: OrphanCheck) -> str:
    """Whether the findings of this reference reject their rows."""
    reject = renderer.table.plan.reject
    if check.number in reject.tolerant:
        return renderer.is_beyond_tolerance(reject, check.number, renderer.table["orphans"])
    return ALWAYS if check.number in reject.strict else NEVER


def _orphans(renderer: GraphRenderer[EngineTable], parents: Arriving) -> list[str]:
    cascade = renderer.table.plan.cascade
    return [renderer.findings_of(check, parents) for check in cascade.references] if cascade else []


def _parents(group: Sequence[GraphRenderer[EngineTable]], part: str) -> Arriving:
    return {renderer.table.check.name: Parents(renderer.table[part]) for renderer in group}


def _id(table: RunTable, row: str) -> str:
    """Unique among the rows of all tables."""
    return f"'{table.plan.number} ' || {table.syntax.as_text(f'{row}.{ROW}')}"
