"""Carries out the Cascade of a group without a loop: one recursive query follows the rows from parent to child.

    early       the findings of all other rules
    candidates  the rows that pass those
    orphans     the findings of the references, with all candidates as parents
    edges       each row that has just one parent, among the candidates, with that parent
    fallen      the orphans and their descendants
    settled     the other candidates

The findings that count are those with the settled rows as parents. If a settled row has one, the run stops.
"""

from collections.abc import Iterator, Sequence

from ruleroute.model.check_plan import OrphanCheck
from ruleroute.model.row_steps import State
from ruleroute.sql.graph.findings import Arriving, GraphRenderer
from ruleroute.sql.graph.relations import Relation, union, view, without
from ruleroute.sql.helper_columns import ROW, STATE
from ruleroute.sql.renderer import Parents
from ruleroute.sql.scope import EngineTable
from ruleroute.sql.syntax import ALWAYS, NEVER
from ruleroute.sql.table import RunTable


def found_with_cascade(group: Sequence[GraphRenderer[EngineTable]], passing: Arriving) -> Iterator[Relation]:
    for renderer in group:
        yield from renderer.found(renderer.table["early"], passing)
        yield view(renderer.table["candidates"], _candidates(renderer))
    yield from _fallen(group)
    fallen = group[0].table["fallen"]
    for renderer in group:
        table = renderer.table
        stands = f"NOT EXISTS (SELECT 1 FROM {fallen} AS x WHERE x.id = {_id(table, 'r')})"
        yield view(table["settled"], f"SELECT * FROM {table['candidates']} AS r\nWHERE {stands}")
    for renderer in group:
        last = _orphans(renderer, _parents(group, "settled"))
        yield Relation(renderer.table["found"], union([f"SELECT * FROM {renderer.table['early']}", *last]))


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
        if table.plan.cascade is None:
            continue
        yield Relation(table["orphans"], union(_orphans(renderer, _parents(group, "candidates"))))
        seeds.append(f"SELECT {_id(table, 'f')} AS id {renderer.rejecting(table.plan.reject, table['orphans'])}")
        edges += [_edges(renderer, check) for check in table.plan.cascade.references]
    lead = group[0].table
    yield Relation(lead["edges"], union(edges), indexes=("parent",))
    descent = "\nUNION\n".join([*seeds, f"SELECT child FROM {lead['edges']} JOIN fallen ON parent = id"])
    yield Relation(lead["fallen"], f"WITH RECURSIVE fallen AS {lead.syntax.bracketed(descent)}\nSELECT id FROM fallen")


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
