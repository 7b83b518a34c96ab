"""Picks out, in one pass, the rows that may break a rule. Most checks then look at those alone."""

from collections.abc import Iterator
from dataclasses import replace

from ruleroute.model import gate_rules
from ruleroute.model.check_plan import Check, DuplicateCheck, OrphanCheck, RowCheck
from ruleroute.model.row_steps import Needs
from ruleroute.sql.graph.findings import Arriving, GraphRenderer
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import MALFORMED
from ruleroute.sql.renderer import Parents
from ruleroute.sql.syntax import where
from ruleroute_duckdb.checks.table import DuckDbTable

Renderer = GraphRenderer[DuckDbTable]
_OF_FAULTS = gate_rules.IsMalformed | gate_rules.IsUnconverted


def is_screened(table: DuckDbTable, check: Check) -> bool:
    """A key or a reference only where the target is empty, and where nothing in it is computed."""
    if check.is_isolated or check.rule.reads.subquery:
        return False
    if isinstance(check, RowCheck):
        return True
    if not table.is_described or table.plan.merges or check.rule.where:
        return False
    if isinstance(check, OrphanCheck):
        return check.parent_is_loaded and not (table.plan.cascade and check in table.plan.cascade.references)
    return isinstance(check, DuplicateCheck) and bool(check.key.columns)


def screen(renderer: Renderer, arriving: Arriving) -> Iterator[Relation]:
    """The last is `suspects`: all rows that break a screened check, and perhaps a few more."""
    table = renderer.table
    checks = [check for check in table.plan.checks if is_screened(table, check)]
    for check in checks:
        if isinstance(check, DuplicateCheck) and check.compares:
            yield Relation(table[f"shared_{check.number}"], _shared_hashes(renderer, check))
    tests = " OR ".join(f"({test})" for check in checks for test in _tests(renderer, check, arriving)) or "false"
    if faults := [*table.faults.values(), *([MALFORMED] if table.check.feed else [])]:
        tests = f"CASE WHEN coalesce({', '.join(faults)}) IS NULL THEN {tests} ELSE true END"
    yield Relation(table["suspects"], f"SELECT * FROM {renderer.rows}\nWHERE {tests}")


def _tests(renderer: Renderer, check: Check, arriving: Arriving) -> Iterator[str]:
    """For a row whose values have all converted."""
    table = renderer.table
    if isinstance(check, DuplicateCheck):
        yield from (f"{table.column(name)} IS NULL" for name in check.required)
        if check.compares:
            yield f"{_hash(renderer, check)} IN (FROM {table[f'shared_{check.number}']})"
    elif isinstance(check, OrphanCheck):
        yield " AND ".join(_lacks_parent(renderer, check, arriving[check.key.parent]))
    elif not (isinstance(check.rule, gate_rules.GateRule) and isinstance(check.rule.test, _OF_FAULTS)):
        yield renderer.row_check(replace(check, needs=Needs(given=check.needs.given)))


def _lacks_parent(renderer: Renderer, check: OrphanCheck, parents: Parents) -> list[str]:
    """For an EXISTS that has to cast, DuckDB would keep all rows."""
    key = check.key
    if len(key.columns) > 1:
        return renderer.orphan_check(check, parents)
    own, theirs = map(renderer.table.column, (*key.columns, *key.parent_columns))
    return [f"{own} IS NOT NULL", f"({own} IN (SELECT {theirs} FROM {parents.relation})) IS NOT TRUE"]


def _hash(renderer: Renderer, check: DuplicateCheck) -> str:
    return f"hash({', '.join(renderer.key_terms(check).keys.values())})"


def _shared_hashes(renderer: Renderer, check: DuplicateCheck) -> str:
    keys = renderer.key_terms(check).keys.values()
    is_complete = [] if check.key.nulls_equal else [renderer.syntax.none_null(keys)]
    return f"SELECT {_hash(renderer, check)} FROM {renderer.rows}{where(is_complete)} GROUP BY 1 HAVING count(*) > 1"
